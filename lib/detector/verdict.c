/* SPDX-License-Identifier: MIT */
#include "lib/detector/verdict.h"

#include <math.h>

/* Shorter harm gets nobody named. Windows of under a second count as seconds. */
#define MIN_HARMED_S 8

/* So many starts and ends in common are no accident, whatever else has happened. */
#define SURE_EDGES 4
#define SURE_COINCIDENCE 9

/* Among many neighbours and many looks, some edges match by luck. So each must earn its keep. */
#define COINCIDENCE_PER_EDGE 1.25f

/* Faint harm must come again, or last this long. */
#define FAINT_S 300

/* Noise alone makes faint runs, on one container or another, with less support than this. */
#define FAINT_SUPPORT (8 * MAX_WEIGHT)

/* The share of a rise in activity that is believed of one that may be only a fellow victim. */
#define UNDRIVEN_SHARE 0.25f

/* The highest tolerated chance that some newcomer started with the harm by accident. */
#define MAX_CHANCE 0.03f

/*
 * Of neighbours that have only just started together, one is named if it dwarfs the rest. CPU
 * taken is CPU lost to others, but how much a miss hurts them varies widely.
 */
static const float dwarfing[N_HARMS] = { [HARM_EFFICIENCY] = 10, [HARM_WAIT] = 3 };

static unsigned edges_needed(const struct inquiry *inquiry)
{
	float chance = (float)(inquiry->debuts * (2 * inquiry->slack + 1)) /
		       (float)inquiry_lately(inquiry);
	unsigned needed = chance <= MAX_CHANCE ? 1 : chance * chance <= MAX_CHANCE ? 2 : 3;

	return needed + (inquiry->faint && (inquiry->n_edges > 1 || inquiry->harmed_s < FAINT_S));
}

/* The victim is hardly ever well while it is active, and hardly ever harmed while it is not. */
static bool fits(const struct lead *lead)
{
	return lead->support >= 2.5f * MAX_WEIGHT && lead->against <= 0.15f * lead->support &&
	       lead->unexplained <= 0.25f * lead->support;
}

/* It starts and ends with the harm too often for an accident, whatever else has happened. */
static bool keeps_step(const struct lead *lead)
{
	return lead->edges >= SURE_EDGES && lead->coincidence >= SURE_COINCIDENCE;
}

static bool convinces(const struct inquiry *inquiry, const struct lead *lead)
{
	if (inquiry->faint && lead->support < FAINT_SUPPORT)
		return false;
	if (keeps_step(lead) && lead->against_lately <= 0.1f * lead->support)
		return true;
	return fits(lead) && !lead->outlasts && lead->edges >= edges_needed(inquiry) &&
	       lead->coincidence >=
		       fminf(COINCIDENCE_PER_EDGE * (float)(lead->edges + 1), SURE_COINCIDENCE);
}

static bool is_own_load(const struct inquiry *inquiry)
{
	const struct track *track = &inquiry->victim->track;

	if (inquiry_jump(inquiry, track, false) >= 1.2f &&
	    inquiry_jump(inquiry, track, true) >= 1.1f)
		return true;

	/* Load that grew slowly explains the harm too, unless that comes and goes with another. */
	return inquiry_growth(inquiry, track, true) >= 1.3f &&
	       !(inquiry->n_leads && inquiry->leads[0].edges >= 3);
}

/* Work that a quota keeps interrupting starts each time on cold caches. */
static bool is_quota(const struct inquiry *inquiry)
{
	float usual, rise = inquiry_rise(inquiry, SERIES_THROTTLED, &usual);

	return rise > usual + 0.05f;
}

/*
 * So does work that has become rare, and others take the CPU that it leaves. Had they taken it by
 * force, the victim would be waiting.
 */
static bool is_lull(const struct inquiry *inquiry)
{
	float usual;

	return inquiry_jump(inquiry, &inquiry->victim->track, false) <= 0.7f &&
	       inquiry_rise(inquiry, SERIES_WAIT, &usual) < 0.03f;
}

