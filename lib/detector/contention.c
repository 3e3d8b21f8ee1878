/* SPDX-License-Identifier: MIT */
/*
 * Finds incidents of waiting for a CPU in the measured shares, which takes no norm. It sums up
 * snapshots into periods, and looks in the last three for the causes that did lasting harm.
 */
#include <math.h>

#include "lib/detector/stages.h"

/* At intervals under a second, each window counts as one, as in the rest of the detector. */
#define MAX_PERIOD_WINDOWS (CONTENTION_PERIOD_NS / NS_PER_S)

/* A verdict outlasts its harm by a period, so an incident closes about 30 s after the harm. */
#define QUIET_PERIODS 5

/* Any cause but a neighbour must hold this long to replace another, so that they do not flap. */
#define NEW_CAUSE_PERIODS 3

/*
 * Every shared CPU brings some waiting: Redis waits 3% as long as it runs beside light neighbours,
 * and 45% or more beside a hog. One that hardly runs waits longer than it runs, and is not harmed.
 */
#define LOSS_MIN_RATIO 0.15
#define LOSS_MIN_CPUS 0.02
#define LOSS_STARVED_CPUS 0.25 /* is harm however little it runs */

/* Any server with several threads waits behind itself now and then. */
#define LOSS_OWN_MIN_RATIO 0.5
#define LOSS_OWN_MIN_CPUS 0.1

#define SUSPECT_MIN_SHARE 0.25 /* of the time behind the first suspect */

/* What one cause took from a victim. */
struct contention_loss {
	Cgperf__V1__Incident__Cause cause;
	unsigned periods; /* a bit for each in which it did harm, or 0 if that did not last */
	double ns;	  /* in those */
	uint64_t age_ns;  /* since the first of those began */
};

/*
 * Tasks that queue for one CPU count once. Only the time behind suspects is a neighbour's harm.
 * One that uses up its quota would have been throttled for the time that it waits behind others.
 */
static double lost_to(const struct contention_case *c, size_t p, Cgperf__V1__Incident__Cause cause)
{
	const struct contention_load *victim = c->victim[p];
	double ns = cause == CAUSE(NEIGHBOUR) ? 0 : victim->waited_ns[cause];
	double quota_ns = victim->quota_cpus * (double)c->periods[p].length_ns;
	bool is_quota = cause == CAUSE(OWN_QUOTA) || cause == CAUSE(ANCESTOR_QUOTA);

	for (size_t i = 0; cause == CAUSE(NEIGHBOUR) && i < c->n_candidates; i++)
		ns += c->candidates[i].is_suspect ? c->candidates[i].ns[p] : 0;
	if (cause == CAUSE(OWN_LOAD))
		return ns;
	if (contention_is_throttled(victim) && quota_ns > 0 &&
	    quota_ns < (1 + LOSS_MIN_RATIO) * victim->ran_ns)
		ns = is_quota && ns > 0 ? ns + contention_behind_others_ns(victim) : 0;
	return ns / contention_tasks_per_cpu(victim);
}

/* Whether such a loss is one that an operator would care about. */
static bool is_harmful(const struct contention_load *victim, double length_ns, double lost_ns)
{
	return lost_ns >= LOSS_MIN_RATIO * victim->ran_ns && lost_ns >= LOSS_MIN_CPUS * length_ns &&
	       (victim->ran_ns >= SLOWDOWN_MIN_CPUS * length_ns ||
		lost_ns >= LOSS_STARVED_CPUS * length_ns);
}

/* Tasks also pile up behind each other after a neighbour has held them back. */
static bool is_crowded(const struct contention_load *victim, double length_ns, double lost_ns)
{
	return lost_ns >= LOSS_OWN_MIN_RATIO * victim->ran_ns &&
	       lost_ns >= LOSS_OWN_MIN_CPUS * length_ns &&
	       lost_ns >
		       victim->waited_ns[CAUSE(NEIGHBOUR)] + victim->waited_ns[CAUSE(OUTSIDE_LOAD)];
}

