/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/perf/counter_set.h"

/* Counts events for the whole host and for chosen cgroups, each with all its descendants. */
struct engine;

enum engine_kind {
	ENGINE_AUTO,
	ENGINE_BPF,
	ENGINE_PERF,
};

struct engine_options {
	enum engine_kind kind;
	const struct event_list *events; /* borrowed for the engine's life */
	const struct cpu_mask *cpus;	 /* those that may be counted; NULL for all */
	bool cgroup_v1;			 /* perf_event is mounted as a v1 controller */
	size_t max_descriptors;
};

/* The totals of the host or of one cgroup. The engine owns it. */
struct engine_totals {
	uint64_t since_ns; /* monotonic */
	bool from_birth;   /* since_ns is when the cgroup was made */
	uint64_t gaps;	   /* grows whenever some of its work on some CPU may have gone uncounted */
	struct counter_total *counts; /* one for each event */
};

enum engine_track_flag {
	/* Counted. */
	TRACK_COUNT = 1,
	/* Cgroups born below it may later be tracked from their birth. Implied below a tracked one.
	 */
	TRACK_PARENT = 2,
	/* What is born below it gets only a share of the engine's room. */
	TRACK_TENANT = 4,
};

struct engine_track_request {
	uint64_t cgroup_id;
	int cgroup_fd;		      /* borrowed; opened for reading */
	struct engine_totals *parent; /* of the nearest tracked ancestor, or NULL */
	unsigned roles;
};

/* How an event fares on the CPUs that are counted. */
struct event_state {
	int error;    /* why it is open on no CPU, as a negative errno; or 0 */
	bool no_pmu;  /* it needs hardware counters, and the machine has none */
	bool partial; /* open on only some */
	bool starved; /* open, but of late it never got a hardware counter */
};

struct engine_info {
	const char *name;
	struct problem no_bpf; /* why ENGINE_AUTO fell back; or empty */
	struct cpu_mask cpus;  /* online and counted */
	bool omits_cpus;       /* some online CPUs are not, as asked */
	struct event_state events[MAX_EVENTS];
	size_t descriptors;

	/* The rest is 0 but for the bpf engine. */
	size_t map_entries, map_capacity;
	uint64_t missed_births; /* cgroups that were born while the map had no room */
	uint64_t charges;	/* times that a CPU changed owner */
	uint64_t charge_ns;	/* what one has taken of late; 0 before the first */
};

/*
 * Events that cannot be opened are no failure; see engine_info().
 * Returns 0, or a negative errno and why.
 */
MUST_CHECK int engine_new(const struct engine_options *options, struct problem *why,
			  struct engine **ret);
/* All tallies must be untracked first. */
void engine_free(struct engine *engine);
DEFINE_CLEANUP(struct engine *, engine_free)

/* Valid for the engine's life, and kept up to date. */
const struct engine_info *engine_info(const struct engine *engine);
const struct engine_totals *engine_host(const struct engine *engine);

/*
 * Takes the instant that reads will report, updates the host's tally, and follows CPUs that come
 * and go. Returns 0, or a negative errno if some CPU could not be read.
 */
int engine_sync(struct engine *engine);

/* The same, when a CPU is known to have come or gone. */
int engine_sync_after_hotplug(struct engine *engine);

/* Updates a tally that has TRACK_COUNT. */
void engine_read(struct engine *engine, struct engine_totals *totals);

/* Begins to fetch the memory that a read will need. */
void engine_prefetch(const struct engine *engine, const struct engine_totals *totals);

/*
 * Starts to count a cgroup, at the latest from the next engine_commit(). Returns 0, or:
 *   -EMFILE  no descriptors are left for it
 *   -ENOSPC  the map is full
 *   -ENOENT  the perf_event controller is not enabled for it, or it is gone
 */
MUST_CHECK int engine_track(struct engine *engine, const struct engine_track_request *request,
			    struct engine_totals **ret);
/* Costs nothing if nothing needs it. */
void engine_commit(struct engine *engine);

/*
 * Says which is a cgroup's nearest tracked ancestor, in case that was tracked only after the cgroup
 * was born. Call it for cgroups that are not tracked, too.
 */
void engine_reparent(struct engine *engine, uint64_t cgroup_id, struct engine_totals *parent);

/* Frees a tally, or accepts NULL. What it counted stays in its ancestors' tallies. */
void engine_untrack(struct engine *engine, struct engine_totals *totals);

/*
 * Gives up on cgroups that were born before the previous call and are still not tracked. Call it
 * about once a second, with every known cgroup dealt with. Births are noted from the first call.
 */
void engine_gc(struct engine *engine);

/* Whether this process still has the privileges that the engine needs to go on. */
bool engine_has_access(struct engine *engine);
