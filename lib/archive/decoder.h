/* SPDX-License-Identifier: MIT */
/* Turns the records of one segment back into rows. The records may hold anything. */
#pragma once

#include "lib/archive/row.h"
#include "lib/archive/segment.h"

struct decoder_row {
	/*
	 * It lives as long as the decoder, and a later row with the same layout changes its
	 * numbers. It has no window, ratios or shares. A percentile
	 * that is 0 is absent.
	 */
	const Cgperf__V1__Container *message;
	uint64_t window_ns; /* only in the first row of a layout, as an exit always is; else 0 */
	bool is_whole_life; /* that window is */
	uint64_t earlier_cpu_ns; /* if so, the CPU time at its start */
	struct decoder_share {
		const Cgperf__V1__Share *cause;
		unsigned weight; /* above 0 */
	} shares[ROW_MAX_SHARES];
	size_t n_shares;
};

/* Starts out zeroed. */
struct decoder {
	struct arena arena;
	struct decoder_layout *layouts;
	const Cgperf__V1__Share **causes;
	size_t n_layouts, layouts_capacity, n_causes, causes_capacity;

	Cgperf__V1__ArchiveRecord rest; /* of the record's columns */
	size_t last_layout;
};

/* Leaves it zeroed. */
void decoder_done(struct decoder *decoder);

/* Borrows the segment's next record, until its last row is read. Returns 0 or -EBADMSG. */
MUST_CHECK int decoder_begin(struct decoder *decoder, const Cgperf__V1__ArchiveRecord *record);

/* Returns 1 and the record's next row, 0 after the last, or -EBADMSG. */
MUST_CHECK int decoder_next(struct decoder *decoder, struct decoder_row *ret);
