/* SPDX-License-Identifier: MIT */
/* Builds the Snapshot message, which every output renders, from what a batch has read. */
#pragma once

#include "daemon/monitor/subscription_cursor.h"

/* A Snapshot message and its memory. It is reference-counted, so that clients can share it. */
struct snapshot;

/* Borrows a container's message for the call. */
typedef void snapshot_sink(void *context, const Cgperf__V1__Container *container);

struct snapshot_options {
	/* For a subscriber: its cursor, which the build moves, and how many snapshots it missed. */
	struct subscription_cursor *cursor;
	const struct container_table *table;
	uint64_t dropped;

	/* Unless it is NULL, this gets each container but the host, and the message keeps none. */
	snapshot_sink *sink;
	void *context;
};

/* Makes an empty snapshot, with one reference. It keeps a reference to the batch. */
struct snapshot *snapshot_new(struct snapshot_batch *batch, const struct snapshot_options *options);

/* Adds containers until the monotonic deadline, and returns whether the message is complete. */
MUST_CHECK bool snapshot_build(struct snapshot *snapshot, uint64_t deadline_ns);

/* The message is valid for as long as the snapshot, which must not outlive the monitor. */
const Cgperf__V1__Snapshot *snapshot_message(const struct snapshot *snapshot);

/* Returns about how much memory it keeps, its batch included. */
size_t snapshot_bytes(const struct snapshot *snapshot);

struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_unref)
