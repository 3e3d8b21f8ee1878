/* SPDX-License-Identifier: MIT */
/*
 * A program's phases: for each level of its CPI, the longest that it has stayed there with nobody
 * to blame. A window in such a phase says nothing about its neighbours, and is not judged.
 */
#pragma once

#include "lib/util/util.h"

/* Levels are 5% apart, and repeat after a factor of 600. */
#define PHASES_LEVELS 128

/* Starts out zeroed. */
struct phases {
	uint16_t longest_s[PHASES_LEVELS];
	float age_s; /* of running, since they last faded */
};

/* One container's way through the levels. Starts out zeroed. */
struct phases_track {
	float level, stayed_s; /* the mean of the present stay, and its length */
	struct phases pending; /* of the stays that have not been learned or dropped yet */
	bool has_pending;
};

/* Adds a window, given the logarithm of its CPI. */
void phases_track_add(struct phases_track *track, float value, float seconds);

/* Returns whether the present stay fits one of the known phases. */
bool phases_know_stay(const struct phases *known, const struct phases_track *track);

/* Makes the present stay pending, as a window at another level does. */
void phases_track_end_stay(struct phases_track *track);

/* Moves the pending stays to the known phases, or with NULL drops them. */
void phases_track_settle(struct phases_track *track, struct phases *known);
