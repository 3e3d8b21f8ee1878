/* SPDX-License-Identifier: MIT */
/* The measured waiting of a few seconds, by container and by job, and who is suspected of it. */
#pragma once

#include "lib/detector/workload_table.h"
#include "lib/util/arena.h"

/* Harm must show in two of the last three periods, so that one burst is no incident. */
#define CONTENTION_PERIOD_NS (5 * NS_PER_S)
#define CONTENTION_PERIODS 3

#define CONTENTION_CAUSES (CAUSE(IDLE_CPU) + 1)
#define CONTENTION_MAX_CANDIDATES 64

/* What a container did in one period, or all containers of a job. */
struct contention_load {
	struct identity who; /* for a job, the id is the job */
	bool has_exited;
	struct contention_load *of_job; /* or NULL */

	double ran_ns, waited_ns[CONTENTION_CAUSES];
	uint64_t waits, preempted_waits, low_priority_waits;
	uint64_t weight;   /* 0 if it has none of its own */
	double quota_cpus; /* 0 if it has none, or that was not read */

	/* Whom it waited behind. For a part of its waiting, only their jobs may be known. */
	struct contention_pair {
		const struct contention_load *neighbour;
		bool is_job;
		double ns;
		struct contention_pair *next;
	} * pairs;
	size_t n_pairs;
	struct contention_load *prev, *next; /* while its verdict is put off */
	UT_hash_handle hh;
};

/* Starts out zeroed. */
struct contention_period {
	uint64_t length_ns;
	double outside_ns; /* the CPU time of tasks in no container, or NAN */
	unsigned windows;
	bool has_exits;
	struct contention_load *containers, *jobs;
	struct arena arena;
};

/* Adds a row of the snapshot that ends the window. Rows without measured waiting are ignored. */
void contention_period_add(struct contention_period *period, const Cgperf__V1__Container *row,
			   const struct metrics_window *window);

/* Returns NULL if there is none in the table, or no id. */
struct contention_load *contention_period_find(struct contention_load *table, const char *id);

/* Leaves the period empty and fit for use. */
void contention_period_done(struct contention_period *period);

/* Returns how many of its tasks share a CPU while it has that. Each waits for any neighbour. */
static inline double contention_tasks_per_cpu(const struct contention_load *load)
{
	return 1 + load->waited_ns[CAUSE(OWN_LOAD)] / (load->ran_ns + 1);
}

static inline double contention_behind_others_ns(const struct contention_load *load)
{
	return load->waited_ns[CAUSE(NEIGHBOUR)] + load->waited_ns[CAUSE(OUTSIDE_LOAD)] +
	       load->waited_ns[CAUSE(UNKNOWN)];
}

static inline bool contention_is_throttled(const struct contention_load *load)
{
	return load->waited_ns[CAUSE(OWN_QUOTA)] + load->waited_ns[CAUSE(ANCESTOR_QUOTA)] > 0;
}

/* A neighbour, or a job's brief containers together, and the victim's time behind it. */
struct contention_candidate {
	const char *key; /* its id, or the job */
	bool is_job;
	const struct contention_load *load; /* NULL while no container of the job is known */
	bool is_several;
	double ns[CONTENTION_PERIODS], total_ns;
	bool is_suspect;
};

/* What is known of one container. Set all but the array, with no candidates. */
struct contention_case {
	const struct contention_period *periods;
	const struct workload_table *workloads; /* tells which of two became busy first */
	const struct contention_load *victim[CONTENTION_PERIODS]; /* NULL where it did nothing */
	size_t n_candidates;
	struct contention_candidate candidates[CONTENTION_MAX_CANDIDATES];
};

/* Lists whom the victim waited behind, and tells the suspects among them from fellow victims. */
void contention_suspects_find(struct contention_case *c);

/* Whether load outside containers can be blamed for a period in which the victim did something. */
bool contention_suspects_outside(const struct contention_case *c, size_t p);
