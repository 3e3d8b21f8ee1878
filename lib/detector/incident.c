/* SPDX-License-Identifier: MIT */
#include "lib/detector/incident.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "lib/util/clock.h"

float finding_slowdown(const struct finding *finding, enum harm harm)
{
	/* Pressure is the time in which any thread waits, so it compares with one CPU at most. */
	float running = fminf(fmaxf(finding->cpus, 0.01f), 1);

	if (harm == HARM_EFFICIENCY)
		return expf(finding->level - finding->norm.mean);
	return (running + finding->level) / (running + fmaxf(finding->norm.mean, 0));
}

int incident_new(const struct dossier *victim, enum harm harm, const struct window *window,
		 struct incident **ret)
{
	CLEANUP(incident_freep) struct incident *incident = calloc(1, sizeof(*incident));
	const char *id = victim->identity.id;

	if (!incident || identity_assign(&incident->victim, &victim->identity) < 0)
		return -ENOMEM;
	incident->harm = harm;
	incident->start_ns = victim->watches[harm].gauge.run.start_ns;
	incident->since_ns = saturating_sub(window->wall_ns, window->end_ns - incident->start_ns);

	/* Made of the snapshots alone, so that a replay gives the same, and a restart another. */
	snprintf(incident->id, sizeof(incident->id), "%" PRIx64 "-%08lx",
		 (window->wall_ns ?: window->end_ns) / NS_PER_S,
		 crc32((uint32_t)(window->end_ns / NS_PER_MS * N_HARMS + harm), (const Bytef *)id,
		       (uInt)strlen(id)));
	*ret = TAKE_PTR(incident);
	return 0;
}

static void suspects_done(struct suspect suspects[MAX_SUSPECTS])
{
	for (size_t i = 0; i < MAX_SUSPECTS; i++)
		identity_done(&suspects[i].identity);
}

void incident_free(struct incident *incident)
{
	if (!incident)
		return;
	identity_done(&incident->victim);
	suspects_done(incident->suspects);
	free(incident);
}

int incident_set_verdict(struct incident *incident, const struct verdict *verdict)
{
	struct suspect suspects[MAX_SUSPECTS] = { 0 };

	for (size_t i = 0; i < verdict->n_suspects; i++) {
		suspects[i].score = verdict->suspects[i].score;
		suspects[i].usual = verdict->suspects[i].usual;
		suspects[i].level = verdict->suspects[i].level;
		if (identity_assign(&suspects[i].identity,
				    &verdict->suspects[i].dossier->identity) < 0) {
			suspects_done(suspects);
			return -ENOMEM;
		}
	}
	suspects_done(incident->suspects);
	memcpy(incident->suspects, suspects, sizeof(suspects));
	incident->n_suspects = verdict->n_suspects;
	incident->cause = verdict->cause;
	incident->activity = verdict->activity;
	incident->windows = verdict->windows;
	return 0;
}

/* Four significant digits: the rest would be noise. */
static double rounded(double value)
{
	double scale;

	if (value <= 0)
		return 0;
	scale = pow(10, 3 - floor(log10(value)));
	return scale >= 1 ? round(value * scale) / scale : round(value);
}

static Cgperf__V1__Evidence evidence_of(const struct incident *incident, const char *measure)
{
	const struct finding *finding = &incident->finding;
	Cgperf__V1__Evidence evidence = CGPERF__V1__EVIDENCE__INIT;
	bool ratio = incident->harm == HARM_EFFICIENCY;

	evidence.measure = (char *)(ratio ? measure : "cpu_wait");
	PROTO_SET(&evidence, observed, rounded(ratio ? expf(finding->level) : finding->level));
	PROTO_SET(&evidence, windows, incident->windows);
	if (finding->norm.age_s > 0) {
		PROTO_SET(&evidence, norm,
			  rounded(ratio ? expf(finding->norm.mean) : finding->norm.mean));
		PROTO_SET(&evidence, norm_source,
			  finding->from_fleet ? CGPERF__V1__EVIDENCE__SOURCE__FLEET :
						CGPERF__V1__EVIDENCE__SOURCE__HOST);
	}
	return evidence;
}

static Cgperf__V1__Suspect suspect_of(const struct suspect *suspect)
{
	Cgperf__V1__Suspect message = CGPERF__V1__SUSPECT__INIT;

	message.id = suspect->identity.id;
	message.name = suspect->identity.name;
	message.job = suspect->identity.job;
	message.cgroup = suspect->identity.cgroup;
	if (suspect->identity.cgroup_id)
		PROTO_SET(&message, cgroup_id, suspect->identity.cgroup_id);
	PROTO_SET(&message, score, rounded(suspect->score));
	return message;
}

void incident_send(struct incident *incident, Cgperf__V1__Incident__State state,
		   const struct window *window, const struct outlet *outlet)
{
	Cgperf__V1__Evidence evidence = evidence_of(incident, outlet->measure);
	Cgperf__V1__Suspect suspects[MAX_SUSPECTS], *pointers[MAX_SUSPECTS];
	Cgperf__V1__Incident message = CGPERF__V1__INCIDENT__INIT;

	incident->said_ns = window->end_ns;
	incident->slowdown = finding_slowdown(&incident->finding, incident->harm);

	message.id = incident->id;
	if (window->wall_ns)
		PROTO_SET(&message, time_ns, window->wall_ns);
	if (incident->since_ns)
		PROTO_SET(&message, since_ns, incident->since_ns);
	PROTO_SET(&message, state, state);
	message.victim = incident->victim.id;
	message.victim_name = incident->victim.name;
	message.victim_job = incident->victim.job;
	message.victim_cgroup = incident->victim.cgroup;
	if (incident->victim.cgroup_id)
		PROTO_SET(&message, victim_cgroup_id, incident->victim.cgroup_id);
	PROTO_SET(&message, harm,
		  incident->harm == HARM_EFFICIENCY ? CGPERF__V1__INCIDENT__HARM__EFFICIENCY :
						      CGPERF__V1__INCIDENT__HARM__CPU_WAIT);
	PROTO_SET(&message, cause, incident->cause);
	PROTO_SET(&message, slowdown, rounded(incident->slowdown));
	message.evidence = &evidence;
	for (size_t i = 0; i < incident->n_suspects; i++) {
		suspects[i] = suspect_of(&incident->suspects[i]);
		pointers[i] = &suspects[i];
	}
	message.suspects = pointers;
	message.n_suspects = incident->n_suspects;
	if (outlet->on_incident)
		outlet->on_incident(&message, outlet->context);
}
