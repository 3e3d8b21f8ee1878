/* SPDX-License-Identifier: MIT */
/* Saves what an open incident rests on, and lets a later detector go on with that incident. */
#pragma once

#include "lib/detector/contention.h"
#include "lib/util/arena.h"
#include "proto/state.pb-c.h"

/* The saved incidents that wait for their victims. Set the announcer, and zero the rest. */
struct resumption {
	const struct announcer *announcer;
	struct resumption_entry *entries;
	unsigned windows;
};

/* Adds the peak and the inference to a saved incident that has its latest message. */
void resumption_save(const struct resumption *resumption, const struct contention *contention,
		     struct arena *arena, Cgperf__State__Incident *saved);

/* Copies a saved incident, which must have an id and a victim. */
void resumption_add(struct resumption *resumption, const Cgperf__State__Incident *saved);

/* Gives a workload's signal the inferred incident that waits for it, if there is one. */
void resumption_claim(struct resumption *resumption, struct workload *workload, enum harm harm);

/*
 * Call it for each window. It hands over the measured incidents, and closes the inferred ones whose
 * victims have not run.
 */
void resumption_review(struct resumption *resumption, struct contention *contention);

/* Frees its memory, and sends nothing. */
void resumption_done(struct resumption *resumption);
