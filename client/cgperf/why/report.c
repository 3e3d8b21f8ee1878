/* SPDX-License-Identifier: MIT */
/* Takes each container's stalls from two snapshots, and ranks the containers by what they lose. */
#include "client/cgperf/why/report.h"

#include <math.h>

#include "client/cgperf/archive/usage_growth.h"
#include "lib/util/selector.h"

/*
 * A container that hardly runs may wait longer than it runs, and nobody minds. So each one counts
 * as runnable for this many CPUs more than it was.
 */
#define IDLE_ALLOWANCE_CPUS 0.1
/* Waiting that a container chose, by its number of threads or their priority, counts this much. */
#define CHOSEN_WEIGHT 0.1
/* A stall for less of the time is not looked into. */
#define MIN_STALL_SHARE 0.005

static double measured_loss(const Cgperf__V1__Container *container, uint64_t window_ns)
{
	const Cgperf__V1__Runqueue *runqueue = container->runqueue;
	double ran_ns = runqueue->has_ran_ns ? (double)runqueue->ran_ns :
					       container->cpus * (double)container->window_ns;
	double lost_ns = 0;

	for (size_t i = 0; i < runqueue->n_shares; i++) {
		const Cgperf__V1__Share *share = runqueue->shares[i];

		if (share->cause != CAUSE(IDLE_CPU))
			lost_ns += (double)share->delta_ns *
				   (share->cause == CAUSE(OWN_LOAD) ? CHOSEN_WEIGHT : 1);
	}
	if (runqueue->low_priority_waits > runqueue->waits / 2)
		lost_ns *= CHOSEN_WEIGHT;
	return lost_ns / (ran_ns + (double)runqueue->delta_ns +
			  IDLE_ALLOWANCE_CPUS * (double)max_u64(window_ns, 1));
}

/* Where waiting is not measured, pressure stands in for it, or else throttling. */
static double sampled_loss(const struct report_subject *subject, uint64_t sample_ns)
{
	const Cgperf__V1__Growth *sample = &subject->sample;
	uint64_t lost_ns = sample->has_cpu_wait_ns ? sample->cpu_wait_ns :
						     max_u64(sample->cpu_throttled_ns,
							     sample->cpu_throttled_above_ns);
	double lost_cpus = (double)lost_ns / (double)max_u64(sample_ns, 1);

	if (!sample->has_cpu_wait_ns && !sample->has_cpu_throttled_ns)
		return NAN;
	return lost_cpus / (subject->container->cpus + lost_cpus + IDLE_ALLOWANCE_CPUS);
}

bool report_is_about(const Cgperf__V1__Incident *incident, const struct report_subject *subject)
{
	const Cgperf__V1__Container *container = subject->container;

	return incident_is_open(incident) && !container->exited && container->id &&
	       streq(container->id, incident->victim ?: "");
}

static bool accuses(const Cgperf__V1__Incident *incident, const Cgperf__V1__Container *container)
{
	if (!incident_is_open(incident) || container->exited)
		return false;
	for (size_t i = 0; i < incident->n_suspects; i++) {
		const Cgperf__V1__Suspect *suspect = incident->suspects[i];
		const char *wanted = suspect->whole_job ? suspect->job : suspect->id,
			   *own = suspect->whole_job ? container->job : container->id;

		if (wanted && own && streq(wanted, own))
			return true;
	}
	return false;
}

/* Takes a stall as the loss if it is the largest so far. */
static void weigh_stall(struct report_subject *subject, Cgperf__V1__Incident__Harm harm,
			uint64_t stall_ns, uint64_t sample_ns)
{
	double loss = fmin((double)stall_ns / (double)max_u64(sample_ns, 1), 1);

	if (loss > fmax(subject->loss, 0)) {
		subject->loss = loss;
		subject->harm = harm;
	}
}

static struct report_subject subject_of(const struct report *report,
					const Cgperf__V1__Container *container,
					const Cgperf__V1__Usage *grown)
{
	/* The host's window is the longest, so a new container counts for less. */
	uint64_t window_ns = snapshot_host(report->snapshot)->window_ns;
	struct report_subject subject = { container, CGPERF__V1__GROWTH__INIT };

	if (grown && !container->exited)
		subject.sample = *grown->growth;
	subject.loss = container->runqueue ? measured_loss(container, window_ns) :
					     sampled_loss(&subject, report->sample_ns);
	subject.harm = HARM(CPU_WAIT);
	weigh_stall(&subject, HARM(IO_WAIT), subject.sample.io_wait_ns, report->sample_ns);
	weigh_stall(&subject, HARM(MEMORY_WAIT), subject.sample.memory_wait_ns, report->sample_ns);

	for (const struct incident_log_entry *p = report->incidents->entries; p; p = p->next) {
		subject.is_suspect |= accuses(p->incident, container);
		if (report_is_about(p->incident, &subject) &&
		    (!subject.incident || p->incident->slowdown > subject.incident->slowdown))
			subject.incident = p->incident;
	}
	return subject;
}

