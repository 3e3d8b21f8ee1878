/* SPDX-License-Identifier: MIT */
/* Counts events for the whole host and for chosen cgroups, each with all its descendants. */
#pragma once

#include "lib/perf/counter_set.h"
#include "lib/perf/handover.h"
#include "lib/perf/waits.h"

/* A budget is the millionths of each CPU's time for reading events that are not software's. */
#define ENGINE_PPM 1000000
#define ENGINE_DEFAULT_BUDGET_PPM 5000

struct engine;

enum engine_kind {
	ENGINE_AUTO,
	ENGINE_BPF,
	ENGINE_PERF,
};

/* Some waiting for a CPU. A cgroup is given as the data of its nearest counted one, or as NULL. */
struct engine_wait {
	void *victim;
	enum wait_kind kind;
	void *other;	 /* with WAIT_BEHIND and WAIT_THROTTLED */
	unsigned detail; /* with the other two kinds */
	uint64_t value;
	int cpu;	/* on which the victim is known to have run; or -1 */
	uint64_t at_ns; /* when it was taken from its CPU; monotonic */
};

/* Receives the waiting that was measured, in pieces. */
struct engine_wait_listener {
	/*
	 * Gets the pieces of an outermost counted cgroup and of those in it together, oldest first.
	 */
	void (*on_wait)(void *context, const struct engine_wait *wait);
	/* Gets all tasks' waiting, oldest first, with a victim only where `other` may be in it. */
	void (*on_host_wait)(void *context, const struct engine_wait *wait);
	/*
	 * Waiting is reported late, so a cgroup's data is held for a while after it is untracked.
	 */
	void (*hold)(void *data), (*release)(void *data);
	void *context;
};

struct engine_options {
	enum engine_kind kind;
	const struct event_list *events; /* borrowed for the engine's life */
	const struct cpu_mask *cpus;	 /* those that may be counted; NULL for all */
	bool cgroup_v1;			 /* perf_event is mounted as a v1 controller */
	size_t max_descriptors;
	uint32_t budget_ppm;			  /* 0 for no limit; only the bpf engine keeps it */
	const struct engine_wait_listener *waits; /* is copied; NULL not to measure waiting */

	/* With a store, the bpf engine outlasts the process, and is taken up by the next. */
	struct handover_store *store; /* borrowed; or NULL */
	size_t note_bytes;	      /* a multiple of 8 */
};

/* The totals of the host or of one cgroup. The engine owns them. */
struct engine_totals {
	uint64_t since_ns; /* monotonic */
	bool from_birth;   /* since_ns is when the cgroup was made */
	uint64_t gaps;	   /* grows whenever some of its work on some CPU may have gone uncounted */
	struct counter_total *counts; /* one for each event */

	/* These are 0 unless engine_info has_cpu_time. The host has only the first. */
	uint64_t cpu_ns;
	uint32_t stalls; /* changes when one of its tasks has slept for a disk or for memory */
	uint32_t exits;	 /* changes when one has exited */

	/*
	 * The user's memory, which outlasts the process as the totals do; or NULL if they do not.
	 * It is unused while its first word is 0, as it is for new totals.
	 */
	uint64_t *note;
};

enum engine_track_flag {
	ENGINE_TRACK_COUNT = 1, /* count it */
	ENGINE_TRACK_PARENT =
		2, /* count cgroups below it from their birth; implied below a tracked one */
	ENGINE_TRACK_TENANT = 4, /* let cgroups below it take only a share of the BPF map */
};

struct engine_track_request {
	uint64_t cgroup_id;
	int cgroup_fd;		      /* borrowed; opened for reading, or negative if it is gone */
	struct engine_totals *parent; /* of the nearest tracked ancestor, or NULL */
	const uint64_t *ancestor_ids; /* nearest first, and then 0 */
	unsigned flags;		      /* of enum engine_track_flag */
	void *data; /* with ENGINE_TRACK_COUNT: stands for it in what is reported */
};

/* A cgroup that has been counted since it was made. It may be gone by now. */
struct engine_birth {
	uint64_t cgroup_id, parent_id;
	const char *name;
};

/*
 * The state of one event on the CPUs that are counted. Besides those of perf_event_open(), its
 * error can be:
 *   -ENOSPC     it is optional, and the PMU has no counter left for it
 *   -ECANCELED  the PMU is yielded
 *   -EAGAIN     it has not counted yet, and may be filtered
 *   -ENODATA    it is filtered
 */
struct engine_event_state {
	int error;    /* why it counts on no CPU, as a negative errno; or 0 */
	bool no_pmu;  /* it needs hardware counters, and the machine has none */
	bool partial; /* open on only some CPUs */
	bool starved; /* open, but it has not had a hardware counter recently */
	bool silent;  /* it has never counted on a busy host, but it may just be rare */
};

/* The reads that the budget is for. All but the first two are of the time between two gcs. */
struct engine_budget {
	uint32_t ppm; /* 0 if none is kept */
	uint64_t reads;
	uint64_t read_ns;	  /* their mean duration; 0 before the first */
	struct cpu_mask exceeded; /* the CPUs that skipped some */
	double coverage;	  /* the share of containers' time on those that was measured */
};

