/* SPDX-License-Identifier: MIT */
/* Builds the Snapshot message, which every output renders, from what a batch has read. */
#pragma once

#include "daemon/monitor/subscription_cursor.h"
#include "proto/compact_encoder.h"

/* A Snapshot message and its memory. It is reference-counted, so that clients can share it. */
struct snapshot_message;

/* Borrows a container's message for the call. */
typedef void snapshot_message_sink(void *context, const Cgperf__V1__Container *container);

struct snapshot_message_options {
	/* For a subscriber: its cursor, which the build moves, and how many snapshots it missed. */
	struct subscription_cursor *cursor;
	const struct container_table *table;
	uint64_t dropped;

	/* Unless it is NULL, this gets each container but the host, and the message keeps none. */
	snapshot_message_sink *sink;
	void *context;

	/* Unless it is NULL, this takes those that are cgroups, in place of the sink. */
	struct compact_encoder *compact;
};

/* Makes an empty snapshot, with one reference. It keeps a reference to the batch. */
struct snapshot_message *snapshot_message_new(struct snapshot_batch *batch,
					      const struct snapshot_message_options *options);

/* Adds containers until the monotonic deadline, and returns whether the message is complete. */
MUST_CHECK bool snapshot_message_build(struct snapshot_message *snapshot, uint64_t deadline_ns);

/* The message is valid for as long as the snapshot, which must not outlive the monitor. */
const Cgperf__V1__Snapshot *snapshot_message_get(const struct snapshot_message *snapshot);

/* Returns about how much memory it keeps, its batch included. */
size_t snapshot_message_bytes(const struct snapshot_message *snapshot);

struct snapshot_message *snapshot_message_ref(struct snapshot_message *snapshot);
void snapshot_message_unref(struct snapshot_message *snapshot);
DEFINE_CLEANUP(struct snapshot_message *, snapshot_message_unref)
