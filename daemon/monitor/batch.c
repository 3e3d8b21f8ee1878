/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/batch.h"

struct batch {
	struct cursor own, *cursor;
	struct scheduler_query_options options;
	struct snapshot *snapshot;
};

static void on_snapshot(void *context, struct snapshot *snapshot)
{
	struct cursor *cursor = context;

	snapshot_unref(TAKE(cursor->snapshot, snapshot_ref(snapshot)));
	cursor->n_due = 1;
	if (cursor->on_due)
		cursor->on_due(cursor->context);
}

static bool is_ready(void *cursor)
{
	return !((struct cursor *)cursor)->snapshot;
}

void cursor_init(struct cursor *cursor, struct monitor *monitor, uint64_t interval_ns,
		 void (*on_due)(void *context), void *context)
{
	*cursor = (struct cursor){ monitor, interval_ns, on_due, context };
}

void cursor_done(struct cursor *cursor)
{
	scheduler_query_free(cursor->query);
	snapshot_unref(cursor->snapshot);
}

int batch_new(struct monitor *monitor, const Cgperf__V1__SnapshotRequest *request,
	      size_t max_containers, struct problem *why, struct batch **ret)
{
	struct batch *batch = *ret = xcalloc(1, sizeof(*batch));

	*batch = (struct batch){ { monitor },
				 &batch->own,
				 { request, .is_ready = is_ready, .on_snapshot = on_snapshot } };
	return 0;
}

void batch_free(struct batch *batch)
{
	if (!batch)
		return;
	cursor_done(&batch->own);
	snapshot_unref(batch->snapshot);
	free(batch);
}

void batch_follow(struct batch *batch, struct cursor *cursor)
{
	batch->cursor = cursor;
	batch->options.subscribes = true;
}

void batch_narrow(struct batch *batch, usage_fields fields)
{
	batch->options.extra_usage = fields;
	batch->options.skips_idle = true;
}

int batch_work(struct batch *batch, uint64_t deadline_ns)
{
	struct cursor *cursor = batch->options.context = batch->cursor;
	struct problem why;

	if (!cursor->query && scheduler_query_new(monitor_scheduler(cursor->monitor),
						  &batch->options, &why, &cursor->query) < 0)
		return -EINVAL;
	scheduler_query_set_interval(cursor->query, cursor->interval_ns);
	if (!batch->snapshot && cursor->snapshot) {
		batch->snapshot = TAKE_PTR(cursor->snapshot);
		cursor->at_ns = snapshot_message(batch->snapshot)->monotonic_ns;
		cursor->n_due = 0;
	}
	return batch->snapshot != NULL;
}

const Cgperf__V1__Snapshot *batch_snapshot(const struct batch *batch)
{
	return snapshot_message(batch->snapshot);
}

int status_fill(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status)
{
	monitor_fill_status(monitor, arena, status);
	return 0;
}
