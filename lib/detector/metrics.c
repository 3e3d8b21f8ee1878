/* SPDX-License-Identifier: MIT */
#include "lib/detector/metrics.h"

#include <math.h>

#include "lib/detector/detector.h"
#include "lib/util/clock.h"

/* Below these, a ratio says more of waking up, of rounding or of scaling than of the work. */
#define MIN_CPUS 0.04
#define MIN_WORK 50
#define MIN_COVERAGE 0.4

/* A longer window is a gap in the data: it blurs what came first. */
#define MAX_WINDOW_NS (150 * NS_PER_S)

/* Roughly right for any CPU, which is enough to tell busy from idle where CPU time is absent. */
#define CYCLES_PER_NS 3

const char *const detector_usage_fields[] = {
	"cpu_ns", "cpu_wait_ns", "cpu_throttled_ns", "cpu_throttled_above_ns", NULL,
};

struct sample {
	uint64_t totals[N_TOTALS];
	unsigned known, doubtful;
};

static void put(struct sample *sample, enum total total, bool present, uint64_t value)
{
	if (!present || (sample->known & BIT(total)))
		return;
	sample->totals[total] = value;
	sample->known |= BIT(total);
}

static void put_counter(struct sample *sample, enum total total, const Cgperf__V1__Counter *counter)
{
	if (counter->has_missing || counter->implausible ||
	    (counter->has_coverage && !(counter->coverage >= MIN_COVERAGE)))
		sample->doubtful |= BIT(total);
	put(sample, total, true, counter->total);
}

/* Throttling that is absent for want of a controller means no quota. A failed read does not. */
static bool quota_is_unread(const Cgperf__V1__Usage *usage)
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

static struct sample sample_of(const Cgperf__V1__Container *row, const struct window *window)
{
	const Cgperf__V1__Usage *usage = row->usage;
	struct sample sample = { 0 };

	if (usage) {
		put(&sample, TOTAL_CPU, usage->has_cpu_ns, usage->cpu_ns);
		put(&sample, TOTAL_WAIT, usage->has_cpu_wait_ns, usage->cpu_wait_ns);
		put(&sample, TOTAL_OWN_QUOTA, usage->has_cpu_throttled_ns, usage->cpu_throttled_ns);
		put(&sample, TOTAL_ANCESTOR_QUOTA, usage->has_cpu_throttled_above_ns,
		    usage->cpu_throttled_above_ns);
		if (!usage->has_cpu_ns || quota_is_unread(usage))
			sample.doubtful |= BIT(TOTAL_WAIT);
	}
	for (size_t i = 0; i < row->n_counters; i++) {
		const Cgperf__V1__Counter *counter = row->counters[i];

		if (!counter->event || !counter->has_total)
			continue;
		if (strcasecmp(counter->event, window->cost) == 0)
			put_counter(&sample, TOTAL_COST, counter);
		if (strcasecmp(counter->event, window->work) == 0)
			put_counter(&sample, TOTAL_WORK, counter);
		if (skip_prefix(counter->event, "cache-misses"))
			put_counter(&sample, TOTAL_MISSES, counter);
	}
	return sample;
}

static double delta(const struct meter *meter, const struct sample *sample, enum total total)
{
	if (!(meter->known & sample->known & ~sample->doubtful & BIT(total)) ||
	    sample->totals[total] < meter->totals[total])
		return NAN;
	return (double)(sample->totals[total] - meter->totals[total]);
}

static double cpu_ns(const struct meter *meter, const struct sample *sample,
		     const struct window *window)
{
	double used_ns = delta(meter, sample, TOTAL_CPU);

	if (!isnan(used_ns))
		return used_ns;
	if (strcasestr(window->cost, "-clock"))
		return delta(meter, sample, TOTAL_COST);
	return strcasestr(window->cost, "cycles") ?
		       delta(meter, sample, TOTAL_COST) / CYCLES_PER_NS :
		       NAN;
}

