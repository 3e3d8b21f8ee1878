/* SPDX-License-Identifier: MIT */
/*
 * Simulated perf events, CPUs and clock, for programs that are linked with WITH_FAKE_KERNEL. It
 * knows hardware events by their codes' last 6 bits, and cgroups by their folders' inodes. It has
 * no BPF.
 */
#pragma once

#include "tests/unit/support.h"

#define FAKE_CPUS 40

struct fake_kernel {
	struct cpu_mask online;
	struct cpu_pmus pmus;
	uint64_t clock_step_ns; /* how long reading the clock takes, if more than 1 */
	const char *busy;	/* a cgroup that runs on CPU 0 while any counter is being opened */
	struct cpu_busy busy_time; /* kernel_run() adds to the time in user mode */

	/* Faults. The sets have a bit for each CPU, or for each PERF_COUNT_HW_ number. */
	int open_error, hardware_error, cgroup_error; /* errnos of perf_event_open() */
	uint64_t unsupported_events;
	uint64_t starved_events;
	uint64_t filtered_events; /* they run, and stay 0 */
	int n_counters;		  /* no group may have more hardware events; 0 for no limit */
	bool takes_turns; /* while a cgroup runs, its hardware events and the host's get half each
			   */
	bool has_mediated_guest; /* no hardware event may count in guests */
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
 * much as instructions. The folder above counts it too.
 */
void kernel_run(const char *cgroup, int cpu, uint64_t cycles, uint64_t instructions);

/* How many counters of the PMU are open, on all CPUs. */
int kernel_hardware_counters(void);

/* A bit for each CPU that has a counter open. */
uint64_t kernel_counted_cpus(void);
