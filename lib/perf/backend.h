/* SPDX-License-Identifier: MIT */
#pragma once

/* What lies between engine.c and its two implementations. */

#include "lib/perf/engine.h"

struct engine {
	const struct backend *backend;
	void *state; /* the backend's */

	const struct event_list *events;
	bool cgroup_v1;
	size_t max_descriptors;
	struct cpu_mask allowed;
	struct core_pmus pmus;

	int n_cpus; /* one more than the highest possible */
	struct engine_cpu {
		struct counter_set *set; /* of the whole host; NULL unless the CPU is counted */
		int errors[MAX_EVENTS];	 /* of opening it */
		uint64_t read_ns;	 /* a monotonic time just after its last reading */
	} * cpus;

	struct engine_totals host;
	struct counter_total host_counts[MAX_EVENTS];
	struct counter_reading starvation_marks[MAX_EVENTS];
	struct engine_info info;
};

/* The operations after untrack may be NULL. */
struct backend {
	const char *name;
	int (*start)(struct engine *engine, struct problem *why);
	void (*stop)(struct engine *engine); /* also after a failed start */

	/* The host's counters on a CPU have just been opened, or are about to be closed. */
	int (*add_cpu)(struct engine *engine, int cpu);
	void (*remove_cpu)(struct engine *engine, int cpu);
	/* Brings a CPU's counts up to date, and gives the host's lifetime readings there. */
	int (*sync_cpu)(struct engine *engine, int cpu, struct counter_reading ret[MAX_EVENTS]);

	int (*track)(struct engine *engine, const struct engine_track_request *request,
		     struct engine_totals **ret);
	/* Adds what was counted since the last call. Returns 0, or a negative errno for a gap. */
	int (*collect)(struct engine *engine, struct engine_totals *totals,
		       struct counter_reading sums[MAX_EVENTS]);
	void (*untrack)(struct engine *engine, struct engine_totals *totals);

	void (*prefetch)(const struct engine *engine, const struct engine_totals *totals);
	void (*commit)(struct engine *engine);
	void (*reparent)(struct engine *engine, uint64_t cgroup_id, struct engine_totals *parent);
	void (*tidy)(struct engine *engine);
	bool (*has_access)(struct engine *engine);
};

extern const struct backend backend_bpf, backend_perf;
