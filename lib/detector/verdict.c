/* SPDX-License-Identifier: MIT */
/*
 * Rules out the victim's own causes first, and then load outside containers. A neighbour is named
 * only if it fits the degradation, could not have done so by chance, and has no close rival.
 */
#include <math.h>

#include "lib/detector/attribution.h"
#include "lib/detector/growth.h"

/*
 * Returns the edges that it takes to rule out that the victim's CPI rose by itself. A program that
 * has phases, or has not been watched for long, can enter a new one at any time. Counts that are
 * estimates can be off, also in several jobs at once. Neither explains a flood of misses.
 */
static unsigned edges_against_phase(const struct attribution *a,
				    const struct attribution_candidate *c)
{
	if (a->harm != HARM_EFFICIENCY || a->run_s >= PHASE_DOUBT_S ||
	    a->run.n >= PHASE_DOUBT_WINDOWS ||
	    (a->activity == ACTIVITY_MISSES &&
	     c->rise >= PHASE_FLOOD_RATIO * a->victim->metrics.misses))
		return 0;
	if (a->victim->sampled_ns > a->run_start_ns)
		return SURE_EDGES;
	if (!a->n_fellows && (a->victim->has_phases || a->signal->norm.age_s < PHASE_STEADY_S))
		return 2 + a->n_blurred_edges;
	return 0;
}

/*
 * The more neighbours start harmlessly, the more edges a suspect has to match. That other jobs
 * slowed at the same moment speaks against a phase of the victim's own, and several against noise.
 */
static unsigned edges_needed(const struct attribution *a, const struct attribution_candidate *c)
{
	float chance = (float)(a->onsets * (2 * a->slack + 1)) / (float)a->onset_windows;
	unsigned needed = 1;

	for (float luck = chance; luck > LUCK_MAX_PROBABILITY && needed < LUCK_MAX_EDGES; needed++)
		luck *= chance;
	needed -= needed > 1 && a->n_fellows > 0;
	needed = max_u64(needed, edges_against_phase(a, c));
	return needed + (a->faint && a->n_fellows < FAINT_MIN_FELLOWS &&
			 (a->n_edges > 1 || a->degraded_s < FAINT_MIN_DURATION_S));
}

static bool fits(const struct attribution_candidate *c)
{
	return c->support >= FIT_MIN_SUPPORT_WEIGHT &&
	       c->against <= FIT_MAX_AGAINST_SHARE * c->support &&
	       c->unexplained <= FIT_MAX_UNEXPLAINED_SHARE * c->support;
}

/* Edges from before the phase last came with nobody to blame were evidently chance. */
static bool is_known_phase(const struct attribution *a, const struct attribution_candidate *c)
{
	const struct series_axis *axis = &a->workloads->axis;

	if (!workload_is_in_known_phase(a->victim, a->harm) || a->run_s >= PHASE_KNOWN_DOUBT_S)
		return false;
	return c->edges < PHASE_KNOWN_EDGES ||
	       axis->end_ns[a->slots[a->edges[a->n_edges - PHASE_KNOWN_EDGES]]] <=
		       a->victim->own_phase_ns;
}

static bool is_significant(const struct attribution *a, const struct attribution_candidate *c)
{
	float luck = fminf(LUCK_WEIGHT_PER_EDGE * (float)(c->edges + 1), SURE_COINCIDENCE_WEIGHT);

	if (harm_is_stall(a->harm) && fmaxf(a->run_s, (float)a->run.n) < VERDICT_MIN_DEGRADED_S)
		return false;
	if (harm_is_stall(a->harm) && fits(c))
		return true;
	if (is_known_phase(a, c))
		return false;
	if (a->faint && c->support < FAINT_MIN_SUPPORT_WEIGHT)
		return false;
	if (c->edges >= SURE_EDGES && c->coincidence >= SURE_COINCIDENCE_WEIGHT &&
	    c->against_lately <= SURE_MAX_AGAINST_SHARE * c->support)
		return true;
	return fits(c) && c->edges >= edges_needed(a, c) && c->coincidence >= luck;
}

/* Returns the victim's CPU use, or its work, on the degraded side of the edges over the other's. */
static float jump(const struct attribution *a, bool work)
{
	return attribution_ratio(&a->victim->series, &a->near_edges[true], &a->near_edges[false],
				 work);
}

