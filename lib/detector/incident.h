/* SPDX-License-Identifier: MIT */
/* An open incident: its verdict, what has been said of it, and what that rests on. */
#pragma once

#include "lib/detector/announcer.h"
#include "lib/detector/verdict.h"

/* How degraded a signal is. */
struct incident_finding {
	float level, cpus; /* of the latest run */
	struct baseline baseline;
	bool from_fleet;
};

struct incident_record {
	Cgperf__V1__Incident *message;
	struct announcement announcement;
	struct incident_finding finding; /* as it was last sent */
	uint64_t confirmed_ns;		 /* when the cause last held */

	/* When the cause was found: the victim's excess, and the first suspect's activity. */
	float excess, suspect_usual, suspect_rise;
	enum activity activity;
};

struct incident_id {
	char text[24];
};

/* Only the snapshots decide an id, so a replay gives the same. */
struct incident_id incident_id(const char *victim, enum harm harm,
			       const struct metrics_window *window);

/* Rounds a figure to as many digits as mean something. */
double incident_rounded(double value);

/* Returns how many times as long the same work takes. */
float incident_slowdown(const struct incident_finding *finding, enum harm harm);

/* Names the victim in a new incident. Give it a finding and figures, and then a verdict. */
struct incident_record *incident_new(const struct workload *victim, enum harm harm,
				     const struct metrics_window *window);
void incident_free(struct incident_record *incident);

/* Sets the slowdown and the evidence. */
void incident_set_figures(Cgperf__V1__Incident *message, const struct incident_finding *finding,
			  enum harm harm);

/* Sets the cause and the suspects. */
void incident_set_verdict(struct incident_record *incident, const struct verdict *verdict);
