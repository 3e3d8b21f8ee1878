/* SPDX-License-Identifier: MIT */
/*
 * Inverts an exact, stratified rank test, which gives the Hodges-Lehmann estimate and its interval.
 *
 * The held spell's place in its round was drawn by lot. So if holding changes nothing, its rank
 * among the controls is uniform, and independent of other rounds, however the victim's cost drifts
 * or depends on its past. The same is true once the held spells are scaled by the true slowdown.
 */
#include "client/cgperf/probe/estimate.h"

#include <math.h>

#include "lib/util/alloc.h"

void estimate_add_round(struct estimate_sample *sample, double held, const double *controls,
			size_t n_controls)
{
	size_t before = sample->n_ratios;

	sample->ratios = xgrow_zeroed(sample->ratios, &sample->ratios_capacity, before + n_controls,
				      sizeof(*sample->ratios));
	for (size_t i = 0; i < n_controls; i++)
		if (!isnan(controls[i] / held))
			sample->ratios[sample->n_ratios++] = controls[i] / held;
	if (sample->n_ratios == before)
		return;

	sample->n_controls = xgrow_zeroed(sample->n_controls, &sample->rounds_capacity,
					  sample->n_rounds + 1, sizeof(*sample->n_controls));
	sample->n_controls[sample->n_rounds++] = sample->n_ratios - before;
}

/* Returns the largest k for which "fewer than k ratios lie below the truth" is within the risk. */
static size_t critical_rank(const struct estimate_sample *sample, double risk)
{
	/* The distribution of the sum of the rounds' ranks, built up by convolution. */
	CLEANUP(freep) double *chance = xcalloc(sample->n_ratios + 1, sizeof(*chance));
	size_t k = 0;

	chance[0] = 1;
	for (size_t round = 0; round < sample->n_rounds; round++) {
		size_t n = sample->n_controls[round];

		for (size_t sum = sample->n_ratios + 1; sum-- > 0;) {
			for (size_t rank = 1; rank <= min_u64(n, sum); rank++)
				chance[sum] += chance[sum - rank];
			chance[sum] /= (double)(n + 1);
		}
	}
	while (chance[k] <= risk)
		risk -= chance[k++];
	return k;
}

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

int estimate_make(struct estimate_sample *sample, size_t n_suspects, struct estimate *ret)
{
	/* The risk is divided among the suspects, after Bonferroni, and between the two ends. */
	size_t k = critical_rank(sample, (1 - ESTIMATE_CONFIDENCE) / (double)n_suspects / 2);
	size_t n = sample->n_ratios;
	double *ratios = sample->ratios;

	if (k == 0)
		return -ENODATA;
	qsort(ratios, n, sizeof(*ratios), compare_doubles);
	*ret = (struct estimate){
		.slowdown = sqrt(ratios[(n - 1) / 2] * ratios[n / 2]),
		.low = ratios[k - 1],
		.high = ratios[n - k],
		.n_rounds = sample->n_rounds,
		.is_confirmed = ratios[k - 1] >= ESTIMATE_MIN_SLOWDOWN,
	};
	return 0;
}

void estimate_sample_done(struct estimate_sample *sample)
{
	free(sample->ratios);
	free(sample->n_controls);
}
