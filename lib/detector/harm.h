/* SPDX-License-Identifier: MIT */
/* The ways in which a container can be degraded, and how the pipeline's rules differ for each. */
#pragma once

#include "lib/detector/thresholds.h"
#include "lib/util/util.h"
#include "proto/schema.h"

/* Each has a signal that rises with it. */
enum harm {
	HARM_EFFICIENCY, /* the logarithm of cost over work, which is usually CPI */
	HARM_WAIT,	 /* the share of the time spent waiting for a CPU */
	HARM_IO,	 /* the share spent stalled on a disk */
	HARM_MEMORY,	 /* the share spent stalled for lack of memory */
	N_HARMS
};

/* Jobs have norms for the harms before this. The others' baselines take seconds to learn. */
#define N_JOB_HARMS HARM_IO

/* What a neighbour does that can bring a harm. */
enum activity {
	ACTIVITY_CPUS,
	ACTIVITY_MISSES,  /* cache misses a second; CPU use stands in where they are not counted */
	ACTIVITY_GROWTH,  /* bytes of memory gained */
	ACTIVITY_TRAFFIC, /* bytes a second on a device, with TRAFFIC_OP_BYTES for each operation */
	N_ACTIVITIES
};

/* thresholds.h has the units, and the reasons for the numbers. */
struct harm_rules {
	const char *measure; /* NULL for the ratio of two events, whose logarithm is the signal */
	Cgperf__V1__Incident__Harm name;
	enum activity activity;

	/* The baseline and the CUSUM. */
	unsigned min_baseline_windows;
	float min_deviation, min_spread_ratio;
	float max_early_deviation; /* 0 for no limit */
	float reference_excess;

	/* What an incident without a suspect takes. */
	float reportable_excess;
	uint64_t reportable_ns, reportable_strong_ns;

	/* Attribution and the verdict. */
	float faint_excess, segment_level_share;
	float tie_rise_ratio, tie_outside_rise_ratio;

	/*
	 * The snapshots say who shares the victim's device or limit. So one common start is enough
	 * evidence, and neighbours that tie are all named.
	 */
	bool knows_sharing;
};

extern const struct harm_rules harm_rules[N_HARMS];

/* The least rise in each activity that could hurt anybody. */
extern const float harm_min_activity[N_ACTIVITIES];
