/* SPDX-License-Identifier: MIT */
/* The detector's state, and the stages through which each snapshot goes. */
#pragma once

#include "lib/detector/attribution.h"
#include "lib/detector/contention.h"
#include "lib/detector/incident.h"
#include "lib/detector/job_norms.h"

/* A container that ran in the window, or exited. */
struct ingest_row {
	const Cgperf__V1__Container *container;
	struct workload_entry *entry; /* until the row is recorded */
	struct workload *workload;    /* from then on; or NULL */
	struct metrics metrics;
	bool ran;
};

struct ingest {
	struct metrics_previous host_previous;
	struct metrics host; /* the containers' growth and traffic are taken out of it */
	struct ingest_row *rows;
	size_t n_rows, capacity;
	float cpus, misses, uncounted_cpus; /* sums over those that are nested in no other */
	bool lacks_shares;		    /* for the host, or for a container that ran */
	uint64_t limits_needed_ns; /* until when stalls may have to be compared with limits */
};

struct contention {
	struct contention_period growing, periods[CONTENTION_PERIODS]; /* oldest first */
	bool has_ended;				/* a period, with this window */
	struct contention_load *next, *put_off; /* to be judged */
	uint64_t throttled_ns; /* when a throttled container last waited long behind others */
};

struct detector {
	struct detector_options options; /* only the callbacks and their context */
	struct measure measure;
	struct metrics_window window;
	struct workload_table workloads;
	struct incident *incidents, *incidents_by_victim[INCIDENT_KINDS + 1]; /* the open ones */
	struct job_norms job_norms;
	const struct fleet *offered_fleet, *fleet; /* the second only while it is accepted */

	const Cgperf__V1__Snapshot *snapshot;
	bool monotonic;
	uint64_t last_ns; /* by the snapshots' clock */
	size_t stage, step;

	struct ingest ingest;
	struct contention contention;
	struct workload_signal *due; /* the degraded signals whose cause is to be looked for */
	int64_t neighbour_budget;
	struct attribution attribution; /* under way if it has a signal */
	struct incident *next_incident; /* to be reviewed */
};

/*
 * The stages, in their order. Each call does a small piece of work, and returns false if none was
 * left. The step counts a stage's calls from 0.
 */
bool ingest_compute(struct detector *d, size_t step);
bool ingest_sum(struct detector *d, size_t step);
bool ingest_record(struct detector *d, size_t step);
bool degradation_test(struct detector *d, size_t step);
bool degradation_attribute(struct detector *d, size_t step);
bool contention_sum(struct detector *d, size_t step);
bool contention_judge(struct detector *d, size_t step);

/* In the next stage, each open incident gets its present figures, or is closed. */
void alert_review(struct detector *d, struct incident *incident);
void contention_review(struct detector *d, struct incident *incident);

/* Takes in a workload's new metrics, before they are recorded. The usage may be NULL. */
void stalls_record(struct detector *d, struct workload *workload, const Cgperf__V1__Usage *usage);

/* These follow the test of a signal: its first, one with an incident, and one with a verdict. */
void alert_resume(struct detector *d, struct workload_signal *signal);
void alert_close_if_over(struct detector *d, struct workload_signal *signal);
void alert_apply_verdict(struct detector *d, struct workload_signal *signal,
			 const struct verdict *verdict);

/* Returns 0 if there is no incident. */
static inline Cgperf__V1__Incident__Cause alert_cause(const struct workload_signal *signal)
{
	return signal->incident ? signal->incident->sent->cause : 0;
}

/* These forget the past and free its memory. */
void ingest_done(struct ingest *ingest);
void contention_done(struct contention *contention);
