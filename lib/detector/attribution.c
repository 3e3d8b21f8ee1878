/* SPDX-License-Identifier: MIT */
/*
 * First segments the victim's series into degraded runs and runs in control. Then scores each
 * neighbour by how well its activity covers the degraded runs, and matches their edges.
 */
#include "lib/detector/attribution.h"

#include <math.h>

#include "lib/detector/growth.h"

/* Lists and weighs the windows, leaving out those that were not measured. */
static void weigh_windows(struct attribution *a, const struct baseline *baseline)
{
	const float *values = series_values(&a->victim->series, (int)a->harm);
	float low = fmaxf(SEGMENT_NOISE_SIGMAS * baseline->deviation,
			  (a->harm == HARM_IO ? SEGMENT_MAX_LEVEL_SHARE : SEGMENT_MIN_LEVEL_SHARE) *
				  a->excess);
	float reference = fmaxf(fminf(SEGMENT_MAX_LEVEL_SHARE * a->excess, low),
				cusum_reference(a->harm, baseline));
	size_t n = series_axis_list(&a->workloads->axis, a->slots);

	for (size_t i = 0; i < n; i++) {
		uint16_t slot = a->slots[i];
		float excess = values[slot] - baseline->mean;

		if (isnan(excess))
			continue;
		a->slots[a->n] = slot;
		a->weights[a->n++] = cusum_weight(excess, reference, baseline);
	}
}

/* Finds the likeliest segmentation, by Viterbi's algorithm for two states. */
static void segment_windows(struct attribution *a)
{
	/* How far the best path that ends degraded is ahead of the best that ends in control. */
	float margins[SERIES_SLOTS], margin = 0;
	const float limit = SEGMENT_EDGE_WEIGHT;
	bool degraded;

	/* One window cannot outweigh an edge, so where it must do, the path starts in control. */
	if (harm_is_stall(a->harm))
		margin = -limit;
	for (size_t i = 0; i < a->n; i++) {
		margin = margin > limit ? limit : margin < -limit ? -limit : margin;
		margins[i] = margin += a->weights[i];
	}
	degraded = margin > 0;
	for (size_t i = a->n; i--;) {
		if (fabsf(margins[i]) > limit)
			degraded = margins[i] > 0;
		a->degraded[i] = degraded;
	}
}

/* Noise next to a strong run is segmented with it, which would misplace the edge. */
static void trim_runs(struct attribution *a, const struct baseline *baseline, ptrdiff_t inward)
{
	const float *values = series_values(&a->victim->series, (int)a->harm);

	/* The rim is a run's outer two windows, and the inside is the next two. */
	for (size_t step = 1; step + 3 < a->n; step++) {
		size_t i = inward > 0 ? step : a->n - 1 - step;
		const uint16_t *slot = &a->slots[i];
		float rim, inside;

		if (!a->degraded[i] || a->degraded[i - inward])
			continue;
		rim = fminf(values[slot[0]], values[slot[inward]]) - baseline->mean;
		inside = fminf(values[slot[2 * inward]], values[slot[3 * inward]]) - baseline->mean;
		if (rim < inside / SEGMENT_RIM_DIVISOR) {
			a->degraded[i] = false;
			a->weights[i] = 0;
		}
	}
}

static uint64_t end_ns_of(const struct attribution *a, size_t i)
{
	return a->workloads->axis.end_ns[a->slots[i]];
}

static void find_edges(struct attribution *a)
{
	uint64_t started_ns = a->victim->started_ns;

	for (size_t i = 0; i < a->n; i++) {
		uint64_t start_ns = a->workloads->axis.start_ns[a->slots[i]];
		bool changed = i && a->degraded[i] != a->degraded[i - 1];
		float seconds = (float)(end_ns_of(a, i) - start_ns) / NS_PER_S;

		if (changed && start_ns - end_ns_of(a, i - 1) <= SEGMENT_MAX_GAP_NS) {
			a->edges[a->n_edges++] = (uint16_t)i;
			a->n_blurred_edges += start_ns > end_ns_of(a, i - 1);
		}
		if (!a->degraded[i])
			continue;
		if (!a->n_degraded++)
			a->first_degraded = i;
		if (changed) {
			a->run_start = i;
			a->restarted =
				started_ns > end_ns_of(a, i - 1) && started_ns <= end_ns_of(a, i);
		}
		a->run_start_ns = a->workloads->axis.start_ns[a->slots[a->run_start]];
		a->run_end = i + 1;
		a->run_s = changed ? seconds : a->run_s + seconds;
		a->degraded_s += seconds;
	}
}

