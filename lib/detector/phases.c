/* SPDX-License-Identifier: MIT */
/* Compares a slowdown's histogram with the phases that are known, and learns it. */
#include "lib/detector/phases.h"

#include <math.h>

#include "lib/detector/thresholds.h"

void phases_histogram_add(struct phases_histogram *histogram, const struct phases *known,
			  float value, uint64_t length_ns)
{
	size_t level = (size_t)lrintf(value / PHASE_LEVEL_EXCESS) % PHASES_LEVELS;
	uint64_t seconds = max_u64((length_ns + NS_PER_S / 2) / NS_PER_S, 1);
	bool is_novel;

	/* A phase may lie on the border between two levels, so those on both sides count too. */
	for (size_t i = 0; i < 3; i++) {
		uint16_t *sum = &histogram->seconds[(level + i - 1) % PHASES_LEVELS];

		*sum = min_u64(*sum + seconds, UINT16_MAX);
	}
	is_novel = histogram->seconds[level] > PHASE_MAX_TIME_RATIO * known->longest_s[level];
	*(is_novel ? &histogram->novel_ns : &histogram->known_ns) += length_ns;
	histogram->novel_windows += is_novel;
}

void phases_learn(struct phases *known, const struct phases_histogram *histogram)
{
	for (size_t i = 0; i < PHASES_LEVELS; i++)
		known->longest_s[i] = max_u64(known->longest_s[i], histogram->seconds[i]);
}

void phases_age(struct phases *known, uint64_t end_ns, float seconds)
{
	if (TAKE(known->aged_ns, end_ns) == end_ns || (known->age_s += seconds) < PHASE_FADING_S)
		return;
	known->age_s = 0;
	for (size_t i = 0; i < PHASES_LEVELS; i++)
		known->longest_s[i] = known->longest_s[i] * 7 / 8;
}
