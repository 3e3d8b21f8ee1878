/* SPDX-License-Identifier: MIT */
/* Thins out old ticks, as far as the precision that windows promise allows. */
#include "daemon/monitor/timeline.h"

#include "lib/util/alloc.h"

/* A window may exceed the request by a tenth, as cgperf-protocol(7) says. */
#define SLACK_DIVISOR 10

static void drop(struct timeline *timeline, size_t i)
{
	memmove(&timeline->ticks_ns[i], &timeline->ticks_ns[i + 1],
		(--timeline->n - i) * sizeof(timeline->ticks_ns[0]));
}

void timeline_start_at(struct timeline *timeline, uint64_t tick_ns)
{
	timeline_add(timeline, tick_ns);
	timeline->cut = true;
}

void timeline_add(struct timeline *timeline, uint64_t tick_ns)
{
	uint64_t *ticks = timeline->ticks_ns;

	/*
	 * Without tick i, a request that just fails to reach tick i + 1 gets tick i - 1. That is
	 * the worst case, and it only improves as they age.
	 */
	for (size_t i = 1; i + 1 < timeline->n; i++) {
		uint64_t gap_ns = ticks[i + 1] - ticks[i - 1], age_ns = tick_ns - ticks[i + 1];

		if (gap_ns <= age_ns / SLACK_DIVISOR &&
		    (gap_ns <= NS_PER_S || age_ns >= timeline->seconds_kept_ns))
			drop(timeline, i);
	}

	while (timeline->n == ARRAY_SIZE(timeline->ticks_ns) ||
	       (timeline->n > 1 && tick_ns - ticks[1] >= TIMELINE_SPAN_NS)) {
		drop(timeline, 0);
		timeline->cut = true;
	}
	ticks[timeline->n++] = tick_ns;
}

uint64_t timeline_find(const struct timeline *timeline, uint64_t now_ns, uint64_t window_ns)
{
	for (size_t i = timeline->n; i-- > 0;)
		if (now_ns - timeline->ticks_ns[i] >= window_ns)
			return timeline->ticks_ns[i];
	return timeline->cut ? timeline->ticks_ns[0] : 0;
}

void timeline_hold(struct timeline *timeline, uint64_t at_ns)
{
	size_t i = timeline->n_holds;

	if (at_ns == 0)
		return;
	if (timeline->n_holds++ == timeline->holds_capacity) {
		timeline->holds_capacity = 2 * timeline->n_holds;
		timeline->holds_ns =
			xreallocarray(timeline->holds_ns, timeline->holds_capacity, sizeof(at_ns));
	}
	for (; i > 0 && timeline->holds_ns[i - 1] > at_ns; i--)
		timeline->holds_ns[i] = timeline->holds_ns[i - 1];
	timeline->holds_ns[i] = at_ns;
}

void timeline_release(struct timeline *timeline, uint64_t at_ns)
{
	size_t i = 0;

	if (at_ns == 0)
		return;
	while (timeline->holds_ns[i] != at_ns)
		i++;
	memmove(&timeline->holds_ns[i], &timeline->holds_ns[i + 1],
		(--timeline->n_holds - i) * sizeof(at_ns));
}

void timeline_done(struct timeline *timeline)
{
	free(timeline->holds_ns);
}
