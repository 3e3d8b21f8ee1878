/* SPDX-License-Identifier: MIT */
/* Turns a container's running totals into the rates and signals of one window. */
#pragma once

#include "lib/detector/measure.h"
#include "lib/detector/thresholds.h"

/* The two ways in which a container can be degraded. Each has a signal that rises with it. */
enum harm {
	HARM_EFFICIENCY, /* the logarithm of cost over work, which is usually CPI */
	HARM_WAIT,	 /* the share of the time spent waiting for a CPU */
	N_HARMS
};

/* What a container did in one window. NAN stands for what was not measured, or is not trusted. */
struct metrics {
	float cpus, misses; /* cache misses a second */
	float signals[N_HARMS];
	float own_quota, ancestor_quota; /* time throttled, summed over CPUs, over elapsed time */
	bool is_first;			 /* it had not run before */
	bool has_shares;		 /* the causes of its waiting for a CPU are measured */
};

enum metrics_total {
	METRICS_CPU,
	METRICS_WAIT,
	METRICS_OWN_QUOTA,
	METRICS_ANCESTOR_QUOTA,
	METRICS_COST, /* from here on, totals run from since_ns */
	METRICS_WORK,
	METRICS_MISSES,
	METRICS_RUNQUEUE,
	METRICS_TOTAL_COUNT,
};

/* A container's totals when it last ran. Starts out zeroed. */
struct metrics_previous {
	uint64_t totals[METRICS_TOTAL_COUNT];
	uint64_t since_ns, cgroup_id;
	uint64_t read_ns; /* 0 before the first row */
	unsigned known;	  /* a bit for each total */
};

/* The time between two snapshots, by the detector's clock. */
struct metrics_window {
	const struct measure *measure;
	uint64_t end_ns, length_ns; /* the first has no length */
	uint64_t wall_ns;	    /* of its end, or 0 */
	uint64_t observed_ns;	    /* since the first snapshot */
	float host_cpus;	    /* or NAN */
};

/*
 * Computes the metrics and returns true if the container is known to have run in the window. A row
 * that shows no running leaves the previous totals alone, and so is the same as no row.
 */
bool metrics_compute(struct metrics_previous *previous, const Cgperf__V1__Container *row,
		     const struct metrics_window *window, struct metrics *ret);
