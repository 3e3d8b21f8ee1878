/* SPDX-License-Identifier: MIT */
/* Adds up the figures, and chooses the neighbours that get a total. */
#include "daemon/monitor/wait_totals.h"

#include "lib/util/clock.h"

/* A neighbour's claim to a total has halved after this long. */
#define FADING_NS (15 * NS_PER_S)

/* A container that was restarted under its id goes on with that id's total. */
static struct wait_neighbour_total *total_of(struct wait_totals *totals,
					     const struct neighbour *neighbour, bool by_id)
{
	for (size_t i = 0; i < WAIT_TOTALS_NEIGHBOURS; i++) {
		const struct neighbour *other = totals->neighbours[i].neighbour;

		if (other == neighbour ||
		    (by_id && other && streq(neighbour_id(other), neighbour_id(neighbour))))
			return &totals->neighbours[i];
	}
	return NULL;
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

static void add_to_total(struct wait_neighbour_total *total, struct wait_item item)
{
	total->total_ns += item.value;
	total->recent_ns += item.value;
}

/* Gives a total to each newcomer that has cost more than another has lately. */
static void admit(struct wait_totals *totals, const struct wait_sum *newcomers)
{
	struct wait_neighbour_total *weakest = weakest_of(totals), *total;

	for (size_t i = 0; i < newcomers->n_neighbours; i++) {
		struct wait_item item = newcomers->neighbours[i];

		if (item.value <= weakest->recent_ns)
			continue;
		total = total_of(totals, item.neighbour, true);
		if (!total) {
			total = weakest;
			total->total_ns = total->recent_ns = 0;
		}
		neighbour_unref(TAKE(total->neighbour, neighbour_ref(item.neighbour)));
		add_to_total(total, item);
		weakest = weakest_of(totals);
	}
}

void wait_totals_add(struct wait_totals *totals, const struct wait_item *items, size_t n,
		     uint64_t at_ns)
{
	double kept = (double)FADING_NS / (double)(FADING_NS + at_ns - TAKE(totals->at_ns, at_ns));
	struct wait_neighbour_total *total, *end = totals->neighbours + WAIT_TOTALS_NEIGHBOURS;
	struct wait_sum newcomers;

	for (total = totals->neighbours; total < end; total++)
		total->recent_ns = (uint64_t)(kept * (double)total->recent_ns);

	wait_sum_init(&newcomers);
	for (const struct wait_item *item = items; item < items + n; item++) {
		if (item->figure >= WAIT_FIGURES)
			continue;
		totals->figures[item->neighbour ? CAUSE(NEIGHBOUR) : item->figure] += item->value;
		if (!item->neighbour)
			continue;
		total = total_of(totals, item->neighbour, false);
		if (total)
			add_to_total(total, *item);
		else
			wait_sum_add(&newcomers, item, 1);
	}
	admit(totals, &newcomers);

	for (total = totals->neighbours; total < end; total++)
		if (total->neighbour && !total->neighbour->container)
			neighbour_unref(TAKE(*total, (struct wait_neighbour_total){}).neighbour);
}

void wait_totals_free(struct wait_totals *totals)
{
	for (size_t i = 0; totals && i < WAIT_TOTALS_NEIGHBOURS; i++)
		neighbour_unref(totals->neighbours[i].neighbour);
	free(totals);
}
