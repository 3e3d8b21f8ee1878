/* SPDX-License-Identifier: MIT */
/* Appends items to one array, so that a wait costs little, and merges them when that is full. */
#include "daemon/monitor/wait_history.h"

/*
 * Each segment but the last ends with an item of one of these figures, which has the time of its
 * first item and, as its value, the number of its items.
 */
#define END_OF_SEGMENT WAIT_FIGURES
#define END_OF_MERGED_SEGMENT (WAIT_FIGURES + 1)

#define MAX_NEIGHBOURS (2 * WAIT_SUM_NEIGHBOURS) /* that a merged segment keeps */

/* A merge leaves room for a third as many again and for these, so that merges are rare. */
#define MIN_SPARE_ITEMS 32

struct wait_segment {
	size_t first, n;
	uint64_t at_ns;
	bool is_merged;
};

static struct wait_segment last_segment_of(const struct wait_history *history)
{
	return (struct wait_segment){ history->last_segment, history->n - history->last_segment,
				      history->at_ns };
}

static struct wait_segment segment_ending_at(const struct wait_history *history, size_t end)
{
	const struct wait_item *item = &history->items[end];

	return (struct wait_segment){ end - item->value, item->value, item->at_ns,
				      item->figure == END_OF_MERGED_SEGMENT };
}

static struct wait_segment segment_starting_at(const struct wait_history *history, size_t first)
{
	if (first == history->last_segment)
		return last_segment_of(history);
	while (history->items[first].figure < WAIT_FIGURES)
		first++;
	return segment_ending_at(history, first);
}

static void unref_neighbours(const struct wait_item *items, size_t n)
{
	for (size_t i = 0; i < n; i++)
		if (items[i].figure < WAIT_FIGURES)
			neighbour_unref(items[i].neighbour);
}

/* Replaces the items from one index to another by their sum, at an index that is no later. */
static size_t put_sum(struct wait_item *items, size_t from, size_t to, struct wait_sum *sum,
		      size_t at)
{
	if (sum->n_neighbours > MAX_NEIGHBOURS)
		wait_sum_trim(sum);
	for (size_t i = 0; i < sum->n_neighbours; i++)
		neighbour_ref(sum->neighbours[i].neighbour);
	for (size_t i = 0; i < sum->n_jobs; i++)
		neighbour_ref(sum->jobs[i].neighbour);
	unref_neighbours(items + from, to - from);
	return wait_sum_take(sum, items + at);
}

static void merge(struct wait_history *history, const struct timeline *timeline)
{
	struct wait_segment next = segment_starting_at(history, 0);
	struct wait_item *items = history->items;
	struct timeline_position position = {};
	struct wait_sum sum;
	size_t out = 0;

	if (history->totals)
		wait_history_totals(history);
	wait_sum_init(&sum);
	for (;;) {
		struct wait_segment first = next, last = next;
		uint64_t end_ns = timeline_next(timeline, &position, first.at_ns);
		bool is_open;
		size_t n = first.n;

		while (!(is_open = last.first == history->last_segment) &&
		       (next = segment_starting_at(history, last.first + last.n + 1)).at_ns <
			       end_ns) {
			wait_sum_add(&sum, items + last.first, last.n);
			last = next;
		}
		if (first.is_merged && first.first == last.first) {
			memmove(items + out, items + first.first, n * sizeof(*items));
		} else {
			wait_sum_add(&sum, items + last.first, last.n);
			n = put_sum(items, first.first, last.first + last.n, &sum, out);
		}
		if (is_open) {
			history->last_segment = out;
			history->n = out + n;
			history->n_totalled = history->totals ? history->n : 0;
			history->at_ns = first.at_ns;
			return;
		}
		out += n;
		items[out++] = (struct wait_item){ .at_ns = first.at_ns, END_OF_MERGED_SEGMENT, n };
	}
}

static void resize(struct wait_history *history, size_t capacity)
{
	history->items = xreallocarray(history->items, capacity, sizeof(*history->items));
	history->capacity = capacity;
}

static void make_room(struct wait_history *history, const struct timeline *timeline)
{
	size_t spare;

	if (history->n > 0)
		merge(history, timeline);
	spare = history->n / 3 + MIN_SPARE_ITEMS;
	if (history->capacity < history->n + spare)
		resize(history, history->n + spare + spare / 2);
}

void wait_history_add(struct wait_history *history, const struct timeline *timeline, uint64_t at_ns,
		      struct wait_item item)
{
	/* The merge may drop the last reference but this one. */
	neighbour_ref(item.neighbour);
	if (history->n + 2 > history->capacity)
		make_room(history, timeline);

	if (at_ns > history->at_ns && history->n > 0) {
		history->items[history->n] = (struct wait_item){
			.at_ns = history->at_ns, END_OF_SEGMENT, history->n - history->last_segment
		};
		history->last_segment = ++history->n;
	}
	history->at_ns = max_u64(history->at_ns, at_ns);
	history->items[history->n++] = item;
	history->total_ns += item.figure < WAIT_FIGURE_CAUSES ? item.value : 0;
}

void wait_history_trim(struct wait_history *history, const struct timeline *timeline)
{
	if (history->n == 0)
		return;
	merge(history, timeline);
	if (history->n < history->capacity / 2)
		resize(history, history->n + 1);
}

uint64_t wait_history_sum(const struct wait_history *history, uint64_t from_ns, uint64_t to_ns,
			  struct wait_sum *ret)
{
	struct wait_segment segment = last_segment_of(history);
	uint64_t total_ns = history->total_ns;

	wait_sum_init(ret);
	while (segment.n > 0 && segment.at_ns >= from_ns) {
		const struct wait_item *items = history->items + segment.first;

		if (segment.at_ns < to_ns)
			wait_sum_add(ret, items, segment.n);
		else
			for (size_t i = 0; i < segment.n; i++)
				total_ns -=
					items[i].figure < WAIT_FIGURE_CAUSES ? items[i].value : 0;
		if (segment.first == 0)
			break;
		segment = segment_ending_at(history, segment.first - 1);
	}
	wait_sum_trim(ret);
	return total_ns;
}

const struct wait_totals *wait_history_totals(struct wait_history *history)
{
	if (history->n > history->n_totalled) {
		history->totals = history->totals ?: xcalloc(1, sizeof(*history->totals));
		wait_totals_add(history->totals, history->items + history->n_totalled,
				history->n - history->n_totalled, history->at_ns);
		history->n_totalled = history->n;
	}
	return history->totals;
}

void wait_history_done(struct wait_history *history)
{
	unref_neighbours(history->items, history->n);
	free(history->items);
	wait_totals_free(history->totals);
	*history = (struct wait_history){};
}
