/* SPDX-License-Identifier: MIT */
/* A container's running totals of waiting: by cause, by length, and for its worst neighbours. */
#pragma once

#include "daemon/monitor/wait_sum.h"

#define WAIT_TOTALS_NEIGHBOURS 8

/* Starts out zeroed. */
struct wait_totals {
	uint64_t at_ns; /* of the last addition */

	/* Those that have lately cost the most. A neighbour is NULL where there is room. */
	struct wait_neighbour_total {
		struct neighbour *neighbour;
		uint64_t total_ns;  /* since it came to be among them */
		uint64_t recent_ns; /* what keeps it there */
	} neighbours[WAIT_TOTALS_NEIGHBOURS];

	uint64_t figures[WAIT_FIGURES];
};

void wait_totals_free(struct wait_totals *totals);

/* Adds the items that have come up to a time. Those whose figure is no wait_figure are skipped. */
void wait_totals_add(struct wait_totals *totals, const struct wait_item *items, size_t n,
		     uint64_t at_ns);
