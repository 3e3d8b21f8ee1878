/* SPDX-License-Identifier: MIT */
/* Estimates a suspect's slowdown, and its confidence interval, from the rounds of an experiment. */
#pragma once

#include "lib/util/util.h"

/* The share of probes in which every suspect's interval holds its true slowdown. */
#define ESTIMATE_CONFIDENCE 0.99
/* Any neighbour on the same CPU costs a few percent, for the switches. That is no interference. */
#define ESTIMATE_MIN_SLOWDOWN 1.05

/* It starts out zeroed. */
struct estimate_sample {
	double *ratios; /* of each control spell to the held spell of its round */
	size_t n_ratios, ratios_capacity;
	size_t *n_controls; /* in each round */
	size_t n_rounds, rounds_capacity;
};

struct estimate {
	double slowdown, low, high;
	size_t n_rounds;
	bool is_confirmed;
};

/*
 * Adds a round: the victim's cost for each unit of work while the suspect was held, and in the
 * spells in which nobody was. A spell that was not measured is NAN.
 */
void estimate_add_round(struct estimate_sample *sample, double held, const double *controls,
			size_t n_controls);

/* Sorts the ratios. Returns 0, or -ENODATA if the rounds are too few to bound the slowdown. */
MUST_CHECK int estimate_make(struct estimate_sample *sample, size_t n_suspects,
			     struct estimate *ret);

void estimate_sample_done(struct estimate_sample *sample);
