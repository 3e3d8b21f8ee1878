/* SPDX-License-Identifier: MIT */
/*
 * Simulates charge.bpf.c and its maps, on top of the fake kernel. As in the real program, a CPU
 * charges its slot only when its owner changes or when it is synced. A cgroup is known by its id.
 */
#pragma once

#include "lib/perf/charge_loader.h"
#include "tests/unit/fake_kernel.h"

#define FAKE_BPF_CPUS 2
#define FAKE_BPF_ROOT 1
#define FAKE_BPF_MAX_CGROUPS (2 * CHARGE_SLOTS)

/* Loading the program resets this. */
extern struct fake_bpf {
	const struct charge_loader *loader;
	uint64_t parent_of[FAKE_BPF_MAX_CGROUPS]; /* by cgroup id; 0 for the root */
	uint32_t slot_of[FAKE_BPF_MAX_CGROUPS];
	uint64_t last_id;
	size_t system_calls;
	bool watches_resumes;

	/* Faults. */
	int sync_errors[FAKE_BPF_CPUS];
	bool map_is_full;   /* the map of cgroup ids takes no more */
	bool misses_births; /* new cgroups find no spare slot */
} fake_bpf;

/* Makes a cgroup, and returns its id. */
uint64_t fake_bpf_mkdir(uint64_t parent);

/* Switches a CPU to a cgroup, where it stays, and advances the counters by an amount for each. */
void fake_bpf_run(uint64_t cgroup, int cpu, const struct charge_counter *amounts);
