/* SPDX-License-Identifier: MIT */
/* Reads counters and usage for one container, and keeps the usage of one that has emptied. */
#include "daemon/monitor/measure.h"

#include "daemon/monitor/derive.h"
#include "daemon/monitor/measure_note.h"
#include "lib/util/prefetch.h"

/* A task goes on running for a moment after it has left its cgroup. */
#define EXIT_TAIL_NS (5 * NS_PER_MS)

/*
 * Running tasks are counted only up to the sync, so a much later instant would be wrong for them.
 */
#define MAX_SHARED_SYNC_AGE_NS (2 * NS_PER_MS)

const struct engine_totals *measure_totals_of(const struct measure_source *source,
					      const struct container *container)
{
	return container->totals		    ?:
		       container_is_host(container) ? engine_host(source->engine) :
						      NULL;
}

int measure_sync(struct measure_source *source, bool with_waits, uint64_t asked_ns)
{
	uint64_t now_ns = monotonic_ns(),
		 last_ns = with_waits ? source->swept_ns : source->synced_ns;
	int r = 0;

	if (last_ns < asked_ns || now_ns - last_ns > MAX_SHARED_SYNC_AGE_NS) {
		r = with_waits ? engine_sync_with_waits(source->engine) :
				 engine_sync(source->engine);
		source->synced_ns = now_ns;
		source->swept_ns = with_waits ? now_ns : source->swept_ns;
	}
	source->instant_ns = monotonic_ns();
	topology_update(&source->topology, TOPOLOGY_FOLDER, &engine_info(source->engine)->cpus);
	return r;
}

/*
 * Instructions of only user or only kernel mode are judged by the time in that mode, which only a
 * file has. That is read once they seem too few.
 */
static uint64_t user_time_for_judging(struct measure_source *source, struct container *container,
				      const struct history_sample *now)
{
	const struct history_sample *last = measurements_of(container)->history.last;
	struct history_cpu_time cpu;

	if (now->cpu.total_ns == last->cpu.total_ns)
		return last->cpu.user_ns;
	if (!derive_seems_starved(source->events, last, now))
		return HISTORY_UNKNOWN;
	cpu = measure_cpu_time(source, container, NULL);
	return cpu.at_ns ? cpu.user_ns : HISTORY_UNKNOWN;
}

void measure_sample(struct measure_source *source, struct container *container, uint64_t at_ns,
		    struct history_sample *ret)
{
	const struct measurements *measurements = measurements_of(container);
	const struct engine_totals *totals = measure_totals_of(source, container);

	*ret = (struct history_sample){ .at_ns = at_ns };
	if (!totals) {
		memset(ret->counts, 0, source->events->n * sizeof(ret->counts[0]));
		return;
	}
	ret->gaps = engine_host(source->engine)->gaps + totals->gaps;
	if (container == source->host)
		ret->gaps += engine_info(source->engine)->lagging_reads;
	for (size_t i = 0; i < source->events->n; i++)
		ret->counts[i] = totals->counts[i].total;
	if (measurements->carried) {
		ret->gaps += measurements->carried->gaps;
		for (size_t i = 0; i < source->events->n; i++)
			counter_reading_add(&ret->counts[i], measurements->carried->counts[i]);
	}
	if (measurements->cpu_from_files)
		return;

	ret->cpu = (struct history_cpu_time){ at_ns, measurements->cpu_before_ns + totals->cpu_ns,
					      HISTORY_UNKNOWN };
	if (source->judges_by_mode)
		ret->cpu.user_ns = user_time_for_judging(source, container, ret);
}

void measure_counters(struct measure_source *source, struct container *container, uint64_t at_ns,
		      struct history_sample *ret)
{
	if (container->totals)
		engine_read(source->engine, container->totals);
	measure_sample(source, container, at_ns, ret);
}

