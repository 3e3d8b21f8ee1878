/* SPDX-License-Identifier: MIT */
/*
 * Stores the containers' totals at past ticks, in a frame for each tick. A container's totals at a
 * tick are in the first later frame that has it. If none has, they have not changed since.
 */
#include "daemon/monitor/history.h"

#include "lib/util/hash.h"

struct history_entry {
	uint32_t number, index;
};

/* The samples that containers had at the tick before this one, for those that changed since. */
struct history_frame {
	uint64_t tick_ns;
	struct history_entry *entries; /* sorted; the newest frame has none, but store->numbers */
	char *samples;
	size_t n, capacity;
	struct history_frame *prev, *next;
};

static void *sample_in(const struct history_store *store, const struct history_frame *frame,
		       size_t index)
{
	return frame->samples + index * store->sample_bytes;
}

static int compare_numbers(const void *number, const void *entry)
{
	return (int)(*(const uint32_t *)number - ((const struct history_entry *)entry)->number);
}

static const struct history_sample *find_sample(const struct history_store *store,
						const struct history_frame *frame, uint32_t number)
{
	uint32_t position = store->numbers[number].position;
	const struct history_entry *entry;

	if (!frame->next)
		return position ? sample_in(store, frame, position - 1) : NULL;
	entry = bsearch(&number, frame->entries, frame->n, sizeof(*entry), compare_numbers);
	return entry ? sample_in(store, frame, entry->index) : NULL;
}

static void resize(const struct history_store *store, struct history_frame *frame, size_t capacity)
{
	frame->samples = xreallocarray(frame->samples, capacity, store->sample_bytes);
	frame->entries = xreallocarray(frame->entries, capacity, sizeof(*frame->entries));
	frame->capacity = capacity;
}

/* Returns an empty frame with room for at least one sample, and for about that many. */
static struct history_frame *new_frame(struct history_store *store, uint64_t tick_ns, size_t n)
{
	struct history_frame *frame = TAKE_PTR(store->spare) ?: xcalloc(1, sizeof(*frame));

	if (frame->capacity < max_u64(n, 1) || frame->capacity > n + n / 4 + 1)
		resize(store, frame, n + 1);
	frame->n = 0;
	frame->tick_ns = tick_ns;
	return frame;
}

static void free_frame(struct history_frame *frame)
{
	if (!frame)
		return;
	free(frame->entries);
	free(frame->samples);
	free(frame);
}

static void close_newest_frame(struct history_store *store)
{
	struct history_entry *entry = store->frames->prev->entries;

	for (uint32_t number = 0; number < store->n_numbers; number++)
		if (store->numbers[number].position)
			*entry++ = (struct history_entry){
				number, TAKE(store->numbers[number].position, 0) - 1
			};
}

static void drop_frame(struct history_store *store, struct history_frame *frame)
{
	if (!frame->next)
		close_newest_frame(store);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
	DL_DELETE(store->frames, frame);
	free_frame(TAKE(store->spare, frame));
}

/* No history looks at a frame from before its start, where its number may have been another's. */
static bool is_needed(const struct history_store *store, const struct history_frame *frame,
		      size_t i)
{
	return store->numbers[frame->entries[i].number].started_ns < frame->tick_ns;
}

/*
 * Goes through what two frames need, where the older one's sample comes first, and copies it to a
 * third unless that is NULL. Returns how many samples there are, and gives how many are the
 * newer's.
 */
static size_t join(const struct history_store *store, const struct history_frame *older,
		   struct history_frame *out, size_t *ret_n_newer)
{
	const struct history_frame *newer = older->next;
	size_t i = 0, j = 0, n = 0;

	for (*ret_n_newer = 0; i < older->n || j < newer->n;) {
		uint32_t a = i < older->n ? older->entries[i].number : UINT32_MAX;
		uint32_t b = j < newer->n ? newer->entries[j].number : UINT32_MAX;
		const struct history_frame *from = a <= b && is_needed(store, older, i) ? older :
						   b <= a && is_needed(store, newer, j) ? newer :
											  NULL;

		if (from && out) {
			struct history_entry entry = from->entries[from == older ? i : j];

			memcpy(sample_in(store, out, n), sample_in(store, from, entry.index),
			       store->sample_bytes);
			out->entries[out->n++] = (struct history_entry){ entry.number, n };
		}
		n += from != NULL;
		*ret_n_newer += from == newer;
		i += a <= b;
		j += b <= a;
	}
	return n;
}

/* Returns the frame that replaces two. If the same containers ran in both, nothing is copied. */
static struct history_frame *merge_with_next(struct history_store *store,
					     struct history_frame *older)
{
	struct history_frame *newer = older->next, *merged = older;
	size_t n_newer, n = join(store, older, NULL, &n_newer);

	if (n_newer > 0 || n < older->n) {
		merged = new_frame(store, 0, n);
		join(store, older, merged, &n_newer);
		DL_PREPEND_ELEM(store->frames, older, merged);
		drop_frame(store, older);
	}
	merged->tick_ns = newer->tick_ns;
	drop_frame(store, newer);
	return merged;
}

void history_store_trim(struct history_store *store, const struct timeline *timeline)
{
	struct timeline_position position = {};
	uint64_t oldest_ns = timeline_next(timeline, &position, 0);

	while (store->frames && store->frames->tick_ns <= oldest_ns)
		drop_frame(store, store->frames);
	for (struct history_frame *frame = store->frames; frame; frame = frame->next)
		while (frame->next && frame->next->next &&
		       timeline_next(timeline, &position, frame->tick_ns - 1) >=
			       frame->next->tick_ns)
			frame = merge_with_next(store, frame);
}

void history_store_done(struct history_store *store)
{
	while (store->frames)
		drop_frame(store, store->frames);
	free_frame(store->spare);
	free(store->numbers);
}

void history_init(struct history *history, struct history_store *store, void *room)
{
	uint32_t number = store->first_free ? store->first_free - 1 : store->n_numbers++;

	store->numbers = xgrow_zeroed(store->numbers, &store->numbers_capacity, store->n_numbers,
				      sizeof(*store->numbers));
	store->first_free = store->numbers[number].next_free;
	*history = (struct history){ store, number, .last = room,
				     .first = (void *)((char *)room + store->sample_bytes) };
}

void history_done(struct history *history)
{
	struct history_store *store = history->store;

	store->numbers[history->number].started_ns = UINT64_MAX;
	store->numbers[history->number].next_free = TAKE(store->first_free, history->number + 1);
}

void history_restart(struct history *history, const struct history_sample *first, uint64_t now_ns)
{
	history->started_ns = history->store->numbers[history->number].started_ns = now_ns;
	history_copy(history, first, history->first);
	history_copy(history, first, history->last);
}

void history_add(struct history *history, const struct history_sample *sample)
{
	struct history_store *store = history->store;
	struct history_frame *frame = store->frames ? store->frames->prev : NULL;

	if (!store->frames || frame->tick_ns != sample->at_ns) {
		if (store->frames)
			close_newest_frame(store);
		frame = new_frame(store, sample->at_ns, store->frames ? frame->n : 0);
		DL_APPEND(store->frames, frame);
	}
	if (frame->n == frame->capacity)
		resize(store, frame, frame->n + frame->n / 4 + 1);
	history_copy(history, history->last, sample_in(store, frame, frame->n));
	store->numbers[history->number].position = ++frame->n;
	history_copy(history, sample, history->last);
}

struct history_sample *history_duplicate(const struct history *history,
					 const struct history_sample *sample)
{
	return memcpy(xmalloc(history->store->sample_bytes), sample, history->store->sample_bytes);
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
