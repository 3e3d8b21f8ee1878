/* SPDX-License-Identifier: MIT */
/* Decides when an inferred incident opens, changes and closes, so that it does not flap. */
#include <math.h>

#include "lib/detector/stages.h"

/* A victim has a workload from its second window on, and a trusted signal a few windows later. */
#define MIN_RESUMPTION_WINDOWS 5

/* Scales a duration for intervals of under a second, at which each window counts as a second. */
static uint64_t scaled_ns(const struct detector *d, uint64_t ns)
{
	uint64_t windows = max_u64(d->workloads.axis.window, 1);

	return ns / NS_PER_S * min_u64(d->window.observed_ns / windows, NS_PER_S);
}

static bool is_specific(Cgperf__V1__Incident__Cause cause)
{
	return cause && cause != CAUSE(UNKNOWN) && cause != CAUSE(OWN_LOAD);
}

/* A refault is a stall of both kinds. It is the disk's only if something has slowed the disk. */
static bool is_other_stall(const struct workload_signal *signal, const struct verdict *verdict)
{
	const struct cusum *memory = &signal->workload->signals[HARM_MEMORY].cusum;

	if (signal->harm == HARM_MEMORY)
		return !verdict->n_suspects &&
		       is_specific(alert_cause(&signal->workload->signals[HARM_IO]));
	return signal->harm == HARM_IO && !is_specific(verdict->cause) && memory->alarm &&
	       signal->cusum.run.level - signal->norm.mean <=
		       REFAULT_MAX_IO_RATIO * (memory->run.level - memory->baseline.mean);
}

static bool is_reportable(const struct detector *d, const struct workload_signal *signal,
			  const struct verdict *verdict)
{
	bool is_stall = harm_is_stall(signal->harm);
	const struct cusum *cusum = &signal->cusum;
	float normal = signal->norm.mean;

	if (verdict->cause == CAUSE(NEIGHBOUR))
		return true;
	if (workload_is_in_known_phase(signal->workload, signal->harm) ||
	    is_other_stall(signal, verdict) ||
	    workload_degraded_ns(signal) <
		    scaled_ns(d, is_stall ? ALERT_MIN_STALL_DURATION_NS : ALERT_MIN_DURATION_NS) ||
	    (is_stall && cusum->run.strong_ns < scaled_ns(d, ALERT_MIN_STRONG_STALL_NS)))
		return false;
	if (verdict->undecided || verdict->cause == CAUSE(OUTSIDE_LOAD))
		return true;

	/* A return to a level that was once the baseline is probably a phase of the workload. */
	if (cusum->has_ceiling && !signal->from_fleet && !is_specific(verdict->cause))
		normal = fmaxf(normal, cusum->ceiling);
	return cusum->run.level - normal >= cusum_reportable(signal->harm, &signal->norm);
}

/* A cap is an experiment: a suspect that is throttled is cleared if the victim is no better. */
static bool is_still_suspected(const struct detector *d, const struct workload_signal *signal)
{
	const Cgperf__State__Inference *then = &signal->incident->inference;
	const struct workload_entry *entry =
		workload_table_find(&d->workloads, signal->incident->sent->suspects[0]->id);
	const struct workload *suspect = entry ? entry->workload : NULL;
	const float *latest = signal->cusum.run.latest;
	float still_active = then->suspect_usual + ALERT_STILL_ACTIVE_SHARE * then->suspect_rise;

	/* Memory is held in sleep too, for longer than a workload is kept. */
	if (entry && then->activity == ACTIVITY_GROWTH)
		return (float)entry->previous.totals[METRICS_MEMORY] > still_active;
	if (!suspect || suspect->ran_ns != d->window.end_ns)
		return false;
	if (throttling_total(suspect->metrics.throttling[HARM_WAIT]) >= WORKLOAD_BUSY_CPUS &&
	    fminf(latest[0], latest[1]) - signal->norm.mean < ALERT_CAP_HELPED_SHARE * then->excess)
		return true;
	return metrics_activity(&suspect->metrics, then->activity) > still_active;
}

/*
 * A verdict stands until there is a better one, since the windows in control that it rested on
 * age out of the series. A cap also hands the suspect's CPU to others, who then only seem to fit.
 */