/*
 * A neighbour keeps the victim waiting only while it runs, and takes a share of a cache in
 * proportion to its misses. Queues and thresholds may make several times as much of either.
 */
static bool is_large_enough(const struct inquiry *inquiry, const struct lead *lead,
			    const struct lead *own)
{
	if (inquiry->harm == HARM_WAIT)
		return lead_rise(lead) >= inquiry->size / 3;
	return inquiry->activity != SERIES_MISSES ||
	       lead_rise(lead) >= own->level * fminf(inquiry->size, 1) / 4;
}

/*
 * A fellow victim misses the cache more, and uses more CPU, in perfect step with the harm. One
 * that does no more work is suspected only if its misses grew far more than this victim's did.
 */
static bool may_be_a_cause(const struct inquiry *inquiry, const struct lead *lead,
			   const struct lead *own)
{
	if (!is_large_enough(inquiry, lead, own))
		return false;
	return lead->driven ||
	       (inquiry->activity == SERIES_MISSES && lead->level >= 4 * lead->usual &&
		lead_rise(lead) >= 2 * lead_rise(own));
}

static float credit(const struct lead *lead)
{
	return lead->driven ? 1 : UNDRIVEN_SHARE;
}

static float size_of(const struct lead *lead)
{
	return credit(lead) * lead_rise(lead);
}

/* Of a container and one inside it, the inner one stands for both if it did most of the rising. */
static bool is_stood_for(const struct inquiry *inquiry, const struct lead *lead)
{
	const struct roster *roster = &inquiry->scene->roster;

	for (size_t i = 0; i < inquiry->n_leads; i++) {
		const struct lead *other = &inquiry->leads[i];

		if (other == lead)
			continue;
		if (roster_contains(roster, lead->dossier, other->dossier) &&
		    lead_rise(other) >= 0.6f * lead_rise(lead))
			return true;
		if (roster_contains(roster, other->dossier, lead->dossier) &&
		    lead_rise(lead) < 0.6f * lead_rise(other) &&
		    lead_score(other) >= 0.9f * lead_score(lead) &&
		    !roster_contains(roster, other->dossier, inquiry->victim))
			return true;
	}
	return false;
}

static bool is_tied(const struct lead *lead, const struct lead *best)
{
	return lead_score(lead) >= 0.93f * lead_score(best) - 1.5f * MAX_WEIGHT;
}

/* Lists the leads that may be the cause: first those that tie for best, largest first. */
static size_t rank(const struct inquiry *inquiry, const struct lead *ret[MAX_LEADS],
		   size_t *ret_tied)
{
	struct lead own = inquiry_examine(inquiry, &inquiry->victim->track);
	size_t n = 0, tied = 0;

	for (size_t i = 0; i < inquiry->n_leads; i++) {
		const struct lead *lead = &inquiry->leads[i];

		/* One that has often been as active and done no harm is no rival. */
		if (may_be_a_cause(inquiry, lead, &own) && !is_stood_for(inquiry, lead) &&
		    (lead->against <= lead->support / 2 || convinces(inquiry, lead)))
			ret[n++] = lead;
	}
	while (tied < n && is_tied(ret[tied], ret[0]))
		tied++;
	for (size_t i = 1; i < tied; i++)
		for (size_t j = i; j && size_of(ret[j]) > size_of(ret[j - 1]); j--)
			SWAP(ret[j], ret[j - 1]);
	*ret_tied = tied;
	return n;
}

static bool stands_out(const struct lead *const *tied, size_t n, enum harm harm)
{
	float rest = 0;

	/* Those that keep in step for long are one workload, and its largest part does most. */
	if (tied[0]->edges >= SURE_EDGES)
		return true;
	for (size_t i = 1; i < n; i++) {
		if (tied[i]->edges > tied[0]->edges)
			return false;
		rest += size_of(tied[i]);
	}
	return lead_rise(tied[0]) >= dwarfing[harm] * rest;
}

