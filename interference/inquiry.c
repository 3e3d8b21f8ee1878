/* SPDX-License-Identifier: MIT */
#include "interference/inquiry.h"

#include <math.h>

#include "common/clock.h"

/* The price of each start and end of harm, which keeps noise from being taken for a run. */
#define EDGE_WEIGHT (1.2f * MAX_WEIGHT)

/* Across a longer hole in the victim's past, nothing can be said to have happened together. */
#define MAX_HOLE_NS (300 * NS_PER_S)

#define MIN_CALM_WINDOWS 4
#define MIN_GROWTH 1.5f

float activity_floor(enum series activity)
{
	/* A million lines a second turn over a last-level cache about once a second. */
	return activity == SERIES_MISSES ? 1e6f : 0.1f;
}

enum series activity_of(const struct dossier *dossier, enum harm harm)
{
	return harm == HARM_EFFICIENCY && dossier->misses_per_cpu > 0 ? SERIES_MISSES : SERIES_CPUS;
}

/* Returns the harm's size in deviations. */
static float weigh_windows(struct inquiry *inquiry, const struct norm *norm)
{
	const struct track *track = &inquiry->victim->track;
	float size = inquiry->victim->watches[inquiry->harm].gauge.run.level - norm->mean;

	/* Half way up for faint harm. Lower for plain harm, which may be the sum of several. */
	float threshold = fmaxf(fminf(size / 2, fmaxf(2.5f * norm->deviation, size / 4)),
				harm_threshold(inquiry->harm, norm));
	size_t n = timeline_list(&inquiry->scene->timeline, inquiry->slots);

	for (size_t i = 0; i < n; i++) {
		uint16_t slot = inquiry->slots[i];
		float over = track->values[inquiry->harm][slot] - norm->mean;

		if (isnan(over) ||
		    (over > threshold &&
		     harm_is_quota(inquiry->harm, over, track->values[SERIES_THROTTLED][slot])))
			continue;
		inquiry->slots[inquiry->n] = slot;
		inquiry->weights[inquiry->n++] = harm_weight(over, threshold, norm);
	}
	return size / norm->deviation;
}

/* The likeliest division into harmed and calm runs, by Viterbi's algorithm for two states. */
static void label_windows(struct inquiry *inquiry)
{
	float leads[N_SLOTS],
		lead = 0; /* of the best path that ends harmed over the best calm one */
	bool harmed;

	for (size_t i = 0; i < inquiry->n; i++) {
		lead = lead > EDGE_WEIGHT ? EDGE_WEIGHT : lead < -EDGE_WEIGHT ? -EDGE_WEIGHT : lead;
		leads[i] = lead += inquiry->weights[i];
	}
	harmed = lead > 0;
	for (size_t i = inquiry->n; i--;) {
		if (fabsf(leads[i]) > EDGE_WEIGHT)
			harmed = leads[i] > 0;
		inquiry->harmed[i] = harmed;
	}
}

static void find_runs(struct inquiry *inquiry)
{
	const struct timeline *timeline = &inquiry->scene->timeline;
	uint64_t explained_ns = inquiry->victim->watches[inquiry->harm].explained_ns;

	for (size_t i = 0; i < inquiry->n; i++) {
		uint64_t start_ns = timeline->start_ns[inquiry->slots[i]];
		uint64_t end_ns = timeline->end_ns[inquiry->slots[i]];
		bool changed = i && inquiry->harmed[i] != inquiry->harmed[i - 1];

		if (changed && start_ns - timeline->end_ns[inquiry->slots[i - 1]] <= MAX_HOLE_NS)
			inquiry->edges[inquiry->n_edges++] = (uint16_t)i;
		if (start_ns < explained_ns)
			inquiry->n_explained = i + 1;
		if (!inquiry->harmed[i])
			continue;
		if (!inquiry->n_harmed++)
			inquiry->first_harmed = i;
		if (changed)
			inquiry->run_start = i;
		inquiry->run_end = i + 1;
		inquiry->harmed_s += (float)(end_ns - start_ns) / NS_PER_S;
	}
	inquiry->n_explained = min_u64(inquiry->n_explained, inquiry->run_start);
}

