/* SPDX-License-Identifier: MIT */
/* Comes before charge.bpf.c, and makes each read of a group of counters as slow as in a guest. */
#pragma once

#include "lib/perf/kernel.bpf.h"

#define SLOW_READ_NS 3000
/* The verifier needs a bound. This many readings of the clock take longer on any machine. */
#define MAX_SPINS 1000

__noinline int stall(void)
{
	__u64 end_ns = bpf_ktime_get_ns() + SLOW_READ_NS;

	for (int i = 0; i < MAX_SPINS && bpf_ktime_get_ns() < end_ns; i++)
		continue;
	return 0;
}

#define bpf_perf_event_read_value(...) (stall(), bpf_perf_event_read_value(__VA_ARGS__))
