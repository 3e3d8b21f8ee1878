/* SPDX-License-Identifier: MIT */
/*
 * Divides a container's windows into stays at one level, and compares each with the longest known.
 */
#include "lib/detector/phases.h"

#include <math.h>

#include "lib/detector/thresholds.h"

static size_t index_of(float value)
{
	return (size_t)lrintf(value / PHASE_LEVEL_EXCESS) % PHASES_LEVELS;
}

void phases_track_end_stay(struct phases_track *track)
{
	uint16_t *pending = &track->pending.longest_s[index_of(track->level)];

	*pending = (uint16_t)fminf(fmaxf(*pending, ceilf(track->stayed_s)), UINT16_MAX);
	track->pending.age_s += TAKE(track->stayed_s, 0);
	track->has_pending = true;
}

void phases_track_add(struct phases_track *track, float value, float seconds)
{
	if (fabsf(value - track->level) > PHASE_STAY_EXCESS)
		phases_track_end_stay(track);
	track->stayed_s += seconds;
	track->level += (value - track->level) * seconds / track->stayed_s;
}

bool phases_know_stay(const struct phases *known, const struct phases_track *track)
{
	/* A phase may lie on the border between two levels. */
	float longest_s = fmaxf(known->longest_s[index_of(track->level - PHASE_LEVEL_EXCESS / 2)],
				known->longest_s[index_of(track->level + PHASE_LEVEL_EXCESS / 2)]);

	return track->stayed_s <= PHASE_MAX_STAY_RATIO * longest_s;
}

void phases_track_settle(struct phases_track *track, struct phases *known)
{
	if (!TAKE(track->has_pending, false))
		return;
	if (known) {
		bool fades = (known->age_s += track->pending.age_s) >= PHASE_FADING_S;

		for (size_t i = 0; i < PHASES_LEVELS; i++) {
			uint16_t *longest_s = &known->longest_s[i];

			*longest_s = max_u64(fades ? *longest_s * 7 / 8 : *longest_s,
					     track->pending.longest_s[i]);
		}
		known->age_s = fades ? 0 : known->age_s;
	}
	track->pending = (struct phases){};
}
