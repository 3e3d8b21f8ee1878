/* SPDX-License-Identifier: MIT */
/*
 * Takes a tick once an interval, which adds to the history of each container that ran. It reads
 * files only for those whose CPU time the engine does not know.
 */
#pragma once

#include "daemon/monitor/measure.h"
#include "daemon/monitor/work_queue.h"

struct ticker;

/* All of these are borrowed. */
struct ticker_options {
	struct work_queue *work_queue;
	struct measure_source *source;
	const struct container_table *table;
	struct container *host;
	/* Called when a tick is complete, so that a window may start or end there. */
	void (*on_tick)(void *context, uint64_t tick_ns);
	void *context;
};

/* The ticks so far. Times are monotonic. */
struct ticker_state {
	uint64_t started_ns, interval_ns;
	uint64_t ticks, failed_ticks;
	int error;		  /* why the last tick could not read some CPU; or 0 */
	uint64_t last_success_ns; /* of the last tick that read every CPU; or 0 */
};

/* No tick is taken before ticker_set_interval(). */
struct ticker *ticker_new(struct event_base *base, const struct ticker_options *options);
void ticker_free(struct ticker *ticker);

/* Takes a tick at once, and from then on at this interval. Does nothing if it is the same. */
void ticker_set_interval(struct ticker *ticker, uint64_t interval_ns);

/* Begins a tick, unless the last is unfinished. What takes over a slice goes to the work queue. */
void ticker_tick(struct ticker *ticker);

/* The state stays valid, and up to date, for as long as the ticker. */
const struct ticker_state *ticker_state(const struct ticker *ticker);
