/* SPDX-License-Identifier: MIT */
/*
 * The open incidents, whether measured or inferred, and what the detector's user is told of them.
 * News is rare, so that it can be logged and acted on. Between news, figures are refreshed.
 */
#pragma once

#include "lib/detector/detector.h"
#include "lib/detector/workload_table.h"

#define INCIDENT_MAX_SUSPECTS 8

/* A victim has at most one incident of each kind: this one, or the Harm of an inferred one. */
#define INCIDENT_MEASURED 0
#define INCIDENT_KINDS (HARM(MEMORY_WAIT) + 1)

struct incident {
	Cgperf__V1__Incident *sent; /* the latest news */
	Cgperf__V1__Incident *peak; /* the highest figures for its present verdict */
	uint64_t sent_ns, opened_ns;
	unsigned kind; /* INCIDENT_KINDS if it was saved, and nothing can go on with it */

	/* If it is measured: the periods without harm, and those with another cause. */
	unsigned quiet_periods, new_cause_periods;

	/* If it is inferred. One that was saved has no signal until its victim is measured. */
	struct workload_signal *signal;
	uint64_t confirmed_ns; /* when the cause last held */
	Cgperf__State__Inference inference;
	Cgperf__State__Baseline own, used;

	struct incident *prev, *next;
	UT_hash_handle hh;
	char victim[];
};

/* A message that is being put together. It borrows its strings, and must not be moved. */
struct incident_draft {
	Cgperf__V1__Incident message;
	Cgperf__V1__Evidence evidence;
	Cgperf__V1__Suspect suspects[INCIDENT_MAX_SUSPECTS], *pointers[INCIDENT_MAX_SUSPECTS];
};

void incident_draft_init(struct incident_draft *draft, const struct identity *victim,
			 Cgperf__V1__Incident__Harm harm, Cgperf__V1__Incident__Cause cause,
			 const char *measure);
void incident_draft_copy(struct incident_draft *draft, const Cgperf__V1__Incident *from);
Cgperf__V1__Suspect *incident_draft_add_suspect(struct incident_draft *draft,
						const struct identity *who, double score);

/* Rounds a figure to as many digits as mean something. */
double incident_rounded(double value);

/* Returns whether the message names all of these suspects, or their jobs as a whole. */
bool incident_names(const Cgperf__V1__Incident *message, Cgperf__V1__Suspect *const *suspects,
		    size_t n);

/* Returns NULL if there is none. */
struct incident *incident_find(const struct detector *d, unsigned kind, const char *victim);

/* Opens an incident for harm that began so long ago. The victim must have none of the kind. */
struct incident *incident_open(struct detector *d, Cgperf__V1__Incident *message, uint64_t age_ns);

/* Returns whether such a slowdown is news in itself. */
bool incident_has_changed(const struct detector *d, const struct incident *incident,
			  double slowdown);

/* Sends news. A new verdict starts a new peak. */
void incident_update(const struct detector *d, struct incident *incident,
		     Cgperf__V1__Incident *message, bool has_new_verdict);

/* Gives the present figures. */
void incident_refresh(const struct detector *d, struct incident *incident,
		      Cgperf__V1__Incident *message);

/* Sends the end, with the figures of the peak, and frees the incident. Accepts NULL. */
void incident_close(struct detector *d, struct incident *incident);
