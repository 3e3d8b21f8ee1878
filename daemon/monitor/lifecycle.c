/* SPDX-License-Identifier: MIT */
/* Follows discovery's events, and joins what an earlier daemon measured to what the engine has. */
#include "daemon/monitor/lifecycle.h"

#include "daemon/monitor/measure_note.h"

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

/* Starts the totals over. A new cgroup that is counted from its birth had no CPU time before. */
static void start_history(struct measure_source *source, struct container *container, bool is_new)
{
	struct measurements *measurements = measurements_of(container);
	const struct engine_totals *totals = measure_totals_of(source, container);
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
		measure_note_read(container);
	else
		measure_note_write(measurements, NULL);

	/* Its tasks may have come and gone before it was watched. */
	if (cpu.total_ns > 0 && !container_is_host(container))
		measure_if_empty(source, container);
}

static void end_history(struct measure_source *source, struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	uint64_t now_ns = monotonic_ns();
	union history_sample_buffer last;

	measure_check_final_usage(source, container);
	measure_counters(source, container, now_ns, &last.sample);
	if (measurements->final_usage && measurements->cpu_from_files)
		last.sample.cpu = measure_cpu_time_of(measurements->final_usage, now_ns);
	measurements->exit_sample = history_duplicate(&measurements->history, &last.sample);

	/* Its window is now its whole life, except for subscribers. */
	wait_history_trim(&measurements->waits,
			  &(struct timeline){ .holds_ns = source->timeline.holds_ns,
					      .n_holds = source->timeline.n_holds });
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

/* The history then has the first sample, and the last one for the instant of the stop. */
static void restore_history(struct container *container, const struct lifecycle_past *past,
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

void lifecycle_continue(struct measure_source *source, struct container *container,
			const struct lifecycle_past *past)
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

	measurements->carried = history_duplicate(history, history->last);
	measurements->carried->gaps = past->gaps + 1;
	measurements->cpu_before_ns = max_u64(own_ns, past->last->cpu.total_ns + past->gap_cpu_ns);
	measurements->final_usage_run_ns += measure_run_ns(source, past->last);
	measure_note_write(measurements, past->waiting);
}

/* Returns whether the engine has gone on counting a cgroup that is gone, up to its end. */
static bool end_from_engine(struct measure_source *source, struct container *container,
			    const struct lifecycle_past *past)
{
	struct engine_track_request request = { container->cgroup_id, -1,
						.flags = ENGINE_TRACK_COUNT, .data = container };
	bool has_gone_on;

	if (!engine_info(source->engine)->taken_up_ns ||
	    engine_track(source->engine, &request, &container->totals) < 0)
		return false;
	has_gone_on = *container->totals->note == past->since_wall_ns;
	if (has_gone_on) {
		measurements_of(container)->final_usage_run_ns = measure_run_ns(source, past->last);
		start_history(source, container, false);
		end_history(source, container);
		stop_reading(container);
	}
	engine_untrack(source->engine, TAKE_PTR(container->totals));
	return has_gone_on;
}

void lifecycle_restore_exited(struct measure_source *source, struct container *container,
			      const struct lifecycle_past *past)
{
	struct measurements *measurements = measurements_of(container);
	struct history *history = &measurements->history;

	if (!past->has_ended && end_from_engine(source, container, past))
		return;
	measurements->source = source;
	measurements->serial = ++source->last_serial;
	history_init(history, &source->history_store, measurements->room);
	restore_history(container, past, 0);
	measurements->exit_sample = history_duplicate(history, history->last);
	measurements->exit_sample->gaps += !past->has_ended;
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
		measure_final_usage(source, container);
		break;
	case CONTAINER_EXITED:
		end_history(source, container);
		measure_note_one_exit(source);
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

struct container_listener lifecycle_listener(struct measure_source *source)
{
	return (struct container_listener){ data_type_of(source), on_container_event, source };
}

struct container *lifecycle_new_host(struct measure_source *source)
{
	struct container_data_type data_type = data_type_of(source);
	struct container *host = container_new(NULL, &data_type);

	start_history(source, host, false);
	return source->host = host;
}
