/* SPDX-License-Identifier: MIT */
/* The CUSUM's statistic, the run of windows that raised it, and the EWMA of the baseline. */
#include "lib/detector/cusum.h"

#include <math.h>

float cusum_scale(enum harm harm, const struct baseline *baseline)
{
	float faint = fmaxf(STALL_FAINT_AWAKE_SHARE * (baseline->cpus + baseline->mean),
			    STALL_MIN_FAINT_EXCESS);

	return harm_is_stall(harm) ? fminf(faint / harm_rules[harm].faint_excess, 1) : 1;
}

/* A share of the time varies most when it is far from both 0 and 1. */
static float min_deviation(enum harm harm, const struct baseline *baseline)
{
	float spread = harm_is_stall(harm) ? baseline->mean * (1 - baseline->mean) : 0;

	return cusum_scale(harm, baseline) *
	       (harm_rules[harm].min_deviation + STALL_MIN_SPREAD_RATIO * spread);
}

float cusum_reference(enum harm harm, const struct baseline *baseline)
{
	return fmaxf(cusum_scale(harm, baseline) * harm_rules[harm].reference_excess,
		     baseline->deviation);
}

float cusum_reportable(enum harm harm, const struct baseline *baseline)
{
	return fmaxf(cusum_scale(harm, baseline) * harm_rules[harm].reportable_excess,
		     ALERT_MIN_SIGMAS * baseline->deviation);
}

static float clip(float value, float limit)
{
	return value > limit ? limit : value < -limit ? -limit : value;
}

float cusum_weight(float excess, float reference, const struct baseline *baseline)
{
	float variance = baseline->deviation * baseline->deviation;

	return clip(2 * reference * (excess - reference) / variance, CUSUM_MAX_WEIGHT);
}

static void run_add(struct cusum_run *run, enum harm harm, const struct metrics *metrics,
		    const struct metrics_window *window)
{
	const struct throttling *throttling = &metrics->throttling[harm];
	float value = metrics->signals[harm];
	float share = 1 / (float)min_u64(++run->windows, CUSUM_RUN_MEMORY_WINDOWS);
	float a = run->latest[0], b = run->latest[1];
	float median_of_three = fmaxf(fminf(a, b), fminf(fmaxf(a, b), value));

	if (run->windows == 1)
		run->start_ns = window->end_ns - window->length_ns;
	run->end_ns = window->end_ns;

	/* The level follows the median of three windows, so that no spike sets it. */
	if (run->windows < 3)
		run->level = run->windows == 1 ? value : fminf(run->level, value);
	else if (run->windows == 3)
		run->level = median_of_three;
	else
		run->level += share * (median_of_three - run->level);
	run->latest[run->windows % 2] = value;
	run->cpus += share * (metrics->cpus - run->cpus);
	run->throttling.own += share * (throttling->own - run->throttling.own);
	run->throttling.ancestor += share * (throttling->ancestor - run->throttling.ancestor);
}

