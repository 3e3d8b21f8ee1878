/* SPDX-License-Identifier: MIT */
/*
 * Tells the detector's user about incidents, whether measured or inferred. News is rare, so that it
 * can be logged and acted on. Between news, an incident's figures are refreshed on the quiet.
 */
#pragma once

#include "lib/detector/detector.h"
#include "lib/detector/workload_table.h"

/* All are borrowed. */
struct announcer {
	const struct metrics_window *window;
	struct workload_table *workloads;
	struct detector_options options; /* only the callbacks and their context */
};

/* What has been said of one open incident. Starts out zeroed. */
struct announcement {
	Cgperf__V1__Incident *sent; /* the latest news */
	Cgperf__V1__Incident *peak; /* the highest figures for its present verdict */
	uint64_t sent_ns, opened_ns;
};

/* Notes that the suspects are being named, which changes the advice in their own incidents. */
void announcer_accuse(const struct announcer *announcer, const Cgperf__V1__Incident *message);

/* Opens the incident, or updates it. A new verdict starts a new peak. */
void announcer_send(const struct announcer *announcer, struct announcement *announcement,
		    const Cgperf__V1__Incident *message, bool has_new_verdict);

/* Gives the present figures of an incident that has been sent. */
void announcer_refresh(const struct announcer *announcer, struct announcement *announcement,
		       const Cgperf__V1__Incident *message);

/* Sends the end, with the figures of the peak. */
void announcer_close(const struct announcer *announcer, struct announcement *announcement);

void announcement_done(struct announcement *announcement);
