/* SPDX-License-Identifier: MIT */
/*
 * The BPF program. It remembers which slot owns each CPU and, when the owner changes, charges that
 * slot with what the CPU's counters advanced. A cgroup's owner is its own slot, or else that of its
 * nearest ancestor that has one.
 *
 * A sync arrives as an interrupt or with preemption off, and every tracepoint here but
 * on_resume()'s runs with interrupts off. So only on_sync() and on_resume() can overlap on a CPU.
 */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "lib/perf/charge.h"

/* Only one charge in this many is timed, to keep it cheap. A prime avoids periodic workloads. */
#define TIMING_PERIOD 61

#define MAX_ERRNO 4095

/* The kernel offers bpf_perf_event_read_value() only to programs that the GPL covers. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Only the kernel's members that are needed. libbpf relocates them when it loads the program. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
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
struct task_struct {
	struct css_set *cgroups;
};
#pragma clang attribute pop

enum cgroup_subsys_id {
	perf_event_cgrp_id
};

/* The daemon sets these before loading, so that the verifier treats them as constants. */
const volatile __u32 n_events = 1;
const volatile bool cgroup_v1 = false;

__u32 epoch = 0; /* the daemon advances it; while it is 0, new cgroups get no slots */
__u64 queued_births = 0;
__u64 missed_births = 0;

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps"); /* by CPU, then by event */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct charge_cpu);
} cpus SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CHARGE_SLOTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct charge_slot)); /* the daemon adds room for the counters */
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, CHARGE_SLOTS);
	__type(key, __u64);
	__type(value, __u32);
} slot_of SEC(".maps"); /* by cgroup id */

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, CHARGE_SPARE_SLOTS);
	__uint(value_size, sizeof(__u32));
} spares SEC(".maps");

/* This cannot fill up: each birth takes a spare, which is replaced only once the birth is read. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, CHARGE_SPARE_SLOTS);
	__uint(value_size, sizeof(struct charge_birth));
} births SEC(".maps");

/* Reads the i-th of an array of 64-bit words or pointers in the kernel. */
#define READ_ELEMENT(array, i)                                                      \
	({                                                                          \
		__u64 word = 0;                                                     \
		bpf_probe_read_kernel(&word, sizeof(word), (__u64 *)(array) + (i)); \
		word;                                                               \
	})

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

static __noinline __u32 ancestor_slot(struct cgroup *cgroup)
{
	int level = BPF_CORE_READ(cgroup, level);

	if (level > CHARGE_MAX_LEVELS)
		level = CHARGE_MAX_LEVELS;

	for (int steps = 0; steps < CHARGE_MAX_LEVELS && --level >= 0; steps++) {
		__u64 id = ancestor_id(cgroup, level);
		__u32 *slot = bpf_map_lookup_elem(&slot_of, &id);

		if (slot)
			return *slot;
	}
	return CHARGE_NO_SLOT;
}

static __always_inline __u32 owner_of(struct cgroup *cgroup, __u64 id)
{
	__u32 *slot = bpf_map_lookup_elem(&slot_of, &id);

	return slot ? *slot : ancestor_slot(cgroup);
}

/* Reads a counter. A group's members reuse their leader's times, which saves reading the clock. */
static __always_inline bool read_event(struct charge_cpu *cpu, __u32 index, __u64 i,
				       struct charge_counter *ret)
{
	__u64 key = index * n_events + i, leader = cpu->leaders[i] % CHARGE_MAX_EVENTS;
	struct bpf_perf_event_value value;

	if (leader != i) {
		*ret = cpu->last[leader];
		ret->value = bpf_perf_event_read(&counters, key);
		return ret->value < (__u64)-MAX_ERRNO;
	}
	if (bpf_perf_event_read_value(&counters, key, &value, sizeof(value)) != 0)
		return false;
	*ret = (struct charge_counter){ value.counter, value.running,
					value.enabled - value.running };
	return true;
}

/*
 * This is global so that the verifier checks it once, and not for every path that leads here. If i
 * were narrower, clang would check the bounds of a widened copy, which older verifiers do not trace
 * back to i.
 */
__noinline int charge_event(__u32 index, __u32 owner, __u64 i)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct charge_counter now, *last;
	struct charge_slot *slot;

	if (!cpu || i >= n_events || i >= CHARGE_MAX_EVENTS || !(cpu->events >> i & 1))
		return 0;
	if (!read_event(cpu, index, i, &now)) {
		cpu->failures++;
		return 0;
	}

	last = &cpu->last[i];
	slot = owner == CHARGE_NO_SLOT ? NULL : bpf_map_lookup_elem(&slots, &owner);
	if (slot) {
		struct charge_counter *total = &slot->counters[i];

		if (now.value != last->value)
			__sync_fetch_and_add(&total->value, now.value - last->value);
		__sync_fetch_and_add(&total->running_ns, now.running_ns - last->running_ns);
		if (now.lost_ns != last->lost_ns)
			__sync_fetch_and_add(&total->lost_ns, now.lost_ns - last->lost_ns);
	}
	*last = now;
	return 0;
}

static __always_inline void charge(struct charge_cpu *cpu, __u32 index, __u32 new_owner)
{
	for (__u32 i = 0; i < n_events; i++)
		charge_event(index, cpu->slot, i);
	cpu->slot = new_owner;
}

