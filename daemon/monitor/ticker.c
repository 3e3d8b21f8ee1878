/* SPDX-License-Identifier: MIT */
/* Reads all counters at one instant, and CPU time in slices after that. */
#include "daemon/monitor/ticker.h"

#include <event2/event.h>

#include "lib/util/loop.h"

/*
 * Opening a file costs several times as much as reading it, so busy containers keep some open.
 * Each holds a page of the kernel's memory, and most descriptors are needed for counters.
 */
#define MAX_OPEN_CONTAINERS 512
#define DESCRIPTOR_SHARE 16
#define CLOSE_AFTER_IDLE_TICKS 30

struct ticker {
	struct ticker_options options;
	struct ticker_state state;
	struct event *timer;
	struct work_item work;

	uint64_t tick_ns;		/* of the tick under way; 0 between ticks */
	struct container_array pending; /* those whose CPU time that tick has to read */
	size_t next_pending;

	struct container_array with_open_files;
	uint64_t trimmed_ns;
};

size_t ticker_descriptors(size_t available)
{
	return min_u64(available / DESCRIPTOR_SHARE / USAGE_FD_CACHE_SIZE, MAX_OPEN_CONTAINERS) *
	       USAGE_FD_CACHE_SIZE;
}

static void keep_files_open(struct ticker *ticker, struct container *container)
{
	if (container->ref.fd_cache || !container->node ||
	    ticker->with_open_files.n == ticker->options.descriptors / USAGE_FD_CACHE_SIZE)
		return;
	container->ref.fd_cache = xcalloc(1, sizeof(*container->ref.fd_cache));
	container_array_add(&ticker->with_open_files, container);
}

static void close_idle_files(struct ticker *ticker)
{
	struct container_array *open = &ticker->with_open_files;
	uint64_t idle_since_ns =
		saturating_sub(ticker->tick_ns, CLOSE_AFTER_IDLE_TICKS * ticker->state.interval_ns);

	for (size_t i = open->n; i-- > 0;) {
		struct container *container = open->items[i];

		if (container->node &&
		    history_last(&measurements_of(container)->history)->at_ns > idle_since_ns)
			continue;
		measure_close_files(container);
		open->items[i] = open->items[--open->n];
		container_unref(container);
	}
}

/* Whether counters that stand still prove that a container has not run. */
static bool counters_see_all(const struct measure_source *source)
{
	const struct engine_info *info = engine_info(source->engine);

	for (size_t i = 0; i < source->events->n && !info->omits_cpus; i++)
		if (!info->events[i].error && !info->events[i].partial)
			return true;
	return false;
}

static void record_counters(struct ticker *ticker, struct container *container, bool see_all)
{
	struct measurements *measurements = measurements_of(container);
	const struct history_sample *last = history_last(&measurements->history);
	bool may_have_run = TAKE(measurements->cpu_time_is_stale, false) || !see_all ||
			    container->count_error || !last->cpu.at_ns;
	union history_sample_buffer now;

	wait_history_note_tick(&measurements->waits, &ticker->state.timeline, ticker->tick_ns);
	measure_counters(ticker->options.source, container, ticker->tick_ns, &now.sample);
	if (history_counters_differ(&measurements->history, &now.sample)) {
		history_add(&measurements->history, &ticker->state.timeline, &now.sample);
		may_have_run = true;
	}
	if (may_have_run)
		container_array_add(&ticker->pending, container);
}

static void record_cpu_time(struct ticker *ticker, struct container *container)
{
	struct history *history = &measurements_of(container)->history;
	struct history_sample *last = history_last(history);
	union history_sample_buffer now;
	struct history_cpu_time cpu;

	/* It has left the table, or started over, since the tick began. */
	if ((!container->node && !container_is_host(container)) ||
	    ticker->tick_ns < history->started_ns)
		return;

	cpu = measure_cpu_time(ticker->options.source, container);
	if (last->at_ns == ticker->tick_ns) {
		last->cpu = cpu;
	} else if (cpu.total_ns != last->cpu.total_ns || !cpu.at_ns != !last->cpu.at_ns) {
		history_at(history, ticker->tick_ns, &now.sample);
		now.sample.cpu = cpu;
		history_add(history, &ticker->state.timeline, &now.sample);
	} else {
		return;
	}

	keep_files_open(ticker, container);
	if (container->node && !tree_watches_tasks(container->node))
		measure_if_empty(ticker->options.source, container);
}

static void read_pending(void *context, uint64_t deadline_ns)
{
	struct ticker *ticker = context;

	while (ticker->next_pending < ticker->pending.n) {
		if (monotonic_ns() >= deadline_ns) {
			work_item_schedule(&ticker->work, WORK_SAMPLING);
			return;
		}
		record_cpu_time(ticker, ticker->pending.items[ticker->next_pending++]);
	}
	container_array_done(&ticker->pending);
	ticker->next_pending = 0;

	timeline_add(&ticker->state.timeline, ticker->tick_ns);
	ticker->options.on_tick(ticker->options.context, TAKE(ticker->tick_ns, 0));
}

static void read_counters(struct ticker *ticker)
{
	const struct container_array *live = &ticker->options.table->live;
	bool see_all = counters_see_all(ticker->options.source);

	/* A container that has gone idle adds no samples, and so never drops any by itself. */
	bool trims = ticker->tick_ns - ticker->trimmed_ns >= TIMELINE_SPAN_NS;

	record_counters(ticker, ticker->options.host, see_all);
	for (size_t i = 0; i < live->n; i++) {
		measure_prefetch(ticker->options.source, live->items + i, live->n - i);
		if (trims) {
			struct measurements *measurements = measurements_of(live->items[i]);

			history_trim(&measurements->history, &ticker->state.timeline);
			wait_history_trim(&measurements->waits, &ticker->state.timeline);
		}
		record_counters(ticker, live->items[i], see_all);
	}
	if (trims)
		ticker->trimmed_ns = ticker->tick_ns;
}

void ticker_tick(struct ticker *ticker)
{
	struct ticker_state *state = &ticker->state;

	if (ticker->tick_ns)
		return;

	state->error = engine_sync_with_waits(ticker->options.source->engine);
	ticker->tick_ns = monotonic_ns();
	state->ticks++;
	if (state->error < 0)
		state->failed_ticks++;
	else
		state->last_success_ns = ticker->tick_ns;

	read_counters(ticker);
	close_idle_files(ticker);
	read_pending(ticker, monotonic_ns() + WORK_SLICE_NS);
}

static void on_timer(evutil_socket_t fd, short what, void *ticker)
{
	ticker_tick(ticker);
}

void ticker_set_interval(struct ticker *ticker, uint64_t interval_ns)
{
	if (TAKE(ticker->state.interval_ns, interval_ns) == interval_ns)
		return;
	ticker_tick(ticker);
	loop_start_timer(ticker->timer, interval_ns);
}

const struct ticker_state *ticker_state(const struct ticker *ticker)
{
	return &ticker->state;
}

struct ticker *ticker_new(struct event_base *base, const struct ticker_options *options)
{
	struct ticker *ticker = xmalloc(sizeof(*ticker));

	*ticker = (struct ticker){
		.options = *options,
		.state.started_ns = monotonic_ns(),
		.timer = event_new(base, -1, EV_PERSIST, on_timer, ticker),
		.work = { options->work_queue, read_pending, ticker },
	};
	return ticker;
}

void ticker_free(struct ticker *ticker)
{
	if (!ticker)
		return;
	work_item_cancel(&ticker->work);
	event_free(ticker->timer);
	container_array_done(&ticker->pending);
	container_array_done(&ticker->with_open_files);
	free(ticker);
}
