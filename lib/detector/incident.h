/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/verdict.h"

/* What was last said of an open incident. */
struct incident {
	char id[24];
	enum harm harm;
	uint64_t start_ns, said_ns; /* monotonic */
	uint64_t since_ns;	    /* wall clock, or 0 */
	struct identity victim;

	Cgperf__V1__Incident__Cause cause;
	uint64_t confirmed_ns; /* when the cause last held */
	float judged_excess;   /* of the measure over its norm, when the cause was found */
	float slowdown;
	struct finding {
		float level;
		struct norm norm;
		bool from_fleet;
		float cpus;
	} finding;
	unsigned windows;

	enum series activity;
	size_t n_suspects;
	struct suspect {
		struct identity identity;
		float score, usual, level;
	} suspects[MAX_SUSPECTS];
};

/* Where incidents go. */
struct outlet {
	const char *measure;
	void (*on_incident)(const Cgperf__V1__Incident *incident, void *context);
	void *context;
};

/* How many times as long the same work takes. */
float finding_slowdown(const struct finding *finding, enum harm harm);

/* Returns 0 or -ENOMEM. */
MUST_CHECK int incident_new(const struct dossier *victim, enum harm harm,
			    const struct window *window, struct incident **ret);
void incident_free(struct incident *incident);
DEFINE_CLEANUP(struct incident *, incident_free)

/* Takes the cause and the suspects. Returns 0, or -ENOMEM and changes nothing. */
MUST_CHECK int incident_set_verdict(struct incident *incident, const struct verdict *verdict);

void incident_send(struct incident *incident, Cgperf__V1__Incident__State state,
		   const struct window *window, const struct outlet *outlet);
