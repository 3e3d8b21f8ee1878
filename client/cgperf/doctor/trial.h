/* SPDX-License-Identifier: MIT */
/* Runs every known loop in a cgroup that the daemon's engine counts. */
#pragma once

#include "client/cgperf/doctor/loops.h"
#include "lib/cgroup/mounts.h"
#include "lib/perf/engine.h"

struct trial {
	int cpu;
	size_t cached_bytes;	 /* that LOOP_CACHED goes through */
	struct engine_info info; /* after the last loop */
	struct trial_loop {
		struct loop_work work; /* zeroed if it did not run */
		struct counter_reading counts[MAX_EVENTS];
	} loops[LOOP_COUNT];
	struct loop_work uncounted; /* LOOP_SWITCHES, before the engine started */
};

/*
 * Binds this process to its present CPU, and counts only there. Of the options, it takes those that
 * are the daemon's settings. Returns 0, -EINTR if a shutdown is requested, or another negative
 * errno and why.
 */
MUST_CHECK int trial_run(const struct mounts *mounts, struct engine_options options,
			 struct problem *why, struct trial *ret);
