/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/clock.h"
#include "lib/util/util.h"

#define HISTORY_NS (600 * NS_PER_S)

/*
 * The ticks at which a window may start: all recent ones, and fewer with age, back to at least
 * HISTORY_NS. Starts out zeroed. Times are monotonic.
 */
struct timeline {
	uint64_t ticks_ns[256]; /* oldest first; the shortest interval needs about 200 */
	size_t n;
	bool cut; /* some were dropped for their age */
};

void timeline_add(struct timeline *timeline, uint64_t tick_ns);

/*
 * The newest tick that is at least window_ns old. If none is, the oldest once the timeline has
 * been cut, and before that 0: the window then reaches back to when counting began.
 */
uint64_t timeline_find(const struct timeline *timeline, uint64_t now_ns, uint64_t window_ns);
