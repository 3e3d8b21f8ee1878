/* SPDX-License-Identifier: MIT */
#include "daemon/detector/journal.h"

#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"
#include "lib/util/log.h"

#define MESSAGE_ID "6d1f0c3be5a14e7c9b0a52c7d84e93f1"

static int list_fields(const Cgperf__V1__Incident *incident, struct strv *fields)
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
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(texts); i++)
		if (texts[i][1])
			r = strv_addf(fields, "%s=%s", texts[i][0], texts[i][1]);
	if (r == 0 && incident->has_slowdown)
		r = strv_addf(fields, "CGPERF_SLOWDOWN=%.3f", incident->slowdown);
	if (r == 0 && suspect && suspect->has_score)
		r = strv_addf(fields, "CGPERF_SUSPECT_SCORE=%.3f", suspect->score);
	return r;
}

void journal_incident(const Cgperf__V1__Incident *incident)
{
	CLEANUP(freep) char *sentence = summary_format(incident);
	CLEANUP(strv_done) struct strv fields = {};
	bool accuses = incident_is_open(incident) && incident->n_suspects > 0;

	if (!sentence || list_fields(incident, &fields) < 0)
		log_error("incident", "no memory to describe incident %s", incident->id);
	else
		log_write_fields(accuses ? LOG_WARNING : LOG_INFO, "incident", &fields, sentence);
}
