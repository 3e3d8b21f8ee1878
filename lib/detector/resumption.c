/* SPDX-License-Identifier: MIT */
/*
 * Converts between open incidents and their saved form. A victim gets its old baseline back, since
 * it would otherwise learn the harm as its norm.
 */
#include "lib/detector/resumption.h"

#include <math.h>

#include "lib/detector/incident.h"
#include "lib/detector/incident_log.h"

/* A victim has a workload from its second window on, and a trusted signal a few windows later. */
#define MIN_WAITING_WINDOWS 5

struct resumption_entry {
	struct incident_record *record;
	bool is_inferred;
	struct baseline own;
	struct resumption_entry *prev, *next;
};

static Cgperf__State__Baseline *save_baseline(const struct baseline *baseline, struct arena *arena)
{
	Cgperf__State__Baseline *saved = arena_alloc(arena, 1, sizeof(*saved));

	cgperf__state__baseline__init(saved);
	saved->mean = baseline->mean;
	saved->deviation = baseline->deviation;
	saved->age_s = baseline->age_s;
	return saved;
}

static void save_inference(const struct incident_record *record, const struct baseline *own,
			   struct arena *arena, Cgperf__State__Incident *saved)
{
	Cgperf__State__Inference *inference = arena_alloc(arena, 1, sizeof(*inference));

	cgperf__state__inference__init(inference);
	inference->own = save_baseline(own, arena);
	inference->used = save_baseline(&record->finding.baseline, arena);
	inference->from_fleet = record->finding.from_fleet;
	inference->level = record->finding.level;
	inference->cpus = record->finding.cpus;
	inference->excess = record->excess;
	inference->activity = record->activity;
	inference->suspect_usual = record->suspect_usual;
	inference->suspect_rise = record->suspect_rise;
	saved->inference = inference;
}

static bool is_of(const struct announcement *announcement, const Cgperf__State__Incident *saved)
{
	return announcement && announcement->sent &&
	       streq(announcement->sent->id, saved->latest->id);
}

void resumption_save(const struct resumption *resumption, const struct contention *contention,
		     struct arena *arena, Cgperf__State__Incident *saved)
{
	const char *victim = saved->latest->victim ?: "";
	const struct announcement *measured = contention_find(contention, victim);
	const struct workload_entry *entry = workload_table_find(contention->workloads, victim);
	const struct resumption_entry *waiting;

	if (is_of(measured, saved))
		saved->peak = measured->peak;
	for (enum harm harm = 0; entry && entry->workload && harm < N_HARMS; harm++) {
		const struct workload_signal *signal = &entry->workload->signals[harm];

		if (signal->incident && is_of(&signal->incident->announcement, saved)) {
			saved->peak = signal->incident->announcement.peak;
			save_inference(signal->incident, &signal->cusum.baseline, arena, saved);
		}
	}
	DL_FOREACH (resumption->entries, waiting) {
		if (!is_of(&waiting->record->announcement, saved))
			continue;
		saved->peak = waiting->record->announcement.peak;
		if (waiting->is_inferred)
			save_inference(waiting->record, &waiting->own, arena, saved);
	}
}

static struct baseline baseline_of(const Cgperf__State__Baseline *saved, float cpus)
{
	return (struct baseline){ saved->mean, saved->deviation, saved->age_s, cpus };
}

static bool is_usable(const Cgperf__State__Inference *inference)
{
	return inference->activity < N_ACTIVITIES &&
	       isfinite(inference->own->mean + inference->own->deviation + inference->own->age_s +
			inference->used->mean + inference->used->deviation + inference->level +
			inference->cpus) &&
	       (inference->own->deviation > 0 || !inference->own->age_s);
}

/* The rest of the detector counts on these fields. */
static bool is_whole(const Cgperf__V1__Incident *message)
{
	for (size_t i = 0; i < message->n_suspects; i++)
		if (!message->suspects[i]->id)
			return false;
	return message->evidence && message->evidence->measure;
}

