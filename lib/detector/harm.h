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

/*
 * For a stall, the snapshots say who shares the victim's device or limit. So one common start is
 * enough evidence, and neighbours that tie are all named.
 */
static inline bool harm_is_stall(enum harm harm)
{
	return harm >= HARM_IO;
}

struct harm_rules {
	const char *measure; /* NULL for the ratio of two events, whose logarithm is the signal */
	Cgperf__V1__Incident__Harm name;
	enum activity activity;
	float min_deviation;	 /* or the least change in a steady signal would raise an alarm */
	float reference_excess;	 /* the CUSUM's least: half of the faintest that is looked for */
	float faint_excess;	 /* a signal can wander this far by itself */
	float reportable_excess; /* what an incident without a suspect takes */
};

extern const struct harm_rules harm_rules[N_HARMS];

/* The least rise in each activity that could hurt anybody. */
extern const float harm_min_activity[N_ACTIVITIES];
