/* SPDX-License-Identifier: MIT */
/* Chooses a signal's baseline, feeds its CUSUM, and keeps its incident from flapping. */
#include "lib/detector/degradation.h"

#include <math.h>

#include "lib/detector/fleet.h"
#include "lib/detector/incident_log.h"

/* Scales a duration for intervals of under a second, at which each window counts as a second. */
static uint64_t scaled_ns(const struct degradation_context *context, uint64_t ns)
{
	uint64_t windows = max_u64(context->workloads->axis.window, 1);

	return ns / NS_PER_S * min_u64(context->window->observed_ns / windows, NS_PER_S);
}

static float reportable_excess(enum harm harm, const struct baseline *baseline)
{
	return fmaxf(cusum_scale(harm, baseline) * harm_rules[harm].reportable_excess,
		     ALERT_MIN_SIGMAS * baseline->deviation);
}

/* The fleet's norms are of the ratio itself, but the signal is its logarithm. */
static struct baseline baseline_of_fleet(const struct fleet_norm *norm)
{
	double deviation =
		log1p(ALERT_MIN_SIGMAS * norm->deviation / norm->mean) / ALERT_MIN_SIGMAS;

	return (struct baseline){ (float)log(norm->mean),
				  (float)fmax(deviation, FLEET_MIN_DEVIATION), INFINITY };
}

/* Uses the workload's own baseline, unless the fleet's shows that it was learned while degraded. */
static struct incident_finding finding_of(const struct degradation_context *context,
					  const struct workload *workload, enum harm harm)
{
	const struct cusum *cusum = &workload->signals[harm].cusum;
	struct incident_finding finding = { cusum->run.level, cusum->run.cpus, cusum->baseline };
	const struct fleet_norm *norm = NULL;

	/* Waiting on a quota is degradation even for a workload that has never been free of it. */
	if (!finding.baseline.age_s)
		finding.baseline.deviation = harm_rules[harm].min_deviation;
	else if (harm == HARM_EFFICIENCY && context->fleet)
		norm = fleet_find(context->fleet, workload->job, context->job_norms->cpu_model);
	if (norm) {
		struct baseline fleet = baseline_of_fleet(norm);

		finding.from_fleet =
			cusum->baseline.mean - fleet.mean >= reportable_excess(harm, &fleet);
		if (finding.from_fleet)
			finding.baseline = fleet;
	}
	return finding;
}

static bool has_cause(const struct workload_signal *signal, Cgperf__V1__Incident__Cause cause)
{
	return signal->incident && signal->incident->message->cause == cause;
}

void degradation_close_incident(const struct degradation_context *context,
				struct workload_signal *signal)
{
	if (!signal->incident)
		return;
	if (has_cause(signal, VERDICT_CAUSE(NEIGHBOUR)) ||
	    has_cause(signal, VERDICT_CAUSE(OUTSIDE_LOAD)))
		signal->explained_ns = signal->cusum.run.end_ns;
	announcer_close(context->announcer, &signal->incident->announcement);
	incident_free(TAKE_PTR(signal->incident));
}

static struct phases *phases_of(const struct degradation_context *context,
				struct workload *workload)
{
	return job_norms_phases(context->job_norms, workload->job) ?: &workload->phases;
}

/* Takes a phase of the workload's own out of its series, so that no neighbour is matched to it. */
static void note_phase(const struct degradation_context *context, struct workload *workload,
		       uint64_t from_ns, uint64_t to_ns, float level)
{
	const struct baseline *baseline = &workload->signals[HARM_EFFICIENCY].cusum.baseline;

	series_erase(&workload->series, &context->workloads->axis, SERIES_COST, from_ns, to_ns);
	workload->has_phases |=
		fabsf(level - baseline->mean) >= reportable_excess(HARM_EFFICIENCY, baseline);
}

/* Learns the latest slowdown as a phase, unless it may have been the doing of others. */
static void settle_slowdown(const struct degradation_context *context, struct workload *workload)
{
	struct workload_signal *signal = &workload->signals[HARM_EFFICIENCY];
	const struct cusum_run *run = &signal->cusum.run;

	if (TAKE(signal->is_own_phase, false)) {
		phases_learn(phases_of(context, workload), &workload->slowdown);
		note_phase(context, workload, run->start_ns, run->end_ns, run->level);
		workload->own_phase_ns = run->end_ns;
	}
	if (workload->slowdown.known_ns || workload->slowdown.novel_windows)
		workload->slowdown = (struct phases_histogram){};
}

