/* SPDX-License-Identifier: MIT */
/* Reads one container, or the host: its counters, its usage, and what to keep for when it exits. */
#pragma once

#include "daemon/discovery/discovery.h"
#include "daemon/monitor/ancestors.h"
#include "daemon/monitor/descendants.h"
#include "daemon/monitor/history.h"
#include "daemon/monitor/open_files.h"
#include "daemon/monitor/placement.h"
#include "daemon/monitor/wait_history.h"

#define MEASURE_CPU_TIME_FIELDS (BIT(USAGE_CPU) | BIT(USAGE_CPU_USER) | BIT(USAGE_CPU_SYSTEM))

/* Where readings come from. It borrows the engine and the events. Times are monotonic. */
struct measure_source {
	struct engine *engine;
	const struct event_list *events;
	bool judges_by_mode; /* see derive_judges_by_mode() */
	struct usage_reader usage_reader;
	struct open_files open_files;
	struct topology topology;
	struct container *host; /* NULL until lifecycle_new_host(), and once that one is freed */

	struct timeline timeline;
	struct history_store history_store;
	uint64_t instant_ns;	      /* of the last measure_sync() */
	uint64_t synced_ns, swept_ns; /* when the last real sync began, and the last with waits */

	size_t n_cpu_from_files; /* live containers with that flag */
	uint64_t last_serial;
	uint64_t host_user_ns, host_system_ns; /* as last given */

	/* Unless it is NULL, this is called once a container's totals are final, or to start over.
	 */
	void (*on_totals_end)(void *context, struct container *container);
	void *totals_end_context;
};

/* What has been measured of a container. It is kept in the container's data. */
struct measurements {
	/* A removed cgroup can no longer be read, so this is read when its last task leaves. */
	struct usage *final_usage;
	uint64_t final_usage_run_ns;	 /* how long it had run by then */
	struct descendants *descendants; /* or NULL */

	uint64_t filtered_ns; /* when it last passed the filter of a batch; or 0 */
	struct measure_source *source;
	struct neighbour *neighbour; /* NULL until another has waited behind it */
	struct measure_note *note;   /* or NULL */
	struct placement_log placement;
	struct wait_history waits;
	struct history history;
	struct history_sample *exit_sample; /* its last totals; NULL while it lives */
	struct history_sample *carried;	    /* is added to the engine's counts and gaps; or NULL */
	uint64_t serial; /* is new whenever totals begin, and never that of another container */
	uint64_t since_wall_ns; /* when they began */
	uint64_t cpu_before_ns; /* its CPU time by then, to which the engine's is added */
	uint32_t stalls, exits; /* as the engine had them at the last tick */
	bool cpu_from_files;	/* the engine does not know its CPU time, so ticks read that */
	bool cpu_time_is_stale; /* it has grown since the last sample, so the next tick reads it */
	uint64_t room[];	/* for the history */
};

static inline struct measurements *measurements_of(const struct container *container)
{
	return (struct measurements *)container->data;
}

/* Frees what the source owns, once all containers are freed. */
void measure_source_done(struct measure_source *source);

/*
 * Brings the engine up to date, and takes an instant. A sync that began after the caller was asked
 * serves it too, if that was only a moment ago. Returns as engine_sync() does.
 */
int measure_sync(struct measure_source *source, bool with_waits, uint64_t asked_ns);

/* Gives the totals as the engine last read them, with CPU time unless that comes from files. */
void measure_sample(struct measure_source *source, struct container *container, uint64_t at_ns,
		    struct history_sample *ret);

/* Does the same as of the last measure_sync(). */
void measure_counters(struct measure_source *source, struct container *container, uint64_t at_ns,
		      struct history_sample *ret);

/*
 * Prefetches what measure_sample() will soon need, or with_engine what measure_counters() will.
 * Call it before each container of an array, with those that are left: containers leave the CPU's
 * caches between two snapshots, and waiting for memory is most of what reading them costs.
 */
void measure_prefetch(const struct measure_source *source, struct container *const *left, size_t n,
		      bool with_engine);

/* Sets the given fields of usage, and leaves the others alone. The cache may be NULL. */
void measure_usage(struct measure_source *source, const struct container *container,
		   usage_fields fields, struct ancestors_cache *cache, struct usage *ret);

/* Reads CPU time from its files, or takes it from a usage that has MEASURE_CPU_TIME_FIELDS. */
struct history_cpu_time measure_cpu_time(struct measure_source *source,
					 const struct container *container,
					 struct ancestors_cache *cache);
struct history_cpu_time measure_cpu_time_of(const struct usage *usage, uint64_t at_ns);

/* Keeps a container's final usage if it has no tasks, and otherwise only its kills for memory. */
void measure_if_empty(struct measure_source *source, struct container *container);

/* Keeps a container's usage as final, whether or not it has tasks. */
void measure_final_usage(struct measure_source *source, struct container *container);

/* Discards the final usage of a container that has run since that was read. */
void measure_check_final_usage(struct measure_source *source, struct container *container);

/* Returns the engine's totals of a container or of the host, or NULL if it has none. */
const struct engine_totals *measure_totals_of(const struct measure_source *source,
					      const struct container *container);

/* Returns for how long a container had run by a sample, as its counters have it. */
uint64_t measure_run_ns(const struct measure_source *source, const struct history_sample *sample);

/* Returns what stands for a container in the waiting of others. The container owns it. */
struct neighbour *measure_neighbour(const struct container *container);

/* Gives a live container's totals as of the last measure_sync(), and keeps its usage as final. */
void measure_last_sample(struct measure_source *source, struct container *container,
			 struct history_sample *ret);
