/* SPDX-License-Identifier: MIT */
/*
 * The shares say who held the CPU, but waiting is mutual: a hog also waits behind the server that
 * it delays. So a neighbour is a suspect only if it takes at least its fair share of the CPU.
 */
#include "lib/detector/contention_verdict.h"

#include <math.h>

#define MAX_CANDIDATES 64

#define DEFAULT_WEIGHT 100

/*
 * Every shared CPU brings some waiting: Redis waits 3% as long as it runs beside light neighbours,
 * and 45% or more beside a hog. One that hardly runs waits longer than it runs, and is not harmed.
 */
#define LOSS_MIN_RATIO 0.15
#define LOSS_MIN_CPUS 0.02
#define LOSS_MIN_RUNNING_CPUS 0.01
#define LOSS_STARVED_CPUS 0.25 /* is harm however little it runs */

/* Any server with several threads waits behind itself now and then. */
#define LOSS_OWN_MIN_RATIO 0.5
#define LOSS_OWN_MIN_CPUS 0.1

/* A neighbour's CPU time for its weight, over the victim's: clearly less, and clearly more. */
#define FAIR_LESS_RATIO 0.5
#define FAIR_MORE_RATIO 1.4
#define FAIR_SHARE_RATIO 0.9 /* under this part of what a hog got, a server has not had its share \
			      */

#define FAIR_PREEMPTED_SHARE 0.8 /* of the waits of a CPU-bound container */
#define FAIR_SATURATED_CPUS 0.8	 /* are wanted by one that would use a whole CPU */
#define FAIR_HEAVY_CPUS 0.4	 /* make a suspect even of one that often sleeps */
#define FAIR_LIGHT_CPUS 0.15	 /* are too few for that, even if they come in bursts */
#define FAIR_LATER_PERIODS 1.5	 /* so that two that start together are not told apart */

/* Best-effort work gets what is left by others. This is also the weight of nice 10. */
#define FAIR_BEST_EFFORT_WEIGHT 10
#define FAIR_FAR_HIGHER_WEIGHT_RATIO 10

#define SUSPECT_MIN_SHARE 0.25 /* of the time behind the first suspect */

/* A neighbour, or a job's brief containers together, and the victim's time behind it. */
struct contention_candidate {
	const char *key; /* its id, or the job */
	bool is_job;
	const struct contention_load *load; /* NULL while no container of the job is known */
	bool is_several;
	double ns[CONTENTION_PERIODS];
	bool is_suspect;
};

struct contention_case {
	const struct contention_period *periods;
	const struct workload_table *workloads;
	const struct contention_load *victim[CONTENTION_PERIODS]; /* NULL where it did nothing */
	size_t n_candidates;
	struct contention_candidate candidates[MAX_CANDIDATES];
};

/* Where a cgroup has no weight of its own, its tasks' nice values decide. */
static double weight_of(const struct contention_load *load)
{
	if (load->weight)
		return (double)load->weight;
	return 2 * load->low_priority_waits > load->waits ? FAIR_BEST_EFFORT_WEIGHT :
							    DEFAULT_WEIGHT;
}

static bool is_best_effort_beside(const struct contention_load *victim, double weight)
{
	return weight_of(victim) <= FAIR_BEST_EFFORT_WEIGHT &&
	       weight >= FAIR_FAR_HIGHER_WEIGHT_RATIO * weight_of(victim);
}

/* Returns how many of its tasks share a CPU while it has that. Each of them waits for a neighbour.
 */