/* Those that it used in the run or just before; or all, if it did not get to use any. */
static void find_devices(struct attribution *a)
{
	const struct series_set *series = &a->victim->series;

	for (size_t d = 0; d < series->n_devices; d++) {
		const float *rates = series_traffic(series, series->devices[d]);

		if (attribution_mean(&a->run, rates) > 0 ||
		    attribution_mean(&a->near_edges[false], rates) > 0)
			a->devices[a->n_devices++] = series->devices[d];
	}
	if (!a->n_devices) {
		a->n_devices = series->n_devices;
		memcpy(a->devices, series->devices, sizeof(a->devices));
	}
}

static void add_window(struct attribution_windows *windows, uint16_t slot)
{
	windows->slots[windows->n++] = slot;
}

static void group_windows(struct attribution *a)
{
	size_t reach = a->slack + EDGE_LOAD_WINDOWS, e = 0;

	for (size_t i = 0; i < a->n; i++) {
		add_window(a->degraded[i] ? &a->all_runs : &a->in_control, a->slots[i]);
		if (a->degraded[i] && i >= a->run_start)
			add_window(&a->run, a->slots[i]);
		while (e < a->n_edges && a->edges[e] + reach <= i)
			e++;
		if (e < a->n_edges && a->edges[e] <= i + reach)
			add_window(&a->near_edges[a->degraded[i]], a->slots[i]);
	}
}

float attribution_mean(const struct attribution_windows *windows, const float *values)
{
	size_t n = windows->n;
	float sum = 0;

	for (size_t i = 0; i < windows->n; i++)
		if (isnan(values[windows->slots[i]]))
			n--;
		else
			sum += values[windows->slots[i]];
	return n ? sum / (float)n : NAN;
}

float attribution_rise(const struct attribution *a, enum series_kind kind)
{
	const float *values = series_values(&a->victim->series, (int)kind);

	return attribution_mean(&a->run, values) - attribution_mean(&a->in_control, values);
}

/* A slowed container needs more CPU for the same work, so work is CPU use over cost. */
float attribution_ratio(const struct series_set *series, const struct attribution_windows *over,
			const struct attribution_windows *under, bool work)
{
	const float *cpus = series_values(series, SERIES_CPUS);
	const float *cost = series_values(series, SERIES_COST);
	float slowdown =
		work ? expf(attribution_mean(over, cost) - attribution_mean(under, cost)) : 1;

	return attribution_mean(over, cpus) /
	       fmaxf(attribution_mean(under, cpus), CANDIDATE_MIN_CPUS) /
	       (slowdown > 0 ? slowdown : 1);
}

/* Returns how far the candidate moved with the degradation, within so many windows of an edge. */
static float move_at(const struct attribution *a, const float *active, size_t edge, size_t slack)
{
	float sign = a->degraded[edge] ? 1 : -1, before = INFINITY, after = -INFINITY;

	for (size_t i = saturating_sub(edge, slack + 1); i < edge; i++)
		before = fminf(before, sign * active[i]);
	for (size_t i = edge; i <= edge + slack && i < a->n; i++)
		after = fmaxf(after, sign * active[i]);
	return after - before;
}

/* A candidate that starts often matches some edges by chance, above all those of long windows. */
static void match_edges(const struct attribution *a, const float *active,
			struct attribution_candidate *c)
{
	float moved = 0, starts_per_ns;

