/* SPDX-License-Identifier: MIT */
/* Keeps the two rings of slots, and averages windows into periods. */
#include "lib/detector/series.h"

#include <math.h>

static size_t window_slot(uint64_t window)
{
	return window % SERIES_WINDOWS;
}

static size_t period_slot(uint64_t period)
{
	return SERIES_WINDOWS + period % SERIES_PERIODS;
}

static uint64_t oldest_kept(uint64_t latest, uint64_t kept)
{
	return saturating_sub(latest, kept) + 1;
}

static float seconds_of(const struct series_axis *axis, size_t slot)
{
	return (float)(axis->end_ns[slot] - axis->start_ns[slot]) / NS_PER_S;
}

void series_axis_advance(struct series_axis *axis, const struct metrics_window *window)
{
	size_t slot = window_slot(++axis->window), period = period_slot(axis->period);

	axis->start_ns[slot] = window->end_ns - window->length_ns;
	axis->end_ns[slot] = window->end_ns;
	if (!axis->period || window->length_ns >= SERIES_PERIOD_NS ||
	    axis->end_ns[period] - axis->start_ns[period] >= SERIES_PERIOD_NS) {
		period = period_slot(++axis->period);
		axis->start_ns[period] = axis->start_ns[slot];
	}
	axis->end_ns[period] = window->end_ns;
}

size_t series_axis_list(const struct series_axis *axis, uint16_t ret[SERIES_SLOTS])
{
	uint64_t first = oldest_kept(axis->window, SERIES_WINDOWS);
	size_t n = 0;

	for (uint64_t i = oldest_kept(axis->period, SERIES_PERIODS); i <= axis->period; i++)
		if (axis->end_ns[period_slot(i)] <= axis->start_ns[window_slot(first)])
			ret[n++] = (uint16_t)period_slot(i);
	for (uint64_t i = first; i <= axis->window; i++)
		ret[n++] = (uint16_t)window_slot(i);
	return n;
}

uint64_t series_axis_oldest_ns(const struct series_axis *axis)
{
	return axis->start_ns[period_slot(oldest_kept(axis->period, SERIES_PERIODS))];
}

static void clear(struct series_set *set, size_t slot)
{
	for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
		set->values[kind][slot] = kind < SERIES_CPUS ? NAN : 0;
}

void series_catch_up(struct series_set *set, const struct series_axis *axis)
{
	size_t period = period_slot(axis->period);

	if (set->window == axis->window)
		return;

	/* Activity is averaged over the whole of its period, idle windows included. */
	if (set->period && axis->period - set->period < SERIES_PERIODS) {
		size_t slot = period_slot(set->period);
		float seconds = seconds_of(axis, slot);

		for (enum series_kind kind = SERIES_CPUS; kind < SERIES_KINDS; kind++) {
			set->values[kind][slot] *= set->period_s[kind] / seconds;
			set->period_s[kind] = seconds;
		}
	}
	if (set->period != axis->period)
		for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
			set->period_s[kind] = kind < SERIES_CPUS ? 0 : seconds_of(axis, period);

	set->window = max_u64(set->window, saturating_sub(axis->window, SERIES_WINDOWS));
	while (set->window < axis->window)
		clear(set, window_slot(++set->window));
	set->period = max_u64(set->period, saturating_sub(axis->period, SERIES_PERIODS));
	while (set->period < axis->period)
		clear(set, period_slot(++set->period));
}

void series_record(struct series_set *set, const struct series_axis *axis,
		   const struct metrics *metrics)
{
	size_t slot = window_slot(axis->window), period = period_slot(axis->period);
	float seconds = seconds_of(axis, slot);
	const float values[SERIES_KINDS] = {
		[SERIES_COST] = metrics->signals[HARM_EFFICIENCY],
		[SERIES_WAIT] = metrics->signals[HARM_WAIT],
		[SERIES_CPUS] = metrics->cpus,
		[SERIES_MISSES] = fmaxf(metrics->misses, 0),
		[SERIES_THROTTLED] = metrics->own_quota + metrics->ancestor_quota,
	};

	series_catch_up(set, axis);
	for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++) {
		float value = values[kind], *mean = &set->values[kind][period];

		set->values[kind][slot] = value;
		if (kind >= SERIES_CPUS) {
			*mean += value * seconds / set->period_s[kind];
		} else if (!isnan(value)) {
			set->period_s[kind] += seconds;
			if (isnan(*mean))
				*mean = value;
			*mean += (value - *mean) * seconds / set->period_s[kind];
		}
	}
}
