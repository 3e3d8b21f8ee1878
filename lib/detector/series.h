/* SPDX-License-Identifier: MIT */
/* Time series of fixed size, with a slot for each recent window and for each older period. */
#pragma once

#include "lib/detector/metrics.h"

#define SERIES_SLOTS (SERIES_WINDOWS + SERIES_PERIODS)

/* The time that each slot covers, which is the same for all series. Starts out zeroed. */
struct series_axis {
	uint64_t window, period; /* the latest of each, counted from 1 */
	uint64_t start_ns[SERIES_SLOTS], end_ns[SERIES_SLOTS];
};

void series_axis_advance(struct series_axis *axis, const struct metrics_window *window);

/* Lists slots that do not overlap, oldest first, and returns their number. */
size_t series_axis_list(const struct series_axis *axis, uint16_t ret[SERIES_SLOTS]);

uint64_t series_axis_oldest_ns(const struct series_axis *axis);
float series_axis_seconds(const struct series_axis *axis, size_t slot);

/* The first kinds are the harms' signals. Before SERIES_CPUS, NAN is for what was not measured. */
enum series_kind {
	SERIES_COST = HARM_EFFICIENCY,
	SERIES_WAIT = HARM_WAIT,
	SERIES_MEMORY_STALLS = N_HARMS,
	SERIES_CPUS,
	SERIES_MISSES,
	SERIES_THROTTLED, /* by quotas of CPU time */
	SERIES_GROWTH,
	SERIES_TRAFFIC, /* the first of a kind for each device */
	SERIES_KINDS = SERIES_TRAFFIC + TRAFFIC_MAX_DEVICES,
};

/*
 * The series of one workload. Starts out zeroed, costs nothing in unrecorded windows, and takes no
 * memory for a kind that has always been idle.
 */
struct series_set {
	uint64_t window, period;      /* up to which the slots are filled */
	float period_s[SERIES_KINDS]; /* recorded in the latest period, whose slot has a sum */
	float *values[SERIES_KINDS];
	uint32_t devices[TRAFFIC_MAX_DEVICES];
	size_t n_devices;
};

void series_done(struct series_set *set);

/* These return a value for each slot. */
const float *series_values(const struct series_set *set, int kind);
const float *series_traffic(const struct series_set *set, uint32_t device);

/* Fills in the windows that were not recorded, as idle. Call it before reading values. */
void series_catch_up(struct series_set *set, const struct series_axis *axis);

/* Records the axis's latest window. */
void series_record(struct series_set *set, const struct series_axis *axis,
		   const struct metrics *metrics);

/* Makes a signal unmeasured in the slots that overlap a time. The set must have caught up. */
void series_erase(struct series_set *set, const struct series_axis *axis, enum series_kind kind,
		  uint64_t from_ns, uint64_t to_ns);