static bool replaces_verdict(const struct detector *d, const struct workload_signal *signal,
			     const Cgperf__V1__Incident *now)
{
	struct incident *incident = signal->incident;
	const Cgperf__V1__Incident *sent = incident->sent;
	uint64_t now_ns = d->window.end_ns;

	/* Of two that start together, one may take a window longer to show. */
	if (harm_is_stall(signal->harm) && now->n_suspects > sent->n_suspects &&
	    incident_names(now, sent->suspects, sent->n_suspects))
		return true;
	if (sent->n_suspects ?
		    (now->n_suspects && streq(now->suspects[0]->id, sent->suspects[0]->id)) ||
			    is_still_suspected(d, signal) :
		    now->cause == sent->cause) {
		incident->confirmed_ns = now_ns;
		return false;
	}
	if (now->n_suspects)
		return !sent->n_suspects || now_ns - incident->sent_ns >= ALERT_VERDICT_NS;
	if (now->cause == CAUSE(UNKNOWN) && sent->cause == CAUSE(OUTSIDE_LOAD))
		return false;

	/* Degradation that ends with its cause is no reason to doubt that cause. */
	return signal->cusum.run.end_ns == now_ns &&
	       now_ns - incident->confirmed_ns >= ALERT_VERDICT_NS;
}

/* Also marks the suspects that a limit on what does this harm is holding back already. */
static void set_figures(const struct detector *d, const struct workload_signal *signal, float level,
			float cpus, Cgperf__V1__Incident *message)
{
	float running = fminf(fmaxf(cpus, SLOWDOWN_MIN_CPUS), SLOWDOWN_MAX_CPUS);
	bool is_ratio = signal->harm == HARM_EFFICIENCY;
	float observed = is_ratio ? expf(level) : level;
	float norm = is_ratio ? expf(signal->norm.mean) : fmaxf(signal->norm.mean, 0);
	Cgperf__V1__Evidence *evidence = message->evidence;

	PROTO_SET(message, slowdown,
		  incident_rounded(is_ratio ? observed / norm :
					      (running + observed) / (running + norm)));
	PROTO_SET(evidence, observed, incident_rounded(observed));
	if (!is_ratio)
		PROTO_SET(evidence, running, incident_rounded(running));
	if (signal->norm.age_s > 0) {
		PROTO_SET(evidence, norm, incident_rounded(norm));
		PROTO_SET(evidence, norm_source,
			  signal->from_fleet ? CGPERF__V1__EVIDENCE__SOURCE__FLEET :
					       CGPERF__V1__EVIDENCE__SOURCE__HOST);
	}
	for (size_t i = 0; i < message->n_suspects; i++) {
		Cgperf__V1__Suspect *suspect = message->suspects[i];
		const struct workload *workload =
			workload_table_workload(&d->workloads, suspect->id);

		suspect->has_at_limit = suspect->at_limit =
			workload && workload->metrics.throttling[signal->harm].own > 0;
	}
}

static const char *measure_of(const struct detector *d, const struct workload_signal *signal)
{
	if (signal->incident)
		return signal->incident->sent->evidence->measure;
	if (signal->harm == HARM_MEMORY && signal->workload->refaults.stands_in)
		return REFAULT_MEASURE;
	return harm_rules[signal->harm].measure ?: d->measure.label;
}

static Cgperf__State__Baseline saved_baseline(const struct baseline *baseline)
{
	return (Cgperf__State__Baseline){ PROTOBUF_C_MESSAGE_INIT(
						  &cgperf__state__baseline__descriptor),
					  baseline->mean, baseline->deviation, baseline->age_s };
}

/* Keeps what a new verdict rests on, for doubting it later and for a later detector. */
static void note_verdict(const struct detector *d, struct workload_signal *signal,
			 const struct verdict *verdict)
{
	const struct attribution_candidate *first = verdict->suspects[0].candidate;
	struct incident *incident = signal->incident;

	incident->signal = signal;
	incident->confirmed_ns = d->window.end_ns;
	incident->own = saved_baseline(&signal->cusum.baseline);
	incident->used = saved_baseline(&signal->norm);
	incident->inference = (Cgperf__State__Inference){
		PROTOBUF_C_MESSAGE_INIT(&cgperf__state__inference__descriptor),
		.own = &incident->own,
		.used = &incident->used,
		.from_fleet = signal->from_fleet,
		.level = signal->cusum.run.level,
		.cpus = signal->cusum.run.cpus,
		.excess = signal->cusum.run.level - signal->norm.mean,
		.activity = verdict->activity,
		.suspect_usual = first ? first->usual : 0,
		.suspect_rise = first ? first->rise : 0,
	};
}