static void follow_phases(const struct degradation_context *context, struct workload *workload,
			  float value, float seconds)
{
	const struct workload_signal *signal = &workload->signals[HARM_EFFICIENCY];
	const struct cusum *cusum = &signal->cusum;
	const struct metrics_window *window = context->window;
	struct phases *known = phases_of(context, workload);
	bool is_slow = cusum->pending.end_ns == window->end_ns;

	/* An incident may yet get a suspect until it closes, or until the next run begins. */
	if (is_slow ? cusum->pending.windows == 1 : !cusum->statistic && !signal->incident)
		settle_slowdown(context, workload);
	if (is_slow)
		phases_histogram_add(&workload->slowdown, known, value, window->length_ns);
	phases_age(known, window->end_ns, seconds);

	/* In a fast phase, a slowdown would not show. One window is no phase, though. */
	if (cusum->baseline.age_s &&
	    value < cusum->baseline.mean - 2 * cusum_reference(HARM_EFFICIENCY, &cusum->baseline))
		note_phase(context, workload, window->end_ns - window->length_ns, window->end_ns,
			   cusum->low_windows ? fmaxf(value, cusum->low_mean) :
						cusum->baseline.mean);
}

static void test_and_learn(const struct degradation_context *context, struct workload *workload,
			   enum harm harm)
{
	const struct metrics *metrics = &workload->metrics;
	struct workload_signal *signal = &workload->signals[harm];
	struct cusum *cusum = &signal->cusum;
	float value = metrics->signals[harm],
	      seconds = (float)context->window->length_ns / NS_PER_S;
	const struct baseline *of_job;
	struct baseline baseline;
	bool throttled;

	if (!cusum->baseline.age_s &&
	    (of_job = job_norms_find(context->job_norms, workload->job, harm))) {
		cusum->baseline = *of_job;
		cusum->windows = BASELINE_INHERITED_WINDOWS;
	}
	cusum->baseline.cpus = metrics->cpus;
	baseline = finding_of(context, workload, harm).baseline;
	throttled = attribution_quota_explains(harm, value - baseline.mean,
					       metrics->throttling[harm].own +
						       metrics->throttling[harm].ancestor);
	if (cusum->baseline.age_s || throttled)
		cusum_test(cusum, harm, &baseline, metrics, context->window);
	else
		cusum_reset(cusum);
	if (harm == HARM_EFFICIENCY)
		follow_phases(context, workload, value, seconds);
	if (throttled && value - baseline.mean > cusum_reference(harm, &baseline))
		return;

	cusum_learn(cusum, harm, value, seconds, signal->incident);
	if (cusum->baseline.age_s && !cusum->alarm && !signal->incident &&
	    !finding_of(context, workload, harm).from_fleet)
		job_norms_learn(context->job_norms, workload->job, workload->tenant, harm,
				&cusum->baseline, seconds);
}

/* Returns how long the latest run has lasted, less what known phases account for. */
static uint64_t lasted_ns_of(const struct workload *workload, enum harm harm)
{
	const struct cusum_run *run = &workload->signals[harm].cusum.run;

	return harm == HARM_EFFICIENCY ? workload->slowdown.novel_ns : run->end_ns - run->start_ns;
}

static bool has_become_normal(const struct workload *workload, enum harm harm)
{
	const struct workload_signal *signal = &workload->signals[harm];
	uint64_t lasted_ns = lasted_ns_of(workload, harm);

	if (!signal->cusum.alarm || !signal->cusum.baseline.age_s)
		return false;
	if (!signal->incident)
		return lasted_ns >= ALERT_ACCEPT_UNREPORTED_NS &&
		       signal->cusum.run.windows >= ALERT_ACCEPT_MIN_WINDOWS;
	if (signal->incident->finding.from_fleet)
		return false;
	return (has_cause(signal, VERDICT_CAUSE(OWN_LOAD)) &&
		lasted_ns >= ALERT_ACCEPT_OWN_LOAD_NS) ||
	       (has_cause(signal, VERDICT_CAUSE(UNKNOWN)) && lasted_ns >= ALERT_ACCEPT_UNKNOWN_NS);
}

