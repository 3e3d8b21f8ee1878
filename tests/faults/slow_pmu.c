/* SPDX-License-Identifier: MIT */
/*
 * Gives the daemon a PMU on any machine, whose counts are known and whose reads are slow. A cycle
 * is any page fault, and an instruction is a page fault in user mode.
 */
#include <bpf/libbpf.h>

#include "lib/perf/charge.h"
#include "lib/perf/events.h"
#include "tests/faults/slow_charge.skel.h"

__typeof__(event_attr) real_attr __asm__("__real_event_attr");
__typeof__(event_attr) faults_attr __asm__("__wrap_event_attr");
int faults_attr(const struct counted_event *event, const struct cpu_pmus *pmus, int cpu,
		bool name_pmu, struct perf_event_attr *ret)
{
	if (event->role != EVENT_ROLE_CYCLES && event->role != EVENT_ROLE_INSTRUCTIONS)
		return real_attr(event, pmus, cpu, name_pmu, ret);
	*ret = (struct perf_event_attr){
		.size = sizeof(*ret),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.exclude_kernel = event->role == EVENT_ROLE_INSTRUCTIONS,
	};
	return 0;
}

__typeof__(bpf_object__open_skeleton) real_open __asm__("__real_bpf_object__open_skeleton");
__typeof__(bpf_object__open_skeleton) slow_open __asm__("__wrap_bpf_object__open_skeleton");
int slow_open(struct bpf_object_skeleton *skeleton, const struct bpf_object_open_opts *options)
{
	skeleton->data = slow_charge_bpf__elf_bytes(&skeleton->data_sz);
	return real_open(skeleton, options);
}
