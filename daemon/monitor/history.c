/* SPDX-License-Identifier: MIT */
/* Stores samples in one array, and drops those that fall between the ticks that are kept. */
#include "daemon/monitor/history.h"

#include "lib/util/alloc.h"

/* The first sample and the last always fit. */
#define MIN_CAPACITY 2

static struct history_sample *sample_at(const struct history *history, size_t i)
{
	return (struct history_sample *)(history->samples + i * history->sample_bytes);
}

static void put(struct history *history, const struct history_sample *sample)
{
	memmove(sample_at(history, history->n++), sample, history->sample_bytes);
}

static void resize(struct history *history, size_t capacity)
{
	history->samples = xreallocarray(history->samples, capacity, history->sample_bytes);
	history->capacity = capacity;
}

void history_restart(struct history *history, const struct history_sample *first, size_t n_events,
		     uint64_t now_ns)
{
	history->sample_bytes = history_sample_bytes(n_events);
	resize(history, MIN_CAPACITY);
	history->n = 0;
	history->started_ns = now_ns;
	put(history, first);
}

void history_done(struct history *history)
{
	free(history->samples);
	*history = (struct history){};
}

/* A sample stands until the next one, and is needed if the timeline has a tick in that time. */
static void drop_unneeded(struct history *history, const struct timeline *timeline)
{
	size_t n = history->n, tick = 0;

	history->n = 1;
	for (size_t i = 1; i < n; i++) {
		const struct history_sample *sample = sample_at(history, i);

		while (tick < timeline->n && timeline->ticks_ns[tick] < sample->at_ns)
			tick++;
		if (i + 1 == n || (tick < timeline->n &&
				   timeline->ticks_ns[tick] < sample_at(history, i + 1)->at_ns))
			put(history, sample);
	}
}

void history_trim(struct history *history, const struct timeline *timeline)
{
	drop_unneeded(history, timeline);
	if (history->n <= history->capacity / 2)
		resize(history, max_u64(history->n, MIN_CAPACITY));
}

void history_add(struct history *history, const struct timeline *timeline,
		 const struct history_sample *sample)
{
	if (history->n == history->capacity) {
		drop_unneeded(history, timeline);

		/* An eighth is left spare, so that the next tick does not have to drop again. */
		size_t wanted = history->n + history->n / 8 + 2;
		if (wanted > history->capacity)
			resize(history, wanted);
	}
	put(history, sample);
}

void history_close(struct history *history, const struct history_sample *last)
{
	history->n = 1;
	put(history, last);
	resize(history, MIN_CAPACITY);
}

struct history_sample *history_last(const struct history *history)
{
	return sample_at(history, history->n - 1);
}

bool history_counters_differ(const struct history *history, const struct history_sample *sample)
{
	const struct history_sample *last = history_last(history);

	return sample->gaps != last->gaps ||
	       memcmp(sample->counts, last->counts, history->sample_bytes - sizeof(*last)) != 0;
}

void history_at(const struct history *history, uint64_t tick_ns, struct history_sample *ret)
{
	size_t i = history->n - 1;

	if (tick_ns < history->started_ns) {
		memcpy(ret, sample_at(history, 0), history->sample_bytes);
		return;
	}

	while (i > 0 && sample_at(history, i)->at_ns > tick_ns)
		i--;
	memcpy(ret, sample_at(history, i), history->sample_bytes);

	/* Nothing changed between the sample and the tick. */
	ret->at_ns = tick_ns;
	if (ret->cpu.at_ns)
		ret->cpu.at_ns = max_u64(ret->cpu.at_ns, tick_ns);
}