void measure_prefetch(const struct measure_source *source, struct container *const *left, size_t n,
		      bool with_engine)
{
	size_t hot_bytes = sizeof(struct container) - offsetof(struct container, references) +
			   sizeof(struct measurements) + source->history_store.sample_bytes;

	if (n > 2 * PREFETCH_AHEAD)
		prefetch(&left[2 * PREFETCH_AHEAD]->references, hot_bytes);
	if (with_engine && n > PREFETCH_AHEAD && left[PREFETCH_AHEAD]->totals)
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

/*
 * /proc/stat samples at timer ticks, and so misses tasks that run between them. The engine has the
 * true sum, which is divided in the sampled proportion, such that neither part falls.
 */
static void correct_host_cpu_time(struct measure_source *source, struct usage *usage)
{
	struct measure_note *note = measurements_of(source->host)->note;
	uint64_t *values = usage->values;
	uint64_t total_ns =
		measurements_of(source->host)->cpu_before_ns + engine_host(source->engine)->cpu_ns;
	uint64_t system_ns;

	if (usage->errors[USAGE_CPU] || usage->errors[USAGE_CPU_SYSTEM] || values[USAGE_CPU] == 0)
		return;
	system_ns = (uint64_t)((double)values[USAGE_CPU_SYSTEM] / (double)values[USAGE_CPU] *
			       (double)total_ns);
	system_ns = min_u64(max_u64(system_ns, source->host_system_ns),
			    total_ns - source->host_user_ns);
	values[USAGE_CPU] = total_ns;
	values[USAGE_CPU_SYSTEM] = source->host_system_ns = system_ns;
	values[USAGE_CPU_USER] = source->host_user_ns = total_ns - system_ns;
	if (note) {
		note->user_ns = source->host_user_ns;
		note->system_ns = source->host_system_ns;
	}
}

void measure_usage(struct measure_source *source, const struct container *container,
		   usage_fields fields, struct ancestors_cache *cache, struct usage *ret)
{
	if (container_is_host(container)) {
		usage_read_host(&source->usage_reader, fields, ret);
		if ((fields & MEASURE_CPU_TIME_FIELDS) == MEASURE_CPU_TIME_FIELDS &&
		    container == source->host && !measurements_of(container)->cpu_from_files)
			correct_host_cpu_time(source, ret);
	} else if (container->exited_ns) {
		recall_final_usage(measurements_of(container)->final_usage, fields, ret);
	} else {
		ancestors_flush(&source->usage_reader, container->node, fields, cache);
		usage_read(&source->usage_reader, &container->ref, fields, ret);
		descendants_read(&source->usage_reader, container->node, fields,
				 &measurements_of(container)->descendants, ret);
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
	};
}

struct history_cpu_time measure_cpu_time(struct measure_source *source,
					 const struct container *container,
					 struct ancestors_cache *cache)
{
	struct usage usage;

	measure_usage(source, container, MEASURE_CPU_TIME_FIELDS, cache, &usage);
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

uint64_t measure_run_ns(const struct measure_source *source, const struct history_sample *sample)
{
	uint64_t run_ns = 0;

	for (size_t i = 0; i < source->events->n; i++)
		run_ns = max_u64(run_ns, sample->counts[i].enabled_ns);
	return run_ns;
}

/* Tasks can come and go without an inotify event, but the counters always show that they ran. */
void measure_check_final_usage(struct measure_source *source, struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	union history_sample_buffer now;
	uint64_t run_ns;

	measure_counters(source, container, 0, &now.sample);
	run_ns = measure_run_ns(source, &now.sample);
	if (run_ns > TAKE(measurements->final_usage_run_ns, run_ns) + EXIT_TAIL_NS)
		discard_final_usage(measurements);
}

void measure_final_usage(struct measure_source *source, struct container *container)
{
	struct usage usage = {};

	usage_reader_refresh(&source->usage_reader);
	measure_usage(source, container, usage_cumulative_fields(), NULL, &usage);
	measure_check_final_usage(source, container);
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
		measure_final_usage(source, container);
}

void measure_last_sample(struct measure_source *source, struct container *container,
			 struct history_sample *ret)
{
	if (!container_is_host(container))
		measure_final_usage(source, container);
	measure_counters(source, container, source->instant_ns, ret);
	if (measurements_of(container)->cpu_from_files)
		ret->cpu = measure_cpu_time(source, container, NULL);
}

void measure_source_done(struct measure_source *source)
{
	usage_reader_done(&source->usage_reader);
	timeline_done(&source->timeline);
	topology_done(&source->topology);
	history_store_done(&source->history_store);
}

struct neighbour *measure_neighbour(const struct container *container)
{
	struct measurements *measurements = measurements_of(container);

	measurements->neighbour = measurements->neighbour ?: neighbour_new(container);
	neighbour_update(measurements->neighbour);
	return measurements->neighbour;
}
