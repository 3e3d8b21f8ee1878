/* SPDX-License-Identifier: MIT */
/* Measures what the daemon itself costs: its use of CPU, and how often the BPF program charges. */
#pragma once

#include "lib/util/util.h"

/* Starts out zeroed. */
struct overhead {
	bool has_rates; /* which take two updates */
	double charges_per_second;

	/* The rest is private. */
	struct overhead_reading {
		uint64_t at_ns, total;
	} charges, older_cpu, newer_cpu;
};

/* Takes the engine's count of charges. Call it about once a second. */
void overhead_update(struct overhead *overhead, uint64_t charges);

/* Returns the daemon's CPU time over the elapsed time, in the last minute or two. */
double overhead_cpus(const struct overhead *overhead);
