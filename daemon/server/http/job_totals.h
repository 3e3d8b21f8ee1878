/* SPDX-License-Identifier: MIT */
/* The work of each job's containers, live and gone, in totals that never fall. */
#pragma once

#include "daemon/monitor/snapshot_batch_reader.h"

struct job_totals;

/* What a container or a job has done. */
struct job_totals_work {
	uint64_t cpu_ns, wait_ns;
	uint64_t counts[MAX_EVENTS]; /* in the order of the events */
};

struct job_totals_row {
	struct job_totals_work work;
	char *job; /* NULL for the containers that have no job, or whose job found no room */

	/* The rest is private. */
	uint64_t worked_ns; /* when it last grew; monotonic */
	struct tenant_quota_entry quota;
	struct job_totals_row *prev, *next;
	UT_hash_handle hh;
};

/* Starts with the work since the daemon's first tick. Borrows the sources. */
struct job_totals *job_totals_new(const struct snapshot_sources *sources);
void job_totals_free(struct job_totals *totals);

/*
 * Adds what containers have done up to the latest tick. Returns the first row, from which the
 * others follow by `next`. They are valid until the loop runs again.
 */
const struct job_totals_row *job_totals_update(struct job_totals *totals, uint64_t now_ns);
