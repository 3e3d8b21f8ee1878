/* SPDX-License-Identifier: MIT */
/* Opens the kernel's sampling events for a target, and merges their records by time. */
#pragma once

#include "lib/profiler/perf_record.h"
#include "lib/profiler/profile_target.h"

/* The copy of the stack must fit in one record with the rest of a sample. */
#define PERF_SAMPLER_MAX_STACK_KIB 60

struct perf_sampler_options {
	const char *event; /* NULL for cycles, or cpu-clock where there is no PMU */
	unsigned frequency_hz;
	unsigned stack_kib; /* to copy for unwinding; 0 has the kernel follow frame pointers */
};

/* What the sampler ended up with, which may be less than was asked for. */
struct perf_sampler_info {
	const char *event; /* borrowed from the options */
	bool kernel_refused;
	unsigned stack_kib; /* as in the options */
	unsigned max_chain; /* addresses in a sample */
	size_t ring_bytes, wanted_ring_bytes;
};

struct perf_sampler;

/* Opens the events, disabled. Borrows the target. Returns 0, or a negative errno and why. */
MUST_CHECK int perf_sampler_new(struct profile_target *target,
				const struct perf_sampler_options *sampling, struct problem *why,
				struct perf_sampler_info *ret_info, struct perf_sampler **ret);
void perf_sampler_free(struct perf_sampler *sampler);

void perf_sampler_enable(struct perf_sampler *sampler, bool on);

/* Waits until a buffer fills, fd is readable, or the time has passed. */
void perf_sampler_wait(struct perf_sampler *sampler, int fd, uint64_t timeout_ns);

/*
 * Gives the oldest record of all CPUs, or returns false if there is none from before until_ns. That
 * monotonic time must have passed. The record is valid until the next call.
 */
bool perf_sampler_next(struct perf_sampler *sampler, uint64_t until_ns, struct perf_record *ret);

/*
 * Returns the number of the set that an event belongs to. A thread that starts while the events are
 * being opened may inherit part of a set and get its own too. Its highest set is complete.
 */
size_t perf_sampler_event_set(const struct perf_sampler *sampler, uint64_t event_id);

/*
 * Gives how many records were dropped, reported yet or not, which is 0 before Linux 6.0. Also gives
 * how many samples a process's CPU time should have yielded, or 0 if that is unknown. Each thread
 * has its own count on each CPU, so one that hardly runs is never sampled.
 */
void perf_sampler_count(const struct perf_sampler *sampler, uint64_t *ret_lost,
			uint64_t *ret_expected);

/* Returns whether the cgroup was removed, or all the processes have exited. */
bool perf_sampler_target_is_gone(struct perf_sampler *sampler);

/* Returns roughly how many cycles a busy CPU runs in a second. Takes up to 2 ms of CPU time. */
uint64_t perf_sampler_cpu_hz(void);