static bool is_over(const struct degradation_context *context, const struct workload *workload,
		    enum harm harm)
{
	const struct workload_signal *signal = &workload->signals[harm];

	if (signal->cusum.statistic)
		return signal->cusum.alarm && workload_is_in_known_phase(workload, harm) &&
		       has_cause(signal, VERDICT_CAUSE(UNKNOWN)) &&
		       !signal->incident->finding.from_fleet;
	return context->window->end_ns - signal->cusum.run.end_ns >=
	       scaled_ns(context, ALERT_IN_CONTROL_NS);
}

static bool attribution_is_due(const struct workload_signal *signal, enum harm harm,
			       uint64_t now_ns)
{
	uint64_t age_ns = now_ns - signal->cusum.run.start_ns;
	uint64_t waited_ns = now_ns - signal->attributed_ns;
	bool is_named = has_cause(signal, VERDICT_CAUSE(NEIGHBOUR));

	/* Just after a degradation has ended, any window may show who stopped with it. */
	if (!signal->cusum.alarm)
		return signal->incident && !is_named;
	if (is_named && !harm_rules[harm].knows_sharing)
		return waited_ns >= ALERT_MAX_RETRY_NS;
	return waited_ns >= min_u64(age_ns / ALERT_RETRY_AGE_DIVISOR, ALERT_MAX_RETRY_NS);
}

bool degradation_test(const struct degradation_context *context, struct workload *workload,
		      enum harm harm, struct baseline *ret)
{
	uint64_t now_ns = context->window->end_ns, length_ns = context->window->length_ns;
	struct workload_signal *signal = &workload->signals[harm];
	const struct cusum_run *run = &signal->cusum.run;

	/* Where the causes of waiting are measured, there is nothing to infer. */
	if (!workload->entry || workload->ran_ns != now_ns ||
	    isnan(workload->metrics.signals[harm]) ||
	    (harm == HARM_WAIT && workload->metrics.has_shares)) {
		/* A gap in the snapshots does not mean that the victim has fallen silent. */
		if (length_ns >= ALERT_SILENCE_NS && workload->ran_ns == now_ns)
			signal->measured_ns = now_ns;
		if (!workload->entry || now_ns - signal->measured_ns >= ALERT_SILENCE_NS)
			degradation_close_incident(context, signal);
		if (!workload->entry && harm == HARM_EFFICIENCY)
			settle_slowdown(context, workload);
		return false;
	}
	if (now_ns - length_ns - signal->measured_ns >= ALERT_SILENCE_NS)
		cusum_reset(&signal->cusum);
	signal->measured_ns = now_ns;
	test_and_learn(context, workload, harm);

	if (has_become_normal(workload, harm)) {
		cusum_accept_run(&signal->cusum);
		degradation_close_incident(context, signal);
	} else if (signal->incident && is_over(context, workload, harm)) {
		degradation_close_incident(context, signal);
	}
	if (!attribution_is_due(signal, harm, now_ns))
		return false;

	*ret = finding_of(context, workload, harm).baseline;
	if (!attribution_quota_explains(harm, run->level - ret->mean,
					run->throttling.own + run->throttling.ancestor))
		return ret->age_s > 0;
	degradation_apply_verdict(context, workload, harm,
				  &(struct verdict){ .cause = verdict_quota_cause(run) });
	return false;
}

static bool is_specific(Cgperf__V1__Incident__Cause cause)
{
	return cause != VERDICT_CAUSE(UNKNOWN) && cause != VERDICT_CAUSE(OWN_LOAD);
}

/* A refault is a stall of both kinds. It is the disk's only if something has slowed the disk. */
static bool is_other_stall(const struct workload *workload, enum harm harm,
			   const struct verdict *verdict)
{
	const struct workload_signal *io = &workload->signals[HARM_IO];
	const struct cusum *memory = &workload->signals[HARM_MEMORY].cusum;

	if (harm == HARM_MEMORY)
		return !verdict->n_suspects && io->incident &&
		       is_specific(io->incident->message->cause);
	return harm == HARM_IO && !is_specific(verdict->cause) && memory->alarm &&
	       io->cusum.run.level - io->cusum.baseline.mean <=
		       REFAULT_MAX_IO_RATIO * (memory->run.level - memory->baseline.mean);
}

