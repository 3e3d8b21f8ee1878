/* SPDX-License-Identifier: MIT */
/* Reads counters and usage for one container, and starts and ends its history. */
#include "daemon/monitor/measure.h"

#include "lib/util/prefetch.h"

/* A task goes on running for a moment after it has left its cgroup. */
#define EXIT_TAIL_NS (5 * NS_PER_MS)

static const struct engine_totals *totals_of(const struct measure_source *source,
					     const struct container *container)
{
	return container_is_host(container) ? engine_host(source->engine) : container->totals;
}

void measure_counters(struct measure_source *source, struct container *container, uint64_t at_ns,
		      struct history_sample *ret)
{
	const struct engine_totals *totals = totals_of(source, container);

	if (container->totals)
		engine_read(source->engine, container->totals);

	*ret = (struct history_sample){ .at_ns = at_ns };
	if (totals)
		ret->gaps = engine_host(source->engine)->gaps + totals->gaps;
	for (size_t i = 0; i < source->events->n; i++)
		ret->counts[i] = totals ? totals->counts[i].total : (struct counter_reading){};
}

void measure_prefetch(const struct measure_source *source, struct container *const *left, size_t n)
{
	static const size_t hot_bytes = sizeof(struct container) + sizeof(struct measurements) -
					offsetof(struct container, references);
	const struct history *history;

	if (n > 2 * PREFETCH_AHEAD)
		prefetch(&left[2 * PREFETCH_AHEAD]->references, hot_bytes);
	if (n <= PREFETCH_AHEAD)
		return;

	history = &measurements_of(left[PREFETCH_AHEAD])->history;
	prefetch(history_last(history), history->sample_bytes);
	if (left[PREFETCH_AHEAD]->totals)
		engine_prefetch(source->engine, left[PREFETCH_AHEAD]->totals);
}

static void copy_field(const struct usage *from, int field, struct usage *to)
{
	to->errors[field] = from->errors[field];
	to->values[field] = from->values[field];
	if (field == USAGE_IO_DEVICES && !from->errors[field])
		to->io_devices = from->io_devices;
}

/* Gauges, such as memory in use, mean nothing once the cgroup is gone. */
static void recall_final_usage(const struct usage *final, usage_fields fields, struct usage *ret)
{
	usage_fields known = final ? fields & usage_cumulative_fields() : 0;

	usage_fail(fields & ~known, -ENODEV, ret);
	for (; known; known &= known - 1)
		copy_field(final, __builtin_ctzll(known), ret);
}

void measure_usage(struct measure_source *source, const struct container *container,
		   usage_fields fields, struct ancestors_cache *cache, struct usage *ret)
{
	if (container_is_host(container)) {
		usage_read_host(&source->usage_reader, fields, ret);
	} else if (container->exited_ns) {
		recall_final_usage(measurements_of(container)->final_usage, fields, ret);
	} else {
		usage_read(&source->usage_reader, &container->ref, fields, ret);
		ancestors_read(&source->usage_reader, container->node, fields, cache, ret);
	}
}

struct history_cpu_time measure_cpu_time_of(const struct usage *usage, uint64_t at_ns)
{
	if (usage->errors[USAGE_CPU] || usage->errors[USAGE_CPU_USER])
		return (struct history_cpu_time){};
	return (struct history_cpu_time){
		.at_ns = at_ns,
		.total_ns = usage->values[USAGE_CPU],
		.user_ns = usage->values[USAGE_CPU_USER],
		.system_ns = usage->errors[USAGE_CPU_SYSTEM] ? 0 : usage->values[USAGE_CPU_SYSTEM],
	};
}

struct history_cpu_time measure_cpu_time(struct measure_source *source,
					 const struct container *container)
{
	struct usage usage;

	measure_usage(source, container, MEASURE_CPU_TIME_FIELDS, NULL, &usage);
	return measure_cpu_time_of(&usage, monotonic_ns());
}

/* Adds what could still be read of these fields to the container's final usage. */
static void keep_final_usage(struct measurements *measurements, usage_fields fields,
			     const struct usage *usage)
{
	if (!measurements->final_usage) {
		measurements->final_usage = xcalloc(1, sizeof(struct usage));
		usage_fail(~(usage_fields)0, -ENODEV, measurements->final_usage);
	}
	for (int i = 0; i < USAGE_MAX_FIELDS; i++)
		if ((fields & BIT(i)) && usage->errors[i] != -ENODEV)
			copy_field(usage, i, measurements->final_usage);
}

/* The container has run again, so its usage was not final. A kill has still happened, though. */
static void discard_final_usage(struct measurements *measurements)
{
	struct usage *kept = measurements->final_usage;

	if (kept && kept->errors[USAGE_OOM_KILLS] == 0 && kept->values[USAGE_OOM_KILLS] > 0)
		usage_fail(~(usage_fields)BIT(USAGE_OOM_KILLS), -ENODEV, kept);
	else
		free(TAKE_PTR(measurements->final_usage));
}

