/* SPDX-License-Identifier: MIT */
/* Logs each update on an incident as a summary, with fields for the journal. */
#include "daemon/detector/journal.h"

#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"
#include "lib/util/log.h"

#define MESSAGE_ID "6d1f0c3be5a14e7c9b0a52c7d84e93f1"

void journal_incident(const Cgperf__V1__Incident *incident)
{
	const Cgperf__V1__Suspect *suspect = incident->n_suspects ? incident->suspects[0] : NULL;
	const char *const texts[][2] = {
		{ "MESSAGE_ID", MESSAGE_ID },
		{ "CGPERF_INCIDENT", incident->id },
		{ "CGPERF_STATE", incident_enum_name("state", (int)incident->state) },
		{ "CGPERF_INTERRUPTED", incident->interrupted ? "1" : NULL },
		{ "CGPERF_HARM", incident_enum_name("harm", (int)incident->harm) },
		{ "CGPERF_CAUSE", incident_enum_name("cause", (int)incident->cause) },
		{ "CGPERF_VICTIM", incident->victim },
		{ "CGPERF_CGROUP", incident->victim_cgroup },
		{ "CGPERF_JOB", incident->victim_job },
		{ "CGPERF_SUSPECT", suspect ? suspect->id : NULL },
		{ "CGPERF_SUSPECT_CGROUP", suspect ? suspect->cgroup : NULL },
		{ "CGPERF_SUSPECT_JOB", suspect ? suspect->job : NULL },
	};
	int level = incident_is_open(incident) && suspect ? LOG_WARNING : LOG_INFO;
	CLEANUP(freep) char *summary = summary_format(incident);
	CLEANUP(strv_done) struct strv fields = {};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i][1])
			strv_addf(&fields, "%s=%s", texts[i][0], texts[i][1]);
	if (incident->has_slowdown)
		strv_addf(&fields, "CGPERF_SLOWDOWN=%.3f", incident->slowdown);
	if (suspect && suspect->has_score)
		strv_addf(&fields, "CGPERF_SUSPECT_SCORE=%.3f", suspect->score);
	log_write_fields(level, "incident", &fields, summary);
}
