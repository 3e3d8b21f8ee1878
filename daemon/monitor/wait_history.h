/* SPDX-License-Identifier: MIT */
/*
 * One container's waiting, in segments of time between the instants of the timeline. Totals at two
 * instants would not give a window's shares, since neighbours come and go.
 */
#pragma once

#include "daemon/monitor/timeline.h"
#include "daemon/monitor/wait_totals.h"

/* Starts out zeroed. Times are monotonic. */
struct wait_history {
	struct wait_item *items; /* oldest first, with references to their neighbours */
	uint32_t n, capacity;
	uint64_t at_ns; /* when the first item of the last segment was measured */
	uint64_t total_ns;
	uint32_t last_segment; /* the index of its first item */
	uint32_t n_totalled;
	struct wait_totals *totals; /* of the first n_totalled items; NULL until asked for */
};

/* Leaves it zeroed, and so starts the totals over. */
void wait_history_done(struct wait_history *history);

/* Adds what was measured up to a time. The times must not fall. */
void wait_history_add(struct wait_history *history, const struct timeline *timeline, uint64_t at_ns,
		      struct wait_item item);

/* Merges the segments between which the timeline has no instant, and frees the spare memory. */
void wait_history_trim(struct wait_history *history, const struct timeline *timeline);

/* Sums up the time between two instants. Returns the total at the second. */
uint64_t wait_history_sum(const struct wait_history *history, uint64_t from_ns, uint64_t to_ns,
			  struct wait_sum *ret);

/* Returns the totals of all that was added, or NULL before the first wait. */
const struct wait_totals *wait_history_totals(struct wait_history *history);
