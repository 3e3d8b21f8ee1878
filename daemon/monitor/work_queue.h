/* SPDX-License-Identifier: MIT */
/*
 * The daemon's one queue of work. Anything that can take long is done in slices, and the event loop
 * polls between them. The classes take turns, and so do the items within a class.
 */
#pragma once

#include "lib/util/clock.h"
#include "lib/util/util.h"

/* How long one turn may keep the event loop. */
#define WORK_SLICE_NS NS_PER_MS

struct event_base;
struct work_queue;

/* However much work one class has, an item of another waits for only one slice of it. */
enum work_class {
	WORK_SAMPLING,	  /* Ticks, and following the cgroup tree. */
	WORK_INTERACTIVE, /* Reading requests, and snapshots of a few containers. */
	WORK_BULK,	  /* Large snapshots for requests, and rendering them as text. */
	WORK_BACKGROUND,  /* Large snapshots for subscribers, and the detector. */
	WORK_MATCHING,	  /* Selectors that take longer than one slice. */
	WORK_CLASS_COUNT,
};

/* Set the first three fields, and zero the rest. */
struct work_item {
	struct work_queue *queue;
	/*
	 * Works until about the monotonic deadline. The item has left the queue by then, so this
	 * may schedule it again, or free it.
	 */
	void (*run)(void *context, uint64_t deadline_ns);
	void *context;

	struct work_item **list; /* NULL unless it is scheduled */
	struct work_item *prev, *next;
};

struct work_queue *work_queue_new(struct event_base *base);

/* No item may be scheduled any more. */
void work_queue_free(struct work_queue *queue);

/* Has the item run on a later turn of the loop. One that is already scheduled keeps its place. */
void work_item_schedule(struct work_item *item, enum work_class class);

/* Accepts an item that is not scheduled. */
void work_item_cancel(struct work_item *item);