static bool is_reportable(const struct degradation_context *context,
			  const struct workload *workload, enum harm harm,
			  const struct incident_finding *finding, const struct verdict *verdict)
{
	const struct cusum *cusum = &workload->signals[harm].cusum;
	float normal = finding->baseline.mean;

	if (verdict->cause == VERDICT_CAUSE(NEIGHBOUR))
		return true;
	if (workload_is_in_known_phase(workload, harm) ||
	    lasted_ns_of(workload, harm) < scaled_ns(context, harm_rules[harm].reportable_ns) ||
	    cusum->run.strong_ns < scaled_ns(context, harm_rules[harm].reportable_strong_ns))
		return false;
	if (verdict->undecided || verdict->cause == VERDICT_CAUSE(OUTSIDE_LOAD))
		return true;

	/* A return to a level that was once the baseline is probably a phase of the workload. */
	if (cusum->has_ceiling && !finding->from_fleet && !is_specific(verdict->cause))
		normal = fmaxf(normal, cusum->ceiling);
	return finding->level - normal >= reportable_excess(harm, &finding->baseline);
}

/* A cap is an experiment: a suspect that is throttled is cleared if the victim is no better. */
static bool is_still_suspected(const struct degradation_context *context,
			       const struct workload_signal *signal)
{
	const struct incident_record *incident = signal->incident;
	const struct workload_entry *entry =
		workload_table_find(context->workloads, incident->message->suspects[0]->id);
	const struct workload *suspect = entry ? entry->workload : NULL;
	const float *latest = signal->cusum.run.latest;
	float excess = fminf(latest[0], latest[1]) - incident->finding.baseline.mean;
	float still_active =
		incident->suspect_usual + ALERT_STILL_ACTIVE_SHARE * incident->suspect_rise;
	uint64_t now_ns = context->window->end_ns;

	/* Memory is held in sleep too, for longer than a workload is kept. */
	if (entry && incident->activity == ACTIVITY_GROWTH)
		return (float)entry->previous.totals[METRICS_MEMORY] > still_active;
	if (!suspect || suspect->ran_ns != now_ns)
		return false;
	if (suspect->throttled_ns && now_ns - suspect->throttled_ns < ALERT_VERDICT_NS &&
	    excess < ALERT_CAP_HELPED_SHARE * incident->excess)
		return true;
	return workload_activity(suspect, incident->activity) > still_active;
}

static bool is_same_verdict(const Cgperf__V1__Incident *message, const struct verdict *verdict)
{
	return message->cause == verdict->cause &&
	       (!verdict->n_suspects ||
		streq(message->suspects[0]->id, verdict->suspects[0].candidate->workload->id));
}

/* Of two that start together, one may take a window longer to show. */
static bool adds_suspects(const Cgperf__V1__Incident *message, const struct verdict *verdict)
{
	size_t kept = 0;

	for (size_t i = 0; i < message->n_suspects; i++)
		for (size_t j = 0; j < verdict->n_suspects; j++)
			kept += streq(message->suspects[i]->id,
				      verdict->suspects[j].candidate->workload->id);
	return kept == message->n_suspects && kept < verdict->n_suspects;
}

/*
 * A verdict stands until there is a better one, since the windows in control that it rested on
 * age out of the series. A cap also hands the suspect's CPU to others, who then only seem to fit.
 */
static bool replaces_verdict(const struct degradation_context *context,
			     struct workload_signal *signal, enum harm harm,
			     const struct verdict *verdict)
{
	struct incident_record *incident = signal->incident;
	bool has_suspect = incident->message->n_suspects > 0;
	uint64_t now_ns = context->window->end_ns;

	if (harm_rules[harm].knows_sharing && adds_suspects(incident->message, verdict))
		return true;
	if (is_same_verdict(incident->message, verdict) ||
	    (has_suspect && is_still_suspected(context, signal))) {
		incident->confirmed_ns = now_ns;
		return false;
	}
	if (verdict->cause == VERDICT_CAUSE(NEIGHBOUR))
		return !has_suspect || now_ns - incident->announcement.sent_ns >= ALERT_VERDICT_NS;
	if (verdict->cause == VERDICT_CAUSE(UNKNOWN) &&
	    has_cause(signal, VERDICT_CAUSE(OUTSIDE_LOAD)))
		return false;

	/* Degradation that ends with its cause is no reason to doubt that cause. */
	return signal->cusum.run.end_ns == now_ns &&
	       now_ns - incident->confirmed_ns >= ALERT_VERDICT_NS;
}