	for (size_t i = 1; i < a->n; i++)
		moved += fabsf(active[i] - active[i - 1]);
	starts_per_ns = fmaxf(moved / 2, 1) / (float)(end_ns_of(a, a->n - 1) - end_ns_of(a, 0));

	for (const uint16_t *edge = a->edges; edge < a->edges + a->n_edges; edge++) {
		float chance =
			starts_per_ns * (float)(end_ns_of(a, *edge) - end_ns_of(a, *edge - 1));
		bool matches = move_at(a, active, *edge, a->slack) > EDGE_MATCH_SHARE;
		float if_cause = move_at(a, active, *edge, 0) > EDGE_EXACT_SHARE ?
					 EDGE_EXACT_PROBABILITY :
					 EDGE_NEAR_PROBABILITY;

		c->edges += matches;
		c->coincidence += logf(matches ? if_cause / fminf(chance, EDGE_EXACT_PROBABILITY) :
						 EDGE_MISSED_PROBABILITY);
	}
}

/* The busiest of the victim's devices counts, since a sum would count stacked ones twice. */
static const float *activity_of(const struct attribution *a, enum activity activity,
				const struct series_set *series, float traffic[SERIES_SLOTS])
{
	if (activity != ACTIVITY_TRAFFIC)
		return series_values(series,
				     activity == ACTIVITY_MISSES ? SERIES_MISSES : SERIES_CPUS);
	memset(traffic, 0, SERIES_SLOTS * sizeof(*traffic));
	for (size_t d = 0; d < a->n_devices; d++) {
		const float *rates = series_traffic(series, a->devices[d]);

		for (const uint16_t *slot = a->slots; slot < a->slots + a->n; slot++)
			traffic[*slot] = fmaxf(traffic[*slot], rates[*slot]);
	}
	return traffic;
}

/* More traffic is more work, whereas a slowed container needs more CPU for the same. */
static struct attribution_candidate score_rate(const struct attribution *a, enum activity activity,
					       const struct series_set *series)
{
	float traffic[SERIES_SLOTS];
	const float *values = activity_of(a, activity, series, traffic);
	struct attribution_candidate c = { .usual = attribution_mean(&a->in_control, values),
					   .level = attribution_mean(&a->run, values) };
	bool is_work = activity == ACTIVITY_TRAFFIC;
	float min_rise = harm_min_activity[activity];
	float active[SERIES_SLOTS] = { 0 }; /* in each window, from 0 to 1 */
	size_t idle_windows = SIZE_MAX;	    /* at the end of the latest run */

	c.rise = c.level - c.usual;
	c.overall_rise = attribution_mean(&a->all_runs, values) - c.usual;
	if (c.rise < min_rise || c.level < CANDIDATE_MIN_GROWTH_RATIO * c.usual) {
		c.swells = c.overall_rise >= min_rise &&
			   (is_work ? c.level >= CANDIDATE_MIN_SWELL_RATIO * c.usual :
				      attribution_ratio(series, &a->near_edges[true],
							&a->near_edges[false],
							true) >= CANDIDATE_MIN_SWELL_RATIO);
		return c;
	}

	for (size_t i = 0; i < a->n; i++) {
		float part = ((values[a->slots[i]] - c.usual) / c.rise - CANDIDATE_IDLE_SHARE) /
			     (CANDIDATE_ACTIVE_SHARE - CANDIDATE_IDLE_SHARE);

		active[i] = part = part > 1 ? 1 : part < 0 ? 0 : part;
		idle_windows = 2 * part > 1 && i < a->run_end ? a->run_end - 1 - i : idle_windows;
		if (a->degraded[i]) {
			c.support += part * a->weights[i];

			/* Earlier stalls, as in a checkpoint, say nothing against a suspect. */
			if (i >= a->run_start || !harm_is_stall(a->harm))
				c.unexplained += (1 - part) * a->weights[i];
		} else {
			c.against -= part * a->weights[i];
			c.against_lately -= i > a->first_degraded ? part * a->weights[i] : 0;
		}
	}
	c.score = c.support - c.against_lately;
	c.present = idle_windows <= a->slack;
	c.recent = idle_windows < a->slack + EDGE_RECENT_WINDOWS;
	c.works_more = is_work || attribution_ratio(series, &a->run, &a->in_control, true) >=
					  CANDIDATE_MIN_GROWTH_RATIO;
	match_edges(a, active, &c);
	return c;
}

