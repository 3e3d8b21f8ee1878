/* SPDX-License-Identifier: MIT */
/* Stamps messages with their state and time, keeps each incident's peak, and calls back. */
#include "lib/detector/announcer.h"

#include "lib/detector/incident_log.h"

static struct workload *workload_of(const struct announcer *announcer, const char *id)
{
	const struct workload_entry *entry = workload_table_find(announcer->workloads, id);

	return entry ? entry->workload : NULL;
}

void announcer_accuse(const struct announcer *announcer, const Cgperf__V1__Incident *message)
{
	for (size_t i = 0; i < message->n_suspects; i++) {
		struct workload *suspect = workload_of(announcer, message->suspects[i]->id);

		if (suspect)
			suspect->accused_ns = announcer->window->end_ns;
	}
}

static void replace(Cgperf__V1__Incident **kept, const Cgperf__V1__Incident *message)
{
	incident_message_free(TAKE(*kept, incident_message_copy(message)));
}

/* A cap that works ends the accusation, but the incident that the cap brings goes on. */
static void take_note(const struct announcer *announcer, struct announcement *announcement,
		      Cgperf__V1__Incident *message)
{
	const struct workload *victim = workload_of(announcer, message->victim);

	announcer_accuse(announcer, message);
	if (victim && victim->accused_ns &&
	    victim->accused_ns + ALERT_VERDICT_NS >= announcement->opened_ns)
		PROTO_SET(message, victim_was_suspect, true);
	if (!announcement->peak ||
	    (!message->eased && message->slowdown > announcement->peak->slowdown))
		replace(&announcement->peak, message);
}

static void send_news(const struct announcer *announcer, Cgperf__V1__Incident *message,
		      Cgperf__V1__Incident__State state)
{
	message->time_ns = announcer->window->wall_ns;
	message->has_time_ns = announcer->window->wall_ns > 0;
	PROTO_SET(message, state, state);
	if (announcer->options.on_incident)
		announcer->options.on_incident(message, announcer->options.context);
}

void announcer_send(const struct announcer *announcer, struct announcement *announcement,
		    const Cgperf__V1__Incident *message, bool has_new_verdict)
{
	bool opens = !announcement->sent;

	announcement->sent_ns = announcer->window->end_ns;
	if (opens)
		announcement->opened_ns = announcement->sent_ns;
	if (has_new_verdict)
		incident_message_free(TAKE_PTR(announcement->peak));
	replace(&announcement->sent, message);
	take_note(announcer, announcement, announcement->sent);
	send_news(announcer, announcement->sent,
		  opens ? INCIDENT_STATE(OPEN) : INCIDENT_STATE(UPDATED));
}

void announcer_refresh(const struct announcer *announcer, struct announcement *announcement,
		       const Cgperf__V1__Incident *message)
{
	Cgperf__V1__Incident fresh = *message;

	PROTO_SET(&fresh, state, announcement->sent->state);
	fresh.time_ns = announcement->sent->time_ns;
	fresh.has_time_ns = announcement->sent->has_time_ns;
	take_note(announcer, announcement, &fresh);
	if (announcer->options.on_figures)
		announcer->options.on_figures(&fresh, announcer->options.context);
}

void announcer_close(const struct announcer *announcer, struct announcement *announcement)
{
	send_news(announcer, announcement->peak, INCIDENT_STATE(CLOSED));
}

void announcement_done(struct announcement *announcement)
{
	incident_message_free(announcement->sent);
	incident_message_free(announcement->peak);
}
