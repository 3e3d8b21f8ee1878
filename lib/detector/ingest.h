/* SPDX-License-Identifier: MIT */
/* Reads a snapshot into the workload table, a row at a time. */
#pragma once

#include "lib/detector/workload_table.h"

/* Set the first two fields, and zero the rest. */
struct ingest {
	struct metrics_window *window;
	struct workload_table *workloads;

	const Cgperf__V1__Snapshot *snapshot;
	struct metrics_previous host_previous;
	struct metrics host;
	enum {
		INGEST_COMPUTE,
		INGEST_SUM,
		INGEST_RECORD,
		INGEST_EXITS
	} pass;
	size_t position;

	struct ingest_row *rows; /* the containers that ran or exited */
	size_t n_rows, capacity;
	float cpus, misses, uncounted_cpus; /* sums over those that are nested in no other */
};

/* Borrows the snapshot. The window must be the one that it ends. */
void ingest_begin(struct ingest *ingest, const Cgperf__V1__Snapshot *snapshot);

/* Takes one step. Returns false once all has been read. */
bool ingest_step(struct ingest *ingest);

/* Frees its memory and forgets the host's totals. It stays fit for use. */
void ingest_done(struct ingest *ingest);
