/* SPDX-License-Identifier: MIT */
/* Decides what caused a degradation, and whom to name, from the evidence of an attribution. */
#pragma once

#include "lib/detector/attribution.h"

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
