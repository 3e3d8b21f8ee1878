/* SPDX-License-Identifier: MIT */
/* Readings of a perf counter, and their running total. */
#pragma once

#include <stdint.h>

/* A set of events is a mask of 32 bits. */
#define MAX_EVENTS 32

/* What the kernel gives for a counter, or the difference between two such readings. */
struct counter_reading {
	uint64_t value;
	uint64_t enabled_ns; /* how long it should have counted */
	uint64_t running_ns; /* how long it had a hardware counter to count with */
};

/* One event's running total. It starts out zeroed. */
struct counter_total {
	struct counter_reading total; /* its value is scaled up for the time not counted */
	uint64_t uncovered_ns;	      /* enabled time that no estimate has covered yet */
};

/* Scales the difference of two readings, and adds it. A scaled lifetime reading could fall. */
void counter_total_add(struct counter_total *count, struct counter_reading delta);

static inline struct counter_reading counter_reading_sub(struct counter_reading now,
							 struct counter_reading before)
{
	return (struct counter_reading){ now.value - before.value,
					 now.enabled_ns - before.enabled_ns,
					 now.running_ns - before.running_ns };
}

static inline void counter_reading_add(struct counter_reading *sum, struct counter_reading more)
{
	sum->value += more.value;
	sum->enabled_ns += more.enabled_ns;
	sum->running_ns += more.running_ns;
}