void inquiry_begin(struct inquiry *inquiry, struct scene *scene, const struct dossier *victim,
		   enum harm harm, const struct norm *norm)
{
	*inquiry = (struct inquiry){
		.scene = scene,
		.victim = victim,
		.harm = harm,
		.activity = activity_of(victim, harm),
	};
	inquiry->slack = weigh_windows(inquiry, norm) < 3 ? 2 : 1;
	label_windows(inquiry);
	find_runs(inquiry);
	track_catch_up(&scene->outside, &scene->timeline);
	if (inquiry->n_harmed && inquiry->n - inquiry->n_harmed >= MIN_CALM_WINDOWS)
		inquiry->cursor = scene->roster.dossiers;
	else
		inquiry->n_harmed = 0;
}

/* Sums of a track's CPU use and cost over some windows. */
struct load {
	float cpus, cost;
	unsigned n, n_costs;
};

static void load_add(struct load *load, const struct track *track, size_t slot)
{
	float cost = track->values[SERIES_COST][slot];

	load->cpus += track->values[SERIES_CPUS][slot];
	load->n++;
	if (!isnan(cost)) {
		load->cost += cost;
		load->n_costs++;
	}
}

/* A slowed container needs more CPU for the same work, so CPU alone does not show its load. */
static float load_ratio(const struct load *high, const struct load *low, bool work)
{
	float ratio;

	if (!high->n || !low->n)
		return 1;
	ratio = high->cpus / (float)high->n / fmaxf(low->cpus / (float)low->n, 1e-3f);
	if (work && 2 * high->n_costs > high->n && 2 * low->n_costs > low->n)
		ratio /= expf(high->cost / (float)high->n_costs - low->cost / (float)low->n_costs);
	return ratio;
}

float inquiry_growth(const struct inquiry *inquiry, const struct track *track, bool work)
{
	struct load loads[2] = { 0 };

	for (size_t i = 0; i < inquiry->n; i++)
		if (!inquiry->harmed[i] || i >= inquiry->run_start)
			load_add(&loads[inquiry->harmed[i]], track, inquiry->slots[i]);
	return load_ratio(&loads[true], &loads[false], work);
}

float inquiry_jump(const struct inquiry *inquiry, const struct track *track, bool work)
{
	struct load loads[2] = { 0 };

	for (size_t e = 0; e < inquiry->n_edges; e++) {
		size_t edge = inquiry->edges[e], reach = inquiry->slack + 2;

		for (size_t i = excess(edge, reach); i < min_u64(edge + reach, inquiry->n); i++)
			load_add(&loads[inquiry->harmed[i]], track, inquiry->slots[i]);
	}
	return load_ratio(&loads[true], &loads[false], work);
}

static void measure_levels(const struct inquiry *inquiry, const float *values, struct lead *lead)
{
	float all = 0, harmed = 0, run = 0;

	for (size_t i = 0; i < inquiry->n; i++)
		all += values[inquiry->slots[i]];
	for (size_t i = inquiry->first_harmed; i < inquiry->run_start; i++)
		harmed += inquiry->harmed[i] ? values[inquiry->slots[i]] : 0;
	for (size_t i = inquiry->run_start; i < inquiry->run_end; i++)
		run += values[inquiry->slots[i]];
	harmed += run;
	lead->usual = fmaxf(all - harmed, 0) / (float)(inquiry->n - inquiry->n_harmed);
	lead->level = run / (float)(inquiry->run_end - inquiry->run_start);
	lead->overall_rise = harmed / (float)inquiry->n_harmed - lead->usual;
}