/* Does what cgroup_of() does, with plain loads if the verifier knows the task's type. */
static __always_inline struct cgroup *cgroup_of_typed(struct task_struct *task)
{
	return cgroup_v1 ? cgroup_of(task) : task->cgroups->dfl_cgrp;
}

/* Makes a task's cgroup the owner of this CPU. */
static __always_inline int switch_owner(struct task_struct *task, bool is_typed)
{
	__u32 index = bpf_get_smp_processor_id(), owner;
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct cgroup *cgroup;
	__u64 id, began_ns;

	if (!cpu || !cpu->active)
		return 0;

	began_ns = cpu->charges % TIMING_PERIOD == 0 ? bpf_ktime_get_ns() : 0;
	cpu->task = (__u64)task;
	cgroup = is_typed ? cgroup_of_typed(task) : cgroup_of(task);
	id = is_typed && !cgroup_v1 ? cgroup->kn->id : BPF_CORE_READ(cgroup, kn, id);
	if (id == cpu->cgroup_id)
		return 0;
	cpu->cgroup_id = id;

	owner = owner_of(cgroup, id);
	if (owner == cpu->slot)
		return 0;

	cpu->charges++;
	charge(cpu, index, owner);
	if (began_ns) {
		cpu->timed_ns += bpf_ktime_get_ns() - began_ns;
		cpu->timed_charges++;
	}
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	return switch_owner((struct task_struct *)arguments[2], true);
}

/*
 * The kernels of some sandboxes run no BPF program while certain tasks are current, so a switch
 * away from one is not seen. The next task then takes over the CPU when it resumes.
 */
SEC("tp_btf/sched_exit_tp")
int on_resume(__u64 *arguments)
{
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	__u64 task = bpf_get_current_task();

	if (!cpu || cpu->task == task)
		return 0;
	cpu->busy = true;
	barrier();
	switch_owner((struct task_struct *)task, false);
	barrier();
	cpu->busy = false;
	return 0;
}

/* A task that moves itself changes its cgroup without a switch. */
SEC("tp_btf/cgroup_attach_task")
int on_attach(__u64 *arguments)
{
	return switch_owner((struct task_struct *)bpf_get_current_task(), false);
}

/* Charges the running task's time so far, and looks up its owner again. The daemon runs this. */
SEC("raw_tp")
int on_sync(struct bpf_raw_tracepoint_args *context)
{
	struct cgroup *cgroup = cgroup_of((struct task_struct *)bpf_get_current_task());
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);

	if (!cpu || cpu->busy)
		return CHARGE_SYNC_AGAIN;
	cpu->active = context->args[0];
	if (!cpu->active)
		return 0;

	cpu->cgroup_id = BPF_CORE_READ(cgroup, kn, id);
	charge(cpu, index, owner_of(cgroup, cpu->cgroup_id));

	for (__u32 i = 0; i < n_events && i < CHARGE_MAX_EVENTS; i++)
		cpu->synced[i] = cpu->last[i];
	return 0;
}

static __always_inline bool tenant_has_quota(__u32 tenant_slot)
{
	struct charge_slot *tenant = bpf_map_lookup_elem(&slots, &tenant_slot);

	if (tenant_slot == CHARGE_NO_SLOT || !tenant)
		return true;
	if (tenant->epoch != epoch) {
		tenant->epoch = epoch;
		tenant->births = 0;
	}
	return tenant->births++ < CHARGE_TENANT_BIRTHS;
}

/*
 * Gives a new cgroup a slot before any task can enter it, in case it turns out to be a container.
 * The kernel holds cgroup_mutex here, so births come one at a time.
 */
SEC("tp_btf/cgroup_mkdir")
int on_mkdir(__u64 *arguments)
{
	struct cgroup *cgroup = (struct cgroup *)arguments[0];
	struct cgroup *counted = cgroup_of((struct task_struct *)bpf_get_current_task());
	struct charge_slot *parent, *slot;
	struct charge_birth birth = {};

	if (epoch == 0 || BPF_CORE_READ(cgroup, root) != BPF_CORE_READ(counted, root) ||
	    BPF_CORE_READ(cgroup, level) >= CHARGE_MAX_LEVELS)
		return 0;

	birth.parent_slot = ancestor_slot(cgroup);
	parent = bpf_map_lookup_elem(&slots, &birth.parent_slot);
	if (birth.parent_slot == CHARGE_NO_SLOT || !parent)
		return 0;

	if (!tenant_has_quota(parent->tenant) || bpf_map_pop_elem(&spares, &birth.slot) != 0) {
		missed_births++;
		return 0;
	}
	slot = bpf_map_lookup_elem(&slots, &birth.slot);
	if (slot)
		slot->tenant = parent->tenant;

	birth.cgroup_id = BPF_CORE_READ(cgroup, kn, id);
	birth.monotonic_ns = bpf_ktime_get_ns();
	if (bpf_map_update_elem(&slot_of, &birth.cgroup_id, &birth.slot, BPF_NOEXIST) != 0) {
		missed_births++;
		birth.cgroup_id = 0; /* tells the daemon to free the slot */
	}
	bpf_map_push_elem(&births, &birth, 0);
	queued_births++;
	return 0;
}
