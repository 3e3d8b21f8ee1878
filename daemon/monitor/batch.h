/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/monitor.h"
#include "lib/cgroup/usage.h"
#include "proto/schema.h"

/* One snapshot in the making. Its counters are read at one instant, and the rest in slices. */
struct batch;
struct cursor;

/*
 * Borrows the request. max_containers is 0 for any number.
 * Returns 0, or why and -EINVAL for a wrong value, -E2BIG past a limit, or -ENOMEM.
 */
MUST_CHECK int batch_new(struct monitor *monitor, const Cgperf__V1__SnapshotRequest *request,
			 size_t max_containers, struct problem *why, struct batch **ret);
void batch_free(struct batch *batch);

/*
 * Makes a new batch a subscriber's next: its windows start where the cursor is and, but for the
 * first batch, end at the latest tick. Borrows the cursor, which is of no use after -ENOMEM.
 */
void batch_follow(struct batch *batch, struct cursor *cursor);

/*
 * Makes a subscriber's batch read no usage but these fields, and leave out the live containers
 * that have not run since they were last in one.
 */
void batch_narrow(struct batch *batch, usage_fields fields);

/* Borrows a container for the call. Returns 0 or -ENOMEM. */
typedef int batch_sink(void *context, const Cgperf__V1__Container *container);

/*
 * Makes a new batch hand over each container as it is finished, rather than keep it in the
 * snapshot. The host and trees of processes are still kept.
 */
void batch_divert(struct batch *batch, batch_sink *sink, void *context);

/*
 * Works until the monotonic deadline. Returns 1 once the snapshot is whole, 0 if there is more to
 * do, -E2BIG if the request selects more than max_containers, -ETIME if its selectors take too
 * long, or -ENOMEM.
 */
MUST_CHECK int batch_work(struct batch *batch, uint64_t deadline_ns);

/* Whether it is still matching its selectors, and has been at it for long. */
bool batch_is_slow(const struct batch *batch);

/* Valid until the batch is freed. */
const Cgperf__V1__Snapshot *batch_snapshot(const struct batch *batch);