/* Memory harms by being held, so growth that led up to the run supports all of the run. */
static struct attribution_candidate score_growth(const struct attribution *a,
						 const struct workload *workload)
{
	struct attribution_candidate c = { .works_more = true, .edges = 1 };
	struct growth growth;

	if (!growth_can_harm(a->workloads, a->victim, workload, a->run_start_ns, &growth))
		return (struct attribution_candidate){};
	c.present = c.recent = true;
	c.rise = c.overall_rise = growth.bytes;
	c.level = workload->metrics.memory_bytes ?: c.rise;
	c.usual = fmaxf(c.level - c.rise, 0);
	for (size_t i = a->run_start; i < a->run_end; i++)
		c.support += a->weights[i];
	c.score = c.support * exp2f(-growth.pause_s / GROWTH_PAUSE_HALF_LIFE_S);
	return c;
}

static struct attribution_candidate score(const struct attribution *a,
					  const struct workload *workload)
{
	struct attribution_candidate c = a->activity == ACTIVITY_GROWTH ?
						 score_growth(a, workload) :
						 score_rate(a, a->activity, &workload->series);

	c.workload = workload;
	return c;
}

void attribution_begin(struct attribution *a, struct workload_table *workloads,
		       struct workload_signal *signal, enum activity activity)
{
	const struct workload *victim = signal->workload;
	const struct baseline *baseline = &signal->norm;
	const struct cusum_run *run = &signal->cusum.run;
	enum harm harm = signal->harm;
	float excess = run->level - baseline->mean;
	float noise = BASELINE_OUTLIER_SIGMAS * baseline->deviation;
	float faint = fmaxf(cusum_scale(harm, baseline) * harm_rules[harm].faint_excess, noise);

	/* Two spikes can set a median of three, and the first window may be half degraded. */
	float sure_level = run->windows > 3 ? run->level : fminf(run->latest[0], run->latest[1]);

	*a = (struct attribution){
		.workloads = workloads,
		.signal = signal,
		.victim = victim,
		.harm = harm,
		.activity = activity,
		.excess = excess,
		.slack = excess < noise ? EDGE_NOISY_SLACK_WINDOWS : EDGE_SLACK_WINDOWS,
		.faint = sure_level - baseline->mean < faint,
	};
	weigh_windows(a, baseline);
	segment_windows(a);
	if (!a->faint) {
		trim_runs(a, baseline, 1);
		trim_runs(a, baseline, -1);
	}
	find_edges(a);
	group_windows(a);
	a->is_core_bound =
		harm == HARM_EFFICIENCY &&
		attribution_rise(a, SERIES_MEMORY_STALLS) <
			EFFECT_MIN_MEMORY_STALL_SHARE * (expf(run->level) - expf(baseline->mean));
	if (a->is_core_bound)
		a->activity = ACTIVITY_CPUS;
	if (a->activity == ACTIVITY_TRAFFIC)
		find_devices(a);
	a->onset_windows = min_u64(a->n - a->n / ONSET_SKIPPED_DIVISOR, SERIES_WINDOWS);
	series_catch_up(&workloads->outside.series, &workloads->axis);
	if (!a->run.n ||
	    a->in_control.n < (harm_is_stall(harm) ? 1 : SEGMENT_MIN_IN_CONTROL_WINDOWS)) {
		a->n_degraded = 0;
		return;
	}
	a->own = score(a, victim);
	a->outside = score(a, &workloads->outside);
	a->next_neighbour = workloads->all;
}

