/* SPDX-License-Identifier: MIT */
/*
 * Simulated perf events, CPUs and clock, for programs that are linked with WITH_FAKE_KERNEL. It
 * knows the generic events by their numbers, and cgroups by their folders' inodes. It has no BPF.
 */
#pragma once

#include "tests/unit/support.h"

#define FAKE_CPUS 40

struct fake_kernel {
	struct cpu_mask online;
	struct cpu_pmus pmus;
	uint64_t clock_step_ns; /* how long reading the clock takes, if more than 1 */
	const char *busy;	/* a cgroup that runs on CPU 0 while any counter is being opened */

	/* Faults. The sets have a bit for each CPU, or for each PERF_COUNT_HW_ number. */
	int open_error, hardware_error, cgroup_error; /* errnos of perf_event_open() */
	uint64_t unsupported_events;
	uint64_t starved_events;
	uint64_t unreadable_cpus;
	bool refuses_groups; /* of hardware events */
	bool refuses_pmu_names;
	bool keeps_leaders; /* a member that has left its group reads as its leader, as in
			       Linux 5.10 */
};

extern struct fake_kernel kernel;

/* Starts afresh, with a PMU and no faults. */
void kernel_boot(const char *online);

/* Counters on the CPUs that are no longer listed freeze for good, and their groups fall apart. */
void kernel_set_online(const char *online);

void kernel_pass(uint64_t ns);

/*
 * Runs a cgroup, given as its folder, for 1 ms on a CPU. Each event other than cycles advances as
 * much as instructions.
 */
void kernel_run(const char *cgroup, int cpu, uint64_t cycles, uint64_t instructions);

/* A bit for each CPU that has a counter open. */
uint64_t kernel_counted_cpus(void);
