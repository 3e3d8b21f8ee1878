/* SPDX-License-Identifier: MIT */
#include "lib/detector/series.h"

#include <math.h>

#include "lib/util/clock.h"

/* A little under 30 s, so that snapshots that come early do not stretch it by a whole interval. */
#define PERIOD_NS (29 * NS_PER_S)

static size_t window_slot(uint64_t window)
{
	return window % N_WINDOWS;
}

static size_t period_slot(uint64_t period)
{
	return N_WINDOWS + period % N_PERIODS;
}

static uint64_t oldest_kept(uint64_t latest, uint64_t kept)
{
	return saturating_sub(latest, kept) + 1;
}

static float seconds_of(const struct timeline *timeline, size_t slot)
{
	return (float)(timeline->end_ns[slot] - timeline->start_ns[slot]) / NS_PER_S;
}

void timeline_advance(struct timeline *timeline, const struct window *window)
{
	size_t slot = window_slot(++timeline->window), period = period_slot(timeline->period);

	timeline->start_ns[slot] = window->end_ns - window->length_ns;
	timeline->end_ns[slot] = window->end_ns;
	if (!timeline->period || window->length_ns >= PERIOD_NS ||
	    timeline->end_ns[period] - timeline->start_ns[period] >= PERIOD_NS) {
		period = period_slot(++timeline->period);
		timeline->start_ns[period] = timeline->start_ns[slot];
	}
	timeline->end_ns[period] = window->end_ns;
}

size_t timeline_list(const struct timeline *timeline, uint16_t ret[N_SLOTS])
{
	uint64_t first = oldest_kept(timeline->window, N_WINDOWS);
	size_t n = 0;

	for (uint64_t i = oldest_kept(timeline->period, N_PERIODS); i <= timeline->period; i++)
		if (timeline->end_ns[period_slot(i)] <= timeline->start_ns[window_slot(first)])
			ret[n++] = (uint16_t)period_slot(i);
	for (uint64_t i = first; i <= timeline->window; i++)
		ret[n++] = (uint16_t)window_slot(i);
	return n;
}

uint64_t timeline_oldest_ns(const struct timeline *timeline)
{
	return timeline->start_ns[period_slot(oldest_kept(timeline->period, N_PERIODS))];
}

static void clear(struct track *track, size_t slot)
{
	for (enum series series = 0; series < N_SERIES; series++)
		track->values[series][slot] = series < SERIES_CPUS ? NAN : 0;
}

void track_catch_up(struct track *track, const struct timeline *timeline)
{
	size_t period = period_slot(timeline->period);

	if (track->window == timeline->window)
		return;

	/* Activity is averaged over the whole of its period, idle windows included. */
	if (track->period && timeline->period - track->period < N_PERIODS) {
		size_t slot = period_slot(track->period);
		float seconds = seconds_of(timeline, slot);

		for (enum series series = SERIES_CPUS; series < N_SERIES; series++) {
			track->values[series][slot] *= track->period_s[series] / seconds;
			track->period_s[series] = seconds;
		}
	}
	if (track->period != timeline->period)
		for (enum series series = 0; series < N_SERIES; series++)
			track->period_s[series] =
				series < SERIES_CPUS ? 0 : seconds_of(timeline, period);

	track->window = max_u64(track->window, saturating_sub(timeline->window, N_WINDOWS));
	while (track->window < timeline->window)
		clear(track, window_slot(++track->window));
	track->period = max_u64(track->period, saturating_sub(timeline->period, N_PERIODS));
	while (track->period < timeline->period)
		clear(track, period_slot(++track->period));
}

void track_record(struct track *track, const struct timeline *timeline, const struct vitals *vitals)
{
	size_t slot = window_slot(timeline->window), period = period_slot(timeline->period);
	float seconds = seconds_of(timeline, slot);
	const float values[N_SERIES] = {
		[SERIES_COST] = vitals->measures[HARM_EFFICIENCY],
		[SERIES_WAIT] = vitals->measures[HARM_WAIT],
		[SERIES_CPUS] = vitals->cpus,
		[SERIES_MISSES] = fmaxf(vitals->misses, 0),
		[SERIES_THROTTLED] = vitals->own_quota + vitals->ancestor_quota,
	};

	track_catch_up(track, timeline);
	for (enum series series = 0; series < N_SERIES; series++) {
		float value = values[series], *mean = &track->values[series][period];

		track->values[series][slot] = value;
		if (series >= SERIES_CPUS) {
			*mean += value * seconds / track->period_s[series];
		} else if (!isnan(value)) {
			track->period_s[series] += seconds;
			if (isnan(*mean))
				*mean = value;
			*mean += (value - *mean) * seconds / track->period_s[series];
		}
	}
}
