/* SPDX-License-Identifier: MIT */
/* Finds the causes that did lasting harm, and weighs the largest. */
#include "lib/detector/contention_verdict.h"

#include <math.h>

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

#define SUSPECT_MIN_SHARE 0.25 /* of the time behind the first suspect */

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
	double lost_ns = waited_ns / contention_tasks_per_cpu(victim);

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
		    (cause == CAUSE(OUTSIDE_LOAD) &&
		     contention_is_best_effort_beside(victim, CONTENTION_DEFAULT_WEIGHT)))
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
	struct contention_suspect suspects[CONTENTION_MAX_CANDIDATES];
	size_t n = 0;

	for (const struct contention_candidate *each = c->candidates;
	     each < c->candidates + c->n_candidates; each++) {
		double ns = contention_sum_over(each->ns, periods);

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
	double others_ns = 0, waiting_ns = 0;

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
		waiting_ns += all_ns / contention_tasks_per_cpu(victim);
		others_ns += all_ns - victim->waited_ns[CAUSE(OWN_LOAD)] -
			     victim->waited_ns[CAUSE(IDLE_CPU)] -
			     victim->waited_ns[CAUSE(OWN_QUOTA)] -
			     victim->waited_ns[CAUSE(ANCESTOR_QUOTA)];
		verdict.lost_ns +=
			waited_for(c, p, cause) /
			(cause == CAUSE(OWN_LOAD) ? 1 : contention_tasks_per_cpu(victim));
	}
	if (!periods)
		return (struct contention_verdict){};

	verdict.waiting_share = fmin(waiting_ns / verdict.length_ns, 1);
	verdict.slowdown = 1 + verdict.lost_ns / fmax(verdict.ran_ns,
						      LOSS_MIN_RUNNING_CPUS * verdict.length_ns);
	if (cause == CAUSE(NEIGHBOUR))
		name_suspects(c, periods, others_ns, &verdict);
	return verdict;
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
		contention_suspects_find(&c);

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		struct contention_verdict verdict = weigh(&c, causes[i]);

		if (verdict.lost_ns > largest.lost_ns)
			largest = verdict;
	}
	return largest.cause ? largest : weigh(&c, CAUSE(OWN_LOAD));
}
