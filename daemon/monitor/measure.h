/* SPDX-License-Identifier: MIT */
/* Reads one container, or the host: its counters, its usage, and what to keep for when it exits. */
#pragma once

#include "daemon/discovery/discovery.h"
#include "daemon/monitor/ancestors.h"
#include "daemon/monitor/history.h"
#include "daemon/monitor/wait_history.h"

#define MEASURE_CPU_TIME_FIELDS (BIT(USAGE_CPU) | BIT(USAGE_CPU_USER) | BIT(USAGE_CPU_SYSTEM))

/* Where readings come from. It borrows the engine and the events. */
struct measure_source {
	struct engine *engine;
	const struct event_list *events;
	struct usage_reader usage_reader;
	struct container *host; /* NULL until measure_new_host(), and once that one is freed */
};

/* What has been measured of a container. It is kept in the container's data. */
struct measurements {
	struct history history;
	uint64_t since_wall_ns; /* when its totals began */
	bool cpu_time_is_stale; /* it has grown since the last sample, so the next tick reads it */
	struct wait_history waits;
	struct neighbour *neighbour; /* NULL until another has waited behind it */

	/* A removed cgroup can no longer be read, so this is read when its last task leaves. */
	struct usage *final_usage;
	uint64_t final_usage_run_ns; /* how long it had run by then */
};

static inline struct measurements *measurements_of(const struct container *container)
{
	return (struct measurements *)container->data;
}

/* Returns the listener through which discovery starts and ends each container's history. */
struct container_listener measure_listener(struct measure_source *source);

/* Makes the container that stands for the whole host, and starts its history. */
struct container *measure_new_host(struct measure_source *source);

/* Gives a container's counters as of the last engine_sync(). The sample gets no CPU time. */
void measure_counters(struct measure_source *source, struct container *container, uint64_t at_ns,
		      struct history_sample *ret);

/*
 * Prefetches what measure_counters() will soon need. Call it before each container of an array,
 * with those that are left: containers leave the CPU's caches between two snapshots, and waiting
 * for memory is most of what reading them costs.
 */
void measure_prefetch(const struct measure_source *source, struct container *const *left, size_t n);

/* Sets the given fields of usage, and leaves the others alone. The cache may be NULL. */
void measure_usage(struct measure_source *source, const struct container *container,
		   usage_fields fields, struct ancestors_cache *cache, struct usage *ret);

/* Reads CPU time, or takes it from a usage that has MEASURE_CPU_TIME_FIELDS. */
struct history_cpu_time measure_cpu_time(struct measure_source *source,
					 const struct container *container);
struct history_cpu_time measure_cpu_time_of(const struct usage *usage, uint64_t at_ns);

/* Keeps a container's final usage if it has no tasks, and otherwise only its kills for memory. */
void measure_if_empty(struct measure_source *source, struct container *container);

/* Closes the files that ticks have kept open for a container. */
void measure_close_files(struct container *container);