/* A large load that grows by a fraction may add more than a small one that wakes with it. */
static bool is_overshadowed(const struct inquiry *inquiry, const struct lead *lead,
			    const struct lead *large)
{
	if (!large->swells)
		return false;
	if (large->dossier &&
	    roster_contains(&inquiry->scene->roster, large->dossier, lead->dossier))
		return lead->overall_rise < 0.6f * large->overall_rise;
	return lead->overall_rise < large->overall_rise;
}

static bool can_be_named(const struct inquiry *inquiry, const struct dossier *dossier)
{
	const struct roster *roster = &inquiry->scene->roster;

	return dossier->member && !roster_contains(roster, dossier, inquiry->victim) &&
	       !roster_contains(roster, inquiry->victim, dossier);
}

static void name_suspects(const struct inquiry *inquiry, const struct lead *const *ranked, size_t n,
			  struct verdict *verdict)
{
	float limit = 1;

	verdict->cause = CAUSE(NEIGHBOUR);
	for (size_t i = 0; i < n && verdict->n_suspects < MAX_SUSPECTS; i++) {
		const struct lead *lead = ranked[i];
		float fit = lead->support / (lead->support + fmaxf(lead->against_lately, 0) +
					     fmaxf(lead->unexplained, 0) + MAX_WEIGHT);

		if (!lead->present || !convinces(inquiry, lead) ||
		    !can_be_named(inquiry, lead->dossier))
			continue;
		limit = fminf(limit, fit * fminf(lead_rise(lead) / lead_rise(ranked[0]), 1));
		verdict->suspects[verdict->n_suspects++] =
			(__typeof__(verdict->suspects[0])){ lead->dossier, limit, lead->usual,
							    lead->level };
	}
}

struct verdict verdict_of(const struct inquiry *inquiry)
{
	struct verdict verdict = {
		.cause = CAUSE(UNKNOWN),
		.windows = (unsigned)inquiry->n_harmed,
		.activity = inquiry->activity,
	};
	const struct lead *ranked[MAX_LEADS];
	struct lead outside;
	size_t n, tied;

	if (!inquiry->n_harmed)
		return verdict;
	if (is_own_load(inquiry)) {
		verdict.cause = CAUSE(OWN_LOAD);
		return verdict;
	}
	if (inquiry->harm == HARM_EFFICIENCY && is_quota(inquiry)) {
		verdict.cause = run_quota_cause(&inquiry->victim->watches[inquiry->harm].gauge.run);
		return verdict;
	}
	if (inquiry->harm == HARM_EFFICIENCY && is_lull(inquiry))
		return verdict;

	/* It may be warming up, or be a new version. What starts with it proves nothing. */
	if (inquiry->restarted)
		return verdict;

	n = rank(inquiry, ranked, &tied);
	outside = inquiry_examine(inquiry, &inquiry->scene->outside);
	if (outside.recent &&
	    (!n || outside.overall_rise >= credit(ranked[0]) * ranked[0]->overall_rise ||
	     !is_tied(ranked[0], &outside))) {
		if (fits(&outside) || convinces(inquiry, &outside))
			verdict.cause = CAUSE(OUTSIDE_LOAD);
		return verdict;
	}
	if (!n)
		return verdict;

	verdict.undecided = fits(ranked[0]) && ranked[0]->edges;
	if (outside.recent && is_tied(&outside, ranked[0]) && ranked[0]->edges < SURE_EDGES &&
	    lead_rise(ranked[0]) < 3 * lead_rise(&outside))
		return verdict;
	if (is_overshadowed(inquiry, ranked[0], &inquiry->swollen) ||
	    is_overshadowed(inquiry, ranked[0], &outside))
		return verdict;
	if ((inquiry->harmed_s >= MIN_HARMED_S || inquiry->n_harmed >= MIN_HARMED_S) &&
	    ranked[0]->present && convinces(inquiry, ranked[0]) &&
	    stands_out(ranked, tied, inquiry->harm) && can_be_named(inquiry, ranked[0]->dossier))
		name_suspects(inquiry, ranked, n, &verdict);
	return verdict;
}
