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
	struct metrics
		host; /* the containers' growth and traffic are taken out as they are summed */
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

	bool lacks_shares;	   /* for the host, or for a container that ran */
	uint64_t limits_needed_ns; /* until when stalls may have to be compared with limits */
};

/* Borrows the snapshot. The window must be the one that it ends. */
void ingest_begin(struct ingest *ingest, const Cgperf__V1__Snapshot *snapshot);

/* Takes one step. Returns false once all has been read. */
bool ingest_step(struct ingest *ingest);

/* Returns whether the next snapshot should have the field of Usage that has this name. */
bool ingest_needs_field(const struct ingest *ingest, const char *name);

/* Frees its memory and forgets the host's totals. It stays fit for use. */
void ingest_done(struct ingest *ingest);
