/* SPDX-License-Identifier: MIT */
/* Turns a container's running totals into the rates and signals of one window. */
#pragma once

#include "lib/detector/harm.h"
#include "lib/detector/measure.h"
#include "lib/detector/traffic.h"

/* The time for which limits held a container back, over elapsed time. It is summed over CPUs. */
struct throttling {
	float own, ancestor;
};

static inline float throttling_total(struct throttling throttling)
{
	return throttling.own + throttling.ancestor;
}

/* What a container did in one window. NAN stands for what was not measured, or is not trusted. */
struct metrics {
	float cpus, misses;	/* cache misses a second */
	float memory_stall_cpi; /* the cycles stalled on memory, for each instruction */
	float signals[N_HARMS];
	struct throttling throttling[N_HARMS]; /* by the limits that can bring each harm */
	float memory_bytes, growth; /* 0 if unknown; bytes a second, which may be negative */
	struct traffic traffic;
	bool is_first;	     /* it had not run before */
	bool starts_stalled; /* in that first window, which is not judged */
	bool is_sampled;     /* its counts are estimates from a small part of its time */
	bool has_shares;     /* the causes of its waiting for a CPU are measured */
};

/* For growth, this is all the memory that it holds. */
static inline float metrics_activity(const struct metrics *metrics, enum activity activity)
{
	if (activity == ACTIVITY_TRAFFIC)
		return traffic_peak(&metrics->traffic);
	if (activity == ACTIVITY_GROWTH)
		return metrics->memory_bytes;
	return activity == ACTIVITY_MISSES ? metrics->misses : metrics->cpus;
}

enum metrics_total {
	METRICS_CPU,
	METRICS_WAIT,
	METRICS_OWN_QUOTA,
	METRICS_ANCESTOR_QUOTA,
	METRICS_MEMORY_WAIT,
	METRICS_IO_WAIT,
	METRICS_MEMORY,	 /* the only one that may fall */
	METRICS_TRAFFIC, /* only says that traffic is counted */
	METRICS_COST,	 /* from here on, totals run from since_ns */
	METRICS_WORK,
	METRICS_MISSES,
	METRICS_MEMORY_STALLS,
	METRICS_RUNQUEUE,
	METRICS_TOTAL_COUNT,
};

/* A container's totals when it last ran. Starts out zeroed. */
struct metrics_previous {
	uint64_t totals[METRICS_TOTAL_COUNT];
	struct traffic_previous traffic;
	uint64_t since_ns, cgroup_id;
	uint64_t read_ns; /* 0 before the first row */
	unsigned known;	  /* a bit for each total */
};

/* The time between two snapshots, by the detector's clock. */
struct metrics_window {
	const struct measure *measure;
	uint64_t end_ns, length_ns;    /* the first has no length */
	float seconds;		       /* that length */
	uint64_t wall_ns;	       /* of its end, or 0 */
	uint64_t observed_ns;	       /* since the first snapshot */
	float host_cpus, outside_cpus; /* in all, and in no container; or NAN */
	bool is_gap;		       /* it is too long to be judged */
	bool host_is_short;	       /* of memory, with little page cache left to reclaim */
};

/* Frees its memory, and leaves it zeroed. */
void metrics_previous_done(struct metrics_previous *previous);

/*
 * Computes the metrics and returns true if the container is known to have run in the window. A row
 * that shows no running leaves the previous totals alone, and so is the same as no row.
 */
bool metrics_compute(struct metrics_previous *previous, const Cgperf__V1__Container *row,
		     const struct metrics_window *window, struct metrics *ret);
