/* SPDX-License-Identifier: MIT */
/*
 * A container's totals at a tick are in the first later frame that has it, or else still its last.
 */
#include "daemon/monitor/history.h"

#include "lib/util/hash.h"

/* The samples that containers had at the tick before this one, for those that changed since. */
struct history_frame {
	uint64_t tick_ns;
	uint32_t *positions; /* by number: 1 + the index of its sample, or 0 */
	size_t n_positions;
	char *samples;
	size_t n, capacity;
	struct history_frame *prev, *next;
};

static void free_frame(struct history_frame *frame)
{
	if (!frame)
		return;
	free(frame->positions);
	free(frame->samples);
	free(frame);
}

static const struct history_sample *find_sample(const struct history_store *store,
						const struct history_frame *frame, size_t number)
{
	uint32_t position = number < frame->n_positions ? frame->positions[number] : 0;

	return position ? (void *)(frame->samples + (position - 1) * store->sample_bytes) : NULL;
}

static void resize(const struct history_store *store, struct history_frame *frame, size_t capacity)
{
	frame->samples = xreallocarray(frame->samples, capacity, store->sample_bytes);
	frame->capacity = capacity;
}

static void put_sample(const struct history_store *store, struct history_frame *frame,
		       size_t number, const struct history_sample *sample)
{
	if (number >= frame->n_positions)
		frame->positions = xgrow_zeroed(frame->positions, &frame->n_positions,
						store->n_numbers, sizeof(uint32_t));
	if (frame->n == frame->capacity)
		resize(store, frame,
		       max_u64(frame->n + frame->n / 8 + 1, store->frames->prev->prev->n));
	memcpy(frame->samples + frame->n * store->sample_bytes, sample, store->sample_bytes);
	frame->positions[number] = ++frame->n;
}

static void drop_frame(struct history_store *store, struct history_frame *frame)
{
	DL_DELETE(store->frames, frame);
	free_frame(TAKE(store->spare, frame));
}

/* Mostly the same containers have run in both, and then no sample is copied. */
static void absorb_next(struct history_store *store, struct history_frame *frame)
{
	struct history_frame *next = frame->next;

	for (size_t number = 0; number < next->n_positions; number++)
		if (next->positions[number] && !find_sample(store, frame, number))
			put_sample(store, frame, number, find_sample(store, next, number));
	frame->tick_ns = next->tick_ns;
	drop_frame(store, next);
}

void history_store_trim(struct history_store *store, const struct timeline *timeline)
{
	struct history_frame *frame;
	struct timeline_position position = {};
	uint64_t oldest_ns = timeline_next(timeline, &position, 0);

	while (store->frames && store->frames->tick_ns <= oldest_ns)
		drop_frame(store, store->frames);
	DL_FOREACH (store->frames, frame) {
		while (frame->next && timeline_next(timeline, &position, frame->tick_ns - 1) >=
					      frame->next->tick_ns)
			absorb_next(store, frame);
		if (frame->n < frame->capacity / 2)
			resize(store, frame, frame->n);
	}
}

void history_store_done(struct history_store *store)
{
	while (store->frames)
		drop_frame(store, store->frames);
	free_frame(store->spare);
	free(store->free_numbers);
}

void history_init(struct history *history, struct history_store *store, void *room)
{
	if (store->n_free_numbers == 0) {
		store->free_numbers =
			xreallocarray(store->free_numbers, store->n_numbers + 1, sizeof(uint32_t));
		store->free_numbers[store->n_free_numbers++] = store->n_numbers++;
	}
	*history =
		(struct history){ store, store->free_numbers[--store->n_free_numbers], .last = room,
				  .first = (void *)((char *)room + store->sample_bytes) };
}

/* The frames keep its samples, but no later history looks at a frame from before its start. */
void history_done(struct history *history)
{
	history->store->free_numbers[history->store->n_free_numbers++] = history->number;
}

void history_restart(struct history *history, const struct history_sample *first, uint64_t now_ns)
{
	history->started_ns = now_ns;
	history_copy(history, first, history->first);
	history_copy(history, first, history->last);
}

void history_add(struct history *history, const struct history_sample *sample)
{
	struct history_store *store = history->store;

	if (!store->frames || store->frames->prev->tick_ns != sample->at_ns) {
		struct history_frame *frame = TAKE_PTR(store->spare) ?: xcalloc(1, sizeof(*frame));

		for (size_t number = 0; number < frame->n_positions; number++)
			frame->positions[number] = 0;
		frame->n = 0;
		frame->tick_ns = sample->at_ns;
		DL_APPEND(store->frames, frame);
	}
	put_sample(store, store->frames->prev, history->number, history->last);
	history_copy(history, sample, history->last);
}

bool history_counters_differ(const struct history *history, const struct history_sample *sample)
{
	return sample->gaps != history->last->gaps ||
	       memcmp(sample->counts, history->last->counts,
		      history->store->sample_bytes - sizeof(*sample)) != 0;
}

/* Most windows are short, so this looks for the tick from the newest frame back. */
static const struct history_sample *sample_at(const struct history *history, uint64_t tick_ns)
{
	const struct history_store *store = history->store;
	const struct history_sample *sample = NULL;
	const struct history_frame *frame;

	if (history->last->at_ns <= tick_ns || !store->frames)
		return history->last;
	for (frame = store->frames->prev; frame != store->frames && frame->prev->tick_ns > tick_ns;)
		frame = frame->prev;
	for (; frame && !sample; frame = frame->next)
		sample = find_sample(store, frame, history->number);
	return sample ?: history->last;
}

void history_at(const struct history *history, uint64_t tick_ns, struct history_sample *ret)
{
	if (tick_ns < history->started_ns) {
		history_copy(history, history->first, ret);
		return;
	}
	history_copy(history, sample_at(history, tick_ns), ret);

	/* Nothing changed between the sample and the tick. */
	ret->at_ns = tick_ns;
	if (ret->cpu.at_ns)
		ret->cpu.at_ns = max_u64(ret->cpu.at_ns, tick_ns);
}
