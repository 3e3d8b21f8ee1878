/* SPDX-License-Identifier: MIT */
/* Adds each row's window to the sums of its container and its job. */
#include <math.h>

#include "lib/detector/contention.h"

/* No host's snapshots come near these, but a recording may hold anything. */
#define MAX_PERIOD_BYTES (16 << 20)
#define MAX_PAIRS 256

/* A container that runs and waits for less than this can be left out, unless it is a brief one. */
#define NEGLIGIBLE_CPUS 0.002

/* A row whose window is under this part of the time between two snapshots is a sample of that. */
#define MAX_SAMPLE_SHARE 0.8

struct contention_load *contention_period_find(struct contention_load *table, const char *id)
{
	struct contention_load *load = NULL;

	if (id)
		HASH_FIND_STR(table, id, load);
	return load;
}

static void fill_in(struct contention_period *period, char **text, const char *from)
{
	if (!*text && from)
		*text = arena_strdup(&period->arena, from);
}

static struct contention_load *find_or_add(struct contention_period *period,
					   struct contention_load **table, const char *id)
{
	struct contention_load *load = contention_period_find(*table, id);

	if (!load) {
		load = arena_alloc(&period->arena, 1, sizeof(*load));
		*load = (struct contention_load){ .who.id = arena_strdup(&period->arena, id) };
		HASH_ADD_KEYPTR(hh, *table, load->who.id, strlen(load->who.id), load);
	}
	return load;
}

static struct contention_load *container_of(struct contention_period *period, const char *id,
					    const char *name, const char *job)
{
	struct contention_load *load = find_or_add(period, &period->containers, id);

	fill_in(period, &load->who.name, name);
	if (job && !load->of_job) {
		load->of_job = find_or_add(period, &period->jobs, job);
		load->who.job = load->of_job->who.id;
	}
	return load;
}

static void add_pair(struct contention_period *period, struct contention_load *victim,
		     const struct contention_load *neighbour, bool is_job, double ns)
{
	struct contention_pair *pair;

	LL_SEARCH_SCALAR(victim->pairs, pair, neighbour, neighbour);
	if (!pair && victim->n_pairs++ < MAX_PAIRS) {
		pair = arena_alloc(&period->arena, 1, sizeof(*pair));
		*pair = (struct contention_pair){ neighbour, is_job };
		LL_PREPEND(victim->pairs, pair);
	}
	if (pair)
		pair->ns += ns;
}

static void add_pairs(struct contention_period *period, struct contention_load *victim,
		      const Cgperf__V1__Runqueue *runqueue, double scale)
{
	for (size_t i = 0; i < runqueue->n_shares; i++) {
		const Cgperf__V1__Share *share = runqueue->shares[i];

		if (share->cause == CAUSE(NEIGHBOUR) && share->id)
			add_pair(period, victim,
				 container_of(period, share->id, share->name, share->job), false,
				 scale * (double)share->delta_ns);
	}
	for (size_t i = 0; i < runqueue->n_jobs; i++)
		if (runqueue->jobs[i]->job)
			add_pair(period, victim,
				 find_or_add(period, &period->jobs, runqueue->jobs[i]->job), true,
				 scale * (double)runqueue->jobs[i]->delta_ns);
}

static void add_times(struct contention_load *load, const Cgperf__V1__Container *row, double ran_ns,
		      double scale)
{
	const Cgperf__V1__Runqueue *runqueue = row->runqueue;

	load->ran_ns += scale * ran_ns;
	for (size_t i = 0; i < runqueue->n_shares; i++)
		if ((unsigned)runqueue->shares[i]->cause < CONTENTION_CAUSES)
			load->waited_ns[runqueue->shares[i]->cause] +=
				scale * (double)runqueue->shares[i]->delta_ns;
	load->waits += runqueue->waits;
	load->preempted_waits += runqueue->preempted_waits;
	load->low_priority_waits += runqueue->low_priority_waits;
	if (row->usage && row->usage->has_cpu_weight)
		load->weight = row->usage->cpu_weight;
	if (row->usage && row->usage->cpu_period_ns)
		load->quota_cpus =
			(double)row->usage->cpu_quota_ns / (double)row->usage->cpu_period_ns;
}

/* A subscriber's windows join, but those of separate requests leave out the time between them. */
static double scale_of(const Cgperf__V1__Container *row, const struct metrics_window *window)
{
	double covered = (double)row->window_ns / (double)window->length_ns;
	bool lived_through = !row->exited && row->since_ns + window->length_ns < window->wall_ns;

	return lived_through && covered > 0 && covered < MAX_SAMPLE_SHARE ? 1 / covered : 1;
}

void contention_period_add(struct contention_period *period, const Cgperf__V1__Container *row,
			   const struct metrics_window *window)
{
	const Cgperf__V1__Runqueue *runqueue = row->runqueue;
	double ran_ns, scale, negligible_ns = NEGLIGIBLE_CPUS * (double)window->length_ns;
	struct contention_load *load;

	if (!runqueue || !row->id || period->arena.total_bytes > MAX_PERIOD_BYTES)
		return;
	ran_ns = runqueue->has_ran_ns ? (double)runqueue->ran_ns :
					row->cpus * (double)row->window_ns;
	scale = scale_of(row, window);
	if (!(ran_ns >= 0 && isfinite(ran_ns)) ||
	    (!row->exited && scale * (ran_ns + (double)runqueue->delta_ns) < negligible_ns))
		return;

	load = container_of(period, row->id, row->name, row->job);
	fill_in(period, &load->who.cgroup, row->cgroup);
	fill_in(period, &load->who.parent, row->parent);
	fill_in(period, &load->who.tenant, row->tenant);
	load->who.cgroup_id = row->cgroup_id;
	load->has_exited = row->exited;
	period->has_exits |= row->exited;
	add_times(load, row, ran_ns, scale);
	if (load->of_job)
		add_times(load->of_job, row, ran_ns, scale);
	if (!row->exited && scale * (double)runqueue->delta_ns >= negligible_ns)
		add_pairs(period, load, runqueue, scale);
}

void contention_period_done(struct contention_period *period)
{
	HASH_CLEAR(hh, period->containers);
	HASH_CLEAR(hh, period->jobs);
	arena_done(&period->arena);
	*period = (struct contention_period){};
}
