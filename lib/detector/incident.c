/* SPDX-License-Identifier: MIT */
/* Drafts messages, stamps them with their incident's id, state and time, and calls back. */
#include "lib/detector/incident.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "lib/detector/incident_log.h"
#include "lib/detector/stages.h"

/* More would be noise. */
#define SIGNIFICANT_DIGITS 4

double incident_rounded(double value)
{
	double scale;

	if (value <= 0)
		return 0;
	scale = pow(10, SIGNIFICANT_DIGITS - 1 - floor(log10(value)));
	return scale >= 1 ? round(value * scale) / scale : round(value);
}

void incident_draft_init(struct incident_draft *draft, const struct identity *victim,
			 Cgperf__V1__Incident__Harm harm, Cgperf__V1__Incident__Cause cause,
			 const char *measure)
{
	Cgperf__V1__Incident *message = &draft->message;

	cgperf__v1__incident__init(message);
	message->victim = victim->id;
	message->victim_name = victim->name;
	message->victim_job = victim->job;
	message->victim_cgroup = victim->cgroup;
	message->victim_tenant = victim->tenant;
	if (victim->cgroup_id)
		PROTO_SET(message, victim_cgroup_id, victim->cgroup_id);
	PROTO_SET(message, harm, harm);
	PROTO_SET(message, cause, cause);
	message->suspects = draft->pointers;
	message->evidence = &draft->evidence;
	cgperf__v1__evidence__init(message->evidence);
	message->evidence->measure = (char *)measure;
}

void incident_draft_copy(struct incident_draft *draft, const Cgperf__V1__Incident *from)
{
	*draft = (struct incident_draft){ *from, *from->evidence };
	draft->message.evidence = &draft->evidence;
	draft->message.suspects = draft->pointers;
	for (size_t i = 0; i < from->n_suspects; i++) {
		draft->suspects[i] = *from->suspects[i];
		draft->pointers[i] = &draft->suspects[i];
	}
}

Cgperf__V1__Suspect *incident_draft_add_suspect(struct incident_draft *draft,
						const struct identity *who, double score)
{
	size_t i = draft->message.n_suspects++;
	Cgperf__V1__Suspect *suspect = draft->pointers[i] = &draft->suspects[i];

	cgperf__v1__suspect__init(suspect);
	suspect->id = who->id;
	suspect->name = who->name;
	suspect->job = who->job;
	suspect->cgroup = who->cgroup;
	if (who->cgroup_id)
		PROTO_SET(suspect, cgroup_id, who->cgroup_id);
	PROTO_SET(suspect, score, incident_rounded(score));
	return suspect;
}

/* The containers of a job that is suspected as a whole come and go, and are no news. */
static bool is_same_suspect(const Cgperf__V1__Suspect *a, const Cgperf__V1__Suspect *b)
{
	return streq(a->id, b->id) ||
	       ((a->whole_job || b->whole_job) && a->job && b->job && streq(a->job, b->job));
}

bool incident_names(const Cgperf__V1__Incident *message, Cgperf__V1__Suspect *const *suspects,
		    size_t n)
{
	for (size_t i = 0; i < n; i++) {
		bool is_named = false;

		for (size_t j = 0; j < message->n_suspects; j++)
			is_named |= is_same_suspect(message->suspects[j], suspects[i]);
		if (!is_named)
			return false;
	}
	return true;
}

static unsigned kind_of(const Cgperf__V1__Incident *message)
{
	if (message->evidence && message->evidence->has_lost_ns)
		return INCIDENT_MEASURED;
	return min_u64(message->harm ?: INCIDENT_KINDS, INCIDENT_KINDS);
}

struct incident *incident_find(const struct detector *d, unsigned kind, const char *victim)
{
	struct incident *incident;

	HASH_FIND_STR(d->incidents_by_victim[kind], victim, incident);
	return incident;
}

static struct incident *add(struct detector *d, unsigned kind, const char *victim)
{
	size_t size = strlen(victim) + 1;
	struct incident *incident = xcalloc(1, sizeof(*incident) + size);

	memcpy(incident->victim, victim, size);
	incident->kind = kind;
	incident->opened_ns = d->window.end_ns;
	HASH_ADD_STR(d->incidents_by_victim[kind], victim, incident);
	DL_APPEND(d->incidents, incident);
	return incident;
}

/* A cap that works ends the accusation, but the incident that the cap brings goes on. */
static void take_note(const struct detector *d, struct incident *incident,
		      Cgperf__V1__Incident *message)
{
	const struct workload *victim = workload_table_workload(&d->workloads, message->victim);

	for (size_t i = 0; i < message->n_suspects; i++) {
		struct workload *suspect =
			workload_table_workload(&d->workloads, message->suspects[i]->id);

		if (suspect)
			suspect->accused_ns = d->window.end_ns;
	}
	if (victim && victim->accused_ns &&
	    victim->accused_ns + ALERT_VERDICT_NS >= incident->opened_ns)
		PROTO_SET(message, victim_was_suspect, true);
	if (!incident->peak || (!message->eased && message->slowdown > incident->peak->slowdown))
		incident_message_free(TAKE(incident->peak, incident_message_copy(message)));
}

static void send_news(const struct detector *d, Cgperf__V1__Incident *message,
		      Cgperf__V1__Incident__State state)
{
	message->time_ns = d->window.wall_ns;
	message->has_time_ns = d->window.wall_ns > 0;
	PROTO_SET(message, state, state);
	if (d->options.on_incident)
		d->options.on_incident(message, d->options.context);
}