struct engine_info {
	const char *name;
	struct problem no_bpf; /* why ENGINE_AUTO fell back; or empty */
	struct cpu_mask cpus;  /* online and counted */
	bool omits_cpus;       /* the options leave out some online CPUs */
	bool omits_guests;     /* hardware events do not count in virtual machines */
	bool host_is_biased;   /* its hardware counts leave out some of the work outside cgroups */
	struct engine_event_state events[MAX_EVENTS];
	size_t descriptors;
	bool has_cpu_time; /* it sees all that each counted cgroup runs, and for how long */
	int wait_error; /* -ECANCELED if waiting is not to be measured, -EOPNOTSUPP if it cannot be;
			   or 0 */
	struct problem no_waits; /* the same in words */

	struct problem not_taken_up; /* why what was in the store is dropped; or empty */

	/* The rest is 0 except with the bpf engine. */
	uint64_t taken_up_ns;	/* the last sync of the process that it was taken up from; or 0 */
	size_t unclaimed_notes; /* of that process, for cgroups that have not been tracked again */
	bool reports_births;	/* and can track such a cgroup even if it is gone */
	size_t map_entries, map_capacity;
	struct engine_budget budget;
	uint64_t missed_births; /* cgroups that were born while the map had no room */
	uint64_t lagging_reads; /* of isolated CPUs whose share of the host's counts came late */
	uint64_t charges;	/* times that a CPU changed owner */
	uint64_t charge_ns;	/* their recent mean duration; 0 before the first */
};

/*
 * Starts counting the host. An event that cannot be opened is not a failure; engine_info() reports
 * it. Returns 0, or a negative errno and why.
 */
MUST_CHECK int engine_new(const struct engine_options *options, struct problem *why,
			  struct engine **ret);
/* Every cgroup must have been untracked first. */
void engine_free(struct engine *engine);
DEFINE_CLEANUP(struct engine *, engine_free)

/*
 * Leaves the engine as it is for the next process, if it has a store. From then on it can be synced
 * and read, but untracking and freeing change nothing in the kernel.
 */
void engine_leave(struct engine *engine);

/* What these return is valid for the engine's life, and is kept up to date. */
const struct engine_info *engine_info(const struct engine *engine);
const struct engine_totals *engine_host(const struct engine *engine);

/*
 * Brings every CPU's counts up to date, updates the host's totals, and follows CPUs that come and
 * go. Call it before a round of reads. The bpf engine spares most CPUs that have run no
 * container an interrupt. Returns 0, or a negative errno if some CPU was unreadable.
 */
int engine_sync(struct engine *engine);

/* Does the same, and takes all the waiting so far, even of tasks that still wait. */
int engine_sync_with_waits(struct engine *engine);

/* Gives the listener the waiting that has been taken. The engine also does so when it has much. */
void engine_deliver_waits(struct engine *engine);

/* Does what engine_sync() does, and looks harder for CPUs that came back, and for KVM. */
int engine_sync_after_hotplug(struct engine *engine);

/* Closes all counters of the PMU, or opens them again. Totals go on from where they were. */
void engine_yield(struct engine *engine, bool yields);

/* Updates the totals of a cgroup that was tracked with ENGINE_TRACK_COUNT. */
void engine_read(struct engine *engine, struct engine_totals *totals);

/* Has the CPUs that still charge a cgroup add what they hold, for its last engine_read(). */
void engine_flush(struct engine *engine, struct engine_totals *totals);

/*
 * Updates the totals of all counted cgroups, and gives the data of those that have run since the
 * last call, until the next. Returns their number. It needs engine_info's has_cpu_time.
 */
size_t engine_read_changed(struct engine *engine, void *const **ret);

/* Prefetches the memory that engine_read() will need. */
void engine_prefetch(const struct engine *engine, const struct engine_totals *totals);

/*
 * Returns the oldest birth that has not been dropped, or NULL. A birth is here before its directory
 * appears, and for as long as engine_gc() leaves an untracked cgroup its slot.
 */
const struct engine_birth *engine_oldest_birth(struct engine *engine);
void engine_drop_oldest_birth(struct engine *engine);

/*
 * Starts to count a cgroup, at the latest from the next engine_commit(). Returns 0, or:
 *   -EMFILE  no descriptors are left for it
 *   -ENOSPC  the map is full
 *   -ENOENT  the perf_event controller is not enabled for it, or it is gone
 *   -ENODEV  it is gone, and nothing was counted for it
 */
MUST_CHECK int engine_track(struct engine *engine, const struct engine_track_request *request,
			    struct engine_totals **ret);

/* Makes every CPU count the newly tracked cgroups. It costs nothing if there are none. */
void engine_commit(struct engine *engine);

/*
 * Tells the engine a cgroup's nearest tracked ancestor, in case that was tracked only after the
 * cgroup was born. Call it for cgroups that are not tracked, too.
 */
void engine_reparent(struct engine *engine, uint64_t cgroup_id, struct engine_totals *parent);

/* Stops counting a cgroup and frees its totals, which may be NULL. Ancestors keep its counts. */
void engine_untrack(struct engine *engine, struct engine_totals *totals);

/*
 * Frees the slots of cgroups that were born before the previous call and are still not tracked.
 * Call it about once a second, after tracking every known cgroup that should be. Cgroups are
 * counted from their birth only after the first call.
 */
void engine_gc(struct engine *engine);

/* Returns whether this process still has the privileges that the engine needs. */
bool engine_has_access(struct engine *engine);
