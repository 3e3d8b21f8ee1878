/* SPDX-License-Identifier: MIT */
/* Takes a profile of a target. This is the entry point of the folder. */
#pragma once

#include "lib/profiler/diagnosis.h"
#include "lib/util/strv.h"

#define PROFILER_TRUNCATED_FRAME "[truncated]"

struct profiler_stats {
	struct perf_sampler_info sampler;
	uint64_t taken, lost;
	uint64_t foreign; /* samples of processes that have no id in this pid namespace */
	bool throttled;

	/* These are set by profiler_finish(). */
	uint64_t duration_ns;
	struct diagnosis diagnosis;
	uint64_t expected; /* see perf_sampler_count() */
	bool kernel_hidden, out_of_descriptors;
};

/* Samples are unwound as they arrive, so no copy of a stack is kept, and named at the end. */
struct profiler;

/* Opens the events without starting them. Borrows the target. Returns 0 or a negative errno. */
MUST_CHECK int profiler_new(struct profile_target *target,
			    const struct perf_sampler_options *sampling, struct problem *why,
			    struct profiler **ret);
void profiler_free(struct profiler *profiler);

void profiler_start(struct profiler *profiler);

/* Waits briefly, at most until the deadline or until fd is readable, and handles new records. */
void profiler_poll(struct profiler *profiler, int fd, uint64_t deadline_ns);

/* Stops sampling and returns the profile, which belongs to the profiler and borrows the title. */
const struct profile *profiler_finish(struct profiler *profiler, const char *title);

bool profiler_target_is_gone(struct profiler *profiler);
const struct profiler_stats *profiler_get_stats(const struct profiler *profiler);

/* Appends warnings, and then a line with the samples taken, lost and truncated, and remedies. */
void profiler_report_lines(const struct profiler_stats *stats, struct strv *lines);

/* Returns whether much of the target's CPU time has no samples. */
bool profiler_report_misses_brief_threads(const struct profiler_stats *stats);
