/* SPDX-License-Identifier: MIT */
/*
 * The shares say who held the CPU, but waiting is mutual: a hog also waits behind the server that
 * it delays. So a neighbour is a suspect only if it takes at least its fair share of the CPU.
 */
#include <math.h>

#include "lib/detector/contention.h"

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

/*
 * A low weight is that of a pod that requests a quarter of a CPU, which can be harmed, but not by
 * one of far higher weight that only gets its share.
 */
#define FAIR_LOW_WEIGHT 10

/*
 * A CPU-bound neighbour shows what is fair if it cost the victim this part of what the other did.
 */
#define FAIR_COMPARABLE_SHARE 0.5

/* Where a cgroup has no weight of its own, its tasks' nice values decide. */
static double weight_of(const struct contention_load *load)
{
	if (load->weight)
		return (double)load->weight;
	return 2 * load->low_priority_waits > load->waits ? WEIGHT_BEST_EFFORT : WEIGHT_DEFAULT;
}

static bool is_outranked(const struct contention_load *load, double limit, double weight)
{
	return weight_of(load) <= limit && weight >= WEIGHT_FAR_HIGHER_RATIO * weight_of(load);
}

/* Such a container keeps a CPU until it is preempted, where a server soon goes back to sleep. */
static bool is_cpu_bound(const struct contention_load *load)
{
	return (double)load->preempted_waits >= FAIR_PREEMPTED_SHARE * (double)load->waits;
}

static double demand_ns(const struct contention_load *load)
{
	return load->ran_ns + contention_behind_others_ns(load) / contention_tasks_per_cpu(load);
}

static bool is_light(const struct contention_load *load, double length_ns)
{
	return load->ran_ns > 0 && load->ran_ns < FAIR_LIGHT_CPUS * length_ns &&
	       demand_ns(load) < FAIR_SATURATED_CPUS * length_ns;
}

/* Whether a container is one of many light ones of its job, which together are heavy. */
static bool is_one_of_many(const struct contention_load *load, double length_ns)
{
	return load->of_job && is_light(load, length_ns) &&
	       load->of_job->ran_ns >= FAIR_SATURATED_CPUS * length_ns;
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
		load = contention_period_find(c->periods[p].containers, load->who.parent);
	return load == neighbour;
}

/* Containers count for their job if each may be too brief or too light to matter. */
static void add_candidate(struct contention_case *c, size_t p, const struct contention_pair *pair)
{
	const struct contention_load *load = pair->neighbour;
	bool is_job = pair->is_job || (load->who.job && has_exited(c, load->who.id)) ||
		      is_one_of_many(load, (double)c->periods[p].length_ns);
	const char *key = is_job && !pair->is_job ? load->who.job : load->who.id;
	struct contention_candidate *found = c->candidates, *smallest = found;

	for (; found < c->candidates + c->n_candidates; found++) {
		if (found->is_job == is_job && streq(found->key, key))
			break;
		smallest = found->total_ns < smallest->total_ns ? found : smallest;
	}
	if (found == c->candidates + c->n_candidates) {
		if (c->n_candidates == CONTENTION_MAX_CANDIDATES && smallest->total_ns >= pair->ns)
			return;
		found = c->n_candidates < CONTENTION_MAX_CANDIDATES ?
				&c->candidates[c->n_candidates++] :
				smallest;
		*found = (struct contention_candidate){ key, is_job };
	}
	found->is_several |=
		pair->is_job || (found->load && !streq(found->load->who.id, load->who.id));
	if (!pair->is_job && (!found->load || load->who.cgroup))
		found->load = load;
	found->ns[p] += pair->ns;
	found->total_ns += pair->ns;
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
	bool is_hog = !contention_is_throttled(neighbour) &&
		      neighbour->ran_ns > (double)max_u64(sleeps, 1) * FAIR_PULSE_NS;

	return fmax(is_hog && behind_ns > 0 ? fmin(victim->ran_ns, behind_ns) : victim->ran_ns, 1);
}

static uint64_t onset_of(const struct contention_case *c, const char *id)
{
	const struct workload *workload = workload_table_workload(c->workloads, id);

	return workload ? workload->signals[HARM_WAIT].onset_ns : UINT64_MAX;
}

/* Of two that want a CPU equally, the one that had it to itself is not to blame. */
static bool came_later(const struct contention_case *c, size_t p, const char *neighbour)
{
	uint64_t onset_ns = onset_of(c, c->victim[p]->who.id);

	return onset_ns != UINT64_MAX &&
	       (double)saturating_sub(onset_ns, onset_of(c, neighbour)) >
		       FAIR_LATER_PERIODS * (double)c->periods[p].length_ns;
}

