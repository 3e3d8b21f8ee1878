/* SPDX-License-Identifier: MIT */
/* Ends a period every few seconds, and then opens, updates and closes incidents by the verdicts. */
#include "lib/detector/contention.h"

#include <math.h>

#include "lib/detector/incident.h"
#include "lib/detector/incident_log.h"

/*
 * At intervals under a second, each window counts as one, as it does in the rest of the detector.
 */
#define MAX_PERIOD_WINDOWS (CONTENTION_PERIOD_NS / NS_PER_S)

/*
 * A verdict outlasts its harm by a period, so an incident closes about 30 s after that has ended.
 */
#define QUIET_PERIODS 5

/* Any cause but a neighbour must hold this long to replace another, so that they do not flap. */
#define NEW_CAUSE_PERIODS 3

struct contention_incident {
	struct announcement announcement;
	Cgperf__V1__Incident *news; /* to be sent once all suspects of the period are known */
	bool has_new_verdict;
	unsigned quiet_periods, new_cause_periods;
	UT_hash_handle hh;
	char victim[];
};

static void forget_incident(struct contention *contention, struct contention_incident *incident)
{
	HASH_DEL(contention->incidents, incident);
	announcement_done(&incident->announcement);
	incident_message_free(incident->news);
	free(incident);
}

static void close_incident(struct contention *contention, struct contention_incident *incident)
{
	announcer_close(contention->announcer, &incident->announcement);
	forget_incident(contention, incident);
}

/* A damaged recording can make a sum too large for any integer. */
static uint64_t whole_ns(double ns)
{
	return (uint64_t)fmin(ns, (double)BIT(62));
}

static Cgperf__V1__Suspect suspect_of(const struct contention_suspect *from)
{
	Cgperf__V1__Suspect suspect = CGPERF__V1__SUSPECT__INIT;

	suspect.id = (char *)from->load->id;
	suspect.name = (char *)from->load->name;
	suspect.job = (char *)from->load->job;
	suspect.cgroup = (char *)from->load->cgroup;
	if (from->load->cgroup_id)
		PROTO_SET(&suspect, cgroup_id, from->load->cgroup_id);
	PROTO_SET(&suspect, score, incident_rounded(from->score));
	PROTO_SET(&suspect, wait_ns, whole_ns(from->ns));
	if (from->is_job)
		PROTO_SET(&suspect, whole_job, true);
	if (from->is_capped)
		PROTO_SET(&suspect, at_limit, true);
	return suspect;
}

static void set_figures(Cgperf__V1__Incident *message, const struct contention_verdict *verdict)
{
	Cgperf__V1__Evidence *evidence = message->evidence;

	PROTO_SET(message, slowdown, incident_rounded(verdict->slowdown));
	PROTO_SET(evidence, observed, incident_rounded(verdict->waiting_share));
	PROTO_SET(evidence, windows, verdict->windows);
	PROTO_SET(evidence, window_ns, whole_ns(verdict->length_ns));
	PROTO_SET(evidence, ran_ns, whole_ns(verdict->ran_ns));
	PROTO_SET(evidence, wait_ns, whole_ns(verdict->waited_ns));
	PROTO_SET(evidence, lost_ns, whole_ns(verdict->lost_ns));
}

/* Returns a message for the verdict, with the id and the start that an earlier one has. */
static Cgperf__V1__Incident *message_of(const struct contention_verdict *verdict,
					Cgperf__V1__Incident message)
{
	Cgperf__V1__Suspect suspects[CONTENTION_MAX_SUSPECTS], *pointers[CONTENTION_MAX_SUSPECTS];
	Cgperf__V1__Evidence evidence = CGPERF__V1__EVIDENCE__INIT;

	message.victim = (char *)verdict->victim->id;
	message.victim_name = (char *)verdict->victim->name;
	message.victim_job = (char *)verdict->victim->job;
	message.victim_cgroup = (char *)verdict->victim->cgroup;
	if (verdict->victim->cgroup_id)
		PROTO_SET(&message, victim_cgroup_id, verdict->victim->cgroup_id);
	PROTO_SET(&message, harm, HARM(CPU_WAIT));
	PROTO_SET(&message, cause, verdict->cause);
	evidence.measure = "cpu_wait";
	message.evidence = &evidence;
	set_figures(&message, verdict);

	for (size_t i = 0; i < verdict->n_suspects; i++) {
		suspects[i] = suspect_of(&verdict->suspects[i]);
		pointers[i] = &suspects[i];
	}
	message.suspects = pointers;
	message.n_suspects = verdict->n_suspects;
	return incident_message_copy(&message);
}

