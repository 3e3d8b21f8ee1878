/* SPDX-License-Identifier: MIT */
/*
 * What the next daemon needs besides the totals of an engine that outlasts this one. It is in that
 * engine's memory, and is always up to date.
 */
#pragma once

#include "daemon/monitor/measure.h"

struct measure_note {
	uint64_t since_wall_ns; /* 0 while the rest is not valid */
	uint64_t cpu_before_ns;
	uint64_t exit_serial, user_ns,
		system_ns; /* only for the host; none that was sent is higher */
	uint64_t waiting[WAIT_FIGURES];
	uint64_t samples[]; /* the first, and the carried one */
};

static inline size_t measure_note_bytes(size_t n_events)
{
	return sizeof(struct measure_note) + 2 * history_sample_bytes(n_events);
}

/* Fills in a container's note, if it has one. `waiting` has each wait_figure, or is NULL. */
void measure_note_write(const struct measurements *measurements, const uint64_t *waiting);

/* Lets a container's totals go on from its note, which must be valid. */
void measure_note_read(struct container *container);

/*
 * Replaces a container's waiting by the totals of an earlier daemon. The items are the part of the
 * time behind neighbours that has names, and there are at most WAIT_TOTALS_NEIGHBOURS.
 */
void measure_restore_waiting(struct container *container, const uint64_t figures[WAIT_FIGURES],
			     const struct wait_item *named, size_t n_named);

/* Tells the next daemon that subscribers may know of the exits up to this one, or one more. */
void measure_note_exits(struct measure_source *source, uint64_t exit_serial);
void measure_note_one_exit(struct measure_source *source);
