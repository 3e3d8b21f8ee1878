/* SPDX-License-Identifier: MIT */
/* Keeps the two rings of slots, and averages windows into periods. */
#include "lib/detector/series.h"

#include <math.h>

#include "lib/util/alloc.h"

static const float unmeasured[SERIES_SLOTS] = { [0 ... SERIES_SLOTS - 1] = NAN };
static const float idle[SERIES_SLOTS];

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

float series_axis_seconds(const struct series_axis *axis, size_t slot)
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

void series_done(struct series_set *set)
{
	for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
		free(set->values[kind]);
	*set = (struct series_set){ 0 };
}

const float *series_values(const struct series_set *set, int kind)
{
	return set->values[kind] ?: kind < SERIES_CPUS ? unmeasured : idle;
}

static size_t find_device(const struct series_set *set, uint32_t device)
{
	size_t i = 0;

	while (i < set->n_devices && set->devices[i] != device)
		i++;
	return i;
}

const float *series_traffic(const struct series_set *set, uint32_t device)
{
	size_t i = find_device(set, device);

	return i < set->n_devices ? series_values(set, SERIES_TRAFFIC + (int)i) : idle;
}

/* Returns a device's place. In a full set, it takes that of one which is idle in this period. */
static size_t place_device(struct series_set *set, uint32_t device)
{
	size_t i = find_device(set, device);

	if (i == TRAFFIC_MAX_DEVICES) {
		for (i = 0; i < TRAFFIC_MAX_DEVICES - 1 && set->period_s[SERIES_TRAFFIC + i] > 0;)
			i++;
		free(TAKE_PTR(set->values[SERIES_TRAFFIC + i]));
	}
	set->n_devices = max_u64(set->n_devices, i + 1);
	set->devices[i] = device;
	return i;
}

static void clear(struct series_set *set, size_t slot)
{
	for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
		if (set->values[kind])
			set->values[kind][slot] = kind < SERIES_CPUS ? NAN : 0;
}

void series_catch_up(struct series_set *set, const struct series_axis *axis)
{
	size_t slot = period_slot(set->period);

	/* Signals are averaged over the time in which they were measured, and activity over all. */
	for (int kind = 0; set->period != axis->period && kind < SERIES_KINDS; kind++) {
		float seconds = TAKE(set->period_s[kind], 0);

		if (seconds > 0 && set->values[kind])
			set->values[kind][slot] /=
				kind < SERIES_CPUS ? seconds : series_axis_seconds(axis, slot);
	}
	set->window = max_u64(set->window, saturating_sub(axis->window, SERIES_WINDOWS));
	while (set->window < axis->window)
		clear(set, window_slot(++set->window));
	set->period = max_u64(set->period, saturating_sub(axis->period, SERIES_PERIODS));
	while (set->period < axis->period)
		clear(set, period_slot(++set->period));
}

static void record(struct series_set *set, const struct series_axis *axis, int kind, float value)
{
	size_t slot = window_slot(axis->window);
	float seconds = series_axis_seconds(axis, slot), *sum;

	if (kind < SERIES_CPUS ? isnan(value) : value == 0)
		return;
	if (!set->values[kind])
		set->values[kind] =
			memcpy(xmalloc(sizeof(idle)), series_values(set, kind), sizeof(idle));
	set->values[kind][slot] = value;
	sum = &set->values[kind][period_slot(axis->period)];
	*sum = (set->period_s[kind] > 0 ? *sum : 0) + value * seconds;
	set->period_s[kind] += seconds;
}

void series_record(struct series_set *set, const struct series_axis *axis,
		   const struct metrics *metrics)
{
	const struct traffic *traffic = &metrics->traffic;

	series_catch_up(set, axis);
	for (enum harm harm = 0; harm < N_HARMS; harm++)
		record(set, axis, (int)harm, metrics->signals[harm]);
	record(set, axis, SERIES_MEMORY_STALLS, metrics->memory_stall_cpi);
	record(set, axis, SERIES_CPUS, metrics->cpus);
	record(set, axis, SERIES_MISSES, fmaxf(metrics->misses, 0));
	record(set, axis, SERIES_THROTTLED, throttling_total(metrics->throttling[HARM_WAIT]));
	record(set, axis, SERIES_GROWTH, metrics->growth);
	for (size_t i = 0; i < traffic->n; i++)
		record(set, axis,
		       SERIES_TRAFFIC + (int)place_device(set, traffic->devices[i].device),
		       traffic->devices[i].rate);
}

void series_erase(struct series_set *set, const struct series_axis *axis, enum series_kind kind,
		  uint64_t from_ns, uint64_t to_ns)
{
	for (size_t slot = 0; set->values[kind] && slot < SERIES_SLOTS; slot++)
		if (axis->end_ns[slot] > from_ns && axis->start_ns[slot] < to_ns)
			set->values[kind][slot] = NAN;
}