static struct contention_incident *add_incident(struct contention *contention, const char *victim)
{
	size_t size = strlen(victim) + 1;
	struct contention_incident *incident = xcalloc(1, sizeof(*incident) + size);

	memcpy(incident->victim, victim, size);
	HASH_ADD_STR(contention->incidents, victim, incident);
	return incident;
}

void contention_resume(struct contention *contention, struct announcement announcement)
{
	add_incident(contention, announcement.sent->victim)->announcement = announcement;
}

const struct announcement *contention_find(const struct contention *contention, const char *victim)
{
	const struct contention_incident *incident;

	HASH_FIND_STR(contention->incidents, victim, incident);
	return incident ? &incident->announcement : NULL;
}

static struct contention_incident *open_incident(struct contention *contention,
						 const struct contention_verdict *verdict)
{
	struct contention_incident *incident = add_incident(contention, verdict->victim->id);
	struct incident_id id = incident_id(verdict->victim->id, HARM_WAIT, contention->window);
	Cgperf__V1__Incident message = CGPERF__V1__INCIDENT__INIT;

	message.id = id.text;
	if (contention->window->wall_ns > verdict->age_ns)
		PROTO_SET(&message, since_ns, contention->window->wall_ns - verdict->age_ns);
	incident->news = message_of(verdict, message);
	return incident;
}

/* The containers of a job that is suspected as a whole come and go, and are no news. */
static bool is_same_suspect(const Cgperf__V1__Suspect *sent, const struct contention_suspect *now)
{
	return streq(sent->id, now->load->id) || ((sent->whole_job || now->is_job) && sent->job &&
						  streq(sent->job, now->load->job ?: ""));
}

/* Whether there is a new suspect, or the first of those that were sent is none any more. */
static bool has_other_suspects(const Cgperf__V1__Incident *sent,
			       const struct contention_verdict *verdict)
{
	bool keeps_first = sent->n_suspects == 0;

	for (size_t i = 0; i < verdict->n_suspects; i++) {
		size_t match = 0;

		while (match < sent->n_suspects &&
		       !is_same_suspect(sent->suspects[match], &verdict->suspects[i]))
			match++;
		if (match == sent->n_suspects)
			return true;
		keeps_first |= match == 0;
	}
	return !keeps_first && verdict->n_suspects > 0;
}

static bool is_news(const struct contention *contention, struct contention_incident *incident,
		    const struct contention_verdict *verdict)
{
	const Cgperf__V1__Incident *sent = incident->announcement.sent;

	incident->new_cause_periods =
		verdict->cause == sent->cause ? 0 : incident->new_cause_periods + 1;
	incident->has_new_verdict = has_other_suspects(sent, verdict) ||
				    incident->new_cause_periods >= NEW_CAUSE_PERIODS;
	return incident->has_new_verdict ||
	       (verdict->cause == sent->cause &&
		contention->window->end_ns - incident->announcement.sent_ns >= ALERT_PROGRESS_NS &&
		fabs(log(verdict->slowdown / sent->slowdown)) >= logf(ALERT_MIN_SLOWDOWN_RATIO));
}

static void judge(struct contention *contention, const struct contention_load *victim)
{
	struct contention_incident *incident;
	struct contention_verdict verdict;

	HASH_FIND_STR(contention->incidents, victim->id, incident);
	if (victim->has_exited) {
		if (incident)
			close_incident(contention, incident);
		return;
	}

	verdict = contention_verdict_decide(contention->periods, contention->workloads, victim->id);
	if (!verdict.cause)
		return;
	if (!incident)
		incident = open_incident(contention, &verdict);
	else if (is_news(contention, incident, &verdict))
		incident->news = message_of(&verdict, *incident->announcement.sent);
	incident->quiet_periods = 0;
	if (incident->news)
		announcer_accuse(contention->announcer, incident->news);
}

