/* SPDX-License-Identifier: MIT */
/* Chooses each signal's norm, feeds its CUSUM, learns phases, and has degradation attributed. */
#include <math.h>

#include "lib/detector/fleet.h"
#include "lib/detector/stages.h"

/* Returns whether that much throttling is enough to account for an excess. */
static bool quota_explains(enum harm harm, float excess, float throttled)
{
	return harm != HARM_EFFICIENCY && throttled > QUOTA_MIN_THROTTLED_CPUS &&
	       throttled >= excess / QUOTA_MAX_WAIT_RATIO;
}

/* Uses the workload's own baseline, unless the fleet's shows that it was learned while degraded. */
static void choose_norm(const struct detector *d, struct workload_signal *signal)
{
	const struct fleet_norm *norm = NULL;
	struct baseline fleet;

	signal->norm = signal->cusum.baseline;
	signal->from_fleet = false;

	/* Waiting on a quota is degradation even for a workload that has never been free of it. */
	if (!signal->norm.age_s)
		signal->norm.deviation = harm_rules[signal->harm].min_deviation;
	else if (signal->harm == HARM_EFFICIENCY)
		norm = fleet_find(d->fleet, signal->workload->who.job, d->job_norms.cpu_model);
	if (!norm)
		return;

	/* The fleet's norms are of the ratio itself, but the signal is its logarithm. */
	fleet = (struct baseline){
		(float)log(norm->mean),
		(float)fmax(log1p(ALERT_MIN_SIGMAS * norm->deviation / norm->mean) /
				    ALERT_MIN_SIGMAS,
			    harm_rules[HARM_EFFICIENCY].min_deviation),
		INFINITY,
	};
	signal->from_fleet =
		signal->norm.mean - fleet.mean >= cusum_reportable(HARM_EFFICIENCY, &fleet);
	if (signal->from_fleet)
		signal->norm = fleet;
}

static struct phases *phases_of(const struct detector *d, struct workload *workload)
{
	return job_norms_phases(&d->job_norms, workload->who.job) ?: &workload->phases;
}

/* Takes a phase of the workload's own out of its series, so that no neighbour is matched to it. */
static void note_phase(const struct detector *d, struct workload *workload, uint64_t from_ns,
		       uint64_t to_ns, float level)
{
	const struct baseline *baseline = &workload->signals[HARM_EFFICIENCY].cusum.baseline;

	series_erase(&workload->series, &d->workloads.axis, SERIES_COST, from_ns, to_ns);
	workload->has_phases |=
		workload->sampled_ns <= from_ns &&
		fabsf(level - baseline->mean) >= cusum_reportable(HARM_EFFICIENCY, baseline);
}

/* Learns the latest slowdown as a phase, unless it may have been the doing of others. */
static void settle_slowdown(const struct detector *d, struct workload *workload)
{
	struct workload_signal *signal = &workload->signals[HARM_EFFICIENCY];
	const struct cusum_run *run = &signal->cusum.run;

	if (TAKE(signal->is_own_phase, false)) {
		phases_learn(phases_of(d, workload), &workload->slowdown);
		note_phase(d, workload, run->start_ns, run->end_ns, run->level);
		workload->own_phase_ns = run->end_ns;
	}
	if (workload->slowdown.known_ns || workload->slowdown.novel_windows)
		workload->slowdown = (struct phases_histogram){};
}

static void follow_phases(const struct detector *d, struct workload_signal *signal, float value)
{
	const struct metrics_window *window = &d->window;
	const struct cusum *cusum = &signal->cusum;
	struct workload *workload = signal->workload;
	struct phases *known = phases_of(d, workload);
	bool is_slow = cusum->pending.end_ns == window->end_ns;

	/* An incident may yet get a suspect until it closes, or until the next run begins. */
	if (is_slow ? cusum->pending.windows == 1 : !cusum->statistic && !signal->incident)
		settle_slowdown(d, workload);
	if (is_slow)
		phases_histogram_add(&workload->slowdown, known, value, window->length_ns);
	phases_age(known, window->end_ns, window->seconds);

	/* In a fast phase, a slowdown would not show. One window is no phase, though. */
	if (cusum->baseline.age_s &&
	    value < cusum->baseline.mean - 2 * cusum_reference(HARM_EFFICIENCY, &cusum->baseline))
		note_phase(d, workload, window->end_ns - window->length_ns, window->end_ns,
			   cusum->low_windows ? fmaxf(value, cusum->low_mean) :
						cusum->baseline.mean);
}

static void test_and_learn(struct detector *d, struct workload_signal *signal)
{
	const struct identity *who = &signal->workload->who;
	const struct metrics *metrics = &signal->workload->metrics;
	struct cusum *cusum = &signal->cusum;
	enum harm harm = signal->harm;
	float value = metrics->signals[harm];
	const struct baseline *of_job;
	bool throttled;

	if (!cusum->baseline.age_s && (of_job = job_norms_find(&d->job_norms, who->job, harm))) {
		cusum->baseline = *of_job;
		cusum->windows = BASELINE_INHERITED_WINDOWS;
	}
	cusum->baseline.cpus = metrics->cpus;
	choose_norm(d, signal);
	throttled = quota_explains(harm, value - signal->norm.mean,
				   throttling_total(metrics->throttling[harm]));
	if (cusum->baseline.age_s || throttled)
		cusum_test(cusum, harm, &signal->norm, metrics, &d->window);
	else
		cusum_reset(cusum);
	if (harm == HARM_EFFICIENCY)
		follow_phases(d, signal, value);
	if (throttled && value - signal->norm.mean > cusum_reference(harm, &signal->norm))
		return;

	cusum_learn(cusum, harm, value, d->window.seconds, signal->incident);
	if (signal->norm.age_s && !signal->from_fleet && !cusum->alarm && !signal->incident)
		job_norms_learn(&d->job_norms, who->job, who->tenant, harm, &cusum->baseline,
				d->window.seconds);
}

