/* SPDX-License-Identifier: MIT */
/* Words the Events of a victim and its suspects. Others' names pass only through name_for(). */
#include "client/cgperf-events/pod_events.h"

#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"
#include "lib/util/clock.h"

/* The rest are only counted. */
#define MAX_NAMED_SUSPECTS 3

enum phase {
	PHASE_OPEN,
	PHASE_OVER,
	PHASE_INTERRUPTED,
};

static const struct pod_events_phase {
	struct event_reason victim, suspect;
	const char *verb, *ending;
} phases[] = {
	[PHASE_OPEN] = { { "Slowed", "Warning" }, { "SlowsNeighbour", "Warning" }, "slows", "" },
	[PHASE_OVER] = { { "NoLongerSlowed", "Normal" },
			 { "NoLongerSlowsNeighbour", "Normal" },
			 "no longer slows",
			 " That is over." },
	[PHASE_INTERRUPTED] = { { "IncidentInterrupted", "Normal" },
				{ "IncidentInterrupted", "Normal" },
				"slowed",
				" The daemon stopped, so it may still be." },
};

static struct party suspect_of(const struct pod_events *events, const Cgperf__V1__Suspect *suspect)
{
	return party_find(events->socket, suspect->id, suspect->name, suspect->cgroup);
}

static bool may_know(const struct pod_events *events, const struct party *reader,
		     const struct party *other)
{
	return events->names_other_namespaces || streq(reader->namespace, other->namespace);
}

static const char *name_for(const struct pod_events *events, const struct party *reader,
			    const struct party *other)
{
	if (may_know(events, reader, other))
		return other->name;
	if (other->pod[0])
		return "a pod in another namespace";
	return other->pod_uid[0] ? "another pod" : "a container or service outside Kubernetes";
}

static void queue_news(const struct pod_events *events, const Cgperf__V1__Incident *incident,
		       const struct party *party, const struct event_reason *reason,
		       const char *other, const char *message)
{
	CLEANUP(freep) char *topic = xasprintf("%d %d %s", incident->harm, incident->cause, other);

	event_queue_add(events->queue,
			&(struct event_news){ party, reason, topic, message,
					      incident->since_ns ?: incident->time_ns,
					      incident->time_ns });
}

/* Returns what the first suspect's replicas and restarts share, as far as the victim may know. */
static const char *put_suspects(const struct pod_events *events,
				const Cgperf__V1__Incident *incident, const struct party *victim,
				FILE *out)
{
	size_t n = min_u64(incident->n_suspects, MAX_NAMED_SUSPECTS);
	const char *first = "";

	for (size_t i = 0; i < n; i++) {
		const Cgperf__V1__Suspect *suspect = incident->suspects[i];
		struct party party = suspect_of(events, suspect);

		fprintf(out, "%s%s%s", i == 0 ? " because of " : ", and of ",
			name_for(events, victim, &party),
			suspect->whole_job ? " and others of its job" : "");
		if (suspect->has_wait_ns)
			fprintf(out, " (%ju ms)",
				(uintmax_t)((suspect->wait_ns + NS_PER_MS / 2) / NS_PER_MS));
		if (i == 0 && may_know(events, victim, &party))
			first = suspect->job ?: party.id;
	}
	if (n < incident->n_suspects)
		fprintf(out, ", and of %zu more", incident->n_suspects - n);
	return first;
}

static void tell_victim(const struct pod_events *events, const Cgperf__V1__Incident *incident,
			const struct party *victim, enum phase phase)
{
	CLEANUP(freep) char *message = NULL;
	const char *culprit = "";
	size_t size;

	/* A pod's container has its own incident, since its figures include those nested in it. */
	if (!victim->pod[0] || victim->is_nested)
		return;
	if (incident->n_suspects == 0) {
		message = summary_format(incident);
	} else {
		FILE *out = ALLOC_CHECK(open_memstream(&message, &size));

		fputs(victim->name, out);
		summary_write_harm(incident, out);
		culprit = put_suspects(events, incident, victim, out);
		fprintf(out, ".%s", phases[phase].ending);
		if (fclose(out) != 0)
			alloc_fail();
	}
	queue_news(events, incident, victim, &phases[phase].victim, culprit, message);
}

static void tell_suspect(const struct pod_events *events, Cgperf__V1__Incident incident,
			 const struct party *victim, const Cgperf__V1__Suspect *suspect,
			 enum phase phase)
{
	struct party party = suspect_of(events, suspect);
	bool knows_victim = may_know(events, &party, victim);
	CLEANUP(freep) char *message = NULL;
	size_t size;
	FILE *out;

	if (!party.pod[0])
		return;
	if (!knows_victim)
		incident.evidence = NULL;

	out = ALLOC_CHECK(open_memstream(&message, &size));
	fprintf(out, "%s%s %s %s", party.name,
		suspect->whole_job ? ", with others of its job," : "", phases[phase].verb,
		name_for(events, &party, victim));
	if (!incident.eased) {
		fputs(", which", out);
		summary_write_harm(&incident, out);
	}
	fprintf(out, ".%s", phase == PHASE_INTERRUPTED ? phases[phase].ending : "");
	if (fclose(out) != 0)
		alloc_fail();

	/* An Event's name has a hash of this, against which a pod's name could be guessed. */
	queue_news(events, &incident, &party, &phases[phase].suspect,
		   knows_victim ? victim->name : victim->id, message);
}

static bool is_suspect(const Cgperf__V1__Incident *incident, const char *id)
{
	for (size_t i = 0; incident && i < incident->n_suspects; i++)
		if (streq(incident->suspects[i]->id ?: "", id ?: ""))
			return true;
	return false;
}

/* Tells those who missed the opening. A job's member in the last message may be a new one. */
static void tell_opening(const struct pod_events *events, const Cgperf__V1__Incident *known,
			 Cgperf__V1__Incident closed, const struct party *victim)
{
	closed.state = INCIDENT_STATE(OPEN);
	closed.time_ns = closed.since_ns ?: closed.time_ns;
	if (!known)
		tell_victim(events, &closed, victim, PHASE_OPEN);
	for (size_t i = 0; i < closed.n_suspects; i++)
		if (!is_suspect(known, closed.suspects[i]->id))
			tell_suspect(events, closed, victim, closed.suspects[i], PHASE_OPEN);
}

void pod_events_add(const struct pod_events *events, const Cgperf__V1__Incident *known,
		    const Cgperf__V1__Incident *incident)
{
	struct party victim = party_find(events->socket, incident->victim, incident->victim_name,
					 incident->victim_cgroup);
	enum phase phase = incident_is_open(incident) ? PHASE_OPEN :
			   incident->interrupted      ? PHASE_INTERRUPTED :
							PHASE_OVER;

	if (phase != PHASE_OPEN)
		tell_opening(events, known, *incident, &victim);
	for (size_t i = 0; known && incident_is_open(known) && i < known->n_suspects; i++) {
		Cgperf__V1__Incident former = *known;

		former.eased = true;
		former.time_ns = incident->time_ns;
		if (!is_suspect(incident, known->suspects[i]->id))
			tell_suspect(events, former, &victim, known->suspects[i], PHASE_OVER);
	}
	tell_victim(events, incident, &victim, phase);
	for (size_t i = 0; i < incident->n_suspects; i++)
		tell_suspect(events, *incident, &victim, incident->suspects[i], phase);
}
