/* SPDX-License-Identifier: MIT */
/*
 * The shares say who held the CPU, but waiting is mutual: a hog also waits behind the server that
 * it delays. So a neighbour is a suspect only if it takes at least its fair share of the CPU.
 */
#include "lib/detector/contention_suspects.h"

#include <math.h>

/* A neighbour's CPU time for its weight, over the victim's: clearly less, and clearly more. */
#define FAIR_LESS_RATIO 0.7
#define FAIR_MORE_RATIO 1.4
#define FAIR_SHARE_RATIO 0.9 /* of what a hog got, for a server to have had its share */

#define FAIR_PREEMPTED_SHARE 0.8 /* of the waits of a CPU-bound container */
#define FAIR_SATURATED_CPUS 0.8	 /* are wanted by one that would use a whole CPU */
#define FAIR_HEAVY_CPUS 0.4	 /* make a suspect even of one that often sleeps */
#define FAIR_LIGHT_CPUS 0.15	 /* are too few for that, even if they come in bursts */
#define FAIR_LATER_PERIODS 1.5	 /* so that two that start together are not told apart */

/* One that runs this long between sleeps is compared with the victim only for when it runs. */
#define FAIR_PULSE_NS (500 * NS_PER_MS)

/* Best-effort work gets what is left by others. This is also the weight of nice 10. */
#define FAIR_BEST_EFFORT_WEIGHT 10
#define FAIR_FAR_HIGHER_WEIGHT_RATIO 10

/* Where a cgroup has no weight of its own, its tasks' nice values decide. */
static double weight_of(const struct contention_load *load)
{
	if (load->weight)
		return (double)load->weight;
	return 2 * load->low_priority_waits > load->waits ? FAIR_BEST_EFFORT_WEIGHT :
							    CONTENTION_DEFAULT_WEIGHT;
}

bool contention_is_best_effort_beside(const struct contention_load *load, double weight)
{
	return weight_of(load) <= FAIR_BEST_EFFORT_WEIGHT &&
	       weight >= FAIR_FAR_HIGHER_WEIGHT_RATIO * weight_of(load);
}

/* Such a container keeps a CPU until it is preempted, where a server soon goes back to sleep. */
static bool is_cpu_bound(const struct contention_load *load)
{
	return (double)load->preempted_waits >= FAIR_PREEMPTED_SHARE * (double)load->waits;
}

static double demand_ns(const struct contention_load *load)
{
	return load->ran_ns +
	       (load->waited_ns[CAUSE(NEIGHBOUR)] + load->waited_ns[CAUSE(OUTSIDE_LOAD)] +
		load->waited_ns[CAUSE(UNKNOWN)]) /
		       contention_tasks_per_cpu(load);
}

static bool has_exited(const struct contention_case *c, const char *id)
{
	const struct contention_load *latest = NULL;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		latest = contention_period_find(c->periods[p].containers, id) ?: latest;
	return latest && latest->has_exited;
}

/* Capping a container that the victim is in would not help. */
static bool contains_victim(const struct contention_case *c, size_t p,
			    const struct contention_load *neighbour)
{
	const struct contention_load *load = c->victim[p];

	for (int depth = 0; load && load != neighbour && depth < WORKLOAD_TABLE_MAX_NESTING;
	     depth++)
		load = contention_period_find(c->periods[p].containers, load->parent);
	return load == neighbour;
}

static double total_of(const double ns[CONTENTION_PERIODS])
{
	return contention_sum_over(ns, ~0U);
}

/* Containers that have exited count for their job, since each may be too brief to matter. */
static void add_candidate(struct contention_case *c, size_t p, const struct contention_pair *pair)
{
	const struct contention_load *load = pair->neighbour;
	bool is_job = pair->is_job || (load->job && has_exited(c, load->id));
	const char *key = is_job ? load->job : load->id;
	struct contention_candidate *found = c->candidates, *smallest = found;

	for (; found < c->candidates + c->n_candidates; found++) {
		if (found->is_job == is_job && streq(found->key, key))
			break;
		smallest = total_of(found->ns) < total_of(smallest->ns) ? found : smallest;
	}
	if (found == c->candidates + c->n_candidates) {
		if (c->n_candidates == CONTENTION_MAX_CANDIDATES &&
		    total_of(smallest->ns) >= pair->ns)
			return;
		found = c->n_candidates < CONTENTION_MAX_CANDIDATES ?
				&c->candidates[c->n_candidates++] :
				smallest;
		*found = (struct contention_candidate){ key, is_job };
	}
	found->is_several |= pair->is_job || (found->load && !streq(found->load->id, load->id));
	if (!pair->is_job && (!found->load || load->cgroup))
		found->load = load;
	found->ns[p] += pair->ns;
}

static const struct contention_load *load_of(const struct contention_case *c, size_t p,
					     const struct contention_candidate *candidate)
{
	const struct contention_period *period = &c->periods[p];

	return contention_period_find(candidate->is_job ? period->jobs : period->containers,
				      candidate->key);
}

/* Returns a neighbour's CPU time. What a CPU-bound victim waited tells how much of that it met. */
static double taken_ns(const struct contention_load *victim,
		       const struct contention_load *neighbour, double behind_ns)
{
	double met_ns = behind_ns / contention_tasks_per_cpu(victim);

	/* A recording may lack the neighbour's own row. */
	return is_cpu_bound(victim) || !neighbour->ran_ns ? met_ns : neighbour->ran_ns;
}

