/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/perf_sampler.h"
#include "lib/profiler/unwind.h"

#define PROFILER_TRUNCATED_FRAME "[truncated]"

struct profiler_stats {
	uint64_t taken, lost;
	uint64_t foreign; /* of processes that have no id in this pid namespace */
	bool throttled;

	/* Known once it is finished. */
	uint64_t results[UNWIND_N_RESULTS];
	uint64_t expected; /* see perf_sampler_count_expected() */
	bool kernel_hidden, out_of_descriptors;
};

/*
 * Makes a profile of a target. Samples are unwound as they come, so no stack is kept, and named at
 * the end. Functions that return int give 0 or a negative errno.
 */
struct profiler;

/* Borrows its arguments, and does not sample yet. */
MUST_CHECK int profiler_new(struct profile_target *target,
			    const struct perf_sampler_options *sampling, struct problem *why,
			    struct profiler **ret);
void profiler_free(struct profiler *profiler);

void profiler_start(struct profiler *profiler);

/* Takes what comes within a moment. It returns sooner if fd is readable, or at the deadline. */
MUST_CHECK int profiler_poll(struct profiler *profiler, int fd, uint64_t deadline_ns);

/* Stops sampling, and fills an empty profile, all but its target. */
MUST_CHECK int profiler_finish(struct profiler *profiler, struct profile *profile);

bool profiler_target_is_gone(struct profiler *profiler);
const struct perf_sampler_info *profiler_sampler_info(const struct profiler *profiler);
const struct profiler_stats *profiler_get_stats(const struct profiler *profiler);