void cusum_test(struct cusum *cusum, enum harm harm, const struct baseline *baseline,
		const struct metrics *metrics, const struct metrics_window *window)
{
	float value = metrics->signals[harm], reference = cusum_reference(harm, baseline);
	float weight = cusum_weight(value - baseline->mean, reference, baseline);

	cusum->statistic = fminf(fmaxf(cusum->statistic + weight, 0), CUSUM_ALARM_WEIGHT);
	if (weight > 0)
		run_add(&cusum->pending, harm, metrics, window);
	if (weight > 0 && value - baseline->mean >=
				  cusum_scale(harm, baseline) * harm_rules[harm].reportable_excess)
		cusum->pending.strong_ns += window->length_ns;
	if (cusum->statistic >= CUSUM_ALARM_WEIGHT)
		cusum->alarm = true;
	else if (cusum->statistic <= 0)
		cusum_reset(cusum);
	if (cusum->alarm)
		cusum->run = cusum->pending;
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

/* Uses medians, so that a spike or a change of level among the first windows does no damage. */
static void warm_up(struct cusum *cusum, enum harm harm, float value, float seconds)
{
	float steps[BASELINE_WARM_UP_WINDOWS], sorted[BASELINE_WARM_UP_WINDOWS], mean,
		deviation = 0;
	size_t n;

	cusum->warm_up[cusum->windows++] = value;
	n = cusum->windows;
	if (n < BASELINE_WARM_UP_WINDOWS &&
	    (!harm_is_stall(harm) || (float)n * seconds < STALL_BASELINE_S))
		return;
	for (size_t i = 1; i < n; i++)
		steps[i - 1] = fabsf(cusum->warm_up[i] - cusum->warm_up[i - 1]);
	mean = median(memcpy(sorted, cusum->warm_up, sizeof(sorted)), n);

	/* The median step of Gaussian noise is about one deviation. It takes three to have one. */
	if (n > 3)
		deviation = BASELINE_WARM_UP_MARGIN_RATIO * median(steps, n - 1);
	if (harm_is_stall(harm))
		deviation = fminf(deviation, STALL_MAX_EARLY_DEVIATION);
	cusum->baseline.mean = mean;
	cusum->baseline.deviation = fmaxf(deviation, min_deviation(harm, &cusum->baseline));
	cusum->baseline.age_s = (float)n * seconds;
}

static void move_baseline(struct cusum *cusum, float level)
{
	cusum->ceiling = fmaxf(cusum->has_ceiling ? cusum->ceiling : level, cusum->baseline.mean);
	cusum->has_ceiling = true;
	cusum->baseline.mean = level;
	cusum->low_windows = 0;
}

/* Interference only adds to a signal, so a lasting fall shows a baseline learned under it. */
static void follow_down(struct cusum *cusum, float value, float seconds)
{
	if (!cusum->low_windows++)
		cusum->low_mean = cusum->low_s = 0;
	cusum->low_mean += (value - cusum->low_mean) / (float)cusum->low_windows;
	cusum->low_s += seconds;
	if (cusum->low_windows >= BASELINE_LOW_WINDOWS &&
	    cusum->low_s >= cusum->baseline.age_s / BASELINE_LOW_AGE_DIVISOR)
		move_baseline(cusum, cusum->low_mean);
}

void cusum_learn(struct cusum *cusum, enum harm harm, float value, float seconds, bool hold)
{
	struct baseline *baseline = &cusum->baseline;
	float error = value - baseline->mean, sigma = baseline->deviation;
	float variance = sigma * sigma, share;

	if (cusum->windows < BASELINE_WARM_UP_WINDOWS) {
		/* A young baseline must not learn the start of the first harm either. */
		if (!baseline->age_s ||
		    (error < BASELINE_HOLD_SIGMAS * sigma && cusum->statistic <= CUSUM_MAX_WEIGHT))
			warm_up(cusum, harm, value, seconds);
		return;
	}
	if (error < -fmaxf(2 * cusum_scale(harm, baseline) * harm_rules[harm].reference_excess,
			   BASELINE_OUTLIER_SIGMAS * sigma)) {
		follow_down(cusum, value, seconds);
		return;
	}
	cusum->low_windows = 0;
	if (hold || cusum->alarm ||
	    (cusum->statistic > CUSUM_MAX_WEIGHT && error > BASELINE_HOLD_SIGMAS * sigma))
		return;

	/* This is a plain mean at first, and an EWMA once it spans the memory. */
	error = clip(error, BASELINE_OUTLIER_SIGMAS * sigma);
	if (cusum->windows < BASELINE_MEMORY_S)
		cusum->windows++;
	share = fmaxf(1 / (float)cusum->windows, seconds / BASELINE_MEMORY_S);
	baseline->mean += share * error;
	baseline->deviation = fmaxf(sqrtf(variance + share * (error * error - variance)),
				    min_deviation(harm, baseline));
	baseline->age_s = fminf(baseline->age_s + seconds, BASELINE_MEMORY_S);
}

void cusum_accept_run(struct cusum *cusum)
{
	move_baseline(cusum, cusum->run.level);
	cusum->windows = BASELINE_WARM_UP_WINDOWS;
	cusum_reset(cusum);
}

void cusum_reset(struct cusum *cusum)
{
	cusum->statistic = 0;
	cusum->alarm = false;
	cusum->pending = (struct cusum_run){ 0 };
}
