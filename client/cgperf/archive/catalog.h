/* SPDX-License-Identifier: MIT */
/* The segments of the stored history, as the daemon lists them, and their records. */
#pragma once

#include "client/cgperf/common/cli.h"
#include "lib/archive/segment.h"
#include "lib/util/problem.h"

/* Starts out zeroed. */
struct catalog {
	struct catalog_list {
		const Cgperf__V1__Segment **items; /* in the order in which they were begun */
		size_t n;
	} lists[SEGMENT_KINDS];

	/* Starts a reader on a segment. Returns 0, or a negative errno with `failure`. */
	int (*fetch)(struct catalog *catalog, const Cgperf__V1__Segment *segment,
		     struct segment_reader *ret);
	struct problem failure;
	struct problem damage; /* or a hole in time: the last that reading has passed over */

	struct cgperf *client;
	struct cgperf_reply *list;
};

/* Asks the daemon. Returns 0, or an error of libcgperf with `failure`. */
MUST_CHECK int catalog_init(struct catalog *catalog, const char *socket);
void catalog_done(struct catalog *catalog);

/* Returns the next record of a segment, or NULL at its end or at damage. */
Cgperf__V1__ArchiveRecord *catalog_next_record(struct catalog *catalog,
					       const Cgperf__V1__Segment *segment,
					       struct segment_reader *reader);

/* Notes that the rest of a segment is left out. */
void catalog_note_damage(struct catalog *catalog, const Cgperf__V1__Segment *segment, int error);

/* Prints the damage if there was any, and the failure after an error. Returns an exit status. */
int catalog_report(const struct catalog *catalog, int error);
