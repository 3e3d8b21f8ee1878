/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/attribution.h"

struct verdict {
	Cgperf__V1__Incident__Cause cause;
	bool undecided; /* some neighbours fit the harm, but none can be named yet */
	unsigned windows;
	size_t n_suspects;
	struct {
		const struct dossier *dossier;
		float score;
		float usual, level; /* its activity while the victim is well, and harmed */
	} suspects[MAX_SUSPECTS];
	enum series activity;
};

/* What a finished inquiry comes to. */
struct verdict verdict_of(const struct inquiry *inquiry);