/* Tasks can come and go without an inotify event, but the counters always show that they ran. */
static void discard_final_usage_if_it_ran(struct measure_source *source,
					  struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	union history_sample_buffer now;
	uint64_t run_ns = 0;

	measure_counters(source, container, 0, &now.sample);
	for (size_t i = 0; i < source->events->n; i++)
		run_ns = max_u64(run_ns, now.sample.counts[i].enabled_ns);
	if (run_ns > TAKE(measurements->final_usage_run_ns, run_ns) + EXIT_TAIL_NS)
		discard_final_usage(measurements);
}

static void read_final_usage(struct measure_source *source, struct container *container)
{
	struct usage usage = {};

	usage_reader_refresh(&source->usage_reader);
	measure_usage(source, container, usage_cumulative_fields(), NULL, &usage);
	discard_final_usage_if_it_ran(source, container);
	keep_final_usage(measurements_of(container), usage_cumulative_fields(), &usage);
}

void measure_if_empty(struct measure_source *source, struct container *container)
{
	struct usage usage = {};
	int populated;

	/* This comes first, since a runtime removes the cgroup within milliseconds of the kill. */
	measure_usage(source, container, BIT(USAGE_OOM_KILLS), NULL, &usage);
	if (usage.errors[USAGE_OOM_KILLS] == 0 && usage.values[USAGE_OOM_KILLS] > 0)
		keep_final_usage(measurements_of(container), BIT(USAGE_OOM_KILLS), &usage);

	populated = usage_is_populated(&source->usage_reader, &container->ref);
	if (populated > 0)
		discard_final_usage(measurements_of(container));
	else if (populated == 0)
		read_final_usage(source, container);
}

/* Starts the totals over. A new cgroup that is counted from its birth had no CPU time before. */
static void start_history(struct measure_source *source, struct container *container, bool is_new)
{
	struct measurements *measurements = measurements_of(container);
	const struct engine_totals *totals = totals_of(source, container);
	struct history_cpu_time cpu = measure_cpu_time(source, container);
	union history_sample_buffer buffer = {};
	struct history_sample *first = &buffer.sample;
	uint64_t now_ns = monotonic_ns();

	first->at_ns = totals ? totals->since_ns : now_ns;
	first->gaps = totals ? engine_host(source->engine)->gaps : 0;
	first->cpu = cpu;
	if (totals && totals->from_birth && is_new)
		first->cpu = (struct history_cpu_time){ .at_ns = first->at_ns };
	measurements->since_wall_ns = wall_ns_at(first->at_ns);

	/* Its tasks may have come and gone before it was watched. */
	if (cpu.total_ns > 0 && !container_is_host(container))
		measure_if_empty(source, container);
	history_restart(&measurements->history, first, source->events->n, now_ns);
	wait_history_restart(&measurements->waits);
}

static void end_history(struct measure_source *source, struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	uint64_t now_ns = monotonic_ns();
	union history_sample_buffer last;

	discard_final_usage_if_it_ran(source, container);
	measure_counters(source, container, now_ns, &last.sample);
	if (measurements->final_usage)
		last.sample.cpu = measure_cpu_time_of(measurements->final_usage, now_ns);
	history_close(&measurements->history, &last.sample);
	wait_history_trim(&measurements->waits, NULL);
}

void measure_close_files(struct container *container)
{
	if (container->ref.fd_cache)
		usage_fd_cache_done(container->ref.fd_cache);
	free(TAKE_PTR(container->ref.fd_cache));
}

static void on_container_event(void *source, struct container *container,
			       enum container_event event)
{
	switch (event) {
	case CONTAINER_FOUND:
	case CONTAINER_COUNTING_RESTARTED:
		start_history(source, container, event == CONTAINER_FOUND);
		break;
	case CONTAINER_TASKS_CHANGED:
		measure_if_empty(source, container);
		break;
	case CONTAINER_REMOVAL_BEGUN:
		read_final_usage(source, container);
		break;
	case CONTAINER_EXITED:
		end_history(source, container);
		measure_close_files(container);
		break;
	case CONTAINER_DROPPED:
		measure_close_files(container);
		break;
	}
}

static void free_measurements(struct container *container)
{
	struct measurements *measurements = measurements_of(container);

	history_done(&measurements->history);
	wait_history_done(&measurements->waits);
	if (measurements->neighbour)
		neighbour_detach(measurements->neighbour);
	free(measurements->final_usage);
}

static const struct container_data_type data_type = { sizeof(struct measurements),
						      free_measurements };

struct container_listener measure_listener(struct measure_source *source)
{
	return (struct container_listener){ data_type, on_container_event, source };
}

struct container *measure_new_host(struct measure_source *source)
{
	struct container *host = container_new(NULL, &data_type);

	start_history(source, host, false);
	return source->host = host;
}