/*
 * A long window can be enough by itself. A hog that starts late in one crowds itself before it has
 * harmed others, though, and must not be advised to take more. So own load needs a longer one.
 * The latest period is enough to show that the cause of an open incident has not eased.
 */
static struct contention_loss loss_of(const struct contention_case *c,
				      Cgperf__V1__Incident__Cause cause, bool is_open)
{
	bool is_own = cause == CAUSE(OWN_LOAD);
	struct contention_loss loss = { cause };
	uint64_t harmed_ns = 0;

	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		double lost_ns = c->victim[p] ? lost_to(c, p, cause) : 0;

		if (lost_ns > 0 &&
		    (is_own ? is_crowded : is_harmful)(c->victim[p],
						       (double)c->periods[p].length_ns, lost_ns) &&
		    (cause != CAUSE(OUTSIDE_LOAD) || contention_suspects_outside(c, p))) {
			loss.periods |= BIT(p);
			loss.ns += lost_ns;
			harmed_ns += c->periods[p].length_ns;
		}
		loss.age_ns += loss.periods ? c->periods[p].length_ns : 0;
	}
	if (__builtin_popcount(loss.periods) > 1 ||
	    (is_open && loss.periods & BIT(CONTENTION_PERIODS - 1)) ||
	    harmed_ns >= (is_own ? CONTENTION_PERIODS : 2) * CONTENTION_PERIOD_NS)
		return loss;
	return (struct contention_loss){ cause };
}

/*
 * A suspect comes before outside load of any size, since it can be acted on. A larger loss to a
 * quota comes before both: a container that uses that up would gain nothing from a free CPU.
 */
static struct contention_loss worst_loss(const struct contention_case *c)
{
	struct contention_loss worst = loss_of(c, CAUSE(NEIGHBOUR), false);

	if (!worst.periods)
		worst = loss_of(c, CAUSE(OUTSIDE_LOAD), false);
	for (unsigned quota = CAUSE(OWN_QUOTA); quota <= CAUSE(ANCESTOR_QUOTA); quota++) {
		struct contention_loss loss = loss_of(c, quota, false);

		worst = loss.ns > worst.ns ? loss : worst;
	}
	return worst.periods ? worst : loss_of(c, CAUSE(OWN_LOAD), false);
}

static void open_case(struct contention_case *c, const struct detector *d, const char *victim)
{
	bool waits_enough = false;

	c->periods = d->contention.periods;
	c->workloads = &d->workloads;
	c->n_candidates = 0;
	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *load = c->victim[p] =
			contention_period_find(c->periods[p].containers, victim);

		waits_enough |= load && is_harmful(load, (double)c->periods[p].length_ns,
						   (load->waited_ns[CAUSE(NEIGHBOUR)] +
						    load->waited_ns[CAUSE(UNKNOWN)]) /
							   contention_tasks_per_cpu(load));
	}
	if (waits_enough)
		contention_suspects_find(c);
}

/* A damaged recording can make a sum too large for any integer. */
static uint64_t whole_ns(double ns)
{
	return (uint64_t)fmin(fmax(ns, 0), (double)BIT(62));
}

/* Sets the figures of some periods, and returns the time that the victim waited behind others. */
static double set_figures(Cgperf__V1__Incident *message, const struct contention_case *c,
			  unsigned periods)
{
	double length_ns = 0, ran_ns = 0, waited_ns = 0, waiting_ns = 0, lost_ns = 0, others_ns = 0;
	Cgperf__V1__Evidence *evidence = message->evidence;

	PROTO_SET(evidence, windows, 0);
	for (size_t p = 0; p < CONTENTION_PERIODS; p++) {
		const struct contention_load *victim = c->victim[p];

		if (!(periods & BIT(p)))
			continue;
		evidence->windows += c->periods[p].windows;
		length_ns += (double)c->periods[p].length_ns;
		if (!victim)
			continue;
		for (size_t i = 0; i < CONTENTION_CAUSES; i++) {
			waited_ns += victim->waited_ns[i];
			waiting_ns += victim->waited_ns[i] / contention_tasks_per_cpu(victim);
		}
		ran_ns += victim->ran_ns;
		others_ns += contention_behind_others_ns(victim);
		lost_ns += lost_to(c, p, message->cause);
	}
	PROTO_SET(message, slowdown,
		  incident_rounded(1 + lost_ns / fmax(ran_ns, SLOWDOWN_MIN_CPUS * length_ns)));
	message->has_slowdown = ran_ns + lost_ns > 0;
	PROTO_SET(evidence, observed, incident_rounded(fmin(waiting_ns / length_ns, 1)));
	PROTO_SET(evidence, window_ns, whole_ns(length_ns));
	PROTO_SET(evidence, ran_ns, whole_ns(ran_ns));
	PROTO_SET(evidence, wait_ns, whole_ns(waited_ns));
	PROTO_SET(evidence, lost_ns, whole_ns(lost_ns));
	return others_ns;
}