void resumption_add(struct resumption *resumption, const Cgperf__State__Incident *saved)
{
	const Cgperf__State__Inference *inference = saved->inference;
	struct incident_record *record = xcalloc(1, sizeof(*record));
	struct resumption_entry *entry = xcalloc(1, sizeof(*entry));
	Cgperf__V1__Incident latest = *saved->latest;

	latest.has_eased = latest.eased = false;
	record->message = incident_message_copy(&latest);
	record->announcement.sent = incident_message_copy(&latest);
	record->announcement.peak = incident_message_copy(
		saved->peak && streq(saved->peak->id ?: "", latest.id) ? saved->peak : &latest);
	entry->record = record;
	DL_APPEND(resumption->entries, entry);

	entry->is_inferred = inference && is_usable(inference) && is_whole(&latest);
	if (!entry->is_inferred)
		return;
	entry->own = baseline_of(inference->own, inference->cpus);
	record->finding = (struct incident_finding){ inference->level, inference->cpus,
						     baseline_of(inference->used, inference->cpus),
						     inference->from_fleet };
	record->excess = inference->excess;
	record->activity = inference->activity;
	record->suspect_usual = inference->suspect_usual;
	record->suspect_rise = inference->suspect_rise;
}

static struct incident_record *take(struct resumption *resumption, struct resumption_entry *entry)
{
	struct incident_record *record = entry->record;

	DL_DELETE(resumption->entries, entry);
	free(entry);
	record->confirmed_ns = record->announcement.sent_ns = record->announcement.opened_ns =
		resumption->announcer->window->end_ns;
	return record;
}

static bool waits_for(const struct resumption *resumption, const struct resumption_entry *entry,
		      const struct workload *workload, enum harm harm)
{
	const Cgperf__V1__Incident *message = entry->record->message;

	return entry->is_inferred && message->harm == harm_rules[harm].name &&
	       message->victim_cgroup_id == workload->cgroup_id &&
	       streq(message->victim, workload->id) &&
	       (harm != HARM_EFFICIENCY ||
		streq(message->evidence->measure, resumption->announcer->window->measure->label));
}

/* The harm is taken to have lasted until now, so the incident closes only as late as ever. */
void resumption_claim(struct resumption *resumption, struct workload *workload, enum harm harm)
{
	const struct metrics_window *window = resumption->announcer->window;
	struct workload_signal *signal = &workload->signals[harm];
	const struct incident_finding *finding;
	struct resumption_entry *entry;

	DL_FOREACH (resumption->entries, entry)
		if (waits_for(resumption, entry, workload, harm))
			break;
	if (!entry || signal->incident || isnan(workload->metrics.signals[harm]))
		return;

	finding = &entry->record->finding;
	signal->cusum = (struct cusum){
		.baseline = entry->own,
		.windows = entry->own.age_s ? BASELINE_INHERITED_WINDOWS : 0,
		.run = { .windows = 1,
			 .start_ns = window->end_ns - window->length_ns,
			 .end_ns = window->end_ns,
			 .level = finding->level,
			 .cpus = finding->cpus,
			 .memory_stall_cpi = NAN,
			 .latest = { finding->level, finding->level } },
	};
	signal->measured_ns = window->end_ns - window->length_ns;
	signal->incident = take(resumption, entry);
}

void resumption_review(struct resumption *resumption, struct contention *contention)
{
	const struct metrics_window *window = resumption->announcer->window;
	uint64_t patience_ns =
		min_u64(ALERT_IN_CONTROL_NS, ALERT_IN_CONTROL_NS / NS_PER_S * window->length_ns);
	bool is_late =
		++resumption->windows > MIN_WAITING_WINDOWS && window->observed_ns >= patience_ns;
	struct resumption_entry *entry, *next;

	DL_FOREACH_SAFE (resumption->entries, entry, next) {
		const Cgperf__V1__Incident *message = entry->record->message;
		bool is_measured = is_whole(message) && message->evidence->has_lost_ns &&
				   message->cause >= CAUSE(UNKNOWN) &&
				   message->cause < CONTENTION_CAUSES &&
				   !contention_find(contention, message->victim);
		struct incident_record *record;

		if (!is_measured && !is_late)
			continue;
		record = take(resumption, entry);
		if (is_measured)
			contention_resume(contention,
					  TAKE(record->announcement, (struct announcement){}));
		else
			announcer_close(resumption->announcer, &record->announcement);
		incident_free(record);
	}
}

void resumption_done(struct resumption *resumption)
{
	while (resumption->entries)
		incident_free(take(resumption, resumption->entries));
}
