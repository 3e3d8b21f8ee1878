/* SPDX-License-Identifier: MIT */
/* Decides from the shares of its waiting whether a container is harmed, by what, and by whom. */
#pragma once

#include "lib/detector/contention_suspects.h"

#define CONTENTION_MAX_SUSPECTS 8

/* Its times are those of the periods in which the cause did harm, and it points into those. */
struct contention_verdict {
	Cgperf__V1__Incident__Cause cause; /* 0 if there is no harm */
	const struct contention_load *victim;
	unsigned windows;
	uint64_t age_ns; /* since the start of the first of those periods */
	double length_ns, ran_ns, waited_ns;
	double waiting_share; /* of the time, in which some of its tasks waited on each CPU */
	double lost_ns;	      /* to the cause, with tasks that queue for one CPU counted once */
	double slowdown;
	bool has_eased; /* the cause does no harm any more, and the times are the latest period's */

	size_t n_suspects;
	struct contention_suspect {
		const struct contention_load *load; /* for a job, one of its containers */
		bool is_job, is_capped;
		double ns, score;
	} suspects[CONTENTION_MAX_SUSPECTS];
};

/* The periods come oldest first. The table tells which of two containers became busy first. */
struct contention_verdict contention_verdict_decide(const struct contention_period *periods,
						    const struct workload_table *workloads,
						    const char *victim);

/* Weighs one cause, whether or not it still does harm. If it has eased, victim may be NULL. */
struct contention_verdict contention_verdict_review(const struct contention_period *periods,
						    const struct workload_table *workloads,
						    const char *victim,
						    Cgperf__V1__Incident__Cause cause);