static bool is_harmless_onset(const struct attribution *a, uint64_t onset_ns)
{
	size_t from = max_u64(a->n - a->onset_windows, SEGMENT_MIN_IN_CONTROL_WINDOWS);

	if (from >= a->n || onset_ns < end_ns_of(a, from))
		return false;
	return onset_ns < end_ns_of(a, saturating_sub(a->run_start, a->slack)) ||
	       onset_ns > end_ns_of(a, min_u64(a->run_start + a->slack, a->n - 1));
}

static void insert_by_score(struct attribution *a, const struct attribution_candidate *c)
{
	size_t at = a->n_candidates;

	a->largest_rise = fmaxf(a->largest_rise, c->rise);
	if (a->n_candidates < ATTRIBUTION_MAX_CANDIDATES)
		a->n_candidates++;
	for (; at && a->candidates[at - 1].score < c->score; at--)
		if (at < ATTRIBUTION_MAX_CANDIDATES)
			a->candidates[at] = a->candidates[at - 1];
	if (at < ATTRIBUTION_MAX_CANDIDATES)
		a->candidates[at] = *c;
}

/* Where it is unknown on which CPUs either ran, they may share anything. */
static bool shares_hardware(const struct attribution *a, const struct workload *neighbour)
{
	const struct placement *own = &a->victim->placements[1], *other = &neighbour->placements[1];

	if (a->harm != HARM_EFFICIENCY || !own->cores || !other->cores)
		return true;
	if (a->is_core_bound)
		return own->cores & other->cores;
	return (own->caches & other->caches) || (own->nodes & other->nodes);
}

/* Replicas of one job enter its phases together, so only other jobs count. */
static bool is_fellow(const struct attribution *a, const struct workload *neighbour)
{
	const struct cusum *cusum = &neighbour->signals[a->harm].cusum;
	uint64_t start_ns = cusum->run.start_ns;

	return cusum->alarm &&
	       start_ns >= a->workloads->axis
				   .start_ns[a->slots[saturating_sub(a->run_start, a->slack)]] &&
	       start_ns < end_ns_of(a, min_u64(a->run_start + a->slack, a->n - 1)) &&
	       !(neighbour->who.job && a->victim->who.job &&
		 streq(neighbour->who.job, a->victim->who.job)) &&
	       !workload_table_contains(a->workloads, neighbour, a->victim) &&
	       !workload_table_contains(a->workloads, a->victim, neighbour);
}

bool attribution_step(struct attribution *a)
{
	struct workload *neighbour = a->next_neighbour;
	struct attribution_candidate c;

	if (!neighbour)
		return false;
	a->next_neighbour = neighbour->next;
	if (neighbour == a->victim || !shares_hardware(a, neighbour))
		return true;
	a->onsets += is_harmless_onset(a, neighbour->signals[a->harm].onset_ns);

	/* What a neighbour left in memory can do harm while it sleeps. */
	if (neighbour->ran_ns + (harm_is_stall(a->harm) ? GROWTH_MAX_PAUSE_S * NS_PER_S : 0) <=
	    a->run_start_ns)
		return true;
	series_catch_up(&neighbour->series, &a->workloads->axis);
	if (a->activity == ACTIVITY_TRAFFIC && neighbour->ran_ns < end_ns_of(a, a->run_end - 1))
		a->has_sleeping_writer |=
			growth_before(&a->workloads->axis, neighbour, a->run_start_ns).bytes >=
			SLEEPING_WRITER_MIN_BYTES;
	c = score(a, neighbour);
	a->usual_activity += c.usual;
	a->n_fellows += !c.works_more && is_fellow(a, neighbour);
	if (c.recent && c.score > 0)
		insert_by_score(a, &c);
	if (c.swells && c.overall_rise > a->swollen.overall_rise)
		a->swollen = c;
	if (a->activity == ACTIVITY_MISSES && !c.recent) {
		c = score_rate(a, ACTIVITY_CPUS, &neighbour->series);
		if (c.present && c.works_more && c.against <= FIT_MAX_AGAINST_SHARE * c.support)
			a->edges_without_misses = max_u64(a->edges_without_misses, c.edges);
	}
	return true;
}
