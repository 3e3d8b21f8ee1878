/* SPDX-License-Identifier: MIT */
/* Adds up stored rows over a window of any length, and makes a snapshot of them. */
#pragma once

#include "lib/archive/decoder.h"

/* Starts out zeroed. */
struct window {
	struct window_entry *entries, *live;
	uint64_t time_ns, monotonic_ns; /* of its end */
	uint64_t step_start_ns;		/* where it ended before; monotonic */
	uint64_t dropped_exits;
	bool is_second;		    /* its last rows were those of a second */
	unsigned segment, snapshot; /* count those that have begun */
};

/* Leaves it zeroed. */
void window_done(struct window *window);

/* Moves its end on, to that of the rows that follow. */
void window_extend(struct window *window, uint64_t time_ns, uint64_t monotonic_ns, bool is_second);

/* Borrows from the decoder, for as long as window_borrows_from() says. */
void window_add(struct window *window, const struct decoder *decoder,
		const struct decoder_row *row);

/* Call these around a segment's first rows. A live container that those lack is gone. */
void window_begin_segment(struct window *window);
void window_drop_unlisted(struct window *window);

/* Moves its start up to its end. */
void window_restart(struct window *window);

/* Leaves a container whose totals have started over with one row: that of the time since. */
void window_drop_replaced(struct window *window);

/* Call it only just after a restart. */
bool window_borrows_from(const struct window *window, const struct decoder *decoder);

/* Sets the times, the host and the containers. They are valid until the window next changes. */
void window_fill(const struct window *window, struct arena *arena, Cgperf__V1__Snapshot *snapshot);
