/* SPDX-License-Identifier: MIT */
#include "lib/detector/alerting.h"

#include <math.h>

#include "lib/detector/fleet.h"
#include "lib/util/clock.h"

#define MINUTE_NS (60 * NS_PER_S)

/* An incident closes once its victim has been well, or not measured, for this long. */
#define CALM_NS (30 * NS_PER_S)
#define SILENCE_NS (3 * MINUTE_NS)

/* Harm for which nobody is named is reported only if it is this large and lasts this long. */
#define NOTABLE_SLOWDOWN 1.2f
#define NOTABLE_WAIT 0.1f
#define NOTABLE_DEVIATIONS 3
#define NOTABLE_NS (30 * NS_PER_S)

/* The least time between two verdicts, and between two words on the size of the harm. */
#define VERDICT_NS MINUTE_NS
#define PROGRESS_NS (5 * MINUTE_NS)

/* When a rise becomes normal: one not worth reporting, one from own load, one with no cause. */
#define ACCEPT_SLIGHT_NS (10 * MINUTE_NS)
#define ACCEPT_OWN_LOAD_NS (60 * MINUTE_NS)
#define ACCEPT_UNKNOWN_NS (24 * 60 * MINUTE_NS)

/* At intervals of under a second, each window counts as a second. */
static uint64_t paced(const struct scene *scene, uint64_t ns)
{
	uint64_t interval_ns = scene->window.watched_ns / max_u64(scene->timeline.window, 1);

	return ns / NS_PER_S * min_u64(interval_ns, NS_PER_S);
}

static float notable_excess(enum harm harm, const struct norm *norm)
{
	return fmaxf(harm == HARM_WAIT ? NOTABLE_WAIT : logf(NOTABLE_SLOWDOWN),
		     NOTABLE_DEVIATIONS * norm->deviation);
}

/* The container's own norm, unless the fleet's shows that it was learned under harm. */
static struct finding finding_of(const struct court *court, const struct dossier *dossier,
				 enum harm harm)
{
	const struct gauge *gauge = &dossier->watches[harm].gauge;
	struct finding finding = { gauge->run.level, gauge->norm, false, gauge->run.cpus };
	const struct fleet_norm *fleet = NULL;

	/* Waiting on a quota is harm even to one that has never been free of it. */
	if (!finding.norm.age_s)
		finding.norm.deviation = 0.01f;
	else if (harm == HARM_EFFICIENCY && court->fleet && dossier->identity.job)
		fleet = fleet_find(court->fleet, dossier->identity.job,
				   court->jobs.cpu_model ?: "");
	if (fleet && fleet->mean > 0) {
		struct norm norm = {
			.mean = (float)log(fleet->mean),
			.deviation = (float)fmax(
				log1p(NOTABLE_DEVIATIONS * fleet->deviation / fleet->mean) /
					NOTABLE_DEVIATIONS,
				0.02),
			.age_s = INFINITY,
		};

		finding.from_fleet = gauge->norm.mean - norm.mean >= notable_excess(harm, &norm);
		if (finding.from_fleet)
			finding.norm = norm;
	}
	return finding;
}

void watch_close(struct court *court, struct watch *watch)
{
	if (!watch->incident)
		return;
	if (watch->incident->cause == CAUSE(NEIGHBOUR) ||
	    watch->incident->cause == CAUSE(OUTSIDE_LOAD))
		watch->explained_ns = watch->gauge.run.end_ns;
	incident_send(watch->incident, CGPERF__V1__INCIDENT__STATE__CLOSED, &court->scene.window,
		      &court->outlet);
	incident_free(TAKE_PTR(watch->incident));
}

static int measure(struct court *court, struct dossier *dossier, enum harm harm)
{
	const struct window *window = &court->scene.window;
	const struct vitals *vitals = &dossier->vitals;
	struct watch *watch = &dossier->watches[harm];
	struct gauge *gauge = &watch->gauge;
	float value = vitals->measures[harm], seconds = (float)window->length_ns / NS_PER_S;
	const struct norm *shared;
	struct finding finding;
	bool throttled;

	if (!gauge->norm.age_s && (shared = jobs_find(&court->jobs, dossier->identity.job, harm)))
		gauge_inherit(gauge, shared);
	finding = finding_of(court, dossier, harm);
	throttled = harm_is_quota(harm, value - finding.norm.mean,
				  vitals->own_quota + vitals->ancestor_quota);
	watch->measured_ns = window->end_ns;
	if (gauge->norm.age_s || throttled)
		gauge_compare(gauge, harm, &finding.norm, vitals, window);
	else
		gauge_lower(gauge);
	if (throttled && value - finding.norm.mean > harm_threshold(harm, &finding.norm))
		return 0;

	gauge_learn(gauge, harm, value, seconds, watch->incident);
	if (!gauge->norm.age_s || gauge->raised || watch->incident ||
	    finding_of(court, dossier, harm).from_fleet)
		return 0;
	return jobs_learn(&court->jobs, dossier->identity.job, harm, &gauge->norm, seconds);
}

