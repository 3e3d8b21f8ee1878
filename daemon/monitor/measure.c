/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/measure.h"

/* A task goes on exiting for a moment after it has left its cgroup. */
#define EXIT_TAIL_NS (20 * NS_PER_MS)

void measure_counters(struct monitor *monitor, struct container *container, uint64_t at_ns,
		      struct sample *ret)
{
	const struct tally *host = engine_host(monitor->engine), *tally = container->tally;

	if (container_is_host(container))
		tally = host;
	else if (tally)
		engine_read(monitor->engine, container->tally);

	*ret = (struct sample){ .at_ns = at_ns, .gaps = tally ? host->gaps + tally->gaps : 0 };
	for (size_t i = 0; i < monitor->events.n; i++)
		ret->counts[i] = tally ? tally->counts[i].total : (struct reading){};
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

	for (struct tree_node *node = container->node->parent; node; node = node->parent) {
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

int measure_begin(struct monitor *monitor, struct container *container, bool unused)
{
	const struct tally *host = engine_host(monitor->engine);
	const struct tally *tally = container_is_host(container) ? host : container->tally;
	struct cpu_time cpu = measure_cpu_time(monitor, container);
	union sample_buffer buffer = {};
	struct sample *first = &buffer.sample;
	uint64_t now_ns = monotonic_ns();

	first->at_ns = tally ? tally->since_ns : now_ns;
	first->gaps = tally ? host->gaps : 0;
	first->cpu = cpu;
	if (tally && tally->from_birth && unused)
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

static void keep_usage(struct monitor *monitor, struct container *container)
{
	if (!container->last_usage)
		container->last_usage = malloc(sizeof(*container->last_usage));
	if (!container->last_usage)
		return;

	*container->last_usage = (struct usage){};
	usage_reader_refresh(&monitor->reader);
	measure_usage(monitor, container, usage_cumulative_fields(), monotonic_ns(),
		      container->last_usage);
	container->last_usage_ran_ns = ran_ns(monitor, container);
}

/* Tasks that came and went unheard of have made the kept usage a wrong last word. */
static void drop_outdated_usage(struct monitor *monitor, struct container *container)
{
	if (container->last_usage &&
	    ran_ns(monitor, container) > container->last_usage_ran_ns + EXIT_TAIL_NS)
		free(TAKE_PTR(container->last_usage));
}

void measure_remains(struct monitor *monitor, struct container *container)
{
	drop_outdated_usage(monitor, container);
	if (!container->last_usage)
		keep_usage(monitor, container);
}

void measure_if_empty(struct monitor *monitor, struct container *container)
{
	int populated = usage_is_populated(&monitor->reader, &container->ref);

	if (populated > 0)
		free(TAKE_PTR(container->last_usage));
	else if (populated == 0)
		measure_remains(monitor, container);
}

void measure_end(struct monitor *monitor, struct container *container)
{
	uint64_t now_ns = monotonic_ns();
	union sample_buffer last;

	drop_outdated_usage(monitor, container);
	measure_counters(monitor, container, now_ns, &last.sample);
	if (container->last_usage)
		last.sample.cpu = cpu_time_of(container->last_usage, now_ns);

	history_close(&container->history, &last.sample);
	container->exited_ns = now_ns;
}