static bool has_become_normal(const struct workload_signal *signal)
{
	uint64_t lasted_ns = workload_degraded_ns(signal);

	if (!signal->cusum.alarm || !signal->cusum.baseline.age_s)
		return false;
	if (!signal->incident)
		return lasted_ns >= ALERT_ACCEPT_UNREPORTED_NS &&
		       signal->cusum.run.windows >= ALERT_ACCEPT_MIN_WINDOWS;
	return !signal->from_fleet &&
	       ((alert_cause(signal) == CAUSE(OWN_LOAD) && lasted_ns >= ALERT_ACCEPT_OWN_LOAD_NS) ||
		(alert_cause(signal) == CAUSE(UNKNOWN) && lasted_ns >= ALERT_ACCEPT_UNKNOWN_NS));
}

static bool attribution_is_due(const struct workload_signal *signal, uint64_t now_ns)
{
	uint64_t age_ns = now_ns - signal->cusum.run.start_ns;
	uint64_t waited_ns = now_ns - signal->attributed_ns;
	bool is_named = alert_cause(signal) == CAUSE(NEIGHBOUR);

	/* Just after a degradation has ended, any window may show who stopped with it. */
	if (!signal->cusum.alarm)
		return signal->incident && !is_named;
	if (is_named && !harm_is_stall(signal->harm))
		return waited_ns >= ALERT_MAX_RETRY_NS;
	return waited_ns >= min_u64(age_ns / ALERT_RETRY_AGE_DIVISOR, ALERT_MAX_RETRY_NS);
}

static void test(struct detector *d, struct workload_signal *signal)
{
	const struct metrics *metrics = &signal->workload->metrics;
	uint64_t now_ns = d->window.end_ns;

	/* Where the causes of waiting are measured, there is nothing to infer. */
	if (isnan(metrics->signals[signal->harm]) ||
	    (signal->harm == HARM_WAIT && metrics->has_shares)) {
		/* A gap in the snapshots does not mean that the victim has fallen silent. */
		if (d->window.length_ns >= ALERT_SILENCE_NS && signal->measured_ns)
			signal->measured_ns = now_ns;
		return;
	}
	if (!signal->measured_ns)
		alert_resume(d, signal);
	else if (now_ns - d->window.length_ns - signal->measured_ns >= ALERT_SILENCE_NS)
		cusum_reset(&signal->cusum);
	signal->measured_ns = now_ns;
	test_and_learn(d, signal);

	if (has_become_normal(signal)) {
		cusum_accept_run(&signal->cusum);
		incident_close(d, signal->incident);
	} else if (signal->incident) {
		alert_close_if_over(d, signal);
	}
	if (attribution_is_due(signal, now_ns))
		DL_APPEND(d->due, signal);
}

bool degradation_test(struct detector *d, size_t step)
{
	struct workload *workload = step < d->ingest.n_rows ? d->ingest.rows[step].workload : NULL;

	if (workload && !workload->entry)
		settle_slowdown(d, workload);
	else if (workload && workload->ran_ns == d->window.end_ns)
		for (enum harm harm = 0; harm < N_HARMS; harm++)
			test(d, &workload->signals[harm]);
	return step < d->ingest.n_rows;
}

static int compare_turns(const struct workload_signal *a, const struct workload_signal *b)
{
	return a->workload->turn_ns > b->workload->turn_ns;
}

/* A quota needs no search for a cause. A search that exceeds the budget is left to later. */
static void begin_attribution(struct detector *d, struct workload_signal *signal)
{
	const struct cusum_run *run = &signal->cusum.run;

	if (quota_explains(signal->harm, run->level - signal->norm.mean,
			   throttling_total(run->throttling))) {
		alert_apply_verdict(d, signal, &(struct verdict){ verdict_quota_cause(run) });
	} else if (signal->norm.age_s > 0 && d->neighbour_budget >= 0) {
		d->neighbour_budget -= (int64_t)d->workloads.n_workloads;
		signal->workload->turn_ns = d->window.end_ns;
		attribution_begin(&d->attribution, &d->workloads, signal,
				  workload_activity_for(signal->workload, signal->harm));
	}
}

static void end_attribution(struct detector *d, struct attribution *a)
{
	struct verdict verdict = verdict_decide(a);

	/* Prefetches and writes fill a cache too, and many a miss counter sees neither. */
	if (a->activity == ACTIVITY_MISSES && verdict.cause == CAUSE(UNKNOWN) && !verdict.undecided)
		attribution_begin(a, &d->workloads, a->signal, ACTIVITY_CPUS);
	else
		alert_apply_verdict(d, TAKE_PTR(a->signal), &verdict);
}

bool degradation_attribute(struct detector *d, size_t step)
{
	if (step == 0) {
		DL_SORT(d->due, compare_turns);
		d->neighbour_budget = (int64_t)(d->window.seconds * ATTRIBUTION_NEIGHBOURS_PER_S);
	}
	if (!d->attribution.signal && !d->due)
		return false;
	if (!d->attribution.signal)
		begin_attribution(d, TAKE(d->due, d->due->next));
	else if (!attribution_step(&d->attribution))
		end_attribution(d, &d->attribution);
	return true;
}
