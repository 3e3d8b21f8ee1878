/* SPDX-License-Identifier: MIT */
/* Clocks and units of time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* Returns the wall clock's reading at a past monotonic instant. */
static inline uint64_t wall_ns_at(uint64_t instant_ns)
{
	return clock_ns(CLOCK_REALTIME) - (monotonic_ns() - instant_ns);
}

static inline struct timeval timeval_of(uint64_t ns)
{
	return (struct timeval){ (time_t)(ns / NS_PER_S),
				 (suseconds_t)(ns % NS_PER_S / NS_PER_US) };
}