/* The suspects of a harm that has eased stay named, but their times are of the past. */
static Cgperf__V1__Incident *eased_message_of(const struct contention_verdict *verdict,
					      const Cgperf__V1__Incident *sent)
{
	Cgperf__V1__Incident *message = incident_message_copy(sent);

	set_figures(message, verdict);
	PROTO_SET(message, eased, true);
	for (size_t i = 0; i < message->n_suspects; i++)
		message->suspects[i]->has_wait_ns = false;
	return message;
}

static void refresh(const struct contention *contention, struct contention_incident *incident)
{
	const Cgperf__V1__Incident *sent = incident->announcement.sent;
	struct contention_verdict verdict = contention_verdict_review(
		contention->periods, contention->workloads, incident->victim, sent->cause);
	CLEANUP(incident_message_freep)
	Cgperf__V1__Incident *message =
		verdict.has_eased ? eased_message_of(&verdict, sent) : message_of(&verdict, *sent);

	/* Only news names a suspect. */
	if (verdict.has_eased || !has_other_suspects(sent, &verdict))
		announcer_refresh(contention->announcer, &incident->announcement, message);
}

static void review(struct contention *contention, struct contention_incident *incident)
{
	CLEANUP(incident_message_freep) Cgperf__V1__Incident *news = TAKE_PTR(incident->news);

	if (news) {
		incident->new_cause_periods = 0;
		announcer_send(contention->announcer, &incident->announcement, news,
			       incident->has_new_verdict);
	} else if (incident->quiet_periods >= QUIET_PERIODS) {
		close_incident(contention, incident);
	} else {
		refresh(contention, incident);
	}
}

static void end_period(struct contention *contention)
{
	struct contention_period *periods = contention->periods;
	unsigned n = max_u64(contention->growing.length_ns / CONTENTION_PERIOD_NS, 1);
	struct contention_incident *incident, *next;

	HASH_ITER (hh, contention->incidents, incident, next)
		incident->quiet_periods += n;

	/* A long window stands for several periods, and so pushes out as many. */
	for (unsigned i = 0; i < n && i < CONTENTION_PERIODS; i++) {
		contention_period_done(&periods[0]);
		memmove(periods, periods + 1, (CONTENTION_PERIODS - 1) * sizeof(*periods));
		periods[CONTENTION_PERIODS - 1] = (struct contention_period){};
	}
	periods[CONTENTION_PERIODS - 1] = TAKE(contention->growing, (struct contention_period){});
	contention->next_victim = periods[CONTENTION_PERIODS - 1].containers;
	contention->needs_review = true;
}

void contention_begin(struct contention *contention, const Cgperf__V1__Snapshot *snapshot)
{
	/* The windows in the first snapshot reach back to any time. */
	contention->snapshot = contention->window->length_ns ? snapshot : NULL;
	contention->next_row = 0;
}

bool contention_step(struct contention *contention)
{
	struct contention_period *growing = &contention->growing;
	uint64_t window_ns = contention->window->length_ns;

	if (contention->snapshot && contention->next_row < contention->snapshot->n_containers) {
		contention_period_add(growing,
				      contention->snapshot->containers[contention->next_row++],
				      contention->window);
	} else if (TAKE_PTR(contention->snapshot)) {
		growing->length_ns += window_ns;
		growing->outside_ns += contention->window->outside_cpus * (double)window_ns;
		if (++growing->windows == MAX_PERIOD_WINDOWS ||
		    growing->length_ns + window_ns / 2 >= CONTENTION_PERIOD_NS)
			end_period(contention);
	} else if (contention->next_victim) {
		judge(contention, TAKE(contention->next_victim, contention->next_victim->hh.next));
	} else if (TAKE(contention->needs_review, false)) {
		contention->next_incident = contention->incidents;
	} else if (contention->next_incident) {
		review(contention,
		       TAKE(contention->next_incident, contention->next_incident->hh.next));
	} else {
		return false;
	}
	return true;
}

void contention_reset(struct contention *contention)
{
	while (contention->incidents)
		close_incident(contention, contention->incidents);
	contention_period_done(&contention->growing);
	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		contention_period_done(&contention->periods[p]);
}

void contention_done(struct contention *contention)
{
	while (contention->incidents)
		forget_incident(contention, contention->incidents);
	contention_reset(contention);
}