void alert_apply_verdict(struct detector *d, struct workload_signal *signal,
			 const struct verdict *verdict)
{
	const struct cusum_run *run = &signal->cusum.run;
	struct incident *incident = signal->incident;
	struct incident_draft draft;
	bool is_new;

	signal->attributed_ns = d->window.end_ns;

	/* After the run a neighbour soon ceases to fit it, which does not clear that neighbour. */
	signal->is_own_phase = (run->end_ns == d->window.end_ns || signal->is_own_phase) &&
			       !verdict->undecided && !is_specific(verdict->cause) &&
			       !signal->from_fleet && !is_specific(alert_cause(signal));
	if (!incident && !is_reportable(d, signal, verdict))
		return;

	incident_draft_init(&draft, &signal->workload->who, harm_rules[signal->harm].name,
			    verdict->cause, measure_of(d, signal));
	for (const struct verdict_suspect *each = verdict->suspects;
	     each < verdict->suspects + verdict->n_suspects; each++)
		incident_draft_add_suspect(&draft, &each->candidate->workload->who, each->score);
	is_new = !incident || replaces_verdict(d, signal, &draft.message);
	if (!is_new)
		incident_draft_copy(&draft, incident->sent);
	set_figures(d, signal, run->level, run->cpus, &draft.message);
	PROTO_SET(&draft.evidence, windows, verdict->windows ?: run->windows);

	if (!incident)
		signal->incident =
			incident_open(d, &draft.message, d->window.end_ns - run->start_ns);
	else if (is_new || incident_has_changed(d, incident, draft.message.slowdown))
		incident_update(d, incident, &draft.message, is_new);
	if (is_new)
		note_verdict(d, signal, verdict);
}

void alert_close_if_over(struct detector *d, struct workload_signal *signal)
{
	const struct cusum *cusum = &signal->cusum;

	if (cusum->statistic ?
		    cusum->alarm && workload_is_in_known_phase(signal->workload, signal->harm) &&
			    alert_cause(signal) == CAUSE(UNKNOWN) && !signal->from_fleet :
		    d->window.end_ns - cusum->run.end_ns >= scaled_ns(d, ALERT_IN_CONTROL_NS))
		incident_close(d, signal->incident);
}

/*
 * The victim gets its old baseline back, since it would otherwise learn the harm as its norm. The
 * harm is taken to have lasted until now, so the incident closes only as late as ever.
 */
void alert_resume(struct detector *d, struct workload_signal *signal)
{
	const struct identity *who = &signal->workload->who;
	struct incident *incident = incident_find(d, harm_rules[signal->harm].name, who->id);
	const Cgperf__State__Inference *then;

	if (!incident || incident->signal || incident->sent->victim_cgroup_id != who->cgroup_id ||
	    (signal->harm == HARM_EFFICIENCY &&
	     !streq(incident->sent->evidence->measure, d->measure.label)))
		return;
	then = &incident->inference;
	signal->cusum = (struct cusum){
		.baseline = { then->own->mean, then->own->deviation, then->own->age_s },
		.windows = then->own->age_s ? BASELINE_INHERITED_WINDOWS : 0,
		.run = { .windows = 1,
			 .start_ns = d->window.end_ns - d->window.length_ns,
			 .end_ns = d->window.end_ns,
			 .level = then->level,
			 .cpus = then->cpus,
			 .latest = { then->level, then->level } },
	};
	signal->incident = incident;
	incident->signal = signal;
	incident->confirmed_ns = incident->sent_ns = d->window.end_ns;
}

/* A run's level is slow to follow, so that no spike sets it. These figures are of its end. */
static void refresh(const struct detector *d, const struct workload_signal *signal)
{
	const struct metrics *metrics = &signal->workload->metrics;
	const struct cusum_run *run = &signal->cusum.pending;
	float level = metrics->signals[signal->harm];
	struct incident_draft draft;

	if (isnan(level))
		return;
	incident_draft_copy(&draft, signal->incident->sent);
	if (d->window.end_ns - run->end_ns > d->window.length_ns)
		PROTO_SET(&draft.message, eased, true);
	else if (run->windows > 1)
		level = (run->latest[0] + run->latest[1]) / 2;
	set_figures(d, signal, level, metrics->cpus, &draft.message);
	incident_refresh(d, signal->incident, &draft.message);
}

void alert_review(struct detector *d, struct incident *incident)
{
	const struct workload_signal *signal = incident->signal;
	uint64_t now_ns = d->window.end_ns;

	if (signal ? !signal->workload->entry || now_ns - signal->measured_ns >= ALERT_SILENCE_NS :
		     d->workloads.axis.window >= MIN_RESUMPTION_WINDOWS &&
			     d->window.observed_ns >= scaled_ns(d, ALERT_IN_CONTROL_NS))
		incident_close(d, incident);
	else if (signal && signal->measured_ns == now_ns && incident->sent_ns != now_ns)
		refresh(d, signal);
}
