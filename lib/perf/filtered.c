/* SPDX-License-Identifier: MIT */
/* Compares each hardware event that has never counted with how busy the host has been. */
#include "lib/perf/filtered.h"

#include "lib/util/clock.h"

/*
 * No CPU works this long, for hundreds of millions of cycles, without a branch, a miss or a stall.
 * It is also ten of the ticks in which /proc/stat counts.
 */
#define MIN_BUSY_NS (100 * NS_PER_MS)

#define PROC_STAT "/proc/stat"

/* Returns whether all work causes the event. Of any other, 0 may well be the true count. */
static bool is_common(const struct counted_event *event)
{
	uint8_t cache = event->encoding.config[0], operation = event->encoding.config[0] >> 8;

	if (event->encoding.type == PERF_TYPE_HW_CACHE)
		return cache != PERF_COUNT_HW_CACHE_NODE &&
		       operation != PERF_COUNT_HW_CACHE_OP_PREFETCH;
	return event->encoding.type == PERF_TYPE_HARDWARE || event->stands_for;
}

/* Returns for how much of the host's work the event has had a counter. */
static double covered_ns(const struct counted_event *event, struct counter_reading total,
			 struct cpu_busy before, struct cpu_busy now)
{
	uint64_t busy_ns = 0;

	if (!(event->encoding.excludes & EVENT_EXCLUDE_USER))
		busy_ns += saturating_sub(now.user_ns, before.user_ns);
	if (!(event->encoding.excludes & EVENT_EXCLUDE_KERNEL))
		busy_ns += saturating_sub(now.kernel_ns, before.kernel_ns);
	return (double)busy_ns * (double)total.running_ns / (double)total.enabled_ns;
}

/* Returns whether another hardware event has seen work at the same privilege levels. */
static bool has_witness(const struct event_list *events, const struct counter_total *counts,
			const struct counted_event *event)
{
	for (size_t i = 0; i < events->n; i++)
		if (counts[i].total.value > 0 && event_is_hardware(&events->items[i]) &&
		    event_levels_equal(&events->items[i].encoding, &event->encoding))
			return true;
	return false;
}

void filtered_check_start(struct filtered_check *check, const struct cpu_mask *cpus)
{
	*check = (struct filtered_check){ cpu_busy_read(PROC_STAT, cpus) };
}

void filtered_check_run(struct filtered_check *check, const struct event_list *events,
			const struct counter_total *counts, struct engine_info *info)
{
	struct cpu_busy now = {};
	bool has_read = false;

	for (size_t i = 0; i < events->n; i++) {
		const struct counted_event *event = &events->items[i];
		struct engine_event_state *state = &info->events[i];
		struct counter_reading total = counts[i].total;
		double busy_ns = 0;

		if (!event_is_hardware(event) || (event->encoding.excludes & EVENT_EXCLUDE_HOST) ||
		    (state->error && state->error != -EAGAIN && state->error != -ENODATA))
			continue;
		state->error = 0;
		state->silent = false;
		if (total.value > 0 || total.running_ns == 0)
			continue;

		if (!(check->silent & BIT(i))) {
			if (!TAKE(has_read, true))
				now = cpu_busy_read(PROC_STAT, &info->cpus);
			busy_ns = covered_ns(event, total, check->at_start, now);
			check->silent |= busy_ns >= MIN_BUSY_NS ? BIT(i) : 0;
		}

		if (!is_common(event))
			state->silent = check->silent & BIT(i);
		else if (check->silent & BIT(i))
			state->error = -ENODATA;
		else if (busy_ns > 0 || has_witness(events, counts, event))
			state->error = -EAGAIN;
	}
}
