/* SPDX-License-Identifier: MIT */
/* Appends items to the last segment, and merges segments and their items to bound the memory. */
#include "daemon/monitor/wait_history.h"

/* A segment's items are merged once it has this many, which is well over what is then left. */
#define MAX_ITEMS 512
#define MAX_NEIGHBOURS (2 * WAIT_SUM_NEIGHBOURS) /* that a segment keeps */
#define MIN_CAPACITY 32

#define TICKS_PER_TRIM 8

/* A neighbour's claim to a total fades by this part at each tick that brought some waiting. */
#define FADING_DIVISOR 16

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

/* Replaces a segment's items with those of a sum, and leaves no room to spare. */
static void set_items(struct wait_segment *segment, const struct wait_sum *sum)
{
	struct wait_item items[WAIT_FIGURES + MAX_NEIGHBOURS + ARRAY_SIZE(sum->jobs)];
	size_t n = 0;

	for (size_t figure = 0; figure < WAIT_FIGURES; figure++) {
		items[n] = (struct wait_item){ NULL, figure, sum->figures[figure] };
		n += sum->figures[figure] > 0;
	}
	for (size_t i = 0; i < sum->n_neighbours; i++)
		neighbour_ref((items[n++] = sum->neighbours[i]).neighbour);
	for (size_t i = 0; i < sum->n_jobs; i++)
		neighbour_ref((items[n++] = sum->jobs[i]).neighbour);

	free_items(segment->items, segment->n);
	segment->items = memcpy(xreallocarray(NULL, n, sizeof(*items)), items, n * sizeof(*items));
	segment->n = segment->capacity = n;
}

/*
 * Leaves a segment with one item for each figure, and takes in those of another, if there is one.
 */
static void compact(struct wait_segment *segment, const struct wait_segment *other)
{
	struct wait_sum sum;

	wait_sum_init(&sum);
	wait_sum_add(&sum, segment->items, segment->n);
	if (other)
		wait_sum_add(&sum, other->items, other->n);
	if (sum.n_neighbours > MAX_NEIGHBOURS)
		wait_sum_trim(&sum);
	set_items(segment, &sum);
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
	struct wait_segment *segment = tick_ns ? history->segments->prev : history->start;

	while (segment != history->start && (!segment->tick_ns || segment->tick_ns > tick_ns))
		segment = segment->prev;
	return wait_history_hold(segment);
}

void wait_history_release(struct wait_history *history, struct wait_segment *segment)
{
	if (!segment || --segment->holders > 0)
		return;
	if (segment != history->segments && segment->n > 0)
		compact(segment->prev, segment);
	free_segment(history, segment);
}

static struct wait_neighbour_total *total_of(struct wait_totals *totals,
					     const struct neighbour *neighbour)
{
	for (size_t i = 0; i < WAIT_TOTALS_NEIGHBOURS; i++)
		if (totals->neighbours[i].neighbour == neighbour)
			return &totals->neighbours[i];
	return NULL;
}

void wait_history_add(struct wait_history *history, struct wait_item item)
{
	struct wait_segment *last = history->segments->prev;
	struct wait_neighbour_total *total;

	if (last->n >= MAX_ITEMS)
		compact(last, NULL);
	append(last, item);
	history->has_grown = true;

	history->totals = history->totals ?: xcalloc(1, sizeof(*history->totals));
	history->totals->figures[item.figure] += item.value;
	total = item.neighbour ? total_of(history->totals, item.neighbour) : NULL;
	if (total) {
		total->total_ns += item.value;
		total->recent_ns += item.value;
	}
}

/* Returns the total that has grown the least lately, which may be a free one. */
static struct wait_neighbour_total *weakest_of(struct wait_totals *totals)
{
	struct wait_neighbour_total *weakest = totals->neighbours;

	for (size_t i = 1; i < WAIT_TOTALS_NEIGHBOURS; i++)
		if (totals->neighbours[i].recent_ns < weakest->recent_ns)
			weakest = &totals->neighbours[i];
	return weakest;
}

/* A container that was restarted under its id goes on with that id's total. */
static void admit(struct wait_totals *totals, struct wait_neighbour_total *weakest,
		  struct wait_item item)
{
	struct wait_neighbour_total *total = totals->neighbours,
				    *end = total + WAIT_TOTALS_NEIGHBOURS;

	while (total < end && !(total->neighbour && streq(neighbour_id(total->neighbour),
							  neighbour_id(item.neighbour))))
		total++;
	if (total == end) {
		total = weakest;
		total->total_ns = total->recent_ns = 0;
	}
	neighbour_unref(TAKE(total->neighbour, neighbour_ref(item.neighbour)));
	total->total_ns += item.value;
	total->recent_ns += item.value;
}

/* Gives a total to each neighbour that cost more in the latest segment than another has lately. */
static void update_neighbour_totals(struct wait_totals *totals, const struct wait_segment *latest)
{
	struct wait_neighbour_total *total;

	for (total = totals->neighbours; total < totals->neighbours + WAIT_TOTALS_NEIGHBOURS;
	     total++) {
		total->recent_ns -= total->recent_ns / FADING_DIVISOR;
		if (total->neighbour && !total->neighbour->container)
			neighbour_unref(TAKE(*total, (struct wait_neighbour_total){}).neighbour);
	}
	total = weakest_of(totals);
	for (const struct wait_item *item = latest->items; item < latest->items + latest->n;
	     item++) {
		if (item->figure != CAUSE(NEIGHBOUR) || item->value <= total->recent_ns ||
		    total_of(totals, item->neighbour))
			continue;
		admit(totals, total, *item);
		total = weakest_of(totals);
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
	compact(segment->prev, NULL);
	update_neighbour_totals(history->totals, segment->prev);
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
	uint64_t before_ns = from->before_ns;

	wait_sum_init(ret);
	for (; from && from != to; from = from->next)
		wait_sum_add(ret, from->items, from->n);
	wait_sum_trim(ret);
	return before_ns + ret->total_ns;
}