static unsigned count_edges(const struct inquiry *inquiry, const float *active)
{
	unsigned n = 0;

	for (size_t e = 0; e < inquiry->n_edges; e++) {
		size_t edge = inquiry->edges[e];
		float sign = inquiry->harmed[edge] ? 1 : -1, before = INFINITY, after = -INFINITY;

		for (size_t i = excess(edge, inquiry->slack + 1); i < edge; i++)
			before = fminf(before, sign * active[i]);
		for (size_t i = edge; i <= edge + inquiry->slack && i < inquiry->n; i++)
			after = fmaxf(after, sign * active[i]);
		n += after - before > 0.7f;
	}
	return n;
}

struct lead inquiry_examine(const struct inquiry *inquiry, const struct track *track)
{
	const float *values = track->values[inquiry->activity];
	struct lead lead = { 0 };
	float active[N_SLOTS] = { 0 };

	measure_levels(inquiry, values, &lead);
	if (lead_rise(&lead) < activity_floor(inquiry->activity) ||
	    lead.level < MIN_GROWTH * lead.usual)
		return lead;

	for (size_t i = 0; i < inquiry->n; i++) {
		/* From 0 a quarter of the way up to 1 at three quarters, so noise does not count.
		 */
		float part = 2 * (values[inquiry->slots[i]] - lead.usual) / lead_rise(&lead) - 0.5f;
		float weight = inquiry->weights[i];

		active[i] = part = part > 1 ? 1 : part < 0 ? 0 : part;
		if (inquiry->harmed[i]) {
			lead.support += part * weight;
			lead.unexplained += i >= inquiry->n_explained ? (1 - part) * weight : 0;
		} else {
			lead.against -= part * weight;
			lead.against_lately -= i > inquiry->first_harmed ? part * weight : 0;
		}
	}
	for (size_t i = excess(inquiry->run_end, inquiry->slack + 1); i < inquiry->run_end; i++)
		lead.present |= active[i] > 0.5f;
	lead.edges = count_edges(inquiry, active);
	lead.driven = inquiry_growth(inquiry, track, true) >= MIN_GROWTH;
	return lead;
}

static bool is_harmless_debut(const struct inquiry *inquiry, uint64_t debut_ns)
{
	const uint64_t *end_ns = inquiry->scene->timeline.end_ns;
	size_t from = max_u64(excess(inquiry->n, N_WINDOWS), MIN_CALM_WINDOWS);

	if (from >= inquiry->n || debut_ns < end_ns[inquiry->slots[from]])
		return false;
	return debut_ns < end_ns[inquiry->slots[excess(inquiry->run_start, inquiry->slack)]] ||
	       debut_ns > end_ns[inquiry->slots[min_u64(inquiry->run_start + inquiry->slack,
							inquiry->n - 1)]];
}

static void keep(struct inquiry *inquiry, const struct lead *lead)
{
	size_t at = inquiry->n_leads;

	if (inquiry->n_leads < MAX_LEADS)
		inquiry->n_leads++;
	for (; at && lead_score(&inquiry->leads[at - 1]) < lead_score(lead); at--)
		if (at < MAX_LEADS)
			inquiry->leads[at] = inquiry->leads[at - 1];
	if (at < MAX_LEADS)
		inquiry->leads[at] = *lead;
}

bool inquiry_step(struct inquiry *inquiry)
{
	struct dossier *dossier = inquiry->cursor;
	struct lead lead;

	if (!dossier)
		return false;
	inquiry->cursor = dossier->next;
	if (dossier == inquiry->victim)
		return true;

	inquiry->debuts += is_harmless_debut(inquiry, dossier->watches[inquiry->harm].debut_ns);
	if (dossier->ran_ns <=
	    inquiry->scene->timeline.start_ns[inquiry->slots[inquiry->run_start]])
		return true;
	track_catch_up(&dossier->track, &inquiry->scene->timeline);
	lead = inquiry_examine(inquiry, &dossier->track);
	lead.dossier = dossier;
	if (lead.present && lead_score(&lead) > 0)
		keep(inquiry, &lead);
	return true;
}
