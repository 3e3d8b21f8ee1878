/* SPDX-License-Identifier: MIT */
/* Appends items to the last segment, and merges segments and their items to bound the memory. */
#include "daemon/monitor/wait_history.h"

/* A segment's items are merged once it has this many, which is well over what is then left. */
#define MAX_ITEMS 512
#define MIN_CAPACITY 8

#define TICKS_PER_TRIM 8

/* A neighbour's claim to a total fades by this part at each tick that brought some waiting. */
#define FADING_DIVISOR 64

struct wait_segment {
	unsigned holders;
	unsigned n, capacity;
	struct wait_item *items; /* with references to their neighbours */
	uint64_t tick_ns;	 /* of the tick that holds it, or 0 */
	uint64_t before_ns;	 /* the total at its start */
	struct wait_segment *prev, *next;
};

static void append(struct wait_segment *segment, struct wait_item item)
{
	if (segment->n == segment->capacity) {
		segment->capacity = 2 * segment->capacity ?: MIN_CAPACITY;
		segment->items = xreallocarray(segment->items, segment->capacity, sizeof(item));
	}
	neighbour_ref(item.neighbour);
	segment->items[segment->n++] = item;
}

static void free_items(struct wait_item *items, size_t n)
{
	for (size_t i = 0; i < n; i++)
		neighbour_unref(items[i].neighbour);
	free(items);
}

/* Leaves a segment with one item for each figure, and with no room to spare. */
static void compact(struct wait_segment *segment)
{
	struct wait_segment old = *segment;
	struct wait_sum sum;

	wait_history_sum(segment, segment->next, &sum);
	segment->n = 0;
	segment->capacity = sum.n_neighbours + sum.n_jobs;
	for (size_t figure = 0; figure < WAIT_FIGURES; figure++)
		segment->capacity += sum.figures[figure] > 0;
	segment->items = xreallocarray(NULL, segment->capacity, sizeof(*segment->items));

	for (size_t figure = 0; figure < WAIT_FIGURES; figure++)
		if (sum.figures[figure] > 0)
			append(segment, (struct wait_item){ NULL, figure, sum.figures[figure] });
	for (size_t i = 0; i < sum.n_neighbours; i++)
		append(segment, sum.neighbours[i]);
	for (size_t i = 0; i < sum.n_jobs; i++)
		append(segment, sum.jobs[i]);
	free_items(old.items, old.n);
}

static void free_segment(struct wait_history *history, struct wait_segment *segment)
{
	DL_DELETE(history->segments, segment);
	free_items(segment->items, segment->n);
	free(segment);
}

static uint64_t total_ns_of(const struct wait_history *history)
{
	uint64_t ns = 0;

	for (size_t cause = 0; history->totals && cause < WAIT_FIGURE_CAUSES; cause++)
		ns += history->totals->figures[cause];
	return ns;
}

static struct wait_segment *add_segment(struct wait_history *history)
{
	struct wait_segment *segment = xcalloc(1, sizeof(*segment));

	segment->before_ns = total_ns_of(history);
	DL_APPEND(history->segments, segment);
	return segment;
}

struct wait_segment *wait_history_hold(struct wait_segment *segment)
{
	if (segment)
		segment->holders++;
	return segment;
}

struct wait_segment *wait_history_hold_now(struct wait_history *history)
{
	struct wait_segment *last = history->segments->prev;

	return wait_history_hold(last->n > 0 ? add_segment(history) : last);
}

struct wait_segment *wait_history_hold_tick(struct wait_history *history, uint64_t tick_ns)
{
	struct wait_segment *segment = history->segments->prev;

	while (segment != history->start && (!segment->tick_ns || segment->tick_ns > tick_ns))
		segment = segment->prev;
	return wait_history_hold(segment);
}

void wait_history_release(struct wait_history *history, struct wait_segment *segment)
{
	struct wait_segment *before;

	if (!segment || --segment->holders > 0)
		return;
	before = segment != history->segments && segment->n > 0 ? segment->prev : NULL;
	for (size_t i = 0; before && i < segment->n; i++)
		append(before, segment->items[i]);
	free_segment(history, segment);
	if (before)
		compact(before);
}

