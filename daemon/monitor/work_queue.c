/* SPDX-License-Identifier: MIT */
/* Runs work items in round robin, one slice on each turn of the event loop. */
#include "daemon/monitor/work_queue.h"

#include <event2/event.h>

#include "lib/util/hash.h"

struct work_queue {
	struct event *timer;
	struct work_item *items[WORK_CLASS_COUNT];
	enum work_class last_class;
};

/* A timer, since an event that is merely made active would run before the loop polls again. */
static void request_turn(struct work_queue *queue)
{
	static const struct timeval at_once = {};

	if (!evtimer_pending(queue->timer, NULL))
		evtimer_add(queue->timer, &at_once);
}

/* Returns the next class that has work, or -1. */
static int next_class(const struct work_queue *queue)
{
	for (int i = 1; i <= WORK_CLASS_COUNT; i++) {
		int class = (int)(queue->last_class + i) % WORK_CLASS_COUNT;

		if (queue->items[class])
			return class;
	}
	return -1;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct work_queue *queue = context;
	uint64_t now_ns = monotonic_ns(), end_ns = now_ns + WORK_SLICE_NS;
	int class = next_class(queue);

	if (class < 0)
		return;
	queue->last_class = class;

	/*
	 * Short items share a turn. The last one still gets a whole slice, so that it progresses.
	 */
	for (; queue->items[class] && now_ns < end_ns; now_ns = monotonic_ns()) {
		struct work_item *item = queue->items[class];

		work_item_cancel(item);
		item->run(item->context, now_ns + WORK_SLICE_NS);
	}

	if (next_class(queue) >= 0)
		request_turn(queue);
}

struct work_queue *work_queue_new(struct event_base *base)
{
	struct work_queue *queue = xcalloc(1, sizeof(*queue));

	queue->timer = evtimer_new(base, on_turn, queue);
	return queue;
}

void work_queue_free(struct work_queue *queue)
{
	if (!queue)
		return;
	event_free(queue->timer);
	free(queue);
}

void work_item_schedule(struct work_item *item, enum work_class class)
{
	if (item->list)
		return;
	item->list = &item->queue->items[class];
	DL_APPEND(*item->list, item);
	request_turn(item->queue);
}

void work_item_cancel(struct work_item *item)
{
	if (!item->list)
		return;
	DL_DELETE(*item->list, item);
	item->list = NULL;
}
