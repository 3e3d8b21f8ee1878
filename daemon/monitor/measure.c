/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/measure.h"

/* A task goes on exiting for a moment after it has left its cgroup. */
#define EXIT_TAIL_NS (5 * NS_PER_MS)

void measure_counters(struct monitor *monitor, struct container *container, uint64_t at_ns,
		      struct sample *ret)
{
	const struct engine_totals *host = engine_host(monitor->engine),
				   *totals = container->totals;

	if (container_is_host(container))
		totals = host;
	else if (totals)
		engine_read(monitor->engine, container->totals);

	*ret = (struct sample){ .at_ns = at_ns, .gaps = totals ? host->gaps + totals->gaps : 0 };
	for (size_t i = 0; i < monitor->events.n; i++)
		ret->counts[i] = totals ? totals->counts[i].total : (struct counter_reading){};
}

void measure_prefetch(const struct monitor *monitor, struct container *const *left, size_t n)
{
	const struct container *soon = n > PREFETCH_AHEAD ? left[PREFETCH_AHEAD] : NULL;

	if (n > 2 * PREFETCH_AHEAD)
		prefetch(left[2 * PREFETCH_AHEAD], offsetof(struct container, ref));
	if (!soon)
		return;
	prefetch(history_last(&soon->history), soon->history.sample_bytes);
	if (soon->totals)
		engine_prefetch(monitor->engine, soon->totals);
}

static void refresh_throttled(struct monitor *monitor, struct place *place, uint64_t fresh_ns)
{
	struct usage usage;

	if (place->throttled.read_ns >= fresh_ns)
		return;
	place->throttled.read_ns = monotonic_ns();
	usage_read(&monitor->reader, &place->node->cgroup, BIT(USAGE_CPU_THROTTLED), &usage);
	place->throttled.error = usage.errors[USAGE_CPU_THROTTLED];
	place->throttled.value = place->throttled.error ? 0 : usage.values[USAGE_CPU_THROTTLED];
}

static int sum_throttled_above(struct monitor *monitor, const struct container *container,
			       int own_error, uint64_t fresh_ns, uint64_t *ret)
{
	bool has_controller = own_error == 0;
	uint64_t sum = 0;

	if (!container->node)
		return -ENODEV;
	/* On v2, an ancestor may have the controller although the container does not. */
	if (own_error && own_error != -ENOENT)
		return own_error;

	for (struct cgroup_node *node = container->node->parent; node; node = node->parent) {
		struct place *place = node->data;

		if (!place)
			continue;
		refresh_throttled(monitor, place, fresh_ns);
		if (place->throttled.error == -ENOENT || place->throttled.error == -ENXIO)
			continue;
		if (place->throttled.error)
			return place->throttled.error;
		has_controller = true;
		sum += place->throttled.value;
	}

	*ret = sum;
	return has_controller ? 0 : -ENOENT;
}

void measure_usage(struct monitor *monitor, const struct container *container, usage_fields fields,
		   uint64_t fresh_ns, struct usage *ret)
{
	if (container_is_host(container)) {
		usage_read_host(&monitor->reader, fields, ret);
	} else if (container->exited_ns) {
		if (container->last_usage)
			*ret = *container->last_usage;
		usage_fail(container->last_usage ? ~usage_cumulative_fields() : fields, -ENODEV,
			   ret);
	} else {
		usage_read(&monitor->reader, &container->ref, fields, ret);
		if (fields & BIT(USAGE_CPU_THROTTLED_ABOVE))
			ret->errors[USAGE_CPU_THROTTLED_ABOVE] = (int16_t)sum_throttled_above(
				monitor, container, ret->errors[USAGE_CPU_THROTTLED], fresh_ns,
				&ret->values[USAGE_CPU_THROTTLED_ABOVE]);
	}
}

struct cpu_time cpu_time_of(const struct usage *usage, uint64_t at_ns)
{
	if (usage->errors[USAGE_CPU] || usage->errors[USAGE_CPU_USER])
		return (struct cpu_time){};
	return (struct cpu_time){ at_ns, usage->values[USAGE_CPU], usage->values[USAGE_CPU_USER] };
}

struct cpu_time measure_cpu_time(struct monitor *monitor, const struct container *container)
{
	struct usage usage;

	measure_usage(monitor, container, CPU_TIME_FIELDS, 0, &usage);
	return cpu_time_of(&usage, monotonic_ns());
}

