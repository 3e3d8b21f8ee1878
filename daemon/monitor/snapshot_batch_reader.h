/* SPDX-License-Identifier: MIT */
/*
 * One reading of the kernel, from which one or more snapshots are built. It selects containers,
 * reads their counters at one instant, and then reads their usage in slices.
 */
#pragma once

#include "daemon/discovery/discovery.h"
#include "daemon/monitor/derive.h"
#include "daemon/monitor/ticker.h"

struct snapshot_batch;

/* What batches read from. All of it is borrowed. */
struct snapshot_sources {
	struct discovery *discovery;
	struct measure_source *measure;
	const struct ticker_state *ticks;
	struct container *host;
	const char *cpu_model; /* or NULL */
};

/* How much is read of a container. */
enum snapshot_depth {
	SNAPSHOT_SKIP,
	SNAPSHOT_NO_FILES, /* so its usage has only cpu_ns */
	SNAPSHOT_ALL,
};

/* What a batch is for, besides its request. */
struct snapshot_batch_options {
	/* Its windows start where each subscriber's last ended, and exited containers are in it. */
	bool for_subscribers;
	uint64_t exited_after; /* the exit serial up to which all of them have been told */

	usage_fields extra_usage; /* is read besides what the request's fields name */

	uint64_t asked_ns; /* when the last of its queries was due */

	/*
	 * Unless it is NULL, this says how much to read of each live container. Its files then stay
	 * open, and its CPU time is the engine's where that saves a file.
	 */
	enum snapshot_depth (*filter)(void *context, const struct container *container);
	void *context;
};

/* What was read of one container. */
struct snapshot_batch_entry {
	struct container *container;
	struct history_sample *end; /* NULL if the history has it; see snapshot_batch_end_of() */
	uint64_t serial;	    /* of its totals then */
	struct usage *usage; /* has the fields that are shown; NULL for no more than cpu_ns */
	usage_fields shown;
	int16_t count_error, cpu_error; /* as in struct derive_window */
	bool exited;

	/* The rest is for the batch, while it reads. */
	bool reads_cpu_first;
	usage_fields unread;
};

/* All that a finished batch has read. */
struct snapshot_readings {
	Cgperf__V1__Snapshot head;	      /* its only containers are the trees of processes */
	struct snapshot_batch_entry *entries; /* the host's comes first */
	size_t n_entries;
	bool has_counters, has_runqueue, has_runqueue_totals;
	struct deriver deriver;
	uint64_t start_ns;    /* the tick at which windows start, or 0; it is held, as is the end */
	uint64_t exit_serial; /* later exits are left to subscribers' next batch */
};

/* Checks a request. Returns 0, or why and -EINVAL for a wrong value or -E2BIG past a limit. */
MUST_CHECK int snapshot_batch_check(const Cgperf__V1__SnapshotRequest *request,
				    struct problem *why);

/* Makes a batch, with one reference, for a request that has been checked. */
struct snapshot_batch *snapshot_batch_new(const struct snapshot_sources *sources,
					  const Cgperf__V1__SnapshotRequest *request,
					  const struct snapshot_batch_options *options);
struct snapshot_batch *snapshot_batch_ref(struct snapshot_batch *batch);
void snapshot_batch_unref(struct snapshot_batch *batch);

/*
 * Selects the containers, until the monotonic deadline. The request must equal that of the batch.
 * Returns 1 when that is done, 0 before, or -ETIME if the selectors have taken too long.
 */
MUST_CHECK int snapshot_batch_select(struct snapshot_batch *batch,
				     const Cgperf__V1__SnapshotRequest *request,
				     uint64_t deadline_ns);

/* These return how many containers are selected, and how much memory their readings take. */
size_t snapshot_batch_size(const struct snapshot_batch *batch);
size_t snapshot_batch_bytes(const struct snapshot_batch *batch);

/*
 * Reads the selected containers, until the monotonic deadline, and returns whether all are read.
 * With at_tick, counters and CPU time are those of the latest tick, and otherwise those of now.
 */
MUST_CHECK bool snapshot_batch_read(struct snapshot_batch *batch, bool at_tick,
				    uint64_t deadline_ns);

/* The readings are complete once the batch is read, and valid for as long as the batch. */
const struct snapshot_readings *snapshot_batch_readings(const struct snapshot_batch *batch);

/* Returns an entry's totals at the end of its window, for which it may use the buffer. */
const struct history_sample *snapshot_batch_end_of(const struct snapshot_readings *readings,
						   const struct snapshot_batch_entry *entry,
						   union history_sample_buffer *buffer);

/* Returns an entry for an exited container that the batch lacks, with memory from the arena. */
struct snapshot_batch_entry snapshot_batch_read_exited(struct snapshot_batch *batch,
						       struct container *container,
						       struct arena *arena);