static int worst_first(const void *left, const void *right)
{
	const struct report_subject *a = left, *b = right;
	double a_loss = fmax(a->loss, -1), b_loss = fmax(b->loss, -1); /* NAN comes last. */

	if (!a->incident != !b->incident)
		return a->incident ? -1 : 1;
	return (a_loss < b_loss) - (a_loss > b_loss) ?:
		       snapshot_compare_identity(&a->container, &b->container);
}

/* Tells whether a subject is a suspect for one of the victims with which the list begins. */
static bool harms_any(const struct report *report, const struct report_subject *subject,
		      const struct report_subject *list)
{
	for (const struct incident_log_entry *p = report->incidents->entries;
	     p && subject->is_suspect; p = p->next) {
		if (!accuses(p->incident, subject->container))
			continue;
		for (const struct report_subject *victim = list; victim->incident; victim++)
			if (report_is_about(p->incident, victim))
				return true;
	}
	return false;
}

/* A suspect may be a victim too. Those that are suspects for each other keep their order. */
static void put_suspects_below_their_victims(struct report *report)
{
	for (struct report_subject *place = report->subjects; place->incident; place++) {
		struct report_subject *next = place, chosen;

		while (next->incident && harms_any(report, next, place))
			next++;
		if (!next->incident)
			continue;
		chosen = *next;
		memmove(place + 1, place, (size_t)(next - place) * sizeof(*place));
		*place = chosen;
	}
}

static bool is_one_pod(const struct report *report)
{
	const struct report_subject *subjects = report->subjects;

	for (size_t i = 1; i < report->n_subjects; i++)
		if (!selector_is_same_pod(subjects[0].container->name, subjects[i].container->name))
			return false;
	return report->has_selector && report->n_subjects > 1;
}

static int busiest_first(const void *left, const void *right)
{
	const Cgperf__V1__Container *a = ((const struct report_subject *)left)->container;
	const Cgperf__V1__Container *b = ((const struct report_subject *)right)->container;

	return (a->cpus < b->cpus) - (a->cpus > b->cpus)			   ?:
		       selector_is_sandbox(a->name) - selector_is_sandbox(b->name) ?:
		       snapshot_compare_identity(&a, &b);
}

/* Of those that are well off, the one that does the pod's work is the one that was meant. */
static void put_busiest_first_among_the_well(struct report *report)
{
	struct report_subject *well = report->subjects;

	while (well->incident || well->loss >= REPORT_MIN_LOSS)
		well++;
	qsort(well, report->n_subjects - (well - report->subjects), sizeof(*well), busiest_first);
}

const struct report_subject *report_main_subject(const struct report *report)
{
	return report->is_pod || (report->has_selector && report->n_subjects == 1) ?
		       report->subjects :
		       &report->host;
}

static bool is_notable(const struct report *report, uint64_t stall_ns)
{
	return (double)stall_ns > MIN_STALL_SHARE * (double)report->sample_ns;
}

static bool stalls(const struct report *report, const struct report_subject *subject)
{
	return is_notable(report,
			  max_u64(subject->sample.io_wait_ns, subject->sample.memory_wait_ns));
}

bool report_has_stalls(const struct report *report)
{
	for (size_t i = 0; i < report->n_subjects; i++)
		if (stalls(report, &report->subjects[i]))
			return true;
	return stalls(report, report_main_subject(report));
}

void report_make(struct report *report)
{
	CLEANUP(arena_done) struct arena arena = {};
	const Cgperf__V1__Snapshot *snapshot = report->snapshot;
	const Cgperf__V1__Snapshot *grown =
		usage_growth_add(snapshot, report->earlier, report->earlier_is_stored, &arena);
	const struct report_subject *subject;

	report->sample_ns = saturating_sub(snapshot_instant_ns(snapshot),
					   snapshot_instant_ns(report->earlier ?: snapshot));
	report->host = subject_of(report, snapshot_host(snapshot), snapshot_host(grown)->usage);
	report->n_subjects = snapshot->n_containers;
	report->subjects = xcalloc(report->n_subjects + 1, sizeof(*report->subjects));
	for (size_t i = 0; i < report->n_subjects; i++)
		report->subjects[i] =
			subject_of(report, snapshot->containers[i], grown->containers[i]->usage);
	qsort(report->subjects, report->n_subjects, sizeof(*report->subjects), worst_first);
	put_suspects_below_their_victims(report);
	report->is_pod = is_one_pod(report);
	if (report->is_pod)
		put_busiest_first_among_the_well(report);

	subject = report_main_subject(report);
	if (report->all && is_notable(report, subject->sample.io_wait_ns))
		report->traffic =
			disk_traffic_find(subject->container, report->all_earlier, report->all);
}

void report_done(struct report *report)
{
	free(report->subjects);
}