static int compare_candidates(const void *left, const void *right)
{
	const struct contention_candidate *a = left, *b = right;
	double x = a->is_suspect ? a->total_ns : -1, y = b->is_suspect ? b->total_ns : -1;

	return (x < y) - (x > y) ?: strcmp(a->key, b->key);
}

static void describe(struct incident_draft *draft, struct contention_case *c,
		     struct contention_loss loss)
{
	const struct contention_load *victim = c->victim[2] ?: c->victim[1] ?: c->victim[0];
	struct contention_load *latest = c->periods[CONTENTION_PERIODS - 1].containers;
	double others_ns;

	incident_draft_init(draft, &victim->who, HARM(CPU_WAIT), loss.cause,
			    harm_rules[HARM_WAIT].measure);
	others_ns = set_figures(&draft->message, c, loss.periods);
	if (loss.cause != CAUSE(NEIGHBOUR))
		return;

	/* Only the periods with harm count. */
	for (size_t i = 0; i < c->n_candidates; i++)
		for (size_t p = 0; p < CONTENTION_PERIODS; p++)
			c->candidates[i].total_ns -=
				loss.periods & BIT(p) ? 0 : c->candidates[i].ns[p];
	qsort(c->candidates, c->n_candidates, sizeof(*c->candidates), compare_candidates);
	for (size_t i = 0; i < min_u64(c->n_candidates, INCIDENT_MAX_SUSPECTS); i++) {
		const struct contention_candidate *each = &c->candidates[i];
		const struct contention_load *now;
		Cgperf__V1__Suspect *suspect;

		if (!each->is_suspect ||
		    each->total_ns < SUSPECT_MIN_SHARE * c->candidates->total_ns)
			break;
		now = contention_period_find(latest, each->load->who.id);
		suspect = incident_draft_add_suspect(draft, &each->load->who,
						     fmin(each->total_ns / others_ns, 1));
		PROTO_SET(suspect, wait_ns, whole_ns(each->total_ns));
		suspect->has_whole_job = suspect->whole_job = each->is_several;
		suspect->has_at_limit = suspect->at_limit = now && contention_is_throttled(now);
	}
}

/* Whether there is a new suspect, or the first of those that were sent is none any more. */
static bool has_other_suspects(const Cgperf__V1__Incident *sent, const Cgperf__V1__Incident *now)
{
	return now->n_suspects && !(incident_names(sent, now->suspects, now->n_suspects) &&
				    incident_names(now, sent->suspects, 1));
}

static void judge(struct detector *d, struct contention_load *victim, bool is_put_off)
{
	struct incident *incident = incident_find(d, INCIDENT_MEASURED, victim->who.id);
	struct contention_loss loss;
	struct incident_draft draft;
	struct contention_case c;

	if (victim->has_exited) {
		incident_close(d, incident);
		return;
	}
	if (contention_is_throttled(victim) &&
	    contention_behind_others_ns(victim) >= LOSS_MIN_RATIO * victim->ran_ns)
		d->contention.throttled_ns = d->window.end_ns;
	open_case(&c, d, victim->who.id);
	loss = worst_loss(&c);
	if (!loss.periods)
		return;

	/* Victims come first, since being named changes the advice in a suspect's own incident. */
	if (loss.cause != CAUSE(NEIGHBOUR) && !is_put_off &&
	    !(incident && incident->sent->cause == loss.cause)) {
		DL_APPEND(d->contention.put_off, victim);
		return;
	}
	describe(&draft, &c, loss);
	if (!incident) {
		incident_open(d, &draft.message, loss.age_ns);
		return;
	}

	incident->new_cause_periods =
		loss.cause == incident->sent->cause ? 0 : incident->new_cause_periods + 1;
	incident->quiet_periods = 0;
	if (has_other_suspects(incident->sent, &draft.message) ||
	    incident->new_cause_periods >= NEW_CAUSE_PERIODS) {
		incident->new_cause_periods = 0;
		incident_update(d, incident, &draft.message, true);
	} else if (!incident->new_cause_periods &&
		   incident_has_changed(d, incident, draft.message.slowdown)) {
		incident_update(d, incident, &draft.message, false);
	}
}

