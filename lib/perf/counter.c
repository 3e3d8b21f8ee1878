/* SPDX-License-Identifier: MIT */
/* Keeps running totals of counters that the kernel multiplexes. */
#include "lib/perf/counter.h"

#include "lib/util/clock.h"
#include "lib/util/util.h"

/*
 * Two reads can fall within one turn of the multiplexer, so that a counter did not run between
 * them. Its next turn is then scaled to cover that time too, or totals would depend on how often
 * they are read. Turns last milliseconds, and a pause longer than this is not estimated.
 */
#define MAX_UNCOVERED_NS (100 * NS_PER_MS)

static uint64_t scale(uint64_t value, uint64_t enabled_ns, uint64_t running_ns)
{
#ifdef __SIZEOF_INT128__
	unsigned __int128 scaled = (unsigned __int128)value * enabled_ns / running_ns;
#else
	long double scaled = (long double)value * enabled_ns / running_ns;
#endif

	return scaled >= UINT64_MAX ? UINT64_MAX : (uint64_t)scaled;
}

void counter_total_add(struct counter_total *count, struct counter_reading delta)
{
	uint64_t due_ns = delta.enabled_ns + count->uncovered_ns;

	if (delta.running_ns == 0) {
		count->uncovered_ns = due_ns <= MAX_UNCOVERED_NS ? due_ns : 0;
	} else {
		count->uncovered_ns = 0;
		if (due_ns > delta.running_ns)
			delta.value = scale(delta.value, due_ns, delta.running_ns);
	}

	delta.value = min_u64(delta.value, UINT64_MAX - count->total.value);
	counter_reading_add(&count->total, delta);
}