static bool has_become_normal(const struct watch *watch)
{
	const struct incident *incident = watch->incident;
	uint64_t lasted_ns = watch->gauge.run.end_ns - watch->gauge.run.start_ns;

	if (!watch->gauge.raised || !watch->gauge.norm.age_s)
		return false;
	if (!incident)
		return lasted_ns >= ACCEPT_SLIGHT_NS;
	if (incident->finding.from_fleet)
		return false;
	return (incident->cause == CAUSE(OWN_LOAD) && lasted_ns >= ACCEPT_OWN_LOAD_NS) ||
	       (incident->cause == CAUSE(UNKNOWN) && lasted_ns >= ACCEPT_UNKNOWN_NS);
}

/* Soon after harm starts or ends, every window may settle it. Later, few do. */
static bool is_due(const struct watch *watch, uint64_t now_ns)
{
	const struct run *run = &watch->gauge.run;
	uint64_t pause_ns = min_u64((now_ns - run->start_ns) / 8, CALM_NS);

	if (watch->incident && watch->incident->cause == CAUSE(NEIGHBOUR))
		return watch->gauge.raised && now_ns - watch->inquired_ns >= CALM_NS;
	if (!watch->gauge.raised)
		return watch->incident;
	return now_ns - watch->inquired_ns >= pause_ns;
}

int watch_update(struct court *court, struct dossier *dossier, enum harm harm, struct norm *ret)
{
	const struct window *window = &court->scene.window;
	struct watch *watch = &dossier->watches[harm];
	struct gauge *gauge = &watch->gauge;
	struct finding finding;
	int r;

	if (!dossier->member || dossier->ran_ns != window->end_ns ||
	    isnan(dossier->vitals.measures[harm])) {
		/* A gap in the snapshots is not the victim's silence. */
		if (window->length_ns >= SILENCE_NS && dossier->ran_ns == window->end_ns)
			watch->measured_ns = window->end_ns;
		if (!dossier->member || window->end_ns - watch->measured_ns >= SILENCE_NS)
			watch_close(court, watch);
		return 0;
	}
	if (window->end_ns - window->length_ns - watch->measured_ns >= SILENCE_NS)
		gauge_lower(gauge);
	r = measure(court, dossier, harm);
	if (r < 0)
		return r;

	if (has_become_normal(watch)) {
		gauge_accept(gauge);
		watch_close(court, watch);
	} else if (!gauge->alarm &&
		   window->end_ns - gauge->run.end_ns >= paced(&court->scene, CALM_NS)) {
		watch_close(court, watch);
	}
	if (!is_due(watch, window->end_ns))
		return 0;

	finding = finding_of(court, dossier, harm);
	if (harm_is_quota(harm, finding.level - finding.norm.mean,
			  gauge->run.own_quota + gauge->run.ancestor_quota)) {
		struct verdict verdict = {
			.cause = run_quota_cause(&gauge->run),
			.windows = gauge->run.windows,
		};

		return watch_conclude(court, dossier, harm, &verdict);
	}
	*ret = finding.norm;
	return finding.norm.age_s > 0;
}

static bool is_notable(const struct scene *scene, const struct gauge *gauge, enum harm harm,
		       const struct finding *finding, const struct verdict *verdict)
{
	float normal = finding->norm.mean;

	if (verdict->cause == CAUSE(NEIGHBOUR))
		return true;
	if (gauge->run.end_ns - gauge->run.start_ns < paced(scene, NOTABLE_NS))
		return false;
	if (verdict->undecided || verdict->cause == CAUSE(OUTSIDE_LOAD))
		return true;
	if (gauge->has_ceiling && !finding->from_fleet &&
	    (verdict->cause == CAUSE(UNKNOWN) || verdict->cause == CAUSE(OWN_LOAD)))
		normal = fmaxf(normal, gauge->ceiling);
	return finding->level - normal >= notable_excess(harm, &finding->norm);
}

