/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#define MAX_EVENTS 32

/* What the kernel gives for a counter, or the difference between two such readings. */
struct reading {
	uint64_t value;
	uint64_t enabled_ns; /* how long it should have counted */
	uint64_t running_ns; /* how long it had a hardware counter to count with */
};

/* One event's running total. Starts out zeroed. */
struct count {
	struct reading total; /* its value is scaled up for the time not counted */
	uint64_t owed_ns;     /* enabled time that no estimate has covered yet */
};

/* Scales what a counter advanced, and adds it. Scaling lifetime readings would let totals fall. */
void count_add(struct count *count, struct reading advance);

static inline struct reading reading_minus(struct reading now, struct reading before)
{
	return (struct reading){ now.value - before.value, now.enabled_ns - before.enabled_ns,
				 now.running_ns - before.running_ns };
}

static inline void reading_add(struct reading *sum, struct reading more)
{
	sum->value += more.value;
	sum->enabled_ns += more.enabled_ns;
	sum->running_ns += more.running_ns;
}
