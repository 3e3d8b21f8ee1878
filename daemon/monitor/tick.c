/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/tick.h"

#include "daemon/monitor/cursor.h"
#include "daemon/monitor/measure.h"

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

	if (container->node && !container->hears_of_tasks)
		measure_if_empty(monitor, container);
}

void tick_begin(struct monitor *monitor)
{
	struct health *health = &monitor->health;
	struct tick *tick = &monitor->tick;
	struct container *container;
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
	TABLE_FOREACH (container, &monitor->table) {
		if (trim)
			history_trim(&container->history, &monitor->timeline);
		record_counters(monitor, container, see_all);
	}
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
