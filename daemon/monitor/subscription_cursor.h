/* SPDX-License-Identifier: MIT */
/* What a subscriber was last sent, so that each next window starts where the last one ended. */
#pragma once

#include "daemon/monitor/snapshot_batch_reader.h"

struct subscription_cursor {
	struct timeline *timeline;
	uint64_t exit_serial; /* the subscriber has been told of exits up to this one */
	uint64_t instant_ns;  /* of its last snapshot; it is held */
	uint64_t resumed_ns;  /* until the first snapshot, that of the last before a break; or 0 */

	struct subscription_mark *marks; /* by the containers' numbers */
	size_t capacity, n_marks, n_advanced;
};

/*
 * Starts after the exits so far, or where another subscription ended unless resume is NULL. The
 * first windows then start at the first tick that is no earlier, and are empty if there is none.
 */
void subscription_cursor_init(struct subscription_cursor *cursor,
			      const struct snapshot_sources *sources,
			      const Cgperf__V1__Resume *resume);
void subscription_cursor_done(struct subscription_cursor *cursor);

/*
 * Whether a container was never sent, or has since then stalled, or run or waited for more than a
 * trifle. Where the engine cannot tell, any running counts.
 */
bool subscription_cursor_has_news(const struct subscription_cursor *cursor,
				  const struct container *container);

/*
 * Moves the cursor to the end of an entry's window. If those totals were sent before, it gives the
 * sample at which the subscriber's window starts, and returns true. An exited container is
 * forgotten, since this is its last window.
 */
bool subscription_cursor_advance(struct subscription_cursor *cursor,
				 const struct snapshot_batch_entry *entry,
				 const struct history_sample *end,
				 struct history_sample *ret_start);

/*
 * Moves the cursor past the exits that a batch covers, once all its entries are sent. Appends the
 * containers that were sent before and have exited, but are not in the batch, as when the table has
 * forgotten them. Returns how many other exits the table has forgotten.
 */
uint64_t subscription_cursor_finish(struct subscription_cursor *cursor,
				    const struct snapshot_readings *readings,
				    const struct container_table *table,
				    struct container_array *ret_unsent);

/* Lets the next windows start at a snapshot's instant, once that snapshot is complete. */
void subscription_cursor_hold(struct subscription_cursor *cursor, uint64_t instant_ns);
