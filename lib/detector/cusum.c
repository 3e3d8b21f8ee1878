/* SPDX-License-Identifier: MIT */
#include "lib/detector/cusum.h"

#include <math.h>

/* Three windows at the least, so that a spike raises nothing. */
#define ALARM (2.5f * MAX_WEIGHT)

#define MEMORY_S 1800.0f
#define RUN_MEMORY_WINDOWS 8
#define MIN_LOW_WINDOWS 4

static const struct {
	float deviation; /* no measure is taken to be steadier than this */
	float threshold; /* half of the faintest harm that is looked for */
	float plain;	 /* less than this is faint */
} least[N_HARMS] = {
	[HARM_EFFICIENCY] = { 0.02f, 0.04f, 0.14f },
	[HARM_WAIT] = { 0.01f, 0.03f, 0.07f },
};

float harm_threshold(enum harm harm, const struct norm *norm)
{
	return fmaxf(least[harm].threshold, norm->deviation);
}

static float clamp(float value, float limit)
{
	return value > limit ? limit : value < -limit ? -limit : value;
}

float harm_weight(float excess, float threshold, const struct norm *norm)
{
	return clamp(2 * threshold * (excess - threshold) / (norm->deviation * norm->deviation),
		     MAX_WEIGHT);
}

bool harm_is_faint(enum harm harm, float excess, const struct norm *norm)
{
	return excess < fmaxf(least[harm].plain, 3 * norm->deviation);
}

bool harm_is_quota(enum harm harm, float excess, float throttled)
{
	/* Threads that a quota releases together go on to wait for each other. */
	return harm == HARM_WAIT && throttled > 0.005f && throttled >= excess / 4;
}

static float middle(float a, float b, float c)
{
	return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

/* The level follows the middle one of three windows, so that no spike sets it. */
static void run_add_level(struct run *run, float value, float share)
{
	if (run->windows < 3)
		run->level = run->windows == 1 ? value : fminf(run->level, value);
	else if (run->windows == 3)
		run->level = middle(run->latest[0], run->latest[1], value);
	else
		run->level += share * (middle(run->latest[0], run->latest[1], value) - run->level);
	run->latest[run->windows % 2] = value;
}

static void run_add(struct run *run, float value, const struct vitals *vitals,
		    const struct window *window)
{
	float share = 1 / (float)min_u64(++run->windows, RUN_MEMORY_WINDOWS);

	if (run->windows == 1)
		run->start_ns = window->end_ns - window->length_ns;
	run->end_ns = window->end_ns;
	run_add_level(run, value, share);
	run->cpus += share * (vitals->cpus - run->cpus);
	run->own_quota += share * (vitals->own_quota - run->own_quota);
	run->ancestor_quota += share * (vitals->ancestor_quota - run->ancestor_quota);
}

void gauge_compare(struct gauge *gauge, enum harm harm, const struct norm *norm,
		   const struct vitals *vitals, const struct window *window)
{
	float value = vitals->measures[harm];
	float weight = harm_weight(value - norm->mean, harm_threshold(harm, norm), norm);

	gauge->alarm = fminf(fmaxf(gauge->alarm + weight, 0), ALARM);
	if (weight > 0)
		run_add(&gauge->rising, value, vitals, window);
	if (gauge->alarm >= ALARM)
		gauge->raised = true;
	else if (gauge->alarm <= 0)
		gauge_lower(gauge);
	if (gauge->raised)
		gauge->run = gauge->rising;
}

static int compare_floats(const void *a, const void *b)
{
	float x = *(const float *)a, y = *(const float *)b;

	return (x > y) - (x < y);
}

static float median(float *values, size_t n)
{
	qsort(values, n, sizeof(*values), compare_floats);
	return (values[(n - 1) / 2] + values[n / 2]) / 2;
}

/* Medians, so that a spike or a change of level among the first windows does no damage. */
static void warm_up(struct gauge *gauge, enum harm harm, float value, float seconds)
{
	float steps[WARM_UP_WINDOWS - 1];

	gauge->warm_up[gauge->windows++] = value;
	if (gauge->windows < WARM_UP_WINDOWS)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		steps[i] = fabsf(gauge->warm_up[i + 1] - gauge->warm_up[i]);

	/* The median step of normal noise is about one deviation. So few call for a margin. */
	gauge->norm = (struct norm){
		.mean = median(gauge->warm_up, WARM_UP_WINDOWS),
		.deviation = fmaxf(1.5f * median(steps, ARRAY_SIZE(steps)), least[harm].deviation),
		.age_s = WARM_UP_WINDOWS * seconds,
	};
}

static void move_to(struct gauge *gauge, float level)
{
	gauge->ceiling = fmaxf(gauge->has_ceiling ? gauge->ceiling : level, gauge->norm.mean);
	gauge->has_ceiling = true;
	gauge->norm.mean = level;
	gauge->low_windows = 0;
}

/* Harm only ever adds. So a lasting fall shows that the norm was learned under it. */
static void follow_down(struct gauge *gauge, float value, float seconds)
{
	if (!gauge->low_windows++)
		gauge->low_mean = gauge->low_s = 0;
	gauge->low_mean += (value - gauge->low_mean) / (float)gauge->low_windows;
	gauge->low_s += seconds;
	if (gauge->low_windows >= MIN_LOW_WINDOWS && gauge->low_s >= gauge->norm.age_s / 16)
		move_to(gauge, gauge->low_mean);
}

void gauge_learn(struct gauge *gauge, enum harm harm, float value, float seconds, bool hold)
{
	struct norm *norm = &gauge->norm;
	float error = value - norm->mean, variance = norm->deviation * norm->deviation, share;

	if (!norm->age_s) {
		warm_up(gauge, harm, value, seconds);
		return;
	}
	if (error < -fmaxf(2 * least[harm].threshold, 3 * norm->deviation)) {
		follow_down(gauge, value, seconds);
		return;
	}
	gauge->low_windows = 0;

	/* Nor is anything learned from what may turn out to be the start of a run. */
	if (hold || gauge->raised || (gauge->alarm > MAX_WEIGHT && error > 2 * norm->deviation))
		return;
	error = clamp(error, 3 * norm->deviation);
	if (gauge->windows < MEMORY_S)
		gauge->windows++;
	share = fmaxf(1 / (float)gauge->windows, seconds / MEMORY_S);
	norm->mean += share * error;
	norm->deviation =
		fmaxf(sqrtf(variance + share * (error * error - variance)), least[harm].deviation);
	norm->age_s = fminf(norm->age_s + seconds, MEMORY_S);
}

void gauge_inherit(struct gauge *gauge, const struct norm *norm)
{
	gauge->norm = *norm;
	gauge->windows = 2 * WARM_UP_WINDOWS;
}

void gauge_accept(struct gauge *gauge)
{
	move_to(gauge, gauge->run.level);
	gauge->windows = WARM_UP_WINDOWS;
	gauge_lower(gauge);
}

void gauge_lower(struct gauge *gauge)
{
	gauge->alarm = 0;
	gauge->raised = false;
	gauge->rising = (struct run){ 0 };
}
