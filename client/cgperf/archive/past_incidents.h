/* SPDX-License-Identifier: MIT */
/* The stored incidents, and what was known of them at any time. */
#pragma once

#include "client/cgperf/archive/catalog.h"
#include "lib/detector/incident_log.h"

/* Starts out zeroed. */
struct past_incidents {
	Cgperf__V1__ArchiveRecord **records;
	size_t n, capacity;
	struct arena arena;
};

/* Reads them all. Returns 0, or an error of the catalog's. */
MUST_CHECK int past_incidents_read(struct past_incidents *past, struct catalog *catalog);

/* Replaces a log by that of a time on the wall clock. It has every incident that had begun. */
void past_incidents_replay(const struct past_incidents *past, uint64_t at_ns,
			   struct incident_log *log);

void past_incidents_done(struct past_incidents *past);
