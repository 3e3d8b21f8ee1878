/* SPDX-License-Identifier: MIT */
/* The ticks at which a window may start: all recent ones, and fewer with age. */
#pragma once

#include "lib/util/clock.h"
#include "lib/util/util.h"

/* How far back a window can reach, at least. */
#define TIMELINE_SPAN_NS (600 * NS_PER_S)

/* Starts out zeroed. Times are monotonic. */
struct timeline {
	uint64_t ticks_ns[256]; /* oldest first; the shortest interval needs about 200 */
	size_t n;
	bool cut; /* some were dropped for their age */
};

/* Appends a tick, and drops the earlier ones that are no longer needed. */
void timeline_add(struct timeline *timeline, uint64_t tick_ns);

/*
 * Returns the newest tick that is at least window_ns old. If none is, it returns the oldest once
 * the timeline has been cut, and before that 0, so that the window starts when counting began.
 */
uint64_t timeline_find(const struct timeline *timeline, uint64_t now_ns, uint64_t window_ns);
