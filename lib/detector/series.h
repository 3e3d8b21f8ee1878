/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/metrics.h"

/*
 * The past, in a fixed number of slots: one for each of the latest windows, and one for each
 * period of about half a minute, so that an hour or more is kept at any interval.
 */
#define N_WINDOWS 128
#define N_PERIODS 128
#define N_SLOTS (N_WINDOWS + N_PERIODS)

/* When each slot was, which is the same for all tracks. Starts out zeroed. */
struct timeline {
	uint64_t window, period; /* the latest of each, counted from 1 */
	uint64_t start_ns[N_SLOTS], end_ns[N_SLOTS];
};

void timeline_advance(struct timeline *timeline, const struct window *window);

/* Lists slots that do not overlap, oldest first, and returns their number. */
size_t timeline_list(const struct timeline *timeline, uint16_t ret[N_SLOTS]);

uint64_t timeline_oldest_ns(const struct timeline *timeline);

enum series {
	SERIES_COST = HARM_EFFICIENCY, /* this and the next may be NAN */
	SERIES_WAIT = HARM_WAIT,
	SERIES_CPUS,
	SERIES_MISSES,
	SERIES_THROTTLED,
	N_SERIES,
};

/* One container's past. Starts out zeroed, and costs nothing in windows that are not recorded. */
struct track {
	uint64_t window, period; /* up to which the slots are filled */
	float period_s[N_SERIES];
	float values[N_SERIES][N_SLOTS];
};

/* Fills in the windows that were not recorded, as idle. Call it before reading values. */
void track_catch_up(struct track *track, const struct timeline *timeline);

/* Records the latest window. */
void track_record(struct track *track, const struct timeline *timeline,
		  const struct vitals *vitals);
