/* SPDX-License-Identifier: MIT */
/* The insides of an engine, and the interface between engine.c and its two backends. */
#pragma once

#include "lib/perf/engine.h"
#include "lib/perf/filtered.h"

/* The part of an engine that its backend sees. */
struct backend {
	const struct event_list *events;
	bool cgroup_v1;
	size_t max_descriptors;
	uint32_t budget_ppm;
	struct engine_wait_listener waits; /* zeroed if there is none */
	struct cpu_pmus pmus;
	struct counter_fit fit;
	int n_cpus;			/* one more than the highest possible CPU */
	struct counter_set **host_sets; /* by CPU; NULL where a CPU is not counted */
	bool allows_all_cpus;
	struct handover *handover; /* or NULL */
	size_t note_bytes;
	bool is_left; /* see engine_leave() */
	struct engine_info info;
	struct engine_totals host;
	uint64_t sync_ns; /* when the latest round of syncs began; monotonic */

	struct backend_bpf *bpf;   /* private to engine_bpf.c */
	struct slot_table *slots;  /* see slot.h */
	struct backend_perf *perf; /* private to engine_perf.c */
};

enum backend_sync_flag {
	BACKEND_SYNC_WAITS = 1,
	BACKEND_SYNC_INTERRUPT = 2, /* even if the CPU has run no container */
};

struct backend_ops {
	const char *name;

	/* Called after the host's counters on a CPU were opened, and before they are closed. */
	int (*add_cpu)(struct backend *backend, int cpu);
	void (*remove_cpu)(struct backend *backend, int cpu);
	/*
	 * Brings a CPU's counts up to date, and gives the host's lifetime readings there. Returns
	 * 0, 1 if that took no interrupt and so the readings are not the kernel's, or a negative
	 * errno.
	 */
	int (*sync_cpu)(struct backend *backend, int cpu, unsigned flags,
			struct counter_reading ret[MAX_EVENTS]);

	int (*track)(struct backend *backend, const struct engine_track_request *request,
		     struct engine_totals **ret);
	void (*untrack)(struct backend *backend, struct engine_totals *totals);
	void (*read)(struct backend *backend, struct engine_totals *totals);

	/* The rest may be NULL. stop() also follows a start() that failed. */
	size_t (*read_changed)(struct backend *backend, void *const **ret);
	void (*flush)(struct backend *backend, struct engine_totals *totals);
	const struct engine_birth *(*oldest_birth)(struct backend *backend);
	void (*drop_oldest_birth)(struct backend *backend);
	void (*add_to_host)(struct backend *backend, const struct counter_reading *sums);
	void (*pause_starved)(struct backend *backend); /* after an event's `starved` has changed */
	void (*prefetch)(const struct backend *backend, const struct engine_totals *totals);
	uint64_t (*fingerprint)(uint64_t fingerprint); /* only if it can be handed over */
	int (*start)(struct backend *backend, struct problem *why);
	void (*stop)(struct backend *backend);
	void (*deliver_waits)(struct backend *backend);
	void (*commit)(struct backend *backend);
	void (*reparent)(struct backend *backend, uint64_t cgroup_id, struct engine_totals *parent);
	void (*gc)(struct backend *backend);
	bool (*has_access)(struct backend *backend);
};

struct engine_cpu {
	int errors[MAX_EVENTS]; /* of opening the host's counters */
	uint64_t read_ns;	/* a monotonic time just after their last reading */
};

struct engine {
	const struct backend_ops *ops; /* NULL until a backend starts */
	struct backend backend;
	struct handover_store *store;
	struct cpu_mask allowed;
	int online_fd;
	struct engine_cpu *cpus;
	struct engine_copy *copy; /* NULL without a handover */

	struct counter_total host_counts[MAX_EVENTS];
	struct counter_reading at_starvation_check[MAX_EVENTS];
	struct filtered_check filtered;
	event_mask yielded;
	bool must_reopen; /* all CPUs, at the next sync */
};

extern const struct backend_ops backend_bpf_ops, backend_perf_ops;
