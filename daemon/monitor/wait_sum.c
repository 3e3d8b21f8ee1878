/* SPDX-License-Identifier: MIT */
/* Merges equal items, and makes room by giving up the names of the smallest. */
#include "daemon/monitor/wait_sum.h"

/* Moves the largest items to the front, in order. Most of many items take one comparison. */
static void select_largest(struct wait_item *items, size_t n, size_t n_wanted)
{
	for (size_t i = 1; i < n; i++) {
		struct wait_item item = items[i];
		size_t at = min_u64(i, n_wanted);

		if (item.value <= items[at - 1].value)
			continue;
		items[i] = items[at - 1];
		for (at--; at > 0 && items[at - 1].value < item.value; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

static void add_to_figure(struct wait_sum *sum, unsigned figure, uint64_t value)
{
	if (sum->figures[figure] == 0 && value > 0)
		sum->used[sum->n_used++] = figure;
	sum->figures[figure] += value;
}

static void trim_jobs(struct wait_sum *sum)
{
	select_largest(sum->jobs, sum->n_jobs, WAIT_SUM_JOBS);
	while (sum->n_jobs > WAIT_SUM_JOBS)
		add_to_figure(sum, CAUSE(NEIGHBOUR), sum->jobs[--sum->n_jobs].value);
}

static bool have_one_job(const struct neighbour *a, const struct neighbour *b)
{
	CLEANUP(arena_done) struct arena arena = {};

	return streq(neighbour_identity(a, &arena).job ?: "",
		     neighbour_identity(b, &arena).job ?: "");
}

/* A job that finds no room takes the place of the smallest. */
static void add_to_job(struct wait_sum *sum, struct wait_item item)
{
	struct wait_item *smallest = sum->jobs;

	if (!item.neighbour->job_hash) {
		add_to_figure(sum, CAUSE(NEIGHBOUR), item.value);
		return;
	}
	for (struct wait_item *job = sum->jobs; job < sum->jobs + sum->n_jobs; job++) {
		if (job->neighbour->job_hash == item.neighbour->job_hash &&
		    have_one_job(job->neighbour, item.neighbour)) {
			job->value += item.value;
			return;
		}
		smallest = job->value < smallest->value ? job : smallest;
	}
	item.figure = CAUSE(UNKNOWN);
	if (sum->n_jobs < ARRAY_SIZE(sum->jobs))
		sum->jobs[sum->n_jobs++] = item;
	else
		add_to_figure(sum, CAUSE(NEIGHBOUR), TAKE(*smallest, item).value);
}

static void trim_neighbours(struct wait_sum *sum)
{
	select_largest(sum->neighbours, sum->n_neighbours, WAIT_SUM_NEIGHBOURS);
	while (sum->n_neighbours > WAIT_SUM_NEIGHBOURS)
		add_to_job(sum, sum->neighbours[--sum->n_neighbours]);
	for (size_t i = 0; i < sum->n_neighbours; i++)
		sum->neighbours[i].neighbour->position = i;
}

static void add_to_neighbour(struct wait_sum *sum, struct wait_item item)
{
	unsigned position = item.neighbour->position;

	if (position < sum->n_neighbours && sum->neighbours[position].neighbour == item.neighbour) {
		sum->neighbours[position].value += item.value;
		return;
	}
	if (sum->n_neighbours == ARRAY_SIZE(sum->neighbours))
		trim_neighbours(sum);
	item.neighbour->position = sum->n_neighbours;
	sum->neighbours[sum->n_neighbours++] = item;
}

void wait_sum_add(struct wait_sum *sum, const struct wait_item *items, size_t n)
{
	for (const struct wait_item *item = items; item < items + n; item++) {
		sum->total_ns += item->figure < WAIT_FIGURE_CAUSES ? item->value : 0;
		if (!item->neighbour)
			add_to_figure(sum, item->figure, item->value);
		else if (item->figure == CAUSE(NEIGHBOUR))
			add_to_neighbour(sum, *item);
		else
			add_to_job(sum, *item);
	}
}

void wait_sum_trim(struct wait_sum *sum)
{
	trim_neighbours(sum);
	trim_jobs(sum);
}

size_t wait_sum_take(struct wait_sum *sum, struct wait_item *ret)
{
	size_t n = 0;

	for (size_t i = 0; i < sum->n_used; i++)
		ret[n++] = (struct wait_item){ { NULL },
					       sum->used[i],
					       TAKE(sum->figures[sum->used[i]], 0) };
	for (size_t i = 0; i < sum->n_neighbours; i++)
		ret[n++] = sum->neighbours[i];
	for (size_t i = 0; i < sum->n_jobs; i++)
		ret[n++] = sum->jobs[i];
	sum->total_ns = sum->n_used = sum->n_neighbours = sum->n_jobs = 0;
	return n;
}
