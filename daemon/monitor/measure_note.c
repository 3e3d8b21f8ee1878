/* SPDX-License-Identifier: MIT */
/* Writes and reads the notes, such that a kill at any moment leaves each valid or marked as not. */
#include "daemon/monitor/measure_note.h"

#include <stdatomic.h>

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

void measure_note_one_exit(struct measure_source *source)
{
	struct measure_note *note = host_note_of(source);

	if (note)
		note->exit_serial++;
}

static struct history_sample *sample_in_note(const struct measurements *measurements, size_t i)
{
	return (void *)((char *)measurements->note->samples +
			i * measurements->history.store->sample_bytes);
}

/* A kill may come between any two stores. */
void measure_note_write(const struct measurements *measurements, const uint64_t *waiting)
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

void measure_note_read(struct container *container)
{
	struct measurements *measurements = measurements_of(container);
	const struct measure_note *note = measurements->note;
	struct history *history = &measurements->history;

	measurements->since_wall_ns = note->since_wall_ns;
	measurements->cpu_before_ns = note->cpu_before_ns;
	history_restart(history, sample_in_note(measurements, 0), history->started_ns);
	measurements->carried = history_duplicate(history, sample_in_note(measurements, 1));
	measure_restore_waiting(container, note->waiting, NULL, 0);
	if (container_is_host(container)) {
		measurements->source->host_user_ns = note->user_ns;
		measurements->source->host_system_ns = note->system_ns;
	}
}
