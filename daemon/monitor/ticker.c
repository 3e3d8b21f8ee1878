/* SPDX-License-Identifier: MIT */
/* Records all counters at one instant, and reads what files it must in slices after that. */
#include "daemon/monitor/ticker.h"

#include <event2/event.h>

#include "lib/util/loop.h"

/*
 * A container that has run is likely to run again, and opening a file costs more than reading it.
 */
#define KEEP_FILES_TICKS 30

struct ticker {
	struct ticker_options options;
	struct ticker_state state;
	struct event *timer;
	struct work_item work;

	uint64_t tick_ns;		/* of the tick under way; 0 between ticks */
	struct container_array pending; /* those whose files that tick has to read */
	size_t next_pending;
	struct ancestors_cache ancestors;

	uint64_t gaps; /* of the host, at the last tick */
	uint64_t trimmed_ns;
};

/* Whether counters that stand still prove that a container has not run. */
static bool counters_see_all(const struct measure_source *source)
{
	const struct engine_info *info = engine_info(source->engine);

	for (size_t i = 0; i < source->events->n && !info->omits_cpus; i++)
		if (!info->events[i].error && !info->events[i].partial)
			return true;
	return false;
}

/* Whether no event tells of its last task's exit, or of a kill in a child that may soon be gone. */
static bool exits_need_a_look(const struct measure_source *source, const struct cgroup_node *node)
{
	return !tree_watches_tasks(node) ||
	       (node->children && usage_is_local(source->usage_reader.mounts, USAGE_OOM_KILLS));
}

/* Records a container that has run, and whose CPU time the engine knows. */
static void record_from_engine(struct ticker *ticker, struct container *container)
{
	struct measure_source *source = ticker->options.source;
	struct measurements *measurements = measurements_of(container);
	uint32_t exits = container->totals ? container->totals->exits : 0;
	union history_sample_buffer now;

	measure_sample(source, container, ticker->tick_ns, &now.sample);
	history_add(&measurements->history, &now.sample);
	measurements->stalls = container->totals ? container->totals->stalls : 0;
	if (TAKE(measurements->exits, exits) != exits && exits_need_a_look(source, container->node))
		container_array_add(&ticker->pending, container);
}

static void record_counters(struct ticker *ticker, struct container *container, bool see_all)
{
	struct measurements *measurements = measurements_of(container);
	const struct history_sample *last = measurements->history.last;
	bool may_have_run = TAKE(measurements->cpu_time_is_stale, false) || !see_all ||
			    container->count_error || !last->cpu.at_ns;
	union history_sample_buffer now;

	measure_counters(ticker->options.source, container, ticker->tick_ns, &now.sample);
	if (history_counters_differ(&measurements->history, &now.sample)) {
		history_add(&measurements->history, &now.sample);
		may_have_run = true;
	}
	if (may_have_run)
		container_array_add(&ticker->pending, container);
}

/* Returns whether the container has run. */
static bool record_cpu_time(struct ticker *ticker, struct container *container)
{
	struct measure_source *source = ticker->options.source;
	struct history *history = &measurements_of(container)->history;
	struct history_cpu_time cpu = measure_cpu_time(source, container, &ticker->ancestors);
	struct history_sample *last = history->last;
	union history_sample_buffer now;

	if (last->at_ns == ticker->tick_ns) {
		last->cpu = cpu;
	} else if (cpu.total_ns != last->cpu.total_ns || !cpu.at_ns != !last->cpu.at_ns) {
		history_at(history, ticker->tick_ns, &now.sample);
		now.sample.cpu = cpu;
		history_add(history, &now.sample);
	} else {
		return false;
	}
	open_files_keep(&source->open_files, container,
			ticker->tick_ns + KEEP_FILES_TICKS * ticker->state.interval_ns);
	return true;
}

