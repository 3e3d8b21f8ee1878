/* SPDX-License-Identifier: MIT */
/* What each event should count in each known loop, and whether it did. */
#pragma once

#include "client/cgperf/doctor/trial.h"

enum check_result {
	CHECK_PASSED,
	CHECK_UNDECIDED,
	CHECK_FAILED,
};

/* One event's count in one loop, for each unit of the loop's work. */
struct check {
	enum loop_kind loop;
	size_t event;
	enum loop_unit unit;
	double low, high;
	double measured; /* or NAN */
	enum check_result result;
	const char *reason; /* static; unless it passed */
};

#define MAX_CHECKS (4 * MAX_EVENTS)

struct checks {
	struct check items[MAX_CHECKS];
	size_t n;
};

/* Makes every check that applies to an event that is open. */
void expectations_check(const struct event_list *events, const struct trial *trial,
			struct checks *ret);

/* Returns the first of an event's checks with the worst result, or NULL if it has none. */
const struct check *expectations_worst(const struct checks *checks, size_t event);