static bool is_own_load(const struct attribution *a)
{
	float least = a->harm == HARM_EFFICIENCY ? expf(a->excess / OWN_LOAD_MAX_ELASTICITY) : 1;

	if (jump(a, false) >= OWN_LOAD_CPU_JUMP_RATIO &&
	    jump(a, true) >= fmaxf(least, OWN_LOAD_WORK_JUMP_RATIO))
		return true;
	return attribution_ratio(&a->victim->series, &a->run, &a->in_control, true) >=
		       OWN_LOAD_WORK_GROWTH_RATIO &&
	       !(a->n_candidates && a->candidates[0].edges >= OWN_LOAD_REFUTING_EDGES);
}

/* Work that a quota keeps interrupting starts each time on cold caches. */
static bool is_throttled_more(const struct attribution *a)
{
	const float *throttled = series_values(&a->victim->series, SERIES_THROTTLED);

	return attribution_mean(&a->run, throttled) >
	       2 * attribution_mean(&a->in_control, throttled) + COLD_THROTTLED_RISE_CPUS;
}

/*
 * Work that has become rare also starts on cold caches, and others take the CPU that it leaves.
 * Only its waiting can show that they took it by force.
 */
static bool is_lull(const struct attribution *a)
{
	return jump(a, false) <= COLD_LULL_CPU_RATIO &&
	       !(attribution_rise(a, SERIES_WAIT) >= COLD_LULL_MAX_WAIT_EXCESS);
}

/* A neighbour delays the victim only while it runs, and fills a cache in step with its misses. */
static bool is_large_enough(const struct attribution *a, const struct attribution_candidate *c)
{
	if (a->activity == ACTIVITY_TRAFFIC && c->rise < a->own.level / EFFECT_MAX_SHARED_RATIO)
		return false;

	/* A small stall has many causes, so for one a neighbour must have doubled the traffic. */
	if (a->activity == ACTIVITY_TRAFFIC && a->excess < harm_rules[HARM_IO].faint_excess &&
	    c->rise < a->usual_activity + a->own.usual)
		return false;
	if (harm_is_stall(a->harm))
		return c->rise >= fmaxf(a->largest_rise, a->own.rise) / EFFECT_MAX_SHARED_RATIO;
	if (a->harm == HARM_WAIT)
		return c->rise >= a->excess / EFFECT_MAX_WAIT_RATIO;
	return workload_activity_for(a->victim, a->harm) != ACTIVITY_MISSES ||
	       c->rise >= a->own.level * fminf(a->excess, 1) / EFFECT_MAX_CACHE_RATIO;
}

/* A fellow victim misses the cache more, and uses more CPU, in perfect step with this one. */
static bool is_fellow_victim(const struct attribution *a, const struct attribution_candidate *c)
{
	return !c->works_more && !(a->activity == ACTIVITY_MISSES &&
				   c->level >= FELLOW_MISSES_GROWTH_RATIO * c->usual &&
				   c->rise >= FELLOW_MISSES_RISE_RATIO * a->own.rise);
}

static float credited_rise(const struct attribution_candidate *c)
{
	return c->works_more ? c->rise : FELLOW_CREDIT_SHARE * c->rise;
}

/* A container is not ranked if one that is nested in it did most of its rising. */
static bool is_represented(const struct attribution *a, const struct attribution_candidate *c)
{
	for (size_t i = 0; i < a->n_candidates; i++)
		if (workload_table_contains(a->workloads, c->workload, a->candidates[i].workload) &&
		    a->candidates[i].rise >= NESTED_RISE_SHARE * c->rise)
			return true;
	return false;
}

static bool is_tied(const struct attribution_candidate *c, const struct attribution_candidate *best)
{
	return c->score >= TIE_SCORE_SHARE * best->score - TIE_MARGIN_WEIGHT;
}

/* The candidates that may be the cause. Those that tie for best come first, the largest leading. */
struct verdict_ranking {
	const struct attribution_candidate *items[ATTRIBUTION_MAX_CANDIDATES];
	size_t n, n_tied;
};

static struct verdict_ranking rank(const struct attribution *a)
{
	struct verdict_ranking r = { 0 };

