/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/sampler.h"
#include "lib/profiler/unwind.h"

#define TRUNCATED_FRAME "[truncated]"

struct engine_totals {
	uint64_t taken, lost;
	uint64_t foreign; /* of processes that have no id in this pid namespace */
	bool throttled;

	/* Known once it is finished. */
	uint64_t endings[N_ENDINGS];
	uint64_t due; /* see sampler_count_due() */
	bool kernel_hidden, out_of_descriptors;
};

/*
 * Makes a profile of a target. Samples are unwound as they come, so no stack is kept, and named at
 * the end. Functions that return int give 0 or a negative errno.
 */
struct recorder;

/* Borrows its arguments, and does not sample yet. */
MUST_CHECK int recorder_new(struct target *target, const struct sampling *sampling,
			    struct problem *why, struct recorder **ret);
void recorder_free(struct recorder *recorder);

void recorder_start(struct recorder *recorder);

/* Takes what comes within a moment. It returns sooner if fd is readable, or at the deadline. */
MUST_CHECK int recorder_work(struct recorder *recorder, int fd, uint64_t deadline_ns);

/* Stops sampling, and fills an empty profile, all but its target. */
MUST_CHECK int recorder_finish(struct recorder *recorder, struct profile *profile);

bool recorder_target_is_gone(struct recorder *recorder);
const struct sampler_facts *recorder_facts(const struct recorder *recorder);
const struct engine_totals *recorder_tally(const struct recorder *recorder);
