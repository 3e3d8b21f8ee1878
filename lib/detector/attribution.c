/* SPDX-License-Identifier: MIT */
#include "lib/detector/attribution.h"

#include <math.h>

#include "lib/util/clock.h"

/* The price of each start and end of harm, which keeps noise from being taken for a run. */
#define EDGE_WEIGHT (1.2f * MAX_WEIGHT)

/* Across a longer hole in the victim's past, nothing can be said to have happened together. */
#define MAX_HOLE_NS (300 * NS_PER_S)

#define MIN_CALM_WINDOWS 4
#define MIN_GROWTH 1.5f
#define MIN_SWELLING 1.15f

/* How often harm starts or ends with its cause: in the same window, in another near it, or not. */
#define SHARE_EXACT 0.6f
#define SHARE_NEAR 0.1f
#define SHARE_APART 0.3f

float activity_floor(enum series activity)
{
	/* A million lines a second turn over a last-level cache about once a second. */
	return activity == SERIES_MISSES ? 1e6f : 0.1f;
}

enum series activity_of(const struct dossier *dossier, enum harm harm)
{
	return harm == HARM_EFFICIENCY && dossier->misses_per_cpu > 0 ? SERIES_MISSES : SERIES_CPUS;
}

static void weigh_windows(struct inquiry *inquiry, const struct norm *norm)
{
	const struct track *track = &inquiry->victim->track;
	float size = inquiry->size;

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
}

/* The likeliest division into harmed and calm runs, by Viterbi's algorithm for two states. */
static void label_windows(struct inquiry *inquiry)
{
	/* How far the best path that ends harmed is ahead of the best that ends calm. */
	float leads[N_SLOTS], lead = 0;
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

/* Noise just before or after plain harm is taken in with it, which would put its edge astray. */
static void trim_runs(struct inquiry *inquiry, const struct norm *norm, ptrdiff_t inward)
{
	const float *values = inquiry->victim->track.values[inquiry->harm];

	for (size_t step = 1; step + 3 < inquiry->n; step++) {
		size_t i = inward > 0 ? step : inquiry->n - 1 - step;
		const uint16_t *slot = &inquiry->slots[i];
		float rim, inside;

		if (!inquiry->harmed[i] || inquiry->harmed[i - inward])
			continue;
		rim = fminf(values[slot[0]], values[slot[inward]]) - norm->mean;
		inside = fminf(values[slot[2 * inward]], values[slot[3 * inward]]) - norm->mean;
		if (rim < inside / 3) {
			inquiry->harmed[i] = false;
			inquiry->weights[i] = 0;
		}
	}
}

static void find_runs(struct inquiry *inquiry)
{
	const struct timeline *timeline = &inquiry->scene->timeline;
	uint64_t explained_ns = inquiry->victim->watches[inquiry->harm].explained_ns;
	uint64_t started_ns = inquiry->victim->started_ns;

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
		if (changed) {
			inquiry->run_start = i;
			inquiry->restarted = started_ns > timeline->end_ns[inquiry->slots[i - 1]] &&
					     started_ns <= end_ns;
		}
		inquiry->run_end = i + 1;
		inquiry->harmed_s += (float)(end_ns - start_ns) / NS_PER_S;
	}
	inquiry->n_explained = min_u64(inquiry->n_explained, inquiry->run_start);
}

void inquiry_begin(struct inquiry *inquiry, struct scene *scene, const struct dossier *victim,
		   enum harm harm, const struct norm *norm)
{
	const struct run *run = &victim->watches[harm].gauge.run;
	float size = run->level - norm->mean;

	/* Two spikes can set the level of three windows. The first may be only partly harmed. */
	float sure = run->windows > 3 ? size : fminf(run->latest[0], run->latest[1]) - norm->mean;

	*inquiry = (struct inquiry){
		.scene = scene,
		.victim = victim,
		.harm = harm,
		.activity = activity_of(victim, harm),
		.size = size,
		.slack = size < 3 * norm->deviation ? 2 : 1,
		.faint = harm_is_faint(harm, sure, norm),
	};
	weigh_windows(inquiry, norm);
	label_windows(inquiry);
	if (!inquiry->faint) {
		trim_runs(inquiry, norm, 1);
		trim_runs(inquiry, norm, -1);
	}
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

		for (size_t i = saturating_sub(edge, reach); i < min_u64(edge + reach, inquiry->n);
		     i++)
			load_add(&loads[inquiry->harmed[i]], track, inquiry->slots[i]);
	}
	return load_ratio(&loads[true], &loads[false], work);
}