/* Returns the victim's CPU time; beside a hog that comes and goes, only that while it ran. */
static double given_ns(const struct contention_load *victim,
		       const struct contention_load *neighbour)
{
	uint64_t sleeps = saturating_sub(neighbour->waits, neighbour->preempted_waits);
	double behind_ns =
		neighbour->waited_ns[CAUSE(NEIGHBOUR)] / contention_tasks_per_cpu(neighbour);
	bool is_throttled = neighbour->waited_ns[CAUSE(OWN_QUOTA)] +
				    neighbour->waited_ns[CAUSE(ANCESTOR_QUOTA)] >
			    0;
	bool is_hog =
		!is_throttled && neighbour->ran_ns > (double)max_u64(sleeps, 1) * FAIR_PULSE_NS;

	return fmax(is_hog && behind_ns > 0 ? fmin(victim->ran_ns, behind_ns) : victim->ran_ns, 1);
}

static uint64_t onset_of(const struct contention_case *c, const char *id)
{
	const struct workload_entry *entry = workload_table_find(c->workloads, id);

	return entry && entry->workload ? entry->workload->signals[HARM_WAIT].onset_ns : UINT64_MAX;
}

/* Of two that want a CPU equally, the one that had it to itself is not to blame. */
static bool came_later(const struct contention_case *c, size_t p, const char *neighbour)
{
	uint64_t onset_ns = onset_of(c, c->victim[p]->id);

	return onset_ns != UINT64_MAX &&
	       (double)saturating_sub(onset_ns, onset_of(c, neighbour)) >
		       FAIR_LATER_PERIODS * (double)c->periods[p].length_ns;
}

/* fair_ns is what a CPU-bound container on the same CPU got, for its weight. */
static bool takes_its_share(const struct contention_case *c, size_t p,
			    const struct contention_candidate *candidate, double fair_ns)
{
	const struct contention_load *victim = c->victim[p], *neighbour = load_of(c, p, candidate);
	double length_ns = (double)c->periods[p].length_ns;
	double taken = taken_ns(victim, neighbour, candidate->ns[p]);
	double ratio =
		taken / weight_of(neighbour) / (given_ns(victim, neighbour) / weight_of(victim));
	bool wants_a_cpu = demand_ns(neighbour) >= FAIR_SATURATED_CPUS * length_ns;
	bool is_bound = neighbour->ran_ns > 0 && is_cpu_bound(neighbour);

	if (contention_is_best_effort_beside(victim, weight_of(neighbour)) ||
	    (!is_bound && taken / weight_of(neighbour) < FAIR_SHARE_RATIO * fair_ns))
		return false;
	if (ratio >= FAIR_MORE_RATIO && taken >= FAIR_HEAVY_CPUS * length_ns)
		return true;
	if (ratio < FAIR_MORE_RATIO && is_cpu_bound(victim) && came_later(c, p, candidate->key))
		return false;
	return ratio >= FAIR_LESS_RATIO &&
	       (wants_a_cpu || (is_bound && neighbour->ran_ns >= FAIR_LIGHT_CPUS * length_ns));
}

static void find_suspects_in(struct contention_case *c, size_t p)
{
	const struct contention_load *victim = c->victim[p];
	struct contention_candidate *candidate, *end = c->candidates + c->n_candidates;
	double fair_ns = is_cpu_bound(victim) ? victim->ran_ns / weight_of(victim) : 0, most_ns = 0;

	/* The one that cost the victim most is sure to share a CPU with it. */
	for (candidate = c->candidates; candidate < end; candidate++) {
		const struct contention_load *load = load_of(c, p, candidate);

		if (candidate->ns[p] > most_ns && !is_cpu_bound(victim) && is_cpu_bound(load)) {
			most_ns = candidate->ns[p];
			fair_ns = fmin(load->ran_ns, (double)c->periods[p].length_ns) /
				  weight_of(load);
		}
	}
	for (candidate = c->candidates; candidate < end; candidate++)
		candidate->is_suspect |= candidate->ns[p] > 0 && candidate->load &&
					 takes_its_share(c, p, candidate, fair_ns);
}

static bool is_light(const struct contention_load *load, double length_ns)
{
	return load->ran_ns > 0 && load->ran_ns < FAIR_LIGHT_CPUS * length_ns &&
	       demand_ns(load) < FAIR_SATURATED_CPUS * length_ns;
}

/* This is a quick test that none can be a suspect, as when many small containers wake together. */
static bool has_only_light_neighbours(const struct contention_case *c)
{
	bool has_exits = false;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		has_exits |= c->periods[p].has_exits;
	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		for (const struct contention_pair *pair = c->victim[p] ? c->victim[p]->pairs : NULL;
		     pair; pair = pair->next)
			if ((!pair->is_job || has_exits) &&
			    !is_light(has_exits && pair->neighbour->of_job ?
					      pair->neighbour->of_job :
					      pair->neighbour,
				      (double)c->periods[p].length_ns))
				return false;
	return true;
}

void contention_suspects_find(struct contention_case *c)
{
	const struct contention_pair *pair;

	if (has_only_light_neighbours(c))
		return;
	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		for (pair = c->victim[p] ? c->victim[p]->pairs : NULL; pair; pair = pair->next)
			if (!contains_victim(c, p, pair->neighbour))
				add_candidate(c, p, pair);
	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		if (c->victim[p])
			find_suspects_in(c, p);
}
