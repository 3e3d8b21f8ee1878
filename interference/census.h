/* SPDX-License-Identifier: MIT */
#pragma once

#include "interference/inquiry.h"

/* The reading of one snapshot into a scene, a row at a time. Starts out zeroed. */
struct census {
	const Cgperf__V1__Snapshot *snapshot;
	struct meter host_meter;
	struct reading host;

	enum {
		CENSUS_READ,
		CENSUS_NEST,
		CENSUS_RECORD,
		CENSUS_EXITS
	} stage;
	size_t cursor;

	/* The containers that ran or exited. */
	struct turn *turns;
	size_t n_turns, capacity;

	/* Sums over those that are in no other. */
	float cpus, misses, uncounted_cpus;
};

/* The scene's window must be the snapshot's, which is borrowed. */
void census_begin(struct census *census, struct scene *scene, const Cgperf__V1__Snapshot *snapshot);

/* Returns the effort spent, where a row at rest is 1; or 0 if all is done, or -ENOMEM. */
MUST_CHECK int census_step(struct census *census, struct scene *scene);

void census_done(struct census *census);
