/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/metrics.h"

#define CAUSE(name) CGPERF__V1__INCIDENT__CAUSE__##name

#define WARM_UP_WINDOWS 8

/* The most that one window counts for, as a log-likelihood ratio, however far out it lies. */
#define MAX_WEIGHT 3.0f

/* What a measure is when nothing is wrong. */
struct norm {
	float mean, deviation;
	float age_s; /* how much running it rests on; 0 if there is no norm */
};

/* Learns one measure's norm, and notices when the measure leaves it. Starts out zeroed. */
struct gauge {
	struct norm norm;
	unsigned windows; /* that the norm rests on */
	float warm_up[WARM_UP_WINDOWS];

	/* The highest level that has been normal, if has_ceiling. */
	float ceiling;
	bool has_ceiling;

	/* The present run of windows far below the norm. */
	unsigned low_windows;
	float low_mean, low_s;

	float alarm; /* evidence of harm, summed and kept from going below 0 */
	bool raised;

	/* The latest run of harmed windows. The means favour its end. */
	struct run {
		unsigned windows;
		uint64_t start_ns, end_ns;
		float level, cpus, own_quota, ancestor_quota;
		float latest[2];
	} run, rising;
};

/* The least excess over the norm that counts as harm. */
float harm_threshold(enum harm harm, const struct norm *norm);

/* How much a window's excess speaks for harm that lies as far above the threshold as calm below. */
float harm_weight(float excess, float threshold, const struct norm *norm);

/* Whether a measure may wander that far by itself. */
bool harm_is_faint(enum harm harm, float excess, const struct norm *norm);

/* Whether throttling is enough to account for an excess. */
bool harm_is_quota(enum harm harm, float excess, float throttled);

/* Compares a window with a norm, which need not be the gauge's own. */
void gauge_compare(struct gauge *gauge, enum harm harm, const struct norm *norm,
		   const struct vitals *vitals, const struct window *window);

/* Learns from a window. While the gauge is raised or held, the norm can only fall. */
void gauge_learn(struct gauge *gauge, enum harm harm, float value, float seconds, bool hold);

/* Starts from a norm that others have learned. */
void gauge_inherit(struct gauge *gauge, const struct norm *norm);

/* Takes the level of the latest run as normal. */
void gauge_accept(struct gauge *gauge);

/* Drops the evidence of harm. */
void gauge_lower(struct gauge *gauge);

static inline Cgperf__V1__Incident__Cause run_quota_cause(const struct run *run)
{
	return run->own_quota >= run->ancestor_quota ? CAUSE(OWN_QUOTA) : CAUSE(ANCESTOR_QUOTA);
}