	for (size_t i = 0; i < a->n_candidates; i++) {
		const struct attribution_candidate *c = &a->candidates[i];

		if (is_large_enough(a, c) && !is_fellow_victim(a, c) && !is_represented(a, c) &&
		    (c->against <= FIT_RIVAL_AGAINST_SHARE * c->support || is_significant(a, c)))
			r.items[r.n++] = c;
	}
	while (r.n_tied < r.n && is_tied(r.items[r.n_tied], r.items[0]))
		r.n_tied++;
	for (size_t i = 1; i < r.n_tied; i++)
		for (size_t j = i; j && credited_rise(r.items[j]) > credited_rise(r.items[j - 1]);
		     j--)
			SWAP(r.items[j], r.items[j - 1]);
	return r;
}

static bool wins_tie(const struct attribution *a, const struct verdict_ranking *ranking)
{
	const struct attribution_candidate *best = ranking->items[0];
	float rest = 0;

	/* Those that keep in step for long are one application, whose largest part does most. */
	if (best->edges >= SURE_EDGES || harm_is_stall(a->harm))
		return true;
	for (size_t i = 1; i < ranking->n_tied; i++)
		rest += credited_rise(ranking->items[i]);
	return best->rise >=
	       (a->harm == HARM_WAIT ? TIE_WAIT_RISE_RATIO : TIE_EFFICIENCY_RISE_RATIO) * rest;
}

/* A large load that grows by a fraction may add more than a small one that wakes with it. */
static bool is_outweighed(const struct attribution *a, const struct attribution_candidate *c,
			  const struct attribution_candidate *large)
{
	if (!large->swells)
		return false;
	if (large != &a->outside &&
	    workload_table_contains(a->workloads, large->workload, c->workload))
		return c->overall_rise < NESTED_RISE_SHARE * large->overall_rise;
	return c->overall_rise < large->overall_rise;
}

/* Capping a suspect must help, so it has to be running, and neither around nor in the victim. */
static bool can_be_named(const struct attribution *a, const struct attribution_candidate *c)
{
	return c->present && is_significant(a, c) && c->workload->entry &&
	       !workload_table_contains(a->workloads, c->workload, a->victim) &&
	       !workload_table_contains(a->workloads, a->victim, c->workload);
}

static void name_suspects(const struct attribution *a, const struct verdict_ranking *ranking,
			  struct verdict *verdict)
{
	size_t n = harm_is_stall(a->harm) ? ranking->n_tied : ranking->n;
	float score = 1;

	verdict->cause = CAUSE(NEIGHBOUR);
	for (size_t i = 0; i < n && verdict->n_suspects < VERDICT_MAX_SUSPECTS; i++) {
		const struct attribution_candidate *c = ranking->items[i];
		float fit = c->support / (c->support + fmaxf(c->against_lately, 0) +
					  fmaxf(c->unexplained, 0) + CUSUM_MAX_WEIGHT);

		if (!can_be_named(a, c))
			continue;
		score = fminf(score, fit * fminf(c->rise / ranking->items[0]->rise, 1));
		verdict->suspects[verdict->n_suspects++] = (struct verdict_suspect){ c, score };
	}
}

static void find_external_cause(const struct attribution *a, struct verdict *verdict)
{
	struct verdict_ranking ranking = rank(a);
	const struct attribution_candidate *best = ranking.items[0];

	if (a->outside.present &&
	    (!best || a->outside.rise >= credited_rise(best) || !is_tied(best, &a->outside))) {
		if (fits(&a->outside) || is_significant(a, &a->outside))
			verdict->cause = CAUSE(OUTSIDE_LOAD);
		return;
	}
	if (!best)
		return;

	verdict->undecided = fits(best) && best->edges;
	if (a->edges_without_misses >= max_u64(best->edges, 1) &&
	    a->degraded_s < TIE_WITHOUT_MISSES_S)
		return;
	if (is_outweighed(a, best, &a->swollen) || is_outweighed(a, best, &a->outside))
		return;
	if (fmaxf(a->degraded_s, (float)a->n_degraded) >= VERDICT_MIN_DEGRADED_S &&
	    can_be_named(a, best) && wins_tie(a, &ranking))
		name_suspects(a, &ranking, verdict);
}

