/* SPDX-License-Identifier: MIT */
/* Gathers the evidence on a victim's degradation (attribution.c), and judges it (verdict.c). */
#pragma once

#include "lib/detector/workload_table.h"

/* How one neighbour's activity goes with the degradation. Weights are log-likelihood ratios. */
struct attribution_candidate {
	const struct workload *workload;
	float usual, level, rise; /* its activity while the victim is in control, and in the run */
	float overall_rise;	  /* the same for all degraded windows, not just the latest run */
	float support;		  /* the weight of degraded windows in which it was active */
	float against;		  /* the weight of windows in control in which it was active */
	float against_lately;	  /* the same, since the first degraded window */
	float unexplained;	  /* the weight of degraded windows in which it was idle */
	float score;		  /* support less against_lately */
	unsigned edges;		  /* at which it started or stopped with the degradation */
	float coincidence;	  /* their weight, given how often it starts */
	bool present, recent;	  /* it was active as the latest run ended, or just before */
	bool works_more;	  /* it was not merely slowed itself */
	bool swells;		  /* it grew too little to be named, but did so at the edges */
};

/* Some slots of the series. */
struct attribution_windows {
	size_t n;
	uint16_t slots[SERIES_SLOTS];
};

struct attribution {
	const struct workload_table *workloads;
	struct workload_signal *signal;
	const struct workload *victim;
	enum harm harm;
	enum activity activity;
	float excess; /* of the latest run over the baseline */

	/* The windows in which the victim was measured, oldest first, and indexes among them. */
	size_t n;
	uint16_t slots[SERIES_SLOTS];
	float weights[SERIES_SLOTS];
	bool degraded[SERIES_SLOTS];
	size_t n_degraded, first_degraded, run_start, run_end;
	uint64_t run_start_ns;
	float degraded_s;

	/* Those near an edge are indexed by whether they are degraded. */
	struct attribution_windows run, all_runs, in_control, near_edges[2];

	/* An edge is the first window after the degradation started or ended. */
	uint16_t edges[SERIES_SLOTS];
	size_t n_edges, slack;
	bool faint;
	bool is_core_bound;	  /* CPI rose, but stalls on memory are counted and did not */
	unsigned n_fellows;	  /* of other jobs, whose degradation began with this run */
	unsigned n_blurred_edges; /* those that fall in windows which were not judged */
	float run_s;		  /* the latest run's length */
	bool restarted;		  /* the latest run began as the victim did */

	uint32_t devices[TRAFFIC_MAX_DEVICES]; /* that the victim may be stalled on */
	size_t n_devices;
	bool has_sleeping_writer; /* whose writeback would not be in the snapshots */

	struct workload *next_neighbour;
	float largest_rise;	       /* of the candidates */
	float usual_activity;	       /* the sum of the neighbours' */
	unsigned edges_without_misses; /* the most that one matches with its CPU use alone */
	unsigned onsets;	       /* of neighbours that started and did the victim no harm */
	size_t onset_windows;	       /* the last windows, in which those are counted */
	struct attribution_candidate own, outside; /* the victim, and the load in no container */
	size_t n_candidates;
	struct attribution_candidate candidates[ATTRIBUTION_MAX_CANDIDATES]; /* best first */
	struct attribution_candidate swollen; /* the largest that swells, or zeroed */
};

/* Divides the victim's series into runs. The table must not change until the verdict is used. */
void attribution_begin(struct attribution *a, struct workload_table *workloads,
		       struct workload_signal *signal, enum activity activity);

/* Scores one more neighbour. Returns false if none was left. */
bool attribution_step(struct attribution *a);

/* Returns a series' mean over those of some windows in which it was measured, or NAN. */
float attribution_mean(const struct attribution_windows *windows, const float *values);

/* Returns how much higher a series of the victim's is in the latest run than in control, or NAN. */
float attribution_rise(const struct attribution *a, enum series_kind kind);

/* Returns the CPU use, or the work, in some windows over that in others. */
float attribution_ratio(const struct series_set *series, const struct attribution_windows *over,
			const struct attribution_windows *under, bool work);

struct verdict {
	Cgperf__V1__Incident__Cause cause;
	bool undecided;	  /* some neighbours fit, but none can be named yet */
	unsigned windows; /* that were degraded */
	enum activity activity;
	size_t n_suspects;
	struct verdict_suspect {
		const struct attribution_candidate *candidate;
		float score; /* from 0 to 1 */
	} suspects[VERDICT_MAX_SUSPECTS];
};

/* The attribution must be finished. The verdict points into it. */
struct verdict verdict_decide(const struct attribution *a);

/* Returns whose quota throttled a run the most. */
Cgperf__V1__Incident__Cause verdict_quota_cause(const struct cusum_run *run);
