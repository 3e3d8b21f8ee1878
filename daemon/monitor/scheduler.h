/* SPDX-License-Identifier: MIT */
/*
 * The one scheduler of snapshots. The socket, HTTP, subscribers and the detector all ask it, each
 * with a query. Queries that ask for the same and wait together share one batch.
 *
 * A query is never served from a batch that began before it was due.
 */
#pragma once

#include "daemon/monitor/snapshot_message_builder.h"

struct scheduler;

/* A request for one snapshot, or a subscription. */
struct scheduler_query;

/* Callbacks come from the work queue, never from within a call to the scheduler. */
struct scheduler_query_options {
	const Cgperf__V1__SnapshotRequest *request; /* borrowed for as long as the query */

	/* A subscription gets a snapshot at once, and then at the tick nearest each interval. */
	bool subscribes;
	uint64_t interval_ns; /* 0 for every tick */
	/* Where an earlier subscription ended, or NULL. See subscription_cursor_init(). */
	const Cgperf__V1__Resume *resume;
	/* Leaves out the live containers that have not run since they were last sent. */
	bool skips_idle;
	/* Unless it is NULL, this is asked of each first, and can have it sent all the same. */
	enum snapshot_depth (*wants)(void *context, const struct container *container);
	/* Fields of usage to read besides those that the request's `fields` name. */
	usage_fields extra_usage;
	/*
	 * Unless it is NULL, this is asked until each later snapshot is being built. If it returns
	 * false, the subscriber is passed over until the next tick or scheduler_query_wake(). It
	 * loses no counts, since its next window is longer.
	 */
	bool (*is_ready)(void *context);

	/* Unless it is NULL, this gets the containers one by one, in place of the snapshot. */
	snapshot_message_sink *on_container;
	/* Unless it is NULL, this takes them instead, but for the trees of processes. */
	struct compact_encoder *compact;
	/*
	 * Gets the finished snapshot; take a reference to keep it. Plain requests that share a
	 * batch and have no on_container get the very same one. It may free any query.
	 */
	void (*on_snapshot)(void *context, struct snapshot_message *snapshot);
	/*
	 * Says that the selectors take too long, after which the query can only be freed. It may be
	 * NULL for a request without selectors, and it may free any query.
	 */
	void (*on_error)(void *context, const char *text);
	void *context;
};

/* Borrows the sources and the work queue. */
struct scheduler *scheduler_new(const struct snapshot_sources *sources,
				struct work_queue *work_queue);

/* All queries must be freed first. */
void scheduler_free(struct scheduler *scheduler);

/* Returns 0, or why and -EINVAL for a wrong value in the request or -E2BIG past a limit. */
MUST_CHECK int scheduler_query_new(struct scheduler *scheduler,
				   const struct scheduler_query_options *options,
				   struct problem *why, struct scheduler_query **ret);

/* Cancels what is under way. The caller frees every query, even one that has been answered. */
void scheduler_query_free(struct scheduler_query *query);

/* Says that a subscriber is ready again, and has it served if it was passed over. */
void scheduler_query_wake(struct scheduler_query *query);

void scheduler_query_set_interval(struct scheduler_query *query, uint64_t interval_ns);
void scheduler_query_set_extra_usage(struct scheduler_query *query, usage_fields fields);

/* Schedules the subscriptions that are due at a tick which has just been completed. */
void scheduler_note_tick(struct scheduler *scheduler, uint64_t tick_ns);

/*
 * Finishes what is under way, and serves each subscription that is ready once more, with the counts
 * and exits up to now. This needs no event loop, and gives up at the monotonic deadline. Unlike any
 * other call, it runs the callbacks itself.
 */
void scheduler_flush(struct scheduler *scheduler, uint64_t deadline_ns);

/* Whether some subscriber has yet to be told of that exit. */
bool scheduler_awaits_exit(const struct scheduler *scheduler, uint64_t exit_serial);

const struct snapshot_sources *scheduler_sources(const struct scheduler *scheduler);

/* Returns how long the last snapshot took from the start of its batch, or 0 before the first. */
uint64_t scheduler_last_duration_ns(const struct scheduler *scheduler);
