/* SPDX-License-Identifier: MIT */
/* All containers' totals at the ticks of the timeline, stored only where they changed. */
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
 * For each tick, a frame with the samples that it replaced. So a tick writes to one block of
 * memory, and an idle container takes next to none. Set sample_bytes, and zero the rest.
 */
struct history_store {
	size_t sample_bytes;
	struct history_frame *frames; /* oldest first */
	struct history_frame *spare;

	struct history_number {
		uint64_t started_ns; /* of the history that has it, or UINT64_MAX */
		uint32_t position;   /* 1 + the index of its sample in the newest frame, or 0 */
		uint32_t next_free;  /* as first_free */
	} * numbers;
	size_t n_numbers, numbers_capacity;
	uint32_t first_free; /* 1 + a number that no history has, or 0 */
};

/* One container's part of that. */
struct history {
	struct history_store *store;
	uint32_t number;     /* is small, and no other history has it at the same time */
	uint64_t started_ns; /* ticks before this were not recorded */
	struct history_sample *last, *first; /* totals run from the second */
};

void history_store_done(struct history_store *store);

/* Drops what no instant of the timeline needs any more. Call it after each timeline_add(). */
void history_store_trim(struct history_store *store, const struct timeline *timeline);

/* Borrows the store, and room for two samples. It then has to be started. */
void history_init(struct history *history, struct history_store *store, void *room);
void history_done(struct history *history);

/* Starts over from a first sample, which may be older than now. */
void history_restart(struct history *history, const struct history_sample *first, uint64_t now_ns);

/* Adds the sample of the tick under way, at most once. It becomes the last. */
void history_add(struct history *history, const struct history_sample *sample);

static inline void history_copy(const struct history *history, const struct history_sample *from,
				struct history_sample *to)
{
	memcpy(to, from, history->store->sample_bytes);
}

/* Returns a copy of a sample, which the caller frees. */
struct history_sample *history_duplicate(const struct history *history,
					 const struct history_sample *sample);

/* Whether a sample's counters differ from those of the last one in the history. */
bool history_counters_differ(const struct history *history, const struct history_sample *sample);

/* Gives the totals at a tick, or the first sample if the tick came before the history. */
void history_at(const struct history *history, uint64_t tick_ns, struct history_sample *ret);
