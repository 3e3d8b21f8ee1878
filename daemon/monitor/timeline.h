/* SPDX-License-Identifier: MIT */
/* The ticks at which a window may start: all recent ones, and fewer with age. */
#pragma once

#include "lib/util/clock.h"
#include "lib/util/util.h"

/* How far back a window can reach, at least. */
#define TIMELINE_SPAN_NS (600 * NS_PER_S)

/* Starts out zeroed. Times are monotonic. */
struct timeline {
	uint64_t ticks_ns[384]; /* oldest first; the shortest interval needs about 320 */
	size_t n;
	uint64_t seconds_kept_ns; /* up to this age, no gap grows beyond a second */
	bool cut;		  /* some were dropped for their age */

	/* A window may also start or end at an instant that a batch or a subscriber holds. */
	uint64_t *holds_ns; /* oldest first */
	size_t n_holds, holds_capacity;
};

/* How far a walk from the oldest instant to the newest has come. Starts out zeroed. */
struct timeline_position {
	size_t tick, hold;
};

void timeline_done(struct timeline *timeline);

/*
 * Gives an empty timeline the instant at which the last daemon stopped. No window starts earlier.
 */
void timeline_start_at(struct timeline *timeline, uint64_t tick_ns);

/* Appends a tick, and drops the earlier ones that are no longer needed. */
void timeline_add(struct timeline *timeline, uint64_t tick_ns);

/*
 * Returns the newest tick that is at least window_ns old. If none is, it returns the oldest once
 * the timeline has been cut, and before that 0, so that the window starts when counting began.
 */
uint64_t timeline_find(const struct timeline *timeline, uint64_t now_ns, uint64_t window_ns);

/* An instant can be held several times. These do nothing for 0. */
void timeline_hold(struct timeline *timeline, uint64_t at_ns);
void timeline_release(struct timeline *timeline, uint64_t at_ns);

/* Returns the first tick or held instant after a time, or UINT64_MAX. The times must not fall. */
static inline uint64_t timeline_next(const struct timeline *timeline, struct timeline_position *at,
				     uint64_t after_ns)
{
	while (at->tick < timeline->n && timeline->ticks_ns[at->tick] <= after_ns)
		at->tick++;
	while (at->hold < timeline->n_holds && timeline->holds_ns[at->hold] <= after_ns)
		at->hold++;
	return min_u64(at->tick < timeline->n ? timeline->ticks_ns[at->tick] : UINT64_MAX,
		       at->hold < timeline->n_holds ? timeline->holds_ns[at->hold] : UINT64_MAX);
}
