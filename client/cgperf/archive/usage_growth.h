/* SPDX-License-Identifier: MIT */
/*
 * Gives rates for the totals that the daemon keeps no ticks of, such as pressure. They are the
 * difference from an earlier snapshot, which the stored history has, or the command has taken.
 */
#pragma once

#include "client/cgperf/archive/playback.h"

/* Returns whether two windows are near enough in length to pass for one, as the daemon's are. */
static inline bool usage_growth_fits(uint64_t window_ns, uint64_t wanted_ns)
{
	return window_ns >= wanted_ns - wanted_ns / 10 && window_ns <= wanted_ns + wanted_ns / 10;
}

/* The earlier snapshot. Starts out zeroed. */
struct usage_growth_start {
	const Cgperf__V1__Snapshot *snapshot; /* or NULL if there is none */
	bool is_stored;

	struct catalog catalog;
	struct playback playback;
	struct arena arena;
};

void usage_growth_start_done(struct usage_growth_start *start);

/* Finds the first stored snapshot from a time on the wall clock, or else one shortly before. */
void usage_growth_start_find(struct usage_growth_start *start, const char *socket, uint64_t at_ns);

/*
 * Chooses the start for the window of a live snapshot: a stored one, or the live one, which it then
 * borrows. Returns how long to wait for a second snapshot, so that the start is a window before
 * that, but at most 10 s. If it may not wait, the start is whatever is stored nearest.
 */
uint64_t usage_growth_start_choose(struct usage_growth_start *start, const char *socket,
				   const Cgperf__V1__Snapshot *live, uint64_t asked_ns,
				   bool may_wait);

/* Sleeps, and tells a person why if that is for long. */
void usage_growth_wait(uint64_t wait_ns);

/*
 * Returns a snapshot like `now`, from which it borrows, in which each usage has its growth since an
 * earlier one. That may be NULL.
 */
Cgperf__V1__Snapshot *usage_growth_add(const Cgperf__V1__Snapshot *now,
				       const Cgperf__V1__Snapshot *earlier, bool is_stored,
				       struct arena *arena);
