/* SPDX-License-Identifier: MIT */
/* The kernel's structures that the BPF program reads, and how it finds a task's cgroup. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define MAX_RT_PRIO 100
#define SCHED_IDLE 5
#define PF_EXITING 4
#define NICE_TO_PRIO(nice) (120 + (nice))

/* Only the kernel's members that are needed. libbpf relocates them when it loads the program. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
	const char *name;
	__u64 id;
};
struct cgroup_root {
	int hierarchy_id;
};
struct cgroup {
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
	struct cgroup *ancestors[1];
};
struct cgroup___before_6_1 {
	__u64 ancestor_ids[1];
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
};
struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};
struct bpf_array {
	void *ptrs[1];
};
struct bpf_event_entry {
	struct perf_event *event;
};
struct perf_event {
	struct {
		__u64 value;
	} count;
};
struct list_head {
	struct list_head *next, *prev;
};
struct task_group {
	struct cgroup_subsys_state css;
};
struct rt_prio_array {
	struct list_head queue[MAX_RT_PRIO];
};
struct rt_rq {
	struct rt_prio_array active;
	unsigned int rt_nr_running;
};
struct rq {
	unsigned int nr_running;
	struct rt_rq rt;
	__u64 clock, clock_task, prev_irq_time;
	int cpu;
	struct list_head cfs_tasks;
};
struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
	__u64 throttled_clock, throttled_clock_self, throttled_clock_self_time;
	int throttle_count;
};
struct sched_entity {
	struct list_head group_node;
	unsigned char sched_delayed;
	struct sched_entity *parent;
	struct cfs_rq *cfs_rq;
};
struct sched_rt_entity {
	struct list_head run_list;
	struct rt_rq *my_q;
};
struct sched_info {
	unsigned long pcount;
	unsigned long long run_delay, last_queued;
};
struct task_struct {
	struct css_set *cgroups;
	int on_rq; /* a single byte in later kernels */
	int pid, prio, static_prio;
	unsigned int policy, flags;
	unsigned in_iowait : 1, in_memstall : 1;
	unsigned long nvcsw;
	__u64 start_time;
	bool throttled;
	struct sched_entity se;
	struct sched_rt_entity rt;
	struct sched_info sched_info;
};
#pragma clang attribute pop

enum cgroup_subsys_id {
	perf_event_cgrp_id
};

/* The daemon sets such constants before loading, so that the verifier drops the unused code. */
const volatile bool cgroup_v1 = false;

/*
 * Reads a member. A plain load is much faster, but needs a pointer whose type the verifier knows.
 */
#define READ(is_typed, pointer, member) \
	((is_typed) ? (pointer)->member : BPF_CORE_READ(pointer, member))

#define OFFSET_OF(type, member) ((__u64) & ((type *)0)->member)

/* Reads the i-th of an array of 64-bit words or pointers in the kernel. */
#define READ_ELEMENT(array, i)                                                      \
	({                                                                          \
		__u64 word = 0;                                                     \
		bpf_probe_read_kernel(&word, sizeof(word), (__u64 *)(array) + (i)); \
		word;                                                               \
	})

/* Returns a task's cgroup in the hierarchy that counts. */
static __always_inline struct cgroup *cgroup_of(struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct cgroup_subsys_state *css;

	if (!cgroup_v1)
		return BPF_CORE_READ(set, dfl_cgrp);

	css = (void *)READ_ELEMENT(&set->subsys,
				   bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id));
	return BPF_CORE_READ(css, cgroup);
}

static __always_inline __u64 ancestor_id(struct cgroup *cgroup, int level)
{
	struct cgroup___before_6_1 *old = (void *)cgroup;
	struct cgroup *ancestor;

	/* The barriers keep each member in its branch: a kernel has only one of them. */
	if (bpf_core_field_exists(old->ancestor_ids)) {
		barrier_var(old);
		return READ_ELEMENT(&old->ancestor_ids, level);
	}
	barrier_var(cgroup);
	ancestor = (void *)READ_ELEMENT(&cgroup->ancestors, level);
	return BPF_CORE_READ(ancestor, kn, id);
}

/* Turns a typed pointer into a number, which is all that a global function can take. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}
