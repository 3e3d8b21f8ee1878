/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/timeline.h"
#include "lib/perf/count.h"

/* A container's totals at one instant. Times are monotonic. */
struct sample {
	uint64_t at_ns;
	uint64_t gaps; /* see struct engine_totals */

	/* CPU time is read a little after the counters. */
	struct cpu_time {
		uint64_t at_ns; /* 0 if it could not be read */
		uint64_t total_ns;
		uint64_t user_ns;
	} cpu;

	struct counter_reading counts[]; /* one for each event */
};

/* Room for a sample on the stack. */
union sample_buffer {
	struct sample sample;
	char bytes[sizeof(struct sample) + MAX_EVENTS * sizeof(struct counter_reading)];
};

static inline size_t sample_bytes(size_t n_events)
{
	return sizeof(struct sample) + n_events * sizeof(struct counter_reading);
}

/*
 * The sample from which totals run, and one for each tick at which something had changed.
 * Starts out zeroed.
 */
struct history {
	char *samples;
	size_t sample_bytes;
	size_t n, capacity;
	uint64_t whole_from_ns; /* ticks before this were not recorded */
};

/* Starts over from a first sample, which may be older than now. Returns 0 or -ENOMEM. */
MUST_CHECK int history_restart(struct history *history, const struct sample *first, size_t n_events,
			       uint64_t now_ns);
void history_done(struct history *history);

/* Appends a sample. Out of memory, windows grow to start at the first sample, but stay true. */
void history_add(struct history *history, const struct timeline *timeline,
		 const struct sample *sample);

/* Keeps only the first sample and this last one. */
void history_close(struct history *history, const struct sample *last);

/* Gives back memory that no tick of the timeline needs any more. */
void history_trim(struct history *history, const struct timeline *timeline);

struct sample *history_last(const struct history *history);

/* The totals at a tick, or the first sample if the tick came before the history. */
void history_at(const struct history *history, uint64_t tick_ns, struct sample *ret);
