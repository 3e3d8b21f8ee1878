/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

enum harm {
	HARM_EFFICIENCY,
	HARM_WAIT,
	N_HARMS
};

/* What a container did in one window. NAN stands for what was not measured, or is not trusted. */
struct vitals {
	float cpus;
	float misses; /* of the cache, a second */

	/* The logarithm of cost over work, and the share of the time spent waiting for a CPU. */
	float measures[N_HARMS];

	/* Time throttled, summed over CPUs, over elapsed time. */
	float own_quota, ancestor_quota;

	bool first; /* it had not run before */
};

enum total {
	TOTAL_CPU,
	TOTAL_WAIT,
	TOTAL_OWN_QUOTA,
	TOTAL_ANCESTOR_QUOTA,
	TOTAL_COST, /* from here on, totals run from since_ns */
	TOTAL_WORK,
	TOTAL_MISSES,
	N_TOTALS,
};

/* A container's totals when it last ran. Starts out zeroed. */
struct meter {
	uint64_t totals[N_TOTALS];
	uint64_t since_ns, cgroup_id;
	uint64_t read_ns;
	unsigned known; /* a bit for each total */
	bool started;
};

/* The time between two snapshots, and how to read it. */
struct window {
	const char *cost, *work;
	uint64_t end_ns, length_ns; /* the first has no length */
	uint64_t wall_ns;	    /* of its end, or 0 */
	uint64_t watched_ns;	    /* since the first snapshot */
	float host_cpus;	    /* or NAN */
};

/*
 * Returns whether the container is known to have run in the window. A row that shows no running
 * leaves the meter as it was, and so is the same as no row.
 */
bool meter_read(struct meter *meter, const Cgperf__V1__Container *row, const struct window *window,
		struct vitals *ret);