/* A victim that restarted may be warming up, or be a new version, so nobody is blamed. */
static void decide_on_cpu(const struct attribution *a, struct verdict *verdict)
{
	bool is_efficiency = a->harm == HARM_EFFICIENCY;

	if (is_own_load(a))
		verdict->cause = CAUSE(OWN_LOAD);
	else if (is_efficiency && is_throttled_more(a))
		verdict->cause = verdict_quota_cause(&a->signal->cusum.run);
	else if (!(is_efficiency && is_lull(a)) && !a->restarted)
		find_external_cause(a, verdict);
}

/* The victim competes as a suspect, on the same device or under the same limit. */
static bool outgrows_the_others(const struct attribution *a)
{
	struct verdict_ranking ranking = rank(a);
	float others = fmaxf(ranking.n ? ranking.items[0]->rise : 0, a->outside.rise);

	/* Growth that ended before a neighbour's did is not what brought the harm. */
	if (a->activity == ACTIVITY_GROWTH ?
		    ranking.n && !is_tied(&a->own, ranking.items[0]) :
		    a->own.level < CANDIDATE_MIN_GROWTH_RATIO * a->own.usual)
		return false;
	return a->own.rise >= OWN_LOAD_MIN_ACTIVITY_SHARE * harm_min_activity[a->activity] &&
	       a->own.rise >= OWN_LOAD_SHARED_RISE_SHARE * others;
}

/* If each operation takes as long as ever, the disk has not slowed, whoever else is using it. */
static bool stalls_in_step_with_traffic(const struct attribution *a)
{
	const float *stalls = series_values(&a->victim->series, HARM_IO);

	return a->own.level >= CANDIDATE_MIN_GROWTH_RATIO * a->own.usual &&
	       attribution_mean(&a->run, stalls) * a->own.usual <
		       OWN_LOAD_MAX_STALL_RATIO * attribution_mean(&a->in_control, stalls) *
			       a->own.level;
}

static void decide_on_stalls(const struct attribution *a, struct verdict *verdict)
{
	if (a->faint)
		return;
	if (outgrows_the_others(a) || (a->harm == HARM_IO && stalls_in_step_with_traffic(a)))
		verdict->cause = CAUSE(OWN_LOAD);
	else if (!a->restarted)
		find_external_cause(a, verdict);

	/* Traffic that no container was charged with may still be a container's. */
	if (a->harm == HARM_IO && verdict->cause == CAUSE(OUTSIDE_LOAD) &&
	    (a->workloads->uncounted_traffic_ns > a->run_start_ns || a->has_sleeping_writer))
		verdict->cause = CAUSE(UNKNOWN);
}

/* One for which the table had no room looks like outside load, and may outdo the suspect. */
static bool may_be_refused_container(const struct attribution *a, const struct verdict *verdict)
{
	if (a->workloads->refused_ns <= a->run_start_ns)
		return false;
	if (verdict->n_suspects)
		return EFFECT_MAX_SHARED_RATIO * a->workloads->refused_peaks[a->activity] >=
		       verdict->suspects[0].candidate->rise;
	return verdict->cause == CAUSE(OUTSIDE_LOAD);
}

struct verdict verdict_decide(const struct attribution *a)
{
	struct verdict verdict = {
		.cause = CAUSE(UNKNOWN),
		.windows = (unsigned)a->n_degraded,
		.activity = a->activity,
	};

	if (a->n_degraded)
		(harm_is_stall(a->harm) ? decide_on_stalls : decide_on_cpu)(a, &verdict);

	if (may_be_refused_container(a, &verdict))
		verdict = (struct verdict){ CAUSE(UNKNOWN), true, verdict.windows, a->activity };
	if (a->harm == HARM_MEMORY && !verdict.n_suspects && !verdict.undecided &&
	    growth_is_ancestor_limited(a->workloads, a->victim))
		verdict.cause = CAUSE(ANCESTOR_QUOTA);
	return verdict;
}

Cgperf__V1__Incident__Cause verdict_quota_cause(const struct cusum_run *run)
{
	return run->throttling.own >= run->throttling.ancestor ? CAUSE(OWN_QUOTA) :
								 CAUSE(ANCESTOR_QUOTA);
}