/* Marks the suspects that a limit on what does this harm is holding back already. */
static void note_limits(const struct degradation_context *context, Cgperf__V1__Incident *message,
			enum harm harm)
{
	for (size_t i = 0; i < message->n_suspects; i++) {
		Cgperf__V1__Suspect *suspect = message->suspects[i];
		const struct workload_entry *entry =
			workload_table_find(context->workloads, suspect->id);
		const struct workload *workload = entry ? entry->workload : NULL;

		suspect->has_at_limit = suspect->at_limit =
			workload && workload->metrics.throttling[harm].own > 0;
	}
}

void degradation_apply_verdict(const struct degradation_context *context, struct workload *workload,
			       enum harm harm, const struct verdict *verdict)
{
	struct incident_finding finding = finding_of(context, workload, harm);
	struct workload_signal *signal = &workload->signals[harm];
	bool opens = !signal->incident, has_new_cause = true;
	uint64_t now_ns = context->window->end_ns;

	signal->attributed_ns = now_ns;

	/* After the run a neighbour soon ceases to fit it, which does not clear that neighbour. */
	signal->is_own_phase = (signal->cusum.run.end_ns == now_ns || signal->is_own_phase) &&
			       !verdict->undecided && !is_specific(verdict->cause) &&
			       !finding.from_fleet &&
			       !(signal->incident && is_specific(signal->incident->message->cause));
	if (opens) {
		if (!is_reportable(context, workload, harm, &finding, verdict) ||
		    is_other_stall(workload, harm, verdict))
			return;
		signal->incident = incident_new(workload, harm, context->window);
	} else if (!replaces_verdict(context, signal, harm, verdict)) {
		float change = incident_slowdown(&finding, harm) /
			       incident_slowdown(&signal->incident->finding, harm);

		if (now_ns - signal->incident->announcement.sent_ns < ALERT_PROGRESS_NS ||
		    fabsf(logf(change)) < logf(ALERT_MIN_SLOWDOWN_RATIO))
			return;
		has_new_cause = false;
	}

	signal->incident->finding = finding;
	incident_set_figures(signal->incident->message, &finding, harm);
	PROTO_SET(signal->incident->message->evidence, windows,
		  verdict->windows ?: signal->cusum.run.windows);
	if (has_new_cause) {
		incident_set_verdict(signal->incident, verdict);
		signal->incident->confirmed_ns = now_ns;
	}
	note_limits(context, signal->incident->message, harm);
	announcer_send(context->announcer, &signal->incident->announcement,
		       signal->incident->message, has_new_cause);
}

/*
 * A run's level is slow to follow, so that no spike sets it. These figures are of its last windows.
 */
void degradation_refresh(const struct degradation_context *context, struct workload *workload,
			 enum harm harm)
{
	const struct workload_signal *signal = &workload->signals[harm];
	struct incident_record *incident = signal->incident;
	const struct cusum_run *run = &signal->cusum.pending;
	uint64_t now_ns = context->window->end_ns;
	struct incident_finding finding;
	Cgperf__V1__Incident message;

	if (!incident || incident->announcement.sent_ns == now_ns ||
	    signal->measured_ns != now_ns || isnan(workload->metrics.signals[harm]))
		return;
	message = *incident->message;
	finding = finding_of(context, workload, harm);
	finding.level = workload->metrics.signals[harm];
	finding.cpus = workload->metrics.cpus;
	if (now_ns - run->end_ns > context->window->length_ns)
		PROTO_SET(&message, eased, true);
	else if (run->windows > 1)
		finding.level = (run->latest[0] + run->latest[1]) / 2;
	incident_set_figures(&message, &finding, harm);
	note_limits(context, &message, harm);
	announcer_refresh(context->announcer, &incident->announcement, &message);
}