/* Whether a neighbour that often sleeps gets less for its weight than a CPU-bound one beside it. */
static bool lacks_its_share(const struct contention_case *c, size_t p,
			    const struct contention_candidate *candidate, double taken)
{
	const struct contention_load *victim = c->victim[p];
	double fair_ns = taken / weight_of(load_of(c, p, candidate)) / FAIR_SHARE_RATIO;

	if (is_cpu_bound(victim))
		return victim->ran_ns / weight_of(victim) > fair_ns;
	for (size_t i = 0; i < c->n_candidates; i++) {
		const struct contention_load *other =
			c->candidates[i].ns[p] >= FAIR_COMPARABLE_SHARE * candidate->ns[p] ?
				load_of(c, p, &c->candidates[i]) :
				NULL;

		if (other && is_cpu_bound(other) && other->ran_ns / weight_of(other) > fair_ns)
			return true;
	}
	return false;
}

/*
 * Heavy load outside containers makes a server fall behind, and then it wants a whole CPU for a
 * while. So where that load cost the victim more, a suspect must keep wanting one, or take more.
 */
static bool is_fellow_victim(const struct contention_case *c, size_t p,
			     const struct contention_candidate *candidate)
{
	unsigned n_saturated = 0;

	if (c->victim[p]->waited_ns[CAUSE(OUTSIDE_LOAD)] <= candidate->ns[p] ||
	    load_of(c, p, candidate)->ran_ns > c->periods[p].outside_ns)
		return false;
	for (size_t i = 0; i < CONTENTION_PERIODS; i++) {
		const struct contention_load *load = load_of(c, i, candidate);

		n_saturated +=
			load && is_cpu_bound(load) &&
			demand_ns(load) >= FAIR_SATURATED_CPUS * (double)c->periods[i].length_ns;
	}
	return n_saturated < 2;
}

static bool is_suspect(const struct contention_case *c, size_t p,
		       const struct contention_candidate *candidate)
{
	const struct contention_load *victim = c->victim[p], *neighbour = load_of(c, p, candidate);
	double length_ns = (double)c->periods[p].length_ns, weight = weight_of(neighbour);
	double taken = taken_ns(victim, neighbour, candidate->ns[p]);
	double ratio = taken / weight / (given_ns(victim, neighbour) / weight_of(victim));
	bool is_bound = neighbour->ran_ns > 0 && is_cpu_bound(neighbour);
	bool is_greedy = demand_ns(neighbour) >= FAIR_SATURATED_CPUS * length_ns ||
			 (is_bound && neighbour->ran_ns >= FAIR_LIGHT_CPUS * length_ns);

	if (ratio < FAIR_LESS_RATIO || is_outranked(victim, WEIGHT_BEST_EFFORT, weight) ||
	    is_fellow_victim(c, p, candidate) ||
	    (!is_bound && lacks_its_share(c, p, candidate, taken)))
		return false;
	if (ratio >= FAIR_MORE_RATIO)
		return is_greedy || taken >= FAIR_HEAVY_CPUS * length_ns;
	return is_greedy && !is_outranked(victim, FAIR_LOW_WEIGHT, weight) &&
	       !(is_cpu_bound(victim) && came_later(c, p, candidate->key));
}

/* Its weights and its sleeps are unknown, so it must also be the largest share of others. */
bool contention_suspects_outside(const struct contention_case *c, size_t p)
{
	const struct contention_load *victim = c->victim[p];

	for (const struct contention_pair *pair = victim->pairs; pair; pair = pair->next)
		if (pair->ns > victim->waited_ns[CAUSE(OUTSIDE_LOAD)])
			return false;
	return !is_outranked(victim, WEIGHT_BEST_EFFORT, WEIGHT_DEFAULT) &&
	       !(c->periods[p].outside_ns < FAIR_LIGHT_CPUS * (double)c->periods[p].length_ns);
}

static bool is_surely_light(const struct contention_pair *pair, bool has_exits, double length_ns)
{
	const struct contention_load *load = pair->neighbour,
				     *job = pair->is_job ? load : load->of_job;

	if (job && has_exits)
		return is_light(job, length_ns);
	return pair->is_job || (is_light(load, length_ns) && !is_one_of_many(load, length_ns));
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
			if (!is_surely_light(pair, has_exits, (double)c->periods[p].length_ns))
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
	for (struct contention_candidate *each = c->candidates;
	     each < c->candidates + c->n_candidates; each++)
		for (size_t p = 0; p < CONTENTION_PERIODS && each->load && !each->is_suspect; p++)
			each->is_suspect = each->ns[p] > 0 && is_suspect(c, p, each);
}