static double throttled_ns(const struct meter *meter, const struct sample *sample, enum total total)
{
	return (meter->known | sample->known) & BIT(total) ? delta(meter, sample, total) : 0;
}

/* Sets the totals that those of a new or restarted container are to be compared with. */
static void start_over(struct meter *meter, const Cgperf__V1__Container *row,
		       const struct sample *sample, const struct window *window)
{
	bool same_cgroup = meter->started && meter->cgroup_id == row->cgroup_id &&
			   sample->totals[TOTAL_CPU] >= meter->totals[TOTAL_CPU];
	bool born_lately = row->has_since_ns && window->wall_ns &&
			   row->since_ns >= saturating_sub(window->wall_ns, window->watched_ns);
	double used_ns;

	for (enum total total = same_cgroup ? TOTAL_COST : 0; total < N_TOTALS; total++)
		meter->totals[total] = 0;
	meter->known = sample->known;

	/* Had it run in an earlier window, it would have been in that snapshot. */
	used_ns = cpu_ns(meter, sample, window);
	if (!born_lately || used_ns > 1.1 * window->host_cpus * (double)window->length_ns)
		meter->known = 0;
}

static struct vitals vitals_of(const struct meter *meter, const struct sample *sample,
			       const struct window *window)
{
	double length_ns = (double)window->length_ns;
	double cost = delta(meter, sample, TOTAL_COST), work = delta(meter, sample, TOTAL_WORK);
	double own_ns = throttled_ns(meter, sample, TOTAL_OWN_QUOTA);
	double above_ns = throttled_ns(meter, sample, TOTAL_ANCESTOR_QUOTA);

	/* It may have waited through windows in which it never ran. */
	double wait = delta(meter, sample, TOTAL_WAIT) / (double)(window->end_ns - meter->read_ns);
	struct vitals vitals = {
		.cpus = (float)(cpu_ns(meter, sample, window) / length_ns),
		.misses = (float)(delta(meter, sample, TOTAL_MISSES) / length_ns * NS_PER_S),
		.measures = { NAN, NAN },
		.own_quota = (float)(fmax(own_ns, 0) / length_ns),
		.ancestor_quota = (float)(fmax(above_ns, 0) / length_ns),
		.first = !meter->totals[TOTAL_CPU] && !meter->totals[TOTAL_COST],
	};

	/* A container's first window is its start-up, which is like no other. */
	if (window->length_ns > MAX_WINDOW_NS || vitals.first)
		return vitals;
	if (vitals.cpus >= MIN_CPUS && work >= MIN_WORK && cost > 0)
		vitals.measures[HARM_EFFICIENCY] = logf((float)(cost / work));
	if (vitals.cpus + wait >= MIN_CPUS && !isnan(own_ns + above_ns))
		vitals.measures[HARM_WAIT] = (float)fmin(wait, 1);
	return vitals;
}

bool meter_read(struct meter *meter, const Cgperf__V1__Container *row, const struct window *window,
		struct vitals *ret)
{
	struct sample sample = sample_of(row, window);
	struct vitals vitals = { 0 };

	if (!meter->started || meter->since_ns != row->since_ns ||
	    meter->cgroup_id != row->cgroup_id)
		start_over(meter, row, &sample, window);
	else if (sample.totals[TOTAL_CPU] == meter->totals[TOTAL_CPU] &&
		 sample.totals[TOTAL_COST] == meter->totals[TOTAL_COST])
		return false;

	if (window->length_ns)
		vitals = vitals_of(meter, &sample, window);
	*meter = (struct meter){
		.since_ns = row->since_ns,
		.cgroup_id = row->cgroup_id,
		.read_ns = window->end_ns,
		.known = sample.known,
		.started = true,
	};
	memcpy(meter->totals, sample.totals, sizeof(meter->totals));
	if (!(vitals.cpus > 0))
		return false;
	*ret = vitals;
	return true;
}
