/* SPDX-License-Identifier: MIT */
/* One container's totals at the ticks of the timeline, stored only where they changed. */
#pragma once

#include "daemon/monitor/timeline.h"
#include "lib/perf/counter.h"

#define HISTORY_UNKNOWN UINT64_MAX

/* A container's totals at one instant. Times are monotonic. */
struct history_sample {
	uint64_t at_ns;
	uint64_t gaps; /* see struct engine_totals */
	/* CPU time from a file is read a little after the counters, so it has a time of its own. */
	struct history_cpu_time {
		uint64_t at_ns; /* 0 if it could not be read */
		uint64_t total_ns;
		uint64_t user_ns; /* or HISTORY_UNKNOWN */
	} cpu;
	struct counter_reading counts[]; /* one for each event */
};

/* Room for a sample on the stack. */
union history_sample_buffer {
	struct history_sample sample;
	char bytes[sizeof(struct history_sample) + MAX_EVENTS * sizeof(struct counter_reading)];
};

static inline size_t history_sample_bytes(size_t n_events)
{
	return sizeof(struct history_sample) + n_events * sizeof(struct counter_reading);
}

/*
 * The sample from which totals run, and one for each tick at which something had changed.
 * Starts out zeroed.
 */
struct history {
	char *samples;
	size_t sample_bytes;
	size_t n, capacity;
	uint64_t started_ns; /* ticks before this were not recorded */
};

/* Starts over from a first sample, which may be older than now. */
void history_restart(struct history *history, const struct history_sample *first, size_t n_events,
		     uint64_t now_ns);
void history_done(struct history *history);

/* Appends a sample, and may drop those that no tick of the timeline needs. */
void history_add(struct history *history, const struct timeline *timeline,
		 const struct history_sample *sample);

/* Keeps only the first sample and this last one. */
void history_close(struct history *history, const struct history_sample *last);

/* Frees the samples that no tick of the timeline needs any more. */
void history_trim(struct history *history, const struct timeline *timeline);

struct history_sample *history_last(const struct history *history);

/* Whether a sample's counters differ from those of the last one in the history. */
bool history_counters_differ(const struct history *history, const struct history_sample *sample);

/* Gives the totals at a tick, or the first sample if the tick came before the history. */
void history_at(const struct history *history, uint64_t tick_ns, struct history_sample *ret);
