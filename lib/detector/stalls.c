/* SPDX-License-Identifier: MIT */
/* Corrects the signals of stalls for how the kernel counts pressure, and follows their limits. */
#include <limits.h>
#include <math.h>

#include "lib/detector/stages.h"

static float excess_of(const struct workload *workload, enum harm harm)
{
	const struct baseline *baseline = &workload->signals[harm].cusum.baseline;
	float excess = workload->metrics.signals[harm] - baseline->mean;

	return excess > cusum_reference(harm, baseline) ? excess : 0;
}

/*
 * The kernel counts a read as a stall on memory only if the page was evicted lately. A container
 * that has lost half of its cache shows a few percent of those, and several times as much on I/O.
 * Reading back what was evicted is part of the harm to memory, and no second harm.
 */
static void reclassify_refaults(struct workload *workload, float seconds)
{
	struct metrics *metrics = &workload->metrics;
	struct refaults *past = &workload->refaults;
	float memory = excess_of(workload, HARM_MEMORY), io = excess_of(workload, HARM_IO);
	float bytes = metrics->memory_bytes, traffic = traffic_peak(&metrics->traffic);
	float fade = past->peak_bytes > 0 ? fminf(seconds / REFAULT_MEMORY_S, 1) : 1;
	bool has_lost = past->peak_bytes - bytes >=
			fmaxf(REFAULT_MIN_LOSS_SHARE * past->peak_bytes, ACTIVITY_MIN_GROWTH_BYTES);
	bool reads_more = traffic >= REFAULT_TRAFFIC_RATIO * past->low_traffic +
					     ACTIVITY_MIN_TRAFFIC_BYTES_PER_S;
	bool is_reclaimed = metrics->signals[HARM_MEMORY] >= REFAULT_MIN_STALL_SHARE;

	past->goes_on =
		has_lost &&
		(metrics->traffic.n ? reads_more && (is_reclaimed || past->goes_on) : is_reclaimed);
	past->stands_in = past->goes_on && io > metrics->signals[HARM_MEMORY];
	if (past->stands_in) {
		metrics->signals[HARM_MEMORY] = io;
		if (metrics->throttling[HARM_MEMORY].own > 0)
			metrics->throttling[HARM_MEMORY].own = io;
	}

	/* Otherwise it may be the disk that has slowed, and with it the usual refaults. */
	if (past->goes_on ||
	    (memory > 0 && io <= REFAULT_MAX_IO_RATIO * memory && (has_lost || reads_more)))
		metrics->signals[HARM_IO] = NAN;
	if (!past->goes_on) {
		past->peak_bytes = bytes + (1 - fade) * fmaxf(past->peak_bytes - bytes, 0);
		past->low_traffic = traffic - (1 - fade) * fmaxf(traffic - past->low_traffic, 0);
	}
}

/*
 * Pressure is a mean over CPUs, so a task that is always stalled can show as little as half. That
 * hides the harm to one that was often stalled before. Its traffic collapses, though, and it then
 * is judged by the stalled share of the time in which it was not asleep.
 */
static void correct_starved_io(struct workload *workload, float seconds)
{
	struct metrics *metrics = &workload->metrics;
	float usual = workload->signals[HARM_IO].cusum.baseline.mean,
	      stall = metrics->signals[HARM_IO];
	float traffic = traffic_peak(&metrics->traffic);
	float fade = workload->usual_traffic > 0 ? fminf(seconds / STARVED_MEMORY_S, 1) : 1;

	if (usual >= STARVED_MIN_STALL_SHARE && stall >= STARVED_PRESSURE_RATIO * usual &&
	    metrics->traffic.n && traffic < STARVED_TRAFFIC_RATIO * workload->usual_traffic)
		metrics->signals[HARM_IO] = fmaxf(stall, stall / (stall + metrics->cpus));
	else
		workload->usual_traffic += fade * (traffic - workload->usual_traffic);
}

static bool exceeds(const struct workload *workload, enum harm harm, float excess)
{
	return excess_of(workload, harm) >=
	       cusum_scale(harm, &workload->signals[harm].cusum.baseline) * excess;
}

void stalls_record(struct detector *d, struct workload *workload, const Cgperf__V1__Usage *usage)
{
	reclassify_refaults(workload, d->window.seconds);
	correct_starved_io(workload, d->window.seconds);
	if (exceeds(workload, HARM_MEMORY, harm_rules[HARM_MEMORY].faint_excess) ||
	    exceeds(workload, HARM_IO, harm_rules[HARM_IO].reportable_excess) ||
	    workload->metrics.starts_stalled)
		d->ingest.limits_needed_ns = d->window.end_ns + LIMITS_NEEDED_NS;

	/* Reclaim or a kill may take an ancestor below its limit for a moment of the harm. */
	if (!workload->signals[HARM_MEMORY].cusum.pending.windows)
		workload->full_ancestor = -1;
	if (usage && usage->has_memory_full_ancestor &&
	    (usage->memory_full_ancestor || workload->full_ancestor < 0))
		workload->full_ancestor = (int)min_u64(usage->memory_full_ancestor, INT_MAX);
	if (usage && usage->has_memory_file_bytes)
		workload->cache_bytes = (float)usage->memory_file_bytes;
}
