/* SPDX-License-Identifier: MIT */
/* What a subscriber was last sent, so that each next window starts where the last one ended. */
#pragma once

#include "daemon/monitor/snapshot_batch_reader.h"

/* Set exit_serial to that of the table, and zero the rest. */
struct subscription_cursor {
	uint64_t exit_serial;		 /* the subscriber has been told of exits up to this one */
	struct subscription_mark *marks; /* for each container that was sent, its totals then */
};

void subscription_cursor_done(struct subscription_cursor *cursor);

/* Whether a container was never sent, or some tick since then has found that it ran or waited. */
bool subscription_cursor_has_news(const struct subscription_cursor *cursor,
				  const struct container *container);

/*
 * Moves the cursor to the end of an entry's window, and gives the sample at which the subscriber's
 * window starts. Returns the segment of waiting at which it starts, or NULL, for the caller to
 * release. An exited container is forgotten, since this is its last window.
 */
struct wait_segment *subscription_cursor_advance(struct subscription_cursor *cursor,
						 const struct snapshot_batch_entry *entry,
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