static void read_files(struct ticker *ticker, struct container *container)
{
	const struct measurements *measurements = measurements_of(container);

	/* It has left the table, or started over, since the tick began. */
	if ((!container->node && !container_is_host(container)) ||
	    ticker->tick_ns < measurements->history.started_ns)
		return;
	if (measurements->cpu_from_files && !record_cpu_time(ticker, container))
		return;
	if (container->node && exits_need_a_look(ticker->options.source, container->node))
		measure_if_empty(ticker->options.source, container);
}

static void read_pending(void *context, uint64_t deadline_ns)
{
	struct ticker *ticker = context;
	struct timeline *timeline = &ticker->options.source->timeline;

	while (ticker->next_pending < ticker->pending.n) {
		if (monotonic_ns() >= deadline_ns) {
			work_item_schedule(&ticker->work, WORK_SAMPLING);
			return;
		}
		read_files(ticker, ticker->pending.items[ticker->next_pending++]);
	}
	container_array_done(&ticker->pending);
	ancestors_cache_done(&ticker->ancestors);
	ticker->next_pending = 0;

	timeline_add(timeline, ticker->tick_ns);
	history_store_trim(&ticker->options.source->history_store, timeline);
	timeline_release(timeline, ticker->tick_ns);
	ticker->options.on_tick(ticker->options.context, TAKE(ticker->tick_ns, 0));
}

/* A gap is in every container's totals, and so changes even those that have not run. */
static void record_changed(struct ticker *ticker)
{
	struct measure_source *source = ticker->options.source;
	uint64_t gaps = engine_host(source->engine)->gaps;
	struct container *const *changed;
	size_t n = engine_read_changed(source->engine, (void *const **)&changed);

	if (TAKE(ticker->gaps, gaps) != gaps) {
		changed = ticker->options.table->live.items;
		n = ticker->options.table->live.n;
	}
	record_from_engine(ticker, source->host);
	for (size_t i = 0; i < n; i++) {
		measure_prefetch(source, changed + i, n - i, false);
		if (changed[i]->node && !measurements_of(changed[i])->cpu_from_files)
			record_from_engine(ticker, changed[i]);
	}
}

static void record_the_others(struct ticker *ticker)
{
	const struct container_array *live = &ticker->options.table->live;
	bool see_all = counters_see_all(ticker->options.source);

	if (measurements_of(ticker->options.host)->cpu_from_files)
		record_counters(ticker, ticker->options.host, see_all);
	for (size_t i = 0; i < live->n; i++) {
		measure_prefetch(ticker->options.source, live->items + i, live->n - i, true);
		if (measurements_of(live->items[i])->cpu_from_files)
			record_counters(ticker, live->items[i], see_all);
	}
}

/*
 * A container that has gone idle adds nothing to its history, and so never drops anything itself.
 */
static void trim_waits(struct ticker *ticker)
{
	const struct container_array *live = &ticker->options.table->live;
	const struct timeline *timeline = &ticker->options.source->timeline;

	for (size_t i = 0; i < live->n; i++)
		wait_history_trim(&measurements_of(live->items[i])->waits, timeline);
	ticker->trimmed_ns = ticker->tick_ns;
}

void ticker_tick(struct ticker *ticker)
{
	struct measure_source *source = ticker->options.source;
	struct ticker_state *state = &ticker->state;

	if (ticker->tick_ns)
		return;

	state->error = measure_sync(source, true, UINT64_MAX);
	ticker->tick_ns = source->instant_ns;
	timeline_hold(&source->timeline, ticker->tick_ns);
	state->ticks++;
	if (state->error < 0)
		state->failed_ticks++;
	else
		state->last_success_ns = ticker->tick_ns;

	if (ticker->tick_ns - ticker->trimmed_ns >= TIMELINE_SPAN_NS)
		trim_waits(ticker);
	if (engine_info(source->engine)->has_cpu_time)
		record_changed(ticker);
	if (source->n_cpu_from_files > 0)
		record_the_others(ticker);
	open_files_expire(&source->open_files, ticker->tick_ns);
	ticker->ancestors.flushes = ticker->pending.n >= ANCESTORS_FLUSH_CONTAINERS;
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
	ancestors_cache_done(&ticker->ancestors);
	free(ticker);
}