struct incident *incident_open(struct detector *d, Cgperf__V1__Incident *message, uint64_t age_ns)
{
	const struct metrics_window *window = &d->window;
	struct incident *incident = add(d, kind_of(message), message->victim);
	uint32_t seed = (uint32_t)(window->end_ns / NS_PER_MS * INCIDENT_KINDS + incident->kind);

	/* Only the snapshots decide an id, so a replay gives the same. */
	CLEANUP(freep)
	char *id = xasprintf("%" PRIx64 "-%08lx", (window->wall_ns ?: window->end_ns) / NS_PER_S,
			     crc32(seed, (Bytef *)message->victim, (uInt)strlen(message->victim)));

	message->id = id;
	if (window->wall_ns > age_ns)
		PROTO_SET(message, since_ns, window->wall_ns - age_ns);
	incident_update(d, incident, message, true);
	message->id = NULL;
	return incident;
}

bool incident_has_changed(const struct detector *d, const struct incident *incident,
			  double slowdown)
{
	return d->window.end_ns - incident->sent_ns >= ALERT_PROGRESS_NS &&
	       fabs(log(slowdown / incident->sent->slowdown)) >= log(ALERT_PROGRESS_RATIO);
}

/* Makes a message one about the same incident, which brings no news. */
static void follow(Cgperf__V1__Incident *message, const Cgperf__V1__Incident *sent)
{
	message->id = sent->id;
	message->since_ns = sent->since_ns;
	message->has_since_ns = sent->has_since_ns;
	message->time_ns = sent->time_ns;
	message->has_time_ns = sent->has_time_ns;
	message->has_victim_was_suspect = message->victim_was_suspect = sent->victim_was_suspect;
	PROTO_SET(message, state, sent->state);
}

void incident_update(const struct detector *d, struct incident *incident,
		     Cgperf__V1__Incident *message, bool has_new_verdict)
{
	CLEANUP(incident_message_freep) Cgperf__V1__Incident *last = incident->sent;

	if (last)
		follow(message, last);
	if (has_new_verdict)
		incident_message_free(TAKE_PTR(incident->peak));
	take_note(d, incident, message);
	incident->sent = incident_message_copy(message);
	incident->sent_ns = d->window.end_ns;
	send_news(d, incident->sent, last ? INCIDENT_STATE(UPDATED) : INCIDENT_STATE(OPEN));
}

void incident_refresh(const struct detector *d, struct incident *incident,
		      Cgperf__V1__Incident *message)
{
	follow(message, incident->sent);
	take_note(d, incident, message);
	if (d->options.on_figures)
		d->options.on_figures(message, d->options.context);
}

void incident_close(struct detector *d, struct incident *incident)
{
	if (!incident)
		return;
	send_news(d, incident->peak, INCIDENT_STATE(CLOSED));
	if (incident->signal)
		incident->signal->incident = NULL;
	HASH_DEL(d->incidents_by_victim[incident->kind], incident);
	DL_DELETE(d->incidents, incident);
	incident_message_free(incident->sent);
	incident_message_free(incident->peak);
	free(incident);
}

void detector_save_incident(const struct detector *d, struct arena *arena,
			    Cgperf__State__Incident *saved)
{
	const Cgperf__V1__Incident *latest = saved->latest;
	const struct incident *incident = incident_find(d, kind_of(latest), latest->victim ?: "");

	if (!incident || !streq(incident->sent->id, latest->id))
		return;
	saved->peak = incident->peak;
	if (incident->inference.own)
		saved->inference =
			arena_copy(arena, &incident->inference, sizeof(*saved->inference));
}

/* The rest of the detector counts on these fields. */
static bool is_usable(const Cgperf__V1__Incident *message,
		      const Cgperf__State__Inference *inference)
{
	for (size_t i = 0; i < message->n_suspects; i++)
		if (i == INCIDENT_MAX_SUSPECTS || !message->suspects[i]->id)
			return false;
	if (!message->evidence || !message->evidence->measure)
		return false;
	if (kind_of(message) == INCIDENT_MEASURED)
		return message->cause >= CAUSE(UNKNOWN) && message->cause <= CAUSE(IDLE_CPU);
	return inference && inference->activity < N_ACTIVITIES &&
	       isfinite(inference->own->mean + inference->own->deviation + inference->own->age_s +
			inference->used->mean + inference->level + inference->cpus) &&
	       (inference->own->deviation > 0 || !inference->own->age_s);
}

void detector_resume_incident(struct detector *d, const Cgperf__State__Incident *saved)
{
	Cgperf__V1__Incident latest = *saved->latest;
	bool goes_on = is_usable(&latest, saved->inference) &&
		       !incident_find(d, kind_of(&latest), latest.victim);
	struct incident *incident =
		add(d, goes_on ? kind_of(&latest) : INCIDENT_KINDS, latest.victim);

	latest.has_eased = latest.eased = false;
	incident->sent = incident_message_copy(&latest);
	incident->peak = incident_message_copy(
		saved->peak && streq(saved->peak->id ?: "", latest.id) ? saved->peak : &latest);
	if (!saved->inference)
		return;
	incident->inference = *saved->inference;
	incident->own = *TAKE(incident->inference.own, &incident->own);
	incident->used = *TAKE(incident->inference.used, &incident->used);

	/* Those of a later version point into the caller's memory. */
	incident->inference.base.n_unknown_fields = 0;
	incident->own.base.n_unknown_fields = incident->used.base.n_unknown_fields = 0;
}
