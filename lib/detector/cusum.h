/* SPDX-License-Identifier: MIT */
/* The change test: a one-sided CUSUM of a signal's excess over a baseline, which an EWMA learns. */
#pragma once

#include "lib/detector/metrics.h"

/* What a signal is while it is in control. Users know it as the norm. */
struct baseline {
	float mean, deviation;
	float age_s; /* how much running it rests on; 0 if there is no baseline yet */
	float cpus;  /* the workload's CPU use in the latest window */
};

/* A run of degraded windows. The means favour its end. */
struct cusum_run {
	unsigned windows;
	uint64_t start_ns, end_ns;
	uint64_t strong_ns; /* the time in windows whose excess was worth reporting */
	float level, cpus;
	struct throttling throttling;
	float latest[2]; /* values of the signal */
};

/* Starts out zeroed. */
struct cusum {
	struct baseline baseline;
	unsigned windows; /* that the baseline rests on */
	float warm_up[BASELINE_WARM_UP_WINDOWS];
	float ceiling; /* the highest level that has been the baseline, if has_ceiling */
	bool has_ceiling;

	/* The present run of windows far below the baseline. */
	unsigned low_windows;
	float low_mean, low_s;

	float statistic; /* the sum of the windows' weights, kept from going below 0 */
	bool alarm;
	struct cusum_run pending; /* since the statistic was last 0 */
	struct cusum_run run;	  /* of the latest alarm */
};

/* Returns the factor, at most 1, by which the excesses in a harm's rules shrink for a workload. */
float cusum_scale(enum harm harm, const struct baseline *baseline);

/* Returns the reference value: the excess above which a window adds to the statistic. */
float cusum_reference(enum harm harm, const struct baseline *baseline);

/* Returns the least excess for an incident without a suspect. */
float cusum_reportable(enum harm harm, const struct baseline *baseline);

/* Returns a window's clipped log-likelihood ratio for a shift of twice the reference value. */
float cusum_weight(float excess, float reference, const struct baseline *baseline);

/* Tests a window against a baseline, which need not be the CUSUM's own. */
void cusum_test(struct cusum *cusum, enum harm harm, const struct baseline *baseline,
		const struct metrics *metrics, const struct metrics_window *window);

/*
 * Updates the baseline from a window. During an alarm or a hold the baseline cannot rise, so that
 * the slowdown is not learned as normal.
 */
void cusum_learn(struct cusum *cusum, enum harm harm, float value, float seconds, bool hold);

/* Takes the level of the latest run as the new baseline. */
void cusum_accept_run(struct cusum *cusum);

/* Ends the alarm, and drops the evidence for it. */
void cusum_reset(struct cusum *cusum);
