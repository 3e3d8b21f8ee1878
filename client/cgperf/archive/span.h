/* SPDX-License-Identifier: MIT */
/* Gives the snapshots of a span of the stored history, as a subscription would have. */
#pragma once

#include "client/cgperf/archive/playback.h"

/* Set the first three fields, and zero the rest. Times are on the wall clock. */
struct span {
	uint64_t since_ns, until_ns;
	uint64_t
		interval_ns; /* 0 for the stored snapshots' own; a shorter one brings the seconds */

	struct catalog catalog;
	struct playback playback;
	size_t last_segment;
	uint64_t length_ns; /* of the window so far */
	bool has_any;
	struct arena arena;
};

/* These return as the catalog does. The span must not move. */
MUST_CHECK int span_open(struct span *span, const char *socket);

/*
 * Returns 1 and a snapshot that is valid until the next call, 0 at the end, or an error. A span of
 * which nothing is stored gives -ENODATA.
 */
MUST_CHECK int span_next(struct span *span, Cgperf__V1__Snapshot **ret);

void span_done(struct span *span);
