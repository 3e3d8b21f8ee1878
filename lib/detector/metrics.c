/* SPDX-License-Identifier: MIT */
/* Takes differences of totals, and decides which of them can be trusted. */
#include "lib/detector/metrics.h"

#include <math.h>

#include "lib/detector/detector.h"

const char *const detector_usage_fields[] = {
	"cpu_ns", "cpu_wait_ns", "cpu_throttled_ns", "cpu_throttled_above_ns", "cpu_weight", NULL,
};

/* The totals of one row, beside those that they are compared with. */
struct metrics_reading {
	const struct metrics_previous *previous;
	uint64_t totals[METRICS_TOTAL_COUNT];
	unsigned known, doubtful; /* a bit for each total */
};

static void put(struct metrics_reading *reading, enum metrics_total total, bool has, uint64_t value)
{
	if (!has)
		return;
	reading->totals[total] = value;
	reading->known |= BIT(total);
}

static void put_counter(struct metrics_reading *reading, enum metrics_total total,
			const Cgperf__V1__Counter *counter)
{
	if (!counter)
		return;
	if (counter->has_missing || counter->implausible ||
	    (counter->has_coverage && !(counter->coverage >= METRICS_MIN_COVERAGE_SHARE)))
		reading->doubtful |= BIT(total);
	put(reading, total, counter->has_total, counter->total);
}

/* Throttling that is absent for lack of a controller means no quota. A failed read does not. */
static bool throttling_is_unknown(const Cgperf__V1__Usage *usage)
{
	for (size_t i = 0; i < usage->n_missing; i++) {
		const Cgperf__V1__MissingUsage *missing = usage->missing[i];

		if (missing->key && skip_prefix(missing->key, "cpu_throttled") &&
		    (missing->value == CGPERF__V1__MISSING__READ_FAILED ||
		     missing->value == CGPERF__V1__MISSING__NO_PERMISSION ||
		     missing->value == CGPERF__V1__MISSING__NO_DESCRIPTORS))
			return true;
	}
	return false;
}

static void read_totals(struct metrics_reading *reading, const Cgperf__V1__Container *row,
			const struct measure *measure)
{
	const Cgperf__V1__Usage *usage = row->usage;

	if (usage) {
		put(reading, METRICS_CPU, usage->has_cpu_ns, usage->cpu_ns);
		put(reading, METRICS_WAIT, usage->has_cpu_wait_ns, usage->cpu_wait_ns);
		put(reading, METRICS_OWN_QUOTA, usage->has_cpu_throttled_ns,
		    usage->cpu_throttled_ns);
		put(reading, METRICS_ANCESTOR_QUOTA, usage->has_cpu_throttled_above_ns,
		    usage->cpu_throttled_above_ns);
		if (!usage->has_cpu_ns || throttling_is_unknown(usage))
			reading->doubtful |= BIT(METRICS_WAIT);
	}
	if (row->runqueue)
		put(reading, METRICS_RUNQUEUE, row->runqueue->has_total_ns,
		    row->runqueue->total_ns);
	put_counter(reading, METRICS_COST,
		    measure_find_counter(row, measure->cost, MEASURE_ROLE(CYCLES)));
	put_counter(reading, METRICS_WORK,
		    measure_find_counter(row, measure->work, MEASURE_ROLE(INSTRUCTIONS)));
	put_counter(reading, METRICS_MISSES,
		    measure_find_counter(row, NULL, MEASURE_ROLE(CACHE_MISSES)));
}

static double delta(const struct metrics_reading *reading, enum metrics_total total)
{
	const struct metrics_previous *previous = reading->previous;

	if (!(previous->known & reading->known & ~reading->doubtful & BIT(total)) ||
	    reading->totals[total] < previous->totals[total])
		return NAN;
	return (double)(reading->totals[total] - previous->totals[total]);
}

static double cpu_ns(const struct metrics_reading *reading, const struct measure *measure)
{
	double used_ns = delta(reading, METRICS_CPU);

	return isnan(used_ns) ? delta(reading, METRICS_COST) / measure->cost_per_cpu_ns : used_ns;
}

