/* SPDX-License-Identifier: MIT */
/* Lists whom a container waited behind, and tells the suspects among them from fellow victims. */
#pragma once

#include "lib/detector/contention_period.h"
#include "lib/detector/workload_table.h"

#define CONTENTION_MAX_CANDIDATES 64
#define CONTENTION_DEFAULT_WEIGHT 100

/* A neighbour, or a job's brief containers together, and the victim's time behind it. */
struct contention_candidate {
	const char *key; /* its id, or the job */
	bool is_job;
	const struct contention_load *load; /* NULL while no container of the job is known */
	bool is_several;
	double ns[CONTENTION_PERIODS];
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

/* Fills in the candidates. */
void contention_suspects_find(struct contention_case *c);

/* Whether load outside containers can be blamed for a period in which the victim did something. */
bool contention_suspects_outside(const struct contention_case *c, size_t p);