/* A cap is an experiment: if the suspect is held back and the victim is no better, it failed. */
static bool has_eased(const struct watch *watch)
{
	const struct incident *incident = watch->incident;
	const float *latest = watch->gauge.run.latest;

	return fminf(latest[0], latest[1]) - incident->finding.norm.mean <
	       0.75f * incident->judged_excess;
}

/* Whether the first suspect is active, or is capped to some effect. */
static bool suspect_remains(const struct scene *scene, const struct watch *watch)
{
	const struct incident *incident = watch->incident;
	const struct suspect *suspect = &incident->suspects[0];
	const struct member *member = roster_find(&scene->roster, suspect->identity.id);
	const struct dossier *dossier = member ? member->dossier : NULL;
	float activity;

	if (!dossier || dossier->ran_ns != scene->window.end_ns)
		return false;
	if (dossier->throttled_ns && scene->window.end_ns - dossier->throttled_ns < VERDICT_NS &&
	    has_eased(watch))
		return true;
	activity =
		incident->activity == SERIES_MISSES ? dossier->vitals.misses : dossier->vitals.cpus;
	return activity > suspect->usual + (suspect->level - suspect->usual) / 4;
}

static bool is_same(const struct incident *incident, const struct verdict *verdict)
{
	return incident->cause == verdict->cause &&
	       (!verdict->n_suspects || streq(incident->suspects[0].identity.id,
					      verdict->suspects[0].dossier->identity.id));
}

/*
 * A verdict stands until there is a better one: the calm that it rested on passes out of the
 * tracks in time. A cap on the suspect hands its CPU to others, who then only seem to fit.
 */
static bool overturns(const struct scene *scene, const struct watch *watch,
		      const struct verdict *verdict)
{
	struct incident *incident = watch->incident;
	uint64_t now_ns = scene->window.end_ns;

	if (is_same(incident, verdict) || (incident->n_suspects && suspect_remains(scene, watch))) {
		incident->confirmed_ns = now_ns;
		return false;
	}
	if (verdict->cause == CAUSE(NEIGHBOUR))
		return !incident->n_suspects || now_ns - incident->said_ns >= VERDICT_NS;
	if (verdict->cause == CAUSE(UNKNOWN) && incident->cause == CAUSE(OUTSIDE_LOAD))
		return false;

	/* Harm that ends with its cause is no reason to doubt that cause. */
	return watch->gauge.run.end_ns == now_ns && now_ns - incident->confirmed_ns >= VERDICT_NS;
}

int watch_conclude(struct court *court, struct dossier *dossier, enum harm harm,
		   const struct verdict *verdict)
{
	CLEANUP(incident_freep) struct incident *opened = NULL;
	const struct window *window = &court->scene.window;
	struct finding finding = finding_of(court, dossier, harm);
	struct watch *watch = &dossier->watches[harm];
	struct incident *incident = watch->incident;
	bool changed = true;

	watch->inquired_ns = window->end_ns;
	if (!incident) {
		if (!is_notable(&court->scene, &watch->gauge, harm, &finding, verdict))
			return 0;
		if (incident_new(dossier, harm, window, &opened) < 0)
			return -ENOMEM;
		incident = opened;
	} else if (!overturns(&court->scene, watch, verdict)) {
		float change = finding_slowdown(&finding, harm) / incident->slowdown;

		if (window->end_ns - incident->said_ns < PROGRESS_NS ||
		    fabsf(logf(change)) < logf(NOTABLE_SLOWDOWN))
			return 0;
		changed = false;
	}

	if (changed) {
		if (incident_set_verdict(incident, verdict) < 0)
			return -ENOMEM;
		incident->confirmed_ns = window->end_ns;
		incident->judged_excess = finding.level - finding.norm.mean;
	}
	incident->finding = finding;
	incident->windows = verdict->windows ?: watch->gauge.run.windows;
	incident_send(incident,
		      opened ? CGPERF__V1__INCIDENT__STATE__OPEN :
			       CGPERF__V1__INCIDENT__STATE__UPDATED,
		      window, &court->outlet);
	if (opened)
		watch->incident = TAKE_PTR(opened);
	return 0;
}