static double throttled_ns(const struct metrics_reading *reading, enum metrics_total total)
{
	return (reading->previous->known | reading->known) & BIT(total) ? delta(reading, total) : 0;
}

/* Sets the totals that those of a new or restarted container are to be compared with. */
static void restart(struct metrics_previous *previous, const Cgperf__V1__Container *row,
		    const struct metrics_reading *reading, const struct metrics_window *window)
{
	bool same_cgroup = previous->read_ns && previous->cgroup_id == row->cgroup_id &&
			   reading->totals[METRICS_CPU] >= previous->totals[METRICS_CPU];
	bool is_recent = row->has_since_ns && window->wall_ns &&
			 row->since_ns >= saturating_sub(window->wall_ns, window->observed_ns);
	double max_ns = METRICS_MAX_HOST_RATIO * window->host_cpus * (double)window->length_ns;

	for (size_t total = same_cgroup ? METRICS_COST : 0; total < METRICS_TOTAL_COUNT; total++)
		previous->totals[total] = 0;
	previous->known = reading->known;

	/* Had a recent container run in an earlier window, it would have been in that snapshot. */
	if (!is_recent || cpu_ns(reading, window->measure) > max_ns)
		previous->known = 0;
}

static struct metrics derive(const struct metrics_reading *reading,
			     const struct metrics_window *window)
{
	const struct metrics_previous *previous = reading->previous;
	double length_ns = (double)window->length_ns;
	double cost = delta(reading, METRICS_COST), work = delta(reading, METRICS_WORK);
	double own_ns = throttled_ns(reading, METRICS_OWN_QUOTA);
	double above_ns = throttled_ns(reading, METRICS_ANCESTOR_QUOTA);

	/* The container may have waited through windows in which it never ran. */
	bool has_shares = reading->known & BIT(METRICS_RUNQUEUE);
	double wait = delta(reading, has_shares ? METRICS_RUNQUEUE : METRICS_WAIT) /
		      (double)(window->end_ns - previous->read_ns);
	struct metrics metrics = {
		.cpus = (float)(cpu_ns(reading, window->measure) / length_ns),
		.misses = (float)(delta(reading, METRICS_MISSES) / length_ns * NS_PER_S),
		.signals = { NAN, NAN },
		.own_quota = (float)(fmax(own_ns, 0) / length_ns),
		.ancestor_quota = (float)(fmax(above_ns, 0) / length_ns),
		.is_first = !previous->totals[METRICS_CPU] && !previous->totals[METRICS_COST],
		.has_shares = has_shares,
	};

	/* A container's first window is its start-up, which is not typical of it. */
	if (window->length_ns > METRICS_MAX_WINDOW_NS || metrics.is_first)
		return metrics;
	if (metrics.cpus >= METRICS_MIN_CPUS && work >= METRICS_MIN_WORK_EVENTS && cost > 0)
		metrics.signals[HARM_EFFICIENCY] = logf((float)(cost / work));
	if (metrics.cpus + wait >= METRICS_MIN_CPUS && !isnan(own_ns + above_ns))
		metrics.signals[HARM_WAIT] = (float)fmin(wait, 1);
	return metrics;
}

bool metrics_compute(struct metrics_previous *previous, const Cgperf__V1__Container *row,
		     const struct metrics_window *window, struct metrics *ret)
{
	struct metrics_reading reading = { previous };
	struct metrics metrics = { 0 };

	read_totals(&reading, row, window->measure);
	if (!previous->read_ns || previous->since_ns != row->since_ns ||
	    previous->cgroup_id != row->cgroup_id)
		restart(previous, row, &reading, window);
	else if (reading.totals[METRICS_CPU] == previous->totals[METRICS_CPU] &&
		 reading.totals[METRICS_COST] == previous->totals[METRICS_COST])
		return false;

	if (window->length_ns)
		metrics = derive(&reading, window);
	memcpy(previous->totals, reading.totals, sizeof(previous->totals));
	previous->since_ns = row->since_ns;
	previous->cgroup_id = row->cgroup_id;
	previous->read_ns = window->end_ns;
	previous->known = reading.known;
	if (metrics.cpus > 0)
		*ret = metrics;
	return metrics.cpus > 0;
}
