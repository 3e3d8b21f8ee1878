/* SPDX-License-Identifier: MIT */
/* The measure of efficiency: the two events whose ratio is judged, and the names for that pair. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

#define MEASURE_CPI "cycles/instructions"
#define MEASURE_ROLE(name) CGPERF__V1__COUNTER__ROLE__##name

struct measure {
	char *cost, *work;	/* the events that were chosen, or NULL to go by role */
	char *label;		/* what incidents call it */
	double cost_per_cpu_ns; /* for estimating CPU time; NAN if the cost does not tell */

	/* The pair as it is counted, or NULL until known. A norm of cycles:u is none of cycles. */
	char *counted;
};

void measure_init(struct measure *measure, const char *cost, const char *work);
void measure_done(struct measure *measure);

/* Notes which events the snapshot counts. Returns whether they differ from those known before. */
bool measure_update(struct measure *measure, const Cgperf__V1__Snapshot *snapshot);

/* Returns the counter of the event, in any spelling, or with no event that of the role; or NULL. */
const Cgperf__V1__Counter *measure_find_counter(const Cgperf__V1__Container *container,
						const char *event, Cgperf__V1__Counter__Role role);

/* Compares two events, or two "COST/WORK", in any spelling. Modifiers such as ":u" must agree. */
bool measure_names_equal(const char *a, const char *b);
