/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/tick.h"

#include "daemon/monitor/cursor.h"
#include "daemon/monitor/measure.h"

/* Each open file also holds a page of the kernel's memory. */
#define MAX_HOLDING 512
#define HOLDING_SHARE 16
#define HOLD_IDLE_TICKS 30

size_t tick_claim_descriptors(struct monitor *monitor, size_t available)
{
	size_t n = min_u64(available / HOLDING_SHARE / MAX_HELD_FILES, MAX_HOLDING);

	monitor->tick.holding.limit = n;
	return n * MAX_HELD_FILES;
}

static void hold_files(struct selection *holding, struct container *container)
{
	if (container->ref.held || !container->node || holding->n == holding->limit)
		return;
	container->ref.held = calloc(1, sizeof(*container->ref.held));
	if (container->ref.held && selection_append(holding, container) < 0)
		container_release_files(container);
}

static void release_idle(struct selection *holding, uint64_t idle_since_ns)
{
	for (size_t i = holding->n; i-- > 0;) {
		struct container *container = holding->items[i];

		if (container->node && history_last(&container->history)->at_ns > idle_since_ns)
			continue;
		container_release_files(container);
		container_unref(TAKE(holding->items[i], holding->items[holding->n - 1]));
		holding->n--;
	}
}

/* Whether counters that stand still prove that a container has not run. */
static bool counters_see_all(const struct monitor *monitor)
{
	const struct engine_info *info = engine_info(monitor->engine);

	for (size_t i = 0; i < monitor->events.n && !info->omits_cpus; i++)
		if (!info->events[i].error && !info->events[i].partial)
			return true;
	return false;
}

static void record_counters(struct monitor *monitor, struct container *container, bool see_all)
{
	const struct sample *last = history_last(&container->history);
	union sample_buffer buffer;
	struct sample *now = &buffer.sample;
	bool needs_cpu_time = !see_all || container->count_error || !last->cpu.at_ns;

	measure_counters(monitor, container, monitor->tick.at_ns, now);
	if (now->gaps != last->gaps ||
	    memcmp(now->counts, last->counts, monitor->events.n * sizeof(now->counts[0])) != 0) {
		history_add(&container->history, &monitor->timeline, now);
		needs_cpu_time = true;
	}

	/* Without its CPU time at this tick, no window of this container may start here. */
	if (needs_cpu_time && selection_append(&monitor->tick.waiting, container) < 0)
		container->history.whole_from_ns = monitor->tick.at_ns + 1;
}

static void record_cpu_time(struct monitor *monitor, struct container *container)
{
	struct history *history = &container->history;
	uint64_t tick_ns = monitor->tick.at_ns;
	struct sample *last = history_last(history);
	union sample_buffer now;
	struct cpu_time cpu;

	/* It has left, or started over, since the tick began. */
	if ((!container->node && !container_is_host(container)) || tick_ns < history->whole_from_ns)
		return;

	cpu = measure_cpu_time(monitor, container);
	if (last->at_ns == tick_ns) {
		last->cpu = cpu;
	} else if (cpu.total_ns != last->cpu.total_ns || !cpu.at_ns != !last->cpu.at_ns) {
		history_at(history, tick_ns, &now.sample);
		now.sample.cpu = cpu;
		history_add(history, &monitor->timeline, &now.sample);
	} else {
		return;
	}

	hold_files(&monitor->tick.holding, container);
	if (container->node && !tree_watches_tasks(container->node))
		measure_if_empty(monitor, container);
}

void tick_begin(struct monitor *monitor)
{
	struct monitor_health *health = &monitor->health;
	struct tick *tick = &monitor->tick;
	size_t n = table_live(&monitor->table);
	bool see_all, trim;

	if (tick->at_ns)
		return;

	health->tick_error = engine_sync(monitor->engine);
	tick->at_ns = monotonic_ns();
	health->ticks++;
	if (health->tick_error < 0)
		health->failed_ticks++;
	else
		health->last_success_ns = tick->at_ns;

	/* A container that has gone idle adds no samples, and so never drops any by itself. */
	trim = tick->at_ns - tick->trimmed_ns >= HISTORY_NS;
	if (trim)
		tick->trimmed_ns = tick->at_ns;

	see_all = counters_see_all(monitor);
	record_counters(monitor, monitor->host, see_all);
	for (struct container **left = monitor->table.live; n > 0; left++, n--) {
		measure_prefetch(monitor, left, n);
		if (trim)
			history_trim(&(*left)->history, &monitor->timeline);
		record_counters(monitor, *left, see_all);
	}
	release_idle(&tick->holding,
		     saturating_sub(tick->at_ns, HOLD_IDLE_TICKS * monitor->interval_ns));
}

bool tick_work(struct monitor *monitor, uint64_t deadline_ns)
{
	struct tick *tick = &monitor->tick;

	if (!tick->at_ns)
		return true;

	while (tick->next < tick->waiting.n) {
		if (monotonic_ns() >= deadline_ns)
			return false;
		record_cpu_time(monitor, tick->waiting.items[tick->next++]);
	}

	/* Only now may a window start here. */
	timeline_add(&monitor->timeline, tick->at_ns);
	cursors_note_tick(monitor, TAKE(tick->at_ns, 0));
	selection_done(&tick->waiting);
	tick->next = 0;
	return true;
}
