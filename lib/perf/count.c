/* SPDX-License-Identifier: MIT */
#include "lib/perf/count.h"

#include "lib/util/clock.h"
#include "lib/util/util.h"

/*
 * Two reads can fall within one turn of the multiplexer, so that a counter did not run between
 * them. Its next turn then stands for that time too, or totals would depend on how often they are
 * read. Turns last milliseconds; a longer outage is not guessed at.
 */
#define MAX_OWED_NS (100 * NS_PER_MS)

static uint64_t scale(uint64_t value, uint64_t enabled_ns, uint64_t running_ns)
{
#ifdef __SIZEOF_INT128__
	unsigned __int128 scaled = (unsigned __int128)value * enabled_ns / running_ns;
#else
	long double scaled = (long double)value * enabled_ns / running_ns;
#endif

	return scaled >= UINT64_MAX ? UINT64_MAX : (uint64_t)scaled;
}

void counter_total_add(struct counter_total *count, struct counter_reading advance)
{
	uint64_t due_ns = advance.enabled_ns + count->owed_ns;

	if (advance.running_ns == 0) {
		count->owed_ns = due_ns <= MAX_OWED_NS ? due_ns : 0;
	} else {
		count->owed_ns = 0;
		if (due_ns > advance.running_ns)
			advance.value = scale(advance.value, due_ns, advance.running_ns);
	}

	advance.value = min_u64(advance.value, UINT64_MAX - count->total.value);
	counter_reading_add(&count->total, advance);
}
