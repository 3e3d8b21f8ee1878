/* SPDX-License-Identifier: MIT */
/* Reads counters and usage for one container, and starts and ends its history. */
#include "daemon/monitor/measure.h"

#include <stdatomic.h>

#include "daemon/monitor/derive.h"
#include "lib/util/prefetch.h"

/* A task goes on running for a moment after it has left its cgroup. */
#define EXIT_TAIL_NS (5 * NS_PER_MS)

/*
 * Running tasks are counted only up to the sync, so a much later instant would be wrong for them.
 */
#define MAX_SHARED_SYNC_AGE_NS (2 * NS_PER_MS)

static const struct engine_totals *totals_of(const struct measure_source *source,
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
	const struct engine_totals *totals = totals_of(source, container);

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

static uint64_t run_ns_of(const struct measure_source *source, const struct history_sample *sample)
{
	uint64_t run_ns = 0;

	for (size_t i = 0; i < source->events->n; i++)
		run_ns = max_u64(run_ns, sample->counts[i].enabled_ns);
	return run_ns;
}

/* Tasks can come and go without an inotify event, but the counters always show that they ran. */
static void discard_final_usage_if_it_ran(struct measure_source *source,
					  struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	union history_sample_buffer now;
	uint64_t run_ns;

	measure_counters(source, container, 0, &now.sample);
	run_ns = run_ns_of(source, &now.sample);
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

static void set_cpu_from_files(struct measurements *measurements, bool cpu_from_files)
{
	measurements->source->n_cpu_from_files += cpu_from_files;
	measurements->source->n_cpu_from_files -=
		TAKE(measurements->cpu_from_files, cpu_from_files);
}

/* The directory that counts came after the others, and the files include what it has counted. */
static void take_out_counted_time(struct measure_source *source, struct container *container,
				  struct history_cpu_time *cpu)
{
	engine_flush(source->engine, container->totals);
	engine_read(source->engine, container->totals);
	cpu->total_ns = saturating_sub(cpu->total_ns, container->totals->cpu_ns);
	cpu->user_ns = min_u64(cpu->user_ns, cpu->total_ns);
}

void measure_restore_waiting(struct container *container, const uint64_t figures[WAIT_FIGURES],
			     const struct wait_item *named, size_t n_named)
{
	struct measurements *measurements = measurements_of(container);
	struct wait_history *waits = &measurements->waits;
	const struct timeline *timeline = &measurements->source->timeline;
	uint64_t at_ns = measurements->history.first->at_ns;
	uint64_t unnamed_ns = figures[CAUSE(NEIGHBOUR)];

	wait_history_done(waits);
	for (size_t i = 0; i < n_named && named[i].value <= unnamed_ns; i++) {
		wait_history_add(waits, timeline, at_ns, named[i]);
		unnamed_ns -= named[i].value;
	}
	for (unsigned figure = CAUSE(UNKNOWN); figure < WAIT_FIGURES; figure++) {
		uint64_t value = figure == CAUSE(NEIGHBOUR) ? unnamed_ns : figures[figure];

		if (value)
			wait_history_add(waits, timeline, at_ns,
					 (struct wait_item){ { NULL }, figure, value });
	}
}

static struct measure_note *host_note_of(const struct measure_source *source)
{
	return source->host ? measurements_of(source->host)->note : NULL;
}

void measure_note_exits(struct measure_source *source, uint64_t exit_serial)
{
	struct measure_note *note = host_note_of(source);

	if (note)
		note->exit_serial = max_u64(note->exit_serial, exit_serial);
}

static struct history_sample *sample_in_note(const struct measurements *measurements, size_t i)
{
	return (void *)((char *)measurements->note->samples +
			i * measurements->history.store->sample_bytes);
}

/* A kill may come between any two stores. */
static void write_note(const struct measurements *measurements, const uint64_t *waiting)
{
	struct measure_note *note = measurements->note;

	if (!note)
		return;
	note->since_wall_ns = 0;
	atomic_signal_fence(memory_order_seq_cst);
	memset(note, 0, measure_note_bytes(measurements->source->events->n));
	if (waiting)
		memcpy(note->waiting, waiting, sizeof(note->waiting));
	note->user_ns = measurements->source->host_user_ns;
	note->system_ns = measurements->source->host_system_ns;
	note->cpu_before_ns = measurements->cpu_before_ns;
	history_copy(&measurements->history, measurements->history.first,
		     sample_in_note(measurements, 0));
	if (measurements->carried)
		history_copy(&measurements->history, measurements->carried,
			     sample_in_note(measurements, 1));
	atomic_signal_fence(memory_order_seq_cst);
	note->since_wall_ns = measurements->since_wall_ns;
}

static struct history_sample *copy_sample(const struct history *history,
					  const struct history_sample *sample)
{
	return memcpy(xmalloc(history->store->sample_bytes), sample, history->store->sample_bytes);
}

static void read_note(struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	const struct measure_note *note = measurements->note;
	struct history *history = &measurements->history;

	measurements->since_wall_ns = note->since_wall_ns;
	measurements->cpu_before_ns = note->cpu_before_ns;
	history_restart(history, sample_in_note(measurements, 0), history->started_ns);
	measurements->carried = copy_sample(history, sample_in_note(measurements, 1));
	measure_restore_waiting(container, note->waiting, NULL, 0);
	if (container_is_host(container)) {
		measurements->source->host_user_ns = note->user_ns;
		measurements->source->host_system_ns = note->system_ns;
	}
}

/* Starts the totals over. A new cgroup that is counted from its birth had no CPU time before. */
static void start_history(struct measure_source *source, struct container *container, bool is_new)
{
	struct measurements *measurements = measurements_of(container);
	const struct engine_totals *totals = totals_of(source, container);
	struct history_cpu_time cpu = measure_cpu_time(source, container, NULL);
	union history_sample_buffer buffer = {};
	struct history_sample *first = &buffer.sample;
	uint64_t now_ns = monotonic_ns();

	if (!TAKE(measurements->source, source))
		history_init(&measurements->history, &source->history_store, measurements->room);
	set_cpu_from_files(measurements, !totals || !engine_info(source->engine)->has_cpu_time);

	first->at_ns = totals ? totals->since_ns : now_ns;
	first->gaps = totals ? engine_host(source->engine)->gaps : 0;
	first->cpu = cpu;
	if (totals && totals->from_birth && is_new)
		first->cpu = (struct history_cpu_time){ .at_ns = first->at_ns };
	else if (totals && totals->from_birth && !measurements->cpu_from_files)
		take_out_counted_time(source, container, &first->cpu);
	if (!measurements->cpu_from_files)
		first->cpu.at_ns = first->at_ns;
	measurements->cpu_before_ns = first->cpu.total_ns;
	measurements->since_wall_ns = wall_ns_at(first->at_ns);
	measurements->serial = ++source->last_serial;
	history_restart(&measurements->history, first, now_ns);
	wait_history_done(&measurements->waits);
	free(TAKE_PTR(measurements->carried));

	measurements->note = totals ? (struct measure_note *)totals->note : NULL;
	if (measurements->note && measurements->note->since_wall_ns)
		read_note(container);
	else
		write_note(measurements, NULL);

	/* Its tasks may have come and gone before it was watched. */
	if (cpu.total_ns > 0 && !container_is_host(container))
		measure_if_empty(source, container);
}

static void end_history(struct measure_source *source, struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	uint64_t now_ns = monotonic_ns();
	union history_sample_buffer last;

	discard_final_usage_if_it_ran(source, container);
	measure_counters(source, container, now_ns, &last.sample);
	if (measurements->final_usage && measurements->cpu_from_files)
		last.sample.cpu = measure_cpu_time_of(measurements->final_usage, now_ns);
	measurements->exit_sample = copy_sample(&measurements->history, &last.sample);

	/* Its window is now its whole life, except for subscribers. */
	wait_history_trim(&measurements->waits,
			  &(struct timeline){ .holds_ns = source->timeline.holds_ns,
					      .n_holds = source->timeline.n_holds });
}

void measure_last_sample(struct measure_source *source, struct container *container,
			 struct history_sample *ret)
{
	if (!container_is_host(container))
		read_final_usage(source, container);
	measure_counters(source, container, source->instant_ns, ret);
	if (measurements_of(container)->cpu_from_files)
		ret->cpu = measure_cpu_time(source, container, NULL);
}

/* The history then has the first sample, and the last one for the instant of the stop. */
static void restore_history(struct container *container, const struct measure_past *past,
			    uint64_t first_gaps)
{
	struct measurements *measurements = measurements_of(container);
	struct history *history = &measurements->history;

	measurements->since_wall_ns = past->since_wall_ns;
	history_restart(history, past->first, past->last->at_ns);
	history_copy(history, past->last, history->last);
	history->first->gaps = first_gaps;
	history->last->gaps = first_gaps + past->gaps;
}

static void stop_reading(struct container *container)
{
	struct measurements *measurements = measurements_of(container);

	open_files_close(&measurements->source->open_files, container);
	set_cpu_from_files(measurements, false);
	measurements->note = NULL;
}

static void announce_end(const struct measure_source *source, struct container *container)
{
	if (source->on_totals_end)
		source->on_totals_end(source->totals_end_context, container);
}

void measure_continue(struct measure_source *source, struct container *container,
		      const struct measure_past *past)
{
	struct measurements *measurements = measurements_of(container);
	struct history *history = &measurements->history;
	uint64_t own_ns = container_is_host(container) ? 0 : measurements->cpu_before_ns;
	bool has_gone_on = measurements->since_wall_ns == past->since_wall_ns;

	/* Its note is of totals that began at another time. */
	if (measurements->carried && !has_gone_on)
		return;
	restore_history(container, past, history->first->gaps);
	measurements->cpu_time_is_stale = true;
	if (has_gone_on)
		return;

	measurements->carried = copy_sample(history, history->last);
	measurements->carried->gaps = past->gaps + 1;
	measurements->cpu_before_ns = max_u64(own_ns, past->last->cpu.total_ns + past->gap_cpu_ns);
	measurements->final_usage_run_ns += run_ns_of(source, past->last);
	write_note(measurements, past->waiting);
}

/* Returns whether the engine has gone on counting a cgroup that is gone, up to its end. */
static bool end_from_engine(struct measure_source *source, struct container *container,
			    const struct measure_past *past)
{
	struct engine_track_request request = { container->cgroup_id, -1,
						.flags = ENGINE_TRACK_COUNT, .data = container };
	bool has_gone_on;

	if (!engine_info(source->engine)->taken_up_ns ||
	    engine_track(source->engine, &request, &container->totals) < 0)
		return false;
	has_gone_on = *container->totals->note == past->since_wall_ns;
	if (has_gone_on) {
		measurements_of(container)->final_usage_run_ns = run_ns_of(source, past->last);
		start_history(source, container, false);
		end_history(source, container);
		stop_reading(container);
	}
	engine_untrack(source->engine, TAKE_PTR(container->totals));
	return has_gone_on;
}

void measure_restore_exited(struct measure_source *source, struct container *container,
			    const struct measure_past *past)
{
	struct measurements *measurements = measurements_of(container);
	struct history *history = &measurements->history;

	if (!past->has_ended && end_from_engine(source, container, past))
		return;
	measurements->source = source;
	measurements->serial = ++source->last_serial;
	history_init(history, &source->history_store, measurements->room);
	restore_history(container, past, 0);
	measurements->exit_sample = copy_sample(history, history->last);
	measurements->exit_sample->gaps += !past->has_ended;
}

static void note_exit(struct measure_source *source)
{
	struct measure_note *note = host_note_of(source);

	if (note)
		note->exit_serial++;
}

static void on_container_event(void *source, struct container *container,
			       enum container_event event)
{
	switch (event) {
	case CONTAINER_FOUND:
		start_history(source, container, true);
		break;
	case CONTAINER_COUNTING_RESTARTED:
		announce_end(source, container);
		start_history(source, container, false);
		break;
	case CONTAINER_TASKS_CHANGED:
		measure_if_empty(source, container);
		break;
	case CONTAINER_REMOVAL_BEGUN:
		read_final_usage(source, container);
		break;
	case CONTAINER_EXITED:
		end_history(source, container);
		note_exit(source);
		announce_end(source, container);
		stop_reading(container);
		break;
	case CONTAINER_DROPPED:
		announce_end(source, container);
		stop_reading(container);
		break;
	}
}

static void free_measurements(struct container *container)
{
	struct measurements *measurements = measurements_of(container);

	if (!measurements->source)
		return;
	stop_reading(container);
	history_done(&measurements->history);
	wait_history_done(&measurements->waits);
	if (measurements->neighbour)
		neighbour_detach(measurements->neighbour);
	free(measurements->final_usage);
	descendants_free(measurements->descendants);
	free(measurements->exit_sample);
	free(measurements->carried);
	placement_log_done(&measurements->placement);
}

static struct container_data_type data_type_of(const struct measure_source *source)
{
	return (struct container_data_type){ sizeof(struct measurements) +
						     2 * source->history_store.sample_bytes,
					     free_measurements };
}

void measure_source_done(struct measure_source *source)
{
	usage_reader_done(&source->usage_reader);
	timeline_done(&source->timeline);
	topology_done(&source->topology);
	history_store_done(&source->history_store);
}

struct container_listener measure_listener(struct measure_source *source)
{
	return (struct container_listener){ data_type_of(source), on_container_event, source };
}

struct container *measure_new_host(struct measure_source *source)
{
	struct container_data_type data_type = data_type_of(source);
	struct container *host = container_new(NULL, &data_type);

	start_history(source, host, false);
	return source->host = host;
}

struct neighbour *measure_neighbour(const struct container *container)
{
	struct measurements *measurements = measurements_of(container);

	measurements->neighbour = measurements->neighbour ?: neighbour_new(container);
	neighbour_update(measurements->neighbour);
	return measurements->neighbour;
}
