/* SPDX-License-Identifier: MIT */
/* Finds the causes that did lasting harm, and weighs the one to act on. */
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

		if (!victim || (cause == CAUSE(OUTSIDE_LOAD) && !contention_suspects_outside(c, p)))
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

static bool is_capped(const struct contention_case *c, const char *id)
{
	const struct contention_load *load =
		contention_period_find(c->periods[CONTENTION_PERIODS - 1].containers, id);

	return load &&
	       load->waited_ns[CAUSE(OWN_QUOTA)] + load->waited_ns[CAUSE(ANCESTOR_QUOTA)] > 0;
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
								     is_capped(c, each->load->id),
								     ns, fmin(ns / others_ns, 1) };
	}
	qsort(suspects, n, sizeof(*suspects), compare_suspects);
	for (size_t i = 0; i < min_u64(n, CONTENTION_MAX_SUSPECTS); i++)
		if (suspects[i].ns >= SUSPECT_MIN_SHARE * suspects[0].ns)
			verdict->suspects[verdict->n_suspects++] = suspects[i];
}

static struct contention_verdict weigh(const struct contention_case *c,
				       Cgperf__V1__Incident__Cause cause, unsigned periods)
{
	struct contention_verdict verdict = { cause };
	double others_ns = 0, waiting_ns = 0;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *victim = c->victim[p];
		double all_ns = 0;

		verdict.victim = victim ?: verdict.victim;
		if (periods & (BIT(p + 1) - 1))
			verdict.age_ns += c->periods[p].length_ns;
		if (!(periods & BIT(p)))
			continue;
		verdict.windows += c->periods[p].windows;
		verdict.length_ns += (double)c->periods[p].length_ns;
		if (!victim)
			continue;
		for (size_t i = 0; i < CONTENTION_CAUSES; i++)
			all_ns += victim->waited_ns[i];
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

static void open_case(struct contention_case *c, const struct contention_period *periods,
		      const struct workload_table *workloads, const char *victim)
{
	bool waits_enough = false;

	c->periods = periods;
	c->workloads = workloads;
	c->n_candidates = 0;
	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *load =
			contention_period_find(periods[p].containers, victim);

		c->victim[p] = load;
		waits_enough |= load && is_harmful(load, (double)periods[p].length_ns,
						   load->waited_ns[CAUSE(NEIGHBOUR)] +
							   load->waited_ns[CAUSE(UNKNOWN)]);
	}
	if (waits_enough)
		contention_suspects_find(c);
}

static struct contention_verdict weigh_harm(const struct contention_case *c,
					    Cgperf__V1__Incident__Cause cause)
{
	return weigh(c, cause, harmed_periods(c, cause));
}

/*
 * A suspect comes before outside load of any size, since it can be acted on. A larger loss to a
 * quota comes before both: a container that uses that up would gain nothing from a free CPU.
 */
struct contention_verdict contention_verdict_decide(const struct contention_period *periods,
						    const struct workload_table *workloads,
						    const char *victim)
{
	static const Cgperf__V1__Incident__Cause quotas[] = { CAUSE(OWN_QUOTA),
							      CAUSE(ANCESTOR_QUOTA) };
	struct contention_verdict chosen;
	struct contention_case c;

	open_case(&c, periods, workloads, victim);
	chosen = weigh_harm(&c, CAUSE(NEIGHBOUR));
	if (!chosen.cause)
		chosen = weigh_harm(&c, CAUSE(OUTSIDE_LOAD));
	for (size_t i = 0; i < ARRAY_SIZE(quotas); i++) {
		struct contention_verdict verdict = weigh_harm(&c, quotas[i]);

		if (verdict.lost_ns > chosen.lost_ns)
			chosen = verdict;
	}
	return chosen.cause ? chosen : weigh_harm(&c, CAUSE(OWN_LOAD));
}

struct contention_verdict contention_verdict_review(const struct contention_period *periods,
						    const struct workload_table *workloads,
						    const char *victim,
						    Cgperf__V1__Incident__Cause cause)
{
	struct contention_verdict verdict;
	struct contention_case c;
	unsigned harmed;

	open_case(&c, periods, workloads, victim);
	harmed = harmed_periods(&c, cause);
	verdict = weigh(&c, cause, harmed ?: BIT(CONTENTION_PERIODS - 1));
	verdict.has_eased = !harmed;
	return verdict;
}
