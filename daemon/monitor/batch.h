/* SPDX-License-Identifier: MIT */
/* The interface from before the scheduler, until its last two users have moved. */
#pragma once

#include "daemon/monitor/monitor.h"

#define SLICE_NS WORK_SLICE_NS

struct cursor {
	struct monitor *monitor;
	uint64_t interval_ns;
	void (*on_due)(void *context);
	void *context;
	uint64_t at_ns, n_due;
	struct scheduler_query *query;
	struct snapshot *snapshot;
};
struct batch;

void cursor_init(struct cursor *cursor, struct monitor *monitor, uint64_t interval_ns,
		 void (*on_due)(void *context), void *context);
void cursor_done(struct cursor *cursor);
int batch_new(struct monitor *monitor, const Cgperf__V1__SnapshotRequest *request,
	      size_t max_containers, struct problem *why, struct batch **ret);
void batch_free(struct batch *batch);
void batch_follow(struct batch *batch, struct cursor *cursor);
void batch_narrow(struct batch *batch, usage_fields fields);
int batch_work(struct batch *batch, uint64_t deadline_ns);
const Cgperf__V1__Snapshot *batch_snapshot(const struct batch *batch);
int status_fill(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status);
