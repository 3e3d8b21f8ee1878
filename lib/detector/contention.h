/* SPDX-License-Identifier: MIT */
/*
 * Finds incidents of waiting for a CPU in the measured shares, which takes no norm. It sums up
 * snapshots into periods (contention_period.c), and judges the last three (contention_verdict.c).
 */
#pragma once

#include "lib/detector/announcer.h"
#include "lib/detector/contention_verdict.h"

/* Set the first three fields, which are borrowed, and zero the rest. */
struct contention {
	const struct metrics_window *window;
	const struct workload_table *workloads;
	const struct announcer *announcer;

	const Cgperf__V1__Snapshot *snapshot;
	size_t next_row;
	struct contention_period growing, periods[CONTENTION_PERIODS]; /* oldest first */
	const struct contention_load *next_victim;
	struct contention_incident *incidents; /* the open ones, by victim */
	struct contention_incident *next_incident;
	bool needs_review; /* a period has ended, and the incidents have yet to be gone through */
};

/* Borrows the snapshot that ends the window. */
void contention_begin(struct contention *contention, const Cgperf__V1__Snapshot *snapshot);

/* Reads one row, judges one container, or reviews one incident. Returns false once all is done. */
bool contention_step(struct contention *contention);

/* Returns what has been said of a victim's open incident, or NULL. */
const struct announcement *contention_find(const struct contention *contention, const char *victim);

/* Takes over an incident that an earlier detector has announced, for a victim that has none. */
void contention_resume(struct contention *contention, struct announcement announcement);

/* Closes all incidents, and forgets the past. */
void contention_reset(struct contention *contention);

/* Frees its memory, and sends nothing. */
void contention_done(struct contention *contention);