int measure_begin(struct monitor *monitor, struct container *container, bool is_new)
{
	const struct engine_totals *host = engine_host(monitor->engine);
	const struct engine_totals *totals =
		container_is_host(container) ? host : container->totals;
	struct cpu_time cpu = measure_cpu_time(monitor, container);
	union sample_buffer buffer = {};
	struct sample *first = &buffer.sample;
	uint64_t now_ns = monotonic_ns();

	first->at_ns = totals ? totals->since_ns : now_ns;
	first->gaps = totals ? host->gaps : 0;
	first->cpu = cpu;
	if (totals && totals->from_birth && is_new)
		first->cpu = (struct cpu_time){ .at_ns = first->at_ns };
	container->since_wall_ns = wall_ns_at(first->at_ns);

	/* Its tasks may have come and gone before anyone was listening. */
	if (cpu.total_ns > 0 && !container_is_host(container))
		measure_if_empty(monitor, container);
	return history_restart(&container->history, first, monitor->events.n, now_ns);
}

/* How long it has been on a CPU, by its counters. */
static uint64_t ran_ns(struct monitor *monitor, struct container *container)
{
	union sample_buffer now;
	uint64_t longest_ns = 0;

	measure_counters(monitor, container, 0, &now.sample);
	for (size_t i = 0; i < monitor->events.n; i++)
		longest_ns = max_u64(longest_ns, now.sample.counts[i].enabled_ns);
	return longest_ns;
}

/* Adds what can still be read of these fields to the usage that is kept for the last record. */
static void keep_usage(struct monitor *monitor, struct container *container, usage_fields fields,
		       const struct usage *usage)
{
	struct usage *kept = container->last_usage;

	if (!kept) {
		kept = container->last_usage = calloc(1, sizeof(*kept));
		if (!kept)
			return;
		usage_fail(~0U, -ENODEV, kept);
	}
	for (int i = 0; i < USAGE_MAX_FIELDS; i++)
		if ((fields & BIT(i)) && usage->errors[i] != -ENODEV) {
			kept->errors[i] = usage->errors[i];
			kept->values[i] = usage->values[i];
		}
}

/* It has run again, so what was kept is not its last word. A kill, though, has still happened. */
static void outdate_usage(struct container *container)
{
	struct usage *kept = container->last_usage;

	if (kept && kept->errors[USAGE_OOM_KILLS] == 0 && kept->values[USAGE_OOM_KILLS] > 0)
		usage_fail(~(usage_fields)BIT(USAGE_OOM_KILLS), -ENODEV, kept);
	else
		free(TAKE_PTR(container->last_usage));
}

/* Tasks can come and go unheard of, but not uncounted. */
static void outdate_if_it_ran(struct monitor *monitor, struct container *container)
{
	uint64_t now_ran_ns = ran_ns(monitor, container);

	if (now_ran_ns > container->last_usage_ran_ns + EXIT_TAIL_NS)
		outdate_usage(container);
	container->last_usage_ran_ns = now_ran_ns;
}

void measure_remains(struct monitor *monitor, struct container *container)
{
	struct usage usage = {};

	usage_reader_refresh(&monitor->reader);
	measure_usage(monitor, container, usage_cumulative_fields(), monotonic_ns(), &usage);
	outdate_if_it_ran(monitor, container);
	keep_usage(monitor, container, usage_cumulative_fields(), &usage);
}

void measure_if_empty(struct monitor *monitor, struct container *container)
{
	struct usage usage = {};
	int populated;

	/* Before all else: a runtime removes the cgroup within milliseconds of the kill. */
	measure_usage(monitor, container, BIT(USAGE_OOM_KILLS), 0, &usage);
	if (usage.errors[USAGE_OOM_KILLS] == 0 && usage.values[USAGE_OOM_KILLS] > 0)
		keep_usage(monitor, container, BIT(USAGE_OOM_KILLS), &usage);

	populated = usage_is_populated(&monitor->reader, &container->ref);
	if (populated > 0)
		outdate_usage(container);
	else if (populated == 0)
		measure_remains(monitor, container);
}

void measure_end(struct monitor *monitor, struct container *container)
{
	uint64_t now_ns = monotonic_ns();
	union sample_buffer last;

	outdate_if_it_ran(monitor, container);
	measure_counters(monitor, container, now_ns, &last.sample);
	if (container->last_usage)
		last.sample.cpu = cpu_time_of(container->last_usage, now_ns);

	history_close(&container->history, &last.sample);
	container->exited_ns = now_ns;
}
