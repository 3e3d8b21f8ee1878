/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/history.h"

/* The first sample and the last always fit. */
#define MIN_CAPACITY 2

static struct sample *sample_at(const struct history *history, size_t i)
{
	return (struct sample *)(history->samples + i * history->sample_bytes);
}

static void put(struct history *history, const struct sample *sample)
{
	memmove(sample_at(history, history->n++), sample, history->sample_bytes);
}

static void resize(struct history *history, size_t capacity)
{
	char *samples = reallocarray(history->samples, capacity, history->sample_bytes);

	if (samples) {
		history->samples = samples;
		history->capacity = capacity;
	}
}

int history_restart(struct history *history, const struct sample *first, size_t n_events,
		    uint64_t now_ns)
{
	history->sample_bytes = sample_bytes(n_events);
	resize(history, MIN_CAPACITY);
	if (!history->samples)
		return -ENOMEM;

	history->n = 0;
	history->whole_from_ns = now_ns;
	put(history, first);
	return 0;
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
		const struct sample *sample = sample_at(history, i);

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
		 const struct sample *sample)
{
	if (history->n == history->capacity) {
		drop_unneeded(history, timeline);

		/* Some room to spare, so that dropping is not done at every tick. */
		size_t wanted = history->n + history->n / 8 + 2;
		if (wanted > history->capacity)
			resize(history, wanted);
	}
	if (history->n == history->capacity) {
		history->n = 1;
		history->whole_from_ns = sample->at_ns;
	}
	put(history, sample);
}

void history_close(struct history *history, const struct sample *last)
{
	history->n = 1;
	put(history, last);
	resize(history, MIN_CAPACITY);
}

struct sample *history_last(const struct history *history)
{
	return sample_at(history, history->n - 1);
}

void history_at(const struct history *history, uint64_t tick_ns, struct sample *ret)
{
	size_t i = history->n - 1;

	if (tick_ns < history->whole_from_ns) {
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
