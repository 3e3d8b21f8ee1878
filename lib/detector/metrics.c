/* SPDX-License-Identifier: MIT */
/* Takes differences of totals, and decides which of them can be trusted. */
#include "lib/detector/metrics.h"

#include <math.h>

/* The totals of one row, beside those that they are compared with. */
struct metrics_reading {
	const struct metrics_previous *previous;
	uint64_t totals[METRICS_TOTAL_COUNT];
	unsigned known, doubtful; /* a bit for each total */
	double coverage;	  /* the lower of those of cost and work */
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
	if (total <= METRICS_WORK && counter->has_coverage)
		reading->coverage = fmin(reading->coverage, counter->coverage);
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
		put(reading, METRICS_MEMORY_WAIT, usage->has_memory_wait_ns, usage->memory_wait_ns);
		put(reading, METRICS_IO_WAIT, usage->has_io_wait_ns, usage->io_wait_ns);
		put(reading, METRICS_MEMORY, usage->has_memory_bytes, usage->memory_bytes);
		put(reading, METRICS_TRAFFIC, traffic_is_counted(usage), 0);
		if (!usage->has_cpu_ns || throttling_is_unknown(usage))
			reading->doubtful |= BIT(METRICS_WAIT);
	}
	if (row->runqueue)
		put(reading, METRICS_RUNQUEUE, row->runqueue->has_total_ns,
		    row->runqueue->total_ns);
	put_counter(reading, METRICS_COST, measure_find_counter(row, measure->cost, ROLE(CYCLES)));
	put_counter(reading, METRICS_WORK,
		    measure_find_counter(row, measure->work, ROLE(INSTRUCTIONS)));
	put_counter(reading, METRICS_MISSES, measure_find_counter(row, NULL, ROLE(CACHE_MISSES)));
	if (!measure->cost && !measure->work)
		put_counter(reading, METRICS_MEMORY_STALLS,
			    measure_find_counter(row, NULL, ROLE(MEMORY_STALLS)));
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
	if (!same_cgroup)
		previous->traffic.n = 0;
	previous->known = reading->known;

	/* Had a recent container run in an earlier window, it would have been in that snapshot. */
	if (!is_recent || cpu_ns(reading, window->measure) > max_ns)
		previous->known = 0;
}

/* The container may have waited through windows in which it never ran. */
static double waiting_share(const struct metrics_reading *reading, enum metrics_total total,
			    const struct metrics_window *window)
{
	uint64_t read_ns = reading->previous->read_ns;
	double share = delta(reading, total) /
		       (double)(read_ns ? window->end_ns - read_ns : window->length_ns);

	return share > 1 ? 1 : share;
}

/* Returns how many of a container's tasks waited for that cause, on average. */
static double share_of(const Cgperf__V1__Container *row, Cgperf__V1__Incident__Cause cause)
{
	for (size_t i = 0; row->window_ns && i < row->runqueue->n_shares; i++)
		if (row->runqueue->shares[i]->cause == cause)
			return (double)row->runqueue->shares[i]->delta_ns / (double)row->window_ns;
	return 0;
}

static void derive_cpu(const struct metrics_reading *reading, const Cgperf__V1__Container *row,
		       const struct metrics_window *window, struct metrics *metrics)
{
	double length_ns = (double)window->length_ns;
	double cost = delta(reading, METRICS_COST), work = delta(reading, METRICS_WORK);
	bool has_shares = reading->known & BIT(METRICS_RUNQUEUE);
	double own_ns = has_shares ? share_of(row, CAUSE(OWN_QUOTA)) * length_ns :
				     throttled_ns(reading, METRICS_OWN_QUOTA);
	double above_ns = has_shares ? share_of(row, CAUSE(ANCESTOR_QUOTA)) * length_ns :
				       throttled_ns(reading, METRICS_ANCESTOR_QUOTA);
	double wait = waiting_share(reading, has_shares ? METRICS_RUNQUEUE : METRICS_WAIT, window);

	metrics->cpus = (float)(cpu_ns(reading, window->measure) / length_ns);
	metrics->misses = (float)(delta(reading, METRICS_MISSES) / length_ns * NS_PER_S);
	metrics->memory_stall_cpi =
		work > 0 ? (float)(delta(reading, METRICS_MEMORY_STALLS) / work) : NAN;
	metrics->has_shares = has_shares;
	metrics->is_sampled = reading->coverage < METRICS_SAMPLED_COVERAGE_SHARE;
	metrics->throttling[HARM_EFFICIENCY] = metrics->throttling[HARM_WAIT] = (struct throttling){
		(float)(fmax(own_ns, 0) / length_ns),
		(float)(fmax(above_ns, 0) / length_ns),
	};
	if (metrics->cpus >= METRICS_MIN_CPUS && work >= METRICS_MIN_WORK_EVENTS && cost > 0 &&
	    reading->coverage * metrics->cpus * length_ns >= METRICS_MIN_COUNTED_NS)
		metrics->signals[HARM_EFFICIENCY] = logf((float)(cost / work));
	if (metrics->cpus + wait >= METRICS_MIN_CPUS && !isnan(own_ns + above_ns))
		metrics->signals[HARM_WAIT] = (float)wait;
}