static double tasks_per_cpu(const struct contention_load *load)
{
	return 1 + load->waited_ns[CAUSE(OWN_LOAD)] / fmax(load->ran_ns, 1);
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
		       tasks_per_cpu(load);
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

/* The periods are given as a bit for each. */
static double sum_over(const double ns[CONTENTION_PERIODS], unsigned periods)
{
	double sum = 0;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		sum += periods & BIT(p) ? ns[p] : 0;
	return sum;
}

static double total_of(const double ns[CONTENTION_PERIODS])
{
	return sum_over(ns, ~0U);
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
		if (c->n_candidates == MAX_CANDIDATES && total_of(smallest->ns) >= pair->ns)
			return;
		found = c->n_candidates < MAX_CANDIDATES ? &c->candidates[c->n_candidates++] :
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
	double met_ns = behind_ns / tasks_per_cpu(victim);

	/* A recording may lack the neighbour's own row. */
	return is_cpu_bound(victim) || !neighbour->ran_ns ? met_ns : neighbour->ran_ns;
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

/* fair_ns is the CPU time for its weight that a container got which wanted all that it could get.
 */
static bool takes_its_share(const struct contention_case *c, size_t p,
			    const struct contention_candidate *candidate, double fair_ns)
{
	const struct contention_load *victim = c->victim[p], *neighbour = load_of(c, p, candidate);
	double length_ns = (double)c->periods[p].length_ns;
	double taken = taken_ns(victim, neighbour, candidate->ns[p]);
	double ratio = taken / weight_of(neighbour) / (fmax(victim->ran_ns, 1) / weight_of(victim));
	bool wants_a_cpu = demand_ns(neighbour) >= FAIR_SATURATED_CPUS * length_ns;
	bool is_bound = neighbour->ran_ns > 0 && is_cpu_bound(neighbour);

	if (is_best_effort_beside(victim, weight_of(neighbour)) ||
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

	/* The neighbour that cost the victim most shares a CPU with it, so it shows what is fair
	 * there. */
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

static void find_suspects(struct contention_case *c)
{
	const struct contention_pair *pair;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		for (pair = c->victim[p] ? c->victim[p]->pairs : NULL; pair; pair = pair->next)
			if (!contains_victim(c, p, pair->neighbour))
				add_candidate(c, p, pair);
	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		if (c->victim[p])
			find_suspects_in(c, p);
}

static double waited_for(const struct contention_case *c, size_t p,
			 Cgperf__V1__Incident__Cause cause)
{
	double ns = cause == CAUSE(NEIGHBOUR) ? 0 : c->victim[p]->waited_ns[cause];

	for (size_t i = 0; cause == CAUSE(NEIGHBOUR) && i < c->n_candidates; i++)
		ns += c->candidates[i].is_suspect ? c->candidates[i].ns[p] : 0;
	return ns;
}

/* Whether so much waiting is a loss that an operator would care about. */
static bool is_harmful(const struct contention_load *victim, double length_ns, double waited_ns)
{
	double lost_ns = waited_ns / tasks_per_cpu(victim);

	return lost_ns >= LOSS_MIN_RATIO * victim->ran_ns && lost_ns >= LOSS_MIN_CPUS * length_ns &&
	       (victim->ran_ns >= LOSS_MIN_RUNNING_CPUS * length_ns ||
		lost_ns >= LOSS_STARVED_CPUS * length_ns);
}

/* Tasks also pile up behind each other after a neighbour has held them back. */
static bool is_crowded(const struct contention_load *victim, double length_ns)
{
	double own_ns = victim->waited_ns[CAUSE(OWN_LOAD)];

	return own_ns >= LOSS_OWN_MIN_RATIO * victim->ran_ns &&
	       own_ns >= LOSS_OWN_MIN_CPUS * length_ns &&
	       own_ns >
		       victim->waited_ns[CAUSE(NEIGHBOUR)] + victim->waited_ns[CAUSE(OUTSIDE_LOAD)];
}

/* Returns a bit for each period in which the cause did harm, or 0 if that did not last. */
static unsigned harmed_periods(const struct contention_case *c, Cgperf__V1__Incident__Cause cause)
{
	unsigned harmed = 0;
	uint64_t harmed_ns = 0;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *victim = c->victim[p];
		double length_ns = (double)c->periods[p].length_ns;

		if (!victim ||
		    (cause == CAUSE(OUTSIDE_LOAD) && is_best_effort_beside(victim, DEFAULT_WEIGHT)))
			continue;
		if (cause == CAUSE(OWN_LOAD) ?
			    is_crowded(victim, length_ns) :
			    is_harmful(victim, length_ns, waited_for(c, p, cause))) {
			harmed |= BIT(p);
			harmed_ns += c->periods[p].length_ns;
		}
	}
	return __builtin_popcount(harmed) > 1 || harmed_ns >= 2 * CONTENTION_PERIOD_NS ? harmed : 0;
}

static int compare_suspects(const void *left, const void *right)
{
	const struct contention_suspect *a = left, *b = right;

	return (a->ns < b->ns) - (a->ns > b->ns) ?: strcmp(a->load->id, b->load->id);
}

static void name_suspects(const struct contention_case *c, unsigned periods, double others_ns,
			  struct contention_verdict *verdict)
{
	struct contention_suspect suspects[MAX_CANDIDATES];
	size_t n = 0;

	for (const struct contention_candidate *each = c->candidates;
	     each < c->candidates + c->n_candidates; each++) {
		double ns = sum_over(each->ns, periods);

		if (each->is_suspect)
			suspects[n++] = (struct contention_suspect){ each->load, each->is_several,
								     ns, fmin(ns / others_ns, 1) };
	}
	qsort(suspects, n, sizeof(*suspects), compare_suspects);
	for (size_t i = 0; i < min_u64(n, CONTENTION_MAX_SUSPECTS); i++)
		if (suspects[i].ns >= SUSPECT_MIN_SHARE * suspects[0].ns)
			verdict->suspects[verdict->n_suspects++] = suspects[i];
}

static struct contention_verdict weigh(const struct contention_case *c,
				       Cgperf__V1__Incident__Cause cause)
{
	struct contention_verdict verdict = { cause };
	unsigned periods = harmed_periods(c, cause);
	double lost_ns = 0, others_ns = 0, waiting_ns = 0;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *victim = c->victim[p];
		double all_ns = 0;

		verdict.victim = victim ?: verdict.victim;
		if (periods & (BIT(p + 1) - 1))
			verdict.age_ns += c->periods[p].length_ns;
		if (!victim || !(periods & BIT(p)))
			continue;
		for (size_t i = 0; i < CONTENTION_CAUSES; i++)
			all_ns += victim->waited_ns[i];
		verdict.windows += c->periods[p].windows;
		verdict.length_ns += (double)c->periods[p].length_ns;
		verdict.ran_ns += victim->ran_ns;
		verdict.waited_ns += all_ns;
		waiting_ns += all_ns / tasks_per_cpu(victim);
		others_ns += all_ns - victim->waited_ns[CAUSE(OWN_LOAD)] -
			     victim->waited_ns[CAUSE(IDLE_CPU)] -
			     victim->waited_ns[CAUSE(OWN_QUOTA)] -
			     victim->waited_ns[CAUSE(ANCESTOR_QUOTA)];
		lost_ns += waited_for(c, p, cause) /
			   (cause == CAUSE(OWN_LOAD) ? 1 : tasks_per_cpu(victim));
	}
	if (!periods)
		return (struct contention_verdict){};

	verdict.waiting_share = fmin(waiting_ns / verdict.length_ns, 1);
	verdict.slowdown =
		1 + lost_ns / fmax(verdict.ran_ns, LOSS_MIN_RUNNING_CPUS * verdict.length_ns);
	if (cause == CAUSE(NEIGHBOUR))
		name_suspects(c, periods, others_ns, &verdict);
	return verdict;
}

static double lost_ns(const struct contention_verdict *verdict)
{
	return (verdict->slowdown - 1) *
	       fmax(verdict->ran_ns, LOSS_MIN_RUNNING_CPUS * verdict->length_ns);
}

struct contention_verdict contention_verdict_decide(const struct contention_period *periods,
						    const struct workload_table *workloads,
						    const char *victim)
{
	static const Cgperf__V1__Incident__Cause causes[] = {
		CAUSE(NEIGHBOUR),
		CAUSE(OUTSIDE_LOAD),
		CAUSE(OWN_QUOTA),
		CAUSE(ANCESTOR_QUOTA),
	};
	struct contention_verdict largest = {};
	struct contention_case c;
	bool waits_enough = false;

	c.periods = periods;
	c.workloads = workloads;
	c.n_candidates = 0;
	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *load =
			contention_period_find(periods[p].containers, victim);

		c.victim[p] = load;
		waits_enough |= load && is_harmful(load, (double)periods[p].length_ns,
						   load->waited_ns[CAUSE(NEIGHBOUR)] +
							   load->waited_ns[CAUSE(UNKNOWN)]);
	}
	if (waits_enough)
		find_suspects(&c);

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		struct contention_verdict verdict = weigh(&c, causes[i]);

		if (verdict.cause && (!largest.cause || lost_ns(&verdict) > lost_ns(&largest)))
			largest = verdict;
	}
	return largest.cause ? largest : weigh(&c, CAUSE(OWN_LOAD));
}
