/* SPDX-License-Identifier: MIT */
/* Takes apart the lines of `perf script`, in which its option -F can leave out any field. */
#pragma once

#include "lib/util/util.h"

/* A part of a line. It is empty for a field that is left out. */
struct stacks_span {
	const char *start;
	size_t length;
};

/* A line such as "worker 4242/4243 [001] 1374.103248: 1 cpu-clock:". */
struct stacks_header {
	struct stacks_span thread, event;
	const char *rest; /* after the event; without -g it ends in the sample's only frame */
	uint64_t period;
	bool has_time, has_period;
	bool is_certain; /* it has a time or an event, and so can be told from other text */
	bool is_record;	 /* of no sample, but of a mapping, a fork or the like */
};

/* A line such as "\t359f ns::leaf+0x2f (/app/server)". */
struct stacks_frame {
	struct stacks_span function, binary;
	uint64_t address;
	bool is_inlined;
};

/*
 * Any line passes for a thread's name. Without a time, "pool 2 7" may end in an id and a period, or
 * in a name and an id. It is taken as the latter if the file is known to lack periods.
 */
struct stacks_header stacks_line_header(const char *line, bool lacks_periods);

/* Returns false unless the text begins with an address, after any blanks. */
bool stacks_line_frame(const char *text, struct stacks_frame *ret);

/* Finds the frame at the end of a header. */
bool stacks_line_last_frame(const struct stacks_header *header, struct stacks_frame *ret);