/* An ancestor's limit is judged by memory_full_ancestor, since others share it. */
#define OWN_LIMIT(usage, field) \
	((usage)->has_##field && !schema_inherited(usage, #field) ? (usage)->field : UINT64_MAX)

static bool is_at_memory_limit(const Cgperf__V1__Usage *usage, double share)
{
	uint64_t limit =
		min_u64(OWN_LIMIT(usage, memory_limit_bytes), OWN_LIMIT(usage, memory_high_bytes));

	return usage->has_memory_bytes && (double)usage->memory_bytes >= share * (double)limit;
}

/* No kernel says how long these limits held a container back, so at one, all its stalls count. */
static void derive_stalls(const struct metrics_reading *reading, const Cgperf__V1__Usage *usage,
			  const struct metrics_window *window, struct metrics *metrics)
{
	const struct metrics_previous *previous = reading->previous;
	unsigned known = previous->known & reading->known;

	metrics->signals[HARM_MEMORY] = (float)waiting_share(reading, METRICS_MEMORY_WAIT, window);
	metrics->signals[HARM_IO] = (float)waiting_share(reading, METRICS_IO_WAIT, window);
	metrics->memory_bytes = (float)usage->memory_bytes;
	if (known & BIT(METRICS_MEMORY))
		metrics->growth = (float)(((double)usage->memory_bytes -
					   (double)previous->totals[METRICS_MEMORY]) /
					  (double)window->length_ns * NS_PER_S);
	if (!(known & BIT(METRICS_TRAFFIC)))
		metrics->traffic = (struct traffic){};

	if (is_at_memory_limit(usage, window->host_is_short ? HOST_SHORT_OWN_LIMIT_SHARE :
							      MEMORY_FULL_SHARE))
		metrics->throttling[HARM_MEMORY].own = fmaxf(metrics->signals[HARM_MEMORY], 0);
	if (metrics->traffic.is_at_limit && schema_inherited(usage, "io_limits"))
		metrics->throttling[HARM_IO].ancestor = fmaxf(metrics->signals[HARM_IO], 0);
	else if (metrics->traffic.is_at_limit)
		metrics->throttling[HARM_IO].own = fmaxf(metrics->signals[HARM_IO], 0);
}

static void derive(const struct metrics_reading *reading, const Cgperf__V1__Container *row,
		   const struct metrics_window *window, struct metrics *metrics)
{
	const uint64_t *before = reading->previous->totals;

	derive_cpu(reading, row, window, metrics);
	if (row->usage)
		derive_stalls(reading, row->usage, window, metrics);

	/* A container's first window is its start-up, which is not typical of it. */
	metrics->is_first = !before[METRICS_CPU] && !before[METRICS_COST];
	metrics->starts_stalled = metrics->is_first &&
				  fmaxf(metrics->signals[HARM_MEMORY], metrics->signals[HARM_IO]) >=
					  harm_rules[HARM_IO].reportable_excess;
	for (enum harm harm = 0; (window->is_gap || metrics->is_first) && harm < N_HARMS; harm++)
		metrics->signals[harm] = NAN;
}

void metrics_previous_done(struct metrics_previous *previous)
{
	free(previous->traffic.devices);
	*previous = (struct metrics_previous){ 0 };
}

bool metrics_compute(struct metrics_previous *previous, const Cgperf__V1__Container *row,
		     const struct metrics_window *window, struct metrics *ret)
{
	struct metrics_reading reading = { previous, .coverage = 1 };
	struct metrics metrics = { .signals = { [0 ... N_HARMS - 1] = NAN } };

	read_totals(&reading, row, window->measure);
	if (!previous->read_ns || previous->since_ns != row->since_ns ||
	    previous->cgroup_id != row->cgroup_id)
		restart(previous, row, &reading, window);
	else if (reading.totals[METRICS_CPU] == previous->totals[METRICS_CPU] &&
		 reading.totals[METRICS_COST] == previous->totals[METRICS_COST])
		return false;

	metrics.traffic = traffic_compute(&previous->traffic, row->usage,
					  (double)window->length_ns / NS_PER_S);
	if (window->length_ns)
		derive(&reading, row, window, &metrics);
	memcpy(previous->totals, reading.totals, sizeof(previous->totals));
	previous->since_ns = row->since_ns;
	previous->cgroup_id = row->cgroup_id;
	previous->read_ns = window->end_ns;
	previous->known = reading.known;
	if (metrics.cpus > 0)
		*ret = metrics;
	return metrics.cpus > 0;
}
