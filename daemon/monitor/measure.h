/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/state.h"

/* Reading one container, or the host. */

/* Takes its counters as of the last engine_sync(). The sample gets no CPU time. */
void measure_counters(struct monitor *monitor, struct container *container, uint64_t at_ns,
		      struct sample *ret);

/*
 * Between two uses, containers drop out of the CPU's caches, and waiting for memory is most of
 * what reading them costs. Call this before each one of an array, with those that are left.
 */
void measure_prefetch(const struct monitor *monitor, struct container *const *left, size_t n);

/* Reads usage. What was read of its ancestors since fresh_ns is not read again. */
void measure_usage(struct monitor *monitor, const struct container *container, usage_fields fields,
		   uint64_t fresh_ns, struct usage *ret);

#define CPU_TIME_FIELDS (BIT(USAGE_CPU) | BIT(USAGE_CPU_USER))

/* The CPU time in a usage that has CPU_TIME_FIELDS. */
struct cpu_time cpu_time_of(const struct usage *usage, uint64_t at_ns);
struct cpu_time measure_cpu_time(struct monitor *monitor, const struct container *container);

/*
 * Lets its totals and history start over, from its tally's start if it has one. If the container
 * `is_new`, a cgroup that is counted from its birth had no CPU time before that either. Returns 0
 * or -ENOMEM.
 */
MUST_CHECK int measure_begin(struct monitor *monitor, struct container *container, bool is_new);

/* Keeps its usage for its last record, if it has no tasks; else only its kills for memory. */
void measure_if_empty(struct monitor *monitor, struct container *container);

/* The same for a container whose removal has begun, in one of several hierarchies. */
void measure_remains(struct monitor *monitor, struct container *container);

/* Closes the history of a container whose cgroup is gone, and marks it as exited. */
void measure_end(struct monitor *monitor, struct container *container);
