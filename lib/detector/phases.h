/* SPDX-License-Identifier: MIT */
/*
 * A program's phases: for each level of its CPI, the most time that it has spent there in one
 * slowdown that had nobody to blame.
 */
#pragma once

#include "lib/util/util.h"

/* Levels are 5% apart, and repeat after a factor of 600. */
#define PHASES_LEVELS 128

/* Starts out zeroed. */
struct phases {
	uint16_t longest_s[PHASES_LEVELS];
	float age_s;	  /* of running, since they last faded */
	uint64_t aged_ns; /* the end of the latest window in that */
};

/* The time at each level in one slowdown. Starts out zeroed. */
struct phases_histogram {
	uint16_t seconds[PHASES_LEVELS];
	uint64_t known_ns, novel_ns; /* that the known phases account for, and the rest */
	unsigned novel_windows;
};

/* Adds a window, given the logarithm of its CPI. Shorter windows count as seconds. */
void phases_histogram_add(struct phases_histogram *histogram, const struct phases *known,
			  float value, uint64_t length_ns);

void phases_learn(struct phases *known, const struct phases_histogram *histogram);

/* Lets the phases fade by a window of running. It counts once, however many replicas ran in it. */
void phases_age(struct phases *known, uint64_t end_ns, float seconds);
