/* SPDX-License-Identifier: MIT */
/* Fills in an incident's message from its victim, its finding and its verdict. */
#include "lib/detector/incident.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "lib/detector/incident_log.h"

/* More would be noise. */
#define SIGNIFICANT_DIGITS 4

static float running_share(const struct incident_finding *finding)
{
	return fminf(fmaxf(finding->cpus, SLOWDOWN_MIN_CPUS), SLOWDOWN_MAX_CPUS);
}

float incident_slowdown(const struct incident_finding *finding, enum harm harm)
{
	float running = running_share(finding);

	if (harm == HARM_EFFICIENCY)
		return expf(finding->level - finding->baseline.mean);
	return (running + finding->level) / (running + fmaxf(finding->baseline.mean, 0));
}

struct incident_id incident_id(const char *victim, enum harm harm,
			       const struct metrics_window *window)
{
	uint32_t seed = (uint32_t)(window->end_ns / NS_PER_MS * N_HARMS + harm);
	struct incident_id id;

	snprintf(id.text, sizeof(id.text), "%" PRIx64 "-%08lx",
		 (window->wall_ns ?: window->end_ns) / NS_PER_S,
		 crc32(seed, (const Bytef *)victim, (uInt)strlen(victim)));
	return id;
}

struct incident_record *incident_new(const struct workload *victim, enum harm harm,
				     const struct metrics_window *window)
{
	uint64_t age_ns = window->end_ns - victim->signals[harm].cusum.run.start_ns;
	struct incident_id id = incident_id(victim->id, harm, window);
	struct incident_record *incident = xcalloc(1, sizeof(*incident));
	Cgperf__V1__Incident message = CGPERF__V1__INCIDENT__INIT;
	Cgperf__V1__Evidence evidence = CGPERF__V1__EVIDENCE__INIT;

	message.id = id.text;
	if (window->wall_ns > age_ns)
		PROTO_SET(&message, since_ns, window->wall_ns - age_ns);
	message.victim = victim->id;
	message.victim_name = victim->name;
	message.victim_job = victim->job;
	message.victim_cgroup = victim->cgroup;
	message.victim_tenant = victim->tenant;
	if (victim->cgroup_id)
		PROTO_SET(&message, victim_cgroup_id, victim->cgroup_id);
	PROTO_SET(&message, harm, harm_rules[harm].name);
	evidence.measure = (char *)harm_rules[harm].measure ?: window->measure->label;
	if (harm == HARM_MEMORY && victim->refaults.stands_in)
		evidence.measure = REFAULT_MEASURE;
	message.evidence = &evidence;
	incident->message = incident_message_copy(&message);
	return incident;
}

void incident_free(struct incident_record *incident)
{
	if (!incident)
		return;
	incident_message_free(incident->message);
	announcement_done(&incident->announcement);
	free(incident);
}

double incident_rounded(double value)
{
	double scale;

	if (value <= 0)
		return 0;
	scale = pow(10, SIGNIFICANT_DIGITS - 1 - floor(log10(value)));
	return scale >= 1 ? round(value * scale) / scale : round(value);
}

void incident_set_figures(Cgperf__V1__Incident *message, const struct incident_finding *finding,
			  enum harm harm)
{
	Cgperf__V1__Evidence *evidence = message->evidence;
	float level = finding->level, mean = finding->baseline.mean;

	PROTO_SET(message, slowdown, incident_rounded(incident_slowdown(finding, harm)));
	PROTO_SET(evidence, observed,
		  incident_rounded(harm == HARM_EFFICIENCY ? expf(level) : level));
	if (harm != HARM_EFFICIENCY)
		PROTO_SET(evidence, running, incident_rounded(running_share(finding)));
	if (finding->baseline.age_s > 0) {
		PROTO_SET(evidence, norm,
			  incident_rounded(harm == HARM_EFFICIENCY ? expf(mean) : mean));
		PROTO_SET(evidence, norm_source,
			  finding->from_fleet ? CGPERF__V1__EVIDENCE__SOURCE__FLEET :
						CGPERF__V1__EVIDENCE__SOURCE__HOST);
	}
}

void incident_set_verdict(struct incident_record *incident, const struct verdict *verdict)
{
	Cgperf__V1__Suspect suspects[VERDICT_MAX_SUSPECTS], *pointers[VERDICT_MAX_SUSPECTS];
	Cgperf__V1__Incident message = *incident->message;

	for (size_t i = 0; i < verdict->n_suspects; i++) {
		const struct workload *workload = verdict->suspects[i].candidate->workload;
		Cgperf__V1__Suspect *suspect = pointers[i] = &suspects[i];

		cgperf__v1__suspect__init(suspect);
		suspect->id = workload->id;
		suspect->name = workload->name;
		suspect->job = workload->job;
		suspect->cgroup = workload->cgroup;
		if (workload->cgroup_id)
			PROTO_SET(suspect, cgroup_id, workload->cgroup_id);
		PROTO_SET(suspect, score, incident_rounded(verdict->suspects[i].score));
	}
	message.suspects = pointers;
	message.n_suspects = verdict->n_suspects;
	PROTO_SET(&message, cause, verdict->cause);
	incident_message_free(TAKE(incident->message, incident_message_copy(&message)));

	incident->excess = incident->finding.level - incident->finding.baseline.mean;
	incident->activity = verdict->activity;
	if (verdict->n_suspects > 0) {
		incident->suspect_usual = verdict->suspects[0].candidate->usual;
		incident->suspect_rise = verdict->suspects[0].candidate->rise;
	}
}
