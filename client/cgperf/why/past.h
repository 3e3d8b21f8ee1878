/* SPDX-License-Identifier: MIT */
/* Gathers from the stored history what a report needs. */
#pragma once

#include "client/cgperf/archive/moment.h"
#include "client/cgperf/archive/past_incidents.h"
#include "client/cgperf/why/report.h"

/* What the report borrows. It starts out zeroed, and must not move. */
struct why_past {
	struct catalog catalog;
	struct playback start, end;
	struct past_incidents stored;
	struct incident_log incidents;
	struct arena arena;
};

/*
 * Sets the first fields of a report, whose asked_ns is set, and returns an exit status. The
 * snapshot tells if the selector, which may be NULL, chose nothing.
 */
int why_past_fetch(struct why_past *past, const char *socket, uint64_t at_ns, const char *selector,
		   struct report *report);

void why_past_done(struct why_past *past);
