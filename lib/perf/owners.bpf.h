/* SPDX-License-Identifier: MIT */
/* The BPF program's slots. A cgroup's owner is its own slot, or else its nearest ancestor's. */
#pragma once

#include "lib/perf/charge.h"
#include "lib/perf/kernel.bpf.h"

struct charge_globals globals = {};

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

/* Returns the slot of a cgroup's nearest ancestor that has one, from a level upwards. */
__noinline int slot_from_level(__u64 address, int level)
{
	if (level >= CHARGE_MAX_LEVELS)
		level = CHARGE_MAX_LEVELS - 1;

	for (int steps = 0; steps < CHARGE_MAX_LEVELS && level >= 0; steps++, level--) {
		__u64 id = ancestor_id((struct cgroup *)address, level);
		__u32 *slot = bpf_map_lookup_elem(&slot_of, &id);

		if (slot)
			return *slot;
	}
	return CHARGE_NO_SLOT;
}

/* Returns the slot that is charged for a cgroup's tasks. */
__noinline int owner_of(__u64 address, __u64 id)
{
	__u32 *own = bpf_map_lookup_elem(&slot_of, &id);
	struct cgroup *cgroup = (struct cgroup *)address;
	__u32 index = own ? *own : slot_from_level(address, BPF_CORE_READ(cgroup, level) - 1);
	struct charge_slot *slot = bpf_map_lookup_elem(&slots, &index);

	return slot && !slot->is_outside ? index : CHARGE_NO_SLOT;
}

static __always_inline __u32 owner_of_task(struct task_struct *task)
{
	struct cgroup *cgroup = cgroup_of(task);

	return owner_of((__u64)cgroup, BPF_CORE_READ(cgroup, kn, id));
}

/* Does what owner_of() does, from what this CPU has looked up in this generation. */
static __always_inline __u32 cached_owner_of(struct charge_cpu *cpu, struct cgroup *cgroup,
					     __u64 id)
{
	struct charge_cached_owner *cached =
		&cpu->owners[charge_hash((__u32)id) % CHARGE_CACHED_OWNERS];
	__u32 generation = *(volatile __u32 *)&globals.generation;

	if (cached->cgroup_id != id || cached->generation != generation)
		*cached = (struct charge_cached_owner){ id, owner_of(address_of(cgroup), id),
							generation };
	return cached->slot;
}

/* Returns the slot of the tenant that a slot is or belongs to, or else that slot itself. */
static __always_inline __u32 tenant_or_self(__u32 index)
{
	struct charge_slot *slot = bpf_map_lookup_elem(&slots, &index);

	return slot && slot->tenant != CHARGE_NO_SLOT ? slot->tenant : index;
}
