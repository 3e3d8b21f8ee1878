/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/attribution.h"

/* The reading of one snapshot into a scene, a row at a time. Starts out zeroed. */
struct intake {
	const Cgperf__V1__Snapshot *snapshot;
	struct meter host_meter;
	struct vitals host;

	enum {
		INTAKE_READ,
		INTAKE_NEST,
		INTAKE_RECORD,
		INTAKE_EXITS
	} stage;
	size_t cursor;

	/* The containers that ran or exited. */
	struct turn *turns;
	size_t n_turns, capacity;

	/* Sums over those that are in no other. */
	float cpus, misses, uncounted_cpus;
};

/* The scene's window must be the snapshot's, which is borrowed. */
void intake_begin(struct intake *intake, struct scene *scene, const Cgperf__V1__Snapshot *snapshot);

/* Returns the effort spent, where a row at rest is 1; or 0 if all is done, or -ENOMEM. */
MUST_CHECK int intake_step(struct intake *intake, struct scene *scene);

void intake_done(struct intake *intake);