float inquiry_rise(const struct inquiry *inquiry, enum series series, float *ret_usual)
{
	float sums[2] = { 0 }, counts[2] = { 0 };

	for (size_t i = 0; i < inquiry->n; i++) {
		float value = inquiry->victim->track.values[series][inquiry->slots[i]];

		if (!isnan(value) && (!inquiry->harmed[i] || i >= inquiry->run_start)) {
			sums[inquiry->harmed[i]] += value;
			counts[inquiry->harmed[i]]++;
		}
	}
	*ret_usual = counts[false] > 0 ? sums[false] / counts[false] : NAN;
	return counts[true] > 0 ? sums[true] / counts[true] - *ret_usual : NAN;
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

/* Whether it was active in any of the latest run's last few windows. */
static bool was_active(const struct inquiry *inquiry, const float *active, size_t windows)
{
	for (size_t i = saturating_sub(inquiry->run_end, windows); i < inquiry->run_end; i++)
		if (active[i] > 0.5f)
			return true;
	return false;
}

static float seconds_between(const struct inquiry *inquiry, size_t from, size_t to)
{
	const uint64_t *end_ns = inquiry->scene->timeline.end_ns;

	return (float)(end_ns[inquiry->slots[to]] - end_ns[inquiry->slots[from]]) / NS_PER_S;
}

static float starts_per_second(const struct inquiry *inquiry, const float *active)
{
	float moved = 0;

	for (size_t i = 1; i < inquiry->n; i++)
		moved += fabsf(active[i] - active[i - 1]);
	return fmaxf(moved / 2, 1) / seconds_between(inquiry, 0, inquiry->n - 1);
}

/* How far it went the way of the harm, within so many windows of an edge. */
static float move_at(const struct inquiry *inquiry, const float *active, size_t edge, size_t slack)
{
	float sign = inquiry->harmed[edge] ? 1 : -1, before = INFINITY, after = -INFINITY;

	for (size_t i = saturating_sub(edge, slack + 1); i < edge; i++)
		before = fminf(before, sign * active[i]);
	for (size_t i = edge; i <= edge + slack && i < inquiry->n; i++)
		after = fmaxf(after, sign * active[i]);
	return after - before;
}

/* One that starts and ends all the time meets some edges by accident, the more so blurred ones. */
static void match_edges(const struct inquiry *inquiry, const float *active, struct lead *lead)
{
	float rate = starts_per_second(inquiry, active);

	for (size_t e = 0; e < inquiry->n_edges; e++) {
		size_t edge = inquiry->edges[e];
		float chance = fminf(rate * seconds_between(inquiry, edge - 1, edge), SHARE_EXACT);

		if (move_at(inquiry, active, edge, inquiry->slack) <= 0.7f) {
			lead->coincidence += logf(SHARE_APART);
			lead->outlasts = edge == inquiry->run_end;
			continue;
		}

		/* Even a little counts as exact, since it may have started late in the window. */
		lead->edges++;
		lead->coincidence +=
			logf((move_at(inquiry, active, edge, 0) > 0.1f ? SHARE_EXACT : SHARE_NEAR) /
			     chance);
	}
}

struct lead inquiry_examine(const struct inquiry *inquiry, const struct track *track)
{
	const float *values = track->values[inquiry->activity];
	struct lead lead = { 0 };
	float active[N_SLOTS] = { 0 };

	measure_levels(inquiry, values, &lead);
	if (lead_rise(&lead) < activity_floor(inquiry->activity) ||
	    lead.level < MIN_GROWTH * lead.usual) {
		lead.swells = lead.overall_rise >= activity_floor(inquiry->activity) &&
			      inquiry_jump(inquiry, track, true) >= MIN_SWELLING;
		return lead;
	}

	for (size_t i = 0; i < inquiry->n; i++) {
		/* 0 up to a quarter of its rise and 1 from three, so that noise does not count. */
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
	lead.present = was_active(inquiry, active, inquiry->slack + 1);
	lead.recent = was_active(inquiry, active, inquiry->slack + 4);
	match_edges(inquiry, active, &lead);
	lead.driven = inquiry_growth(inquiry, track, true) >= MIN_GROWTH;
	return lead;
}

static bool is_harmless_debut(const struct inquiry *inquiry, uint64_t debut_ns)
{
	const uint64_t *end_ns = inquiry->scene->timeline.end_ns;
	size_t from = max_u64(inquiry->n - inquiry_lately(inquiry), MIN_CALM_WINDOWS);

	if (from >= inquiry->n || debut_ns < end_ns[inquiry->slots[from]])
		return false;
	return debut_ns <
		       end_ns[inquiry->slots[saturating_sub(inquiry->run_start, inquiry->slack)]] ||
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
	if (lead.recent && lead_score(&lead) > 0)
		keep(inquiry, &lead);
	if (lead.swells && lead.overall_rise > inquiry->swollen.overall_rise)
		inquiry->swollen = lead;
	return true;
}