/* This is Misra and Gries's way to find the largest in a stream: others wear the weakest down. */
static void add_to_neighbour_totals(struct wait_totals *totals, struct wait_item item)
{
	struct wait_neighbour_total *total, *weakest = totals->neighbours;

	for (total = weakest; total < totals->neighbours + WAIT_TOTALS_NEIGHBOURS; total++) {
		if (total->neighbour == item.neighbour) {
			total->total_ns += item.value;
			total->recent_ns += item.value;
			return;
		}
		if (weakest->neighbour &&
		    (!total->neighbour || total->recent_ns < weakest->recent_ns))
			weakest = total;
	}
	if (item.value <= weakest->recent_ns) {
		weakest->recent_ns -= item.value;
		return;
	}
	neighbour_unref(weakest->neighbour);
	*weakest = (struct wait_neighbour_total){ neighbour_ref(item.neighbour), item.value,
						  item.value };
}

void wait_history_add(struct wait_history *history, struct wait_item item)
{
	struct wait_segment *last = history->segments->prev;

	if (last->n >= MAX_ITEMS)
		compact(last);
	append(last, item);
	history->has_grown = true;

	history->totals = history->totals ?: xcalloc(1, sizeof(*history->totals));
	history->totals->figures[item.figure] += item.value;
	if (item.neighbour)
		add_to_neighbour_totals(history->totals, item);
}

static void fade_neighbour_totals(struct wait_totals *totals)
{
	for (size_t i = 0; totals && i < WAIT_TOTALS_NEIGHBOURS; i++) {
		struct wait_neighbour_total *total = &totals->neighbours[i];

		total->recent_ns -= total->recent_ns / FADING_DIVISOR;
		if (total->neighbour && neighbour_is_gone(total->neighbour))
			neighbour_unref(TAKE(*total, (struct wait_neighbour_total){}).neighbour);
	}
}

void wait_history_note_tick(struct wait_history *history, const struct timeline *timeline,
			    uint64_t tick_ns)
{
	struct wait_segment *segment;

	if (!TAKE(history->has_grown, false))
		return;
	segment = wait_history_hold_now(history);
	segment->tick_ns = tick_ns;
	compact(segment->prev);
	fade_neighbour_totals(history->totals);
	if (++history->n_ticks % TICKS_PER_TRIM == 0)
		wait_history_trim(history, timeline);
}

/* A tick's segment stands for all ticks up to the next one that holds a segment. */
void wait_history_trim(struct wait_history *history, const struct timeline *timeline)
{
	struct wait_segment *segment, *earlier = NULL;
	size_t tick = 0;

	DL_FOREACH (history->segments, segment) {
		if (!segment->tick_ns)
			continue;
		while (earlier && timeline && tick < timeline->n &&
		       timeline->ticks_ns[tick] < earlier->tick_ns)
			tick++;
		if (earlier && (!timeline || tick == timeline->n ||
				timeline->ticks_ns[tick] >= segment->tick_ns)) {
			earlier->tick_ns = 0;
			wait_history_release(history, earlier);
		}
		earlier = segment;
	}
	if (earlier && !timeline) {
		earlier->tick_ns = 0;
		wait_history_release(history, earlier);
	}
}

static void free_totals(struct wait_history *history)
{
	for (size_t i = 0; history->totals && i < WAIT_TOTALS_NEIGHBOURS; i++)
		neighbour_unref(history->totals->neighbours[i].neighbour);
	free(TAKE_PTR(history->totals));
}

void wait_history_restart(struct wait_history *history)
{
	wait_history_trim(history, NULL);
	free_totals(history);
	history->has_grown = false;
	wait_history_release(history,
			     TAKE(history->start, wait_history_hold(add_segment(history))));
}

void wait_history_done(struct wait_history *history)
{
	while (history->segments)
		free_segment(history, history->segments);
	free_totals(history);
}

bool wait_history_has_grown_since(const struct wait_segment *segment)
{
	return segment->n > 0 || segment->next;
}

uint64_t wait_history_sum(const struct wait_segment *from, const struct wait_segment *to,
			  struct wait_sum *ret)
{
	uint64_t total_ns = from->before_ns;

	wait_sum_init(ret);
	for (; from && from != to; from = from->next)
		for (const struct wait_item *item = from->items; item < from->items + from->n;
		     item++) {
			wait_sum_add(ret, *item);
			total_ns += item->figure < WAIT_FIGURE_CAUSES ? item->value : 0;
		}
	wait_sum_trim(ret);
	return total_ns;
}