bool contention_judge(struct detector *d, size_t step)
{
	if (d->contention.next)
		judge(d, TAKE(d->contention.next, d->contention.next->hh.next), false);
	else if (d->contention.put_off)
		judge(d, TAKE(d->contention.put_off, d->contention.put_off->next), true);
	else
		return false;
	return true;
}

void contention_review(struct detector *d, struct incident *incident)
{
	struct contention_loss loss;
	struct incident_draft draft;
	struct contention_case c;

	if (!d->contention.has_ended || incident->sent_ns == d->window.end_ns)
		return;
	if (incident->quiet_periods >= QUIET_PERIODS) {
		incident_close(d, incident);
		return;
	}
	open_case(&c, d, incident->victim);
	loss = loss_of(&c, incident->sent->cause, true);
	if (loss.periods) {
		describe(&draft, &c, loss);
	} else {
		/* The suspects of a harm that has eased stay named, but their times are past. */
		incident_draft_copy(&draft, incident->sent);
		set_figures(&draft.message, &c, BIT(CONTENTION_PERIODS - 1));
		PROTO_SET(&draft.message, eased, true);
		for (size_t i = 0; i < draft.message.n_suspects; i++)
			draft.suspects[i].has_wait_ns = false;
	}

	/* Only news names a suspect. */
	if (!has_other_suspects(incident->sent, &draft.message))
		incident_refresh(d, incident, &draft.message);
}

static void end_period(struct detector *d)
{
	struct contention_period *periods = d->contention.periods;
	unsigned n = max_u64(d->contention.growing.length_ns / CONTENTION_PERIOD_NS, 1);

	for (struct incident *each = d->incidents; each; each = each->next)
		each->quiet_periods += n;

	/* A long window stands for several periods, and so pushes out as many. */
	for (unsigned i = 0; i < n && i < CONTENTION_PERIODS; i++) {
		contention_period_done(&periods[0]);
		memmove(periods, periods + 1, (CONTENTION_PERIODS - 1) * sizeof(*periods));
		periods[CONTENTION_PERIODS - 1] = (struct contention_period){};
	}
	SWAP(periods[CONTENTION_PERIODS - 1], d->contention.growing);
	d->contention.next = periods[CONTENTION_PERIODS - 1].containers;
}

bool contention_sum(struct detector *d, size_t step)
{
	struct contention_period *growing = &d->contention.growing;
	uint64_t window_ns = d->window.length_ns;

	/* The windows in the first snapshot reach back to any time. */
	d->contention.has_ended = false;
	if (!window_ns)
		return false;
	if (step < d->snapshot->n_containers) {
		contention_period_add(growing, d->snapshot->containers[step], &d->window);
		return true;
	}
	growing->length_ns += window_ns;
	growing->outside_ns += d->window.outside_cpus * (double)window_ns;
	d->contention.has_ended = ++growing->windows == MAX_PERIOD_WINDOWS ||
				  growing->length_ns + window_ns / 2 >= CONTENTION_PERIOD_NS;
	if (d->contention.has_ended)
		end_period(d);
	return false;
}

void contention_done(struct contention *contention)
{
	contention_period_done(&contention->growing);
	for (size_t p = 0; p < CONTENTION_PERIODS; p++)
		contention_period_done(&contention->periods[p]);
}
