/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/record.h"
#include "lib/profiler/target.h"

/* With the rest of a sample, it must fit in one record. */
#define MAX_STACK_KIB 60

struct sampling {
	const char *event; /* NULL for cycles, or cpu-clock where there is no PMU */
	unsigned frequency_hz;
	unsigned stack_kib; /* to copy for unwinding; 0 has the kernel follow frame pointers */
};

/* What the host allowed. */
struct sampler_facts {
	const char *event;
	bool kernel_refused;
	unsigned max_chain; /* addresses in a sample */
	size_t ring_bytes, wanted_ring_bytes;
};

/* The kernel's sampling events for one target, and their buffers. */
struct sampler;

/* Borrows its arguments, and does not sample yet. Returns 0, or a negative errno and why. */
MUST_CHECK int sampler_new(struct target *target, const struct sampling *sampling,
			   struct problem *why, struct sampler **ret);
void sampler_free(struct sampler *sampler);

const struct sampler_facts *sampler_facts(const struct sampler *sampler);
void sampler_switch(struct sampler *sampler, bool on);

/* Waits until a buffer fills, fd is readable, or the time has passed. */
void sampler_wait(struct sampler *sampler, int fd, uint64_t timeout_ns);

/*
 * Gives the oldest record of all CPUs, if it is from before that monotonic time, which must have
 * passed. The record is valid until the next call.
 */
bool sampler_next(struct sampler *sampler, uint64_t until_ns, struct record *ret);

/*
 * A thread that is born while the events are being opened may inherit some and get its own too.
 * This tells the sets apart; of a thread's sets, the one with the highest number is complete.
 */
size_t sampler_origin(const struct sampler *sampler, uint64_t event_id);

/* Records that found no room, even if that was not reported yet; 0 before Linux 6.0. */
uint64_t sampler_count_lost(const struct sampler *sampler);

/*
 * How many samples the CPU time of a process was worth, or 0 if that is unknown. Each thread counts
 * towards its next sample apart on each CPU, so one that hardly runs is never sampled.
 */
uint64_t sampler_count_due(const struct sampler *sampler);

/* Whether the cgroup was removed, or all the processes have exited. */
bool sampler_target_is_gone(struct sampler *sampler);
