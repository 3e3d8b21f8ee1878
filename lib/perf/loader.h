/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/perf/charge.h"
#include "lib/util/problem.h"

/* The BPF program, loaded and attached, with its arrays mapped into this process. */
struct loaded_bpf {
	struct charge_bpf *skeleton;
	int counters_fd, slot_of_fd, spares_fd, births_fd, sync_fd;
	volatile __u32 *epoch;
	const volatile __u64 *noted_births, *missed_births;

	struct charge_cpu *cpus;
	size_t cpus_bytes;
	char *slots;
	size_t slot_bytes; /* of each */
};

/* Returns 0, or a negative errno and why. Either way, loader_done() must follow. */
MUST_CHECK int loader_init(struct loaded_bpf *bpf, int n_cpus, size_t n_events, bool cgroup_v1,
			   struct problem *why);
void loader_done(struct loaded_bpf *bpf);

/*
 * Interrupts a CPU to charge its running slice, or to stop its charging. Once that returns, no
 * program that had started there is still running. Returns 0, -ENXIO if the CPU is offline, or
 * -EBUSY.
 */
int loader_run_on(const struct loaded_bpf *bpf, int cpu, bool active);

static inline struct charge_slot *loader_slot(const struct loaded_bpf *bpf, uint32_t slot)
{
	return (struct charge_slot *)(bpf->slots + slot * bpf->slot_bytes);
}
