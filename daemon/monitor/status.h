/* SPDX-License-Identifier: MIT */
/* Builds the Status message, and measures what the daemon itself costs. */
#pragma once

#include "daemon/monitor/health.h"
#include "daemon/monitor/snapshot_batch_reader.h"

/* The earlier readings from which the daemon's own rates are taken. Starts out zeroed. */
struct status_rates {
	struct status_reading {
		uint64_t at_ns, total;
	} charges, older_cpu, newer_cpu;
	bool are_known; /* which takes two updates */
	double charges_per_second;
};

/* Takes the engine's count of charges. Call it about once a second. */
void status_rates_update(struct status_rates *rates, uint64_t charges);

/* Fills in what these parts know. The message borrows from them, and from the arena. */
void status_fill(const struct snapshot_sources *sources, const struct status_rates *rates,
		 struct health *health, struct arena *arena, Cgperf__V1__Status *status);
