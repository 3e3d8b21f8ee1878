/* SPDX-License-Identifier: MIT */
/*
 * The detector turns snapshots into incidents, with no I/O and no clock. Where waiting for a CPU
 * is measured, contention.c takes its cause from the shares. All other harm is inferred:
 *
 *   ingest.c       turns totals into the metrics of one window (metrics.c), and appends those to
 *                  the time series (series.c) of each busy workload (workload_table.c)
 *   degradation.c  tests each kind of harm (harm.c) against the workload's baseline (cusum.c),
 *                  which may come from its job (job_norms.c) or from the fleet (fleet.c)
 *   attribution.c  after an alarm, scores how each neighbour's activity goes with the degradation:
 *                  its CPU time, cache misses, disk traffic (traffic.c) or memory (growth.c)
 *   verdict.c      chooses the cause, and names suspects if the evidence is strong enough
 *   alert.c        decides when that opens, changes or closes an incident
 *
 * Both kinds are kept, reported and saved by incident.c. stages.h has the order of the work, and
 * thresholds.h and harm.c have the numbers of the inference.
 */
#pragma once

#include "lib/util/arena.h"
#include "lib/util/problem.h"
#include "proto/schema.h"
#include "proto/state.pb-c.h"

struct detector;
struct fleet;

struct detector_options {
	/* The events to divide, which are copied. NULL chooses cycles or instructions by role. */
	const char *cost, *work;

	/* Receives news of an incident: its start, a change or its end. It borrows the message. */
	void (*on_incident)(const Cgperf__V1__Incident *incident, void *context);
	void *context;

	/* If set, receives the latest news on each open incident again, with present figures. */
	void (*on_figures)(const Cgperf__V1__Incident *incident, void *context);
};

void detector_new(const struct detector_options *options, struct detector **ret);
void detector_free(struct detector *detector);
DEFINE_CLEANUP(struct detector *, detector_free)

/*
 * Starts to evaluate a snapshot, which is borrowed until detector_work() returns true. A container
 * that has not run since it was last in one may be left out, which changes no incident.
 * Returns 0, -ENODATA if the snapshot has no time, or -EINVAL if it is no later than the last.
 */
MUST_CHECK int detector_begin(struct detector *detector, const Cgperf__V1__Snapshot *snapshot);

/* Does a small piece of the evaluation. Returns whether it is complete. */
MUST_CHECK bool detector_work(struct detector *detector);

/* Returns a sentence on what the last evaluation could not judge, or NULL. It is a constant. */
const char *detector_shortfall(const struct detector *detector);

/* Returns whether the next snapshot should have the field of Usage that has this name. */
bool detector_needs_field(const struct detector *detector, const char *name);

/* Returns the events that are divided, as "COST/WORK". A snapshot may add modifiers to them. */
const char *detector_measure(const struct detector *detector);

/* Returns the CPU model that the snapshots have, or "". */
const char *detector_cpu_model(const struct detector *detector);

/* Returns whether the fleet's norms are of those events. Ask after the first snapshot. */
bool detector_accepts_fleet(const struct detector *detector, const struct fleet *fleet);

/* Borrows the fleet's norms, or NULL, until the next call. They are used only while accepted. */
void detector_use_fleet(struct detector *detector, const struct fleet *fleet);

/* Gives the norms learned so far, as versioned text that the caller frees. */
void detector_save(const struct detector *detector, char **ret);

/* Replaces the norms with those that detector_save() gave. job_norms_load() has the errors. */
MUST_CHECK int detector_load(struct detector *detector, const char *text, size_t size,
			     struct problem *why);

/*
 * Adds what a later detector needs to an open incident that has its latest message. It borrows from
 * the arena, and from the detector until that works again.
 */
void detector_save_incident(const struct detector *detector, struct arena *arena,
			    Cgperf__State__Incident *saved);

/*
 * Goes on with such an incident, which must have an id and a victim, and closes it if the harm has
 * ended. Call it before the first snapshot.
 */
void detector_resume_incident(struct detector *detector, const Cgperf__State__Incident *saved);
