/* SPDX-License-Identifier: MIT */
/* Adds waiting to this CPU's table, and keeps any one tenant from filling that. */
#pragma once

#include "lib/perf/owners.bpf.h"

#define MAX_PROBES 32

/* Eighths of a table that may be in use, for a new key to get in. The finest detail goes first. */
#define EIGHTHS_FOR_BUCKETS 4
#define EIGHTHS_FOR_NEIGHBOURS 5
#define EIGHTHS_FOR_THE_REST 6

/* A tenant's nested containers get this part of a table as the neighbours of others. */
#define NEIGHBOUR_SHARE_DIVISOR 16
/* Once a table is half full, one tenant's waiting gets no more than this part of it. */
#define VICTIM_SHARE_DIVISOR 4

#define TENANT_COUNTS 512 /* tenants whose slots are equal modulo this share a quota */

/*
 * The functions that are not inlined are global, so that the verifier checks each only once. Calls
 * may nest 8 deep, with 512 bytes of stack in all. Older verifiers
 * check such a function even if it is never called, so one that needs more of the kernel than
 * counting does must test measures_waits.
 */
const volatile bool measures_waits = false;
const volatile __u32 wait_table_size = 1; /* a power of two */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct wait_entry);
} wait_entries SEC(".maps"); /* by CPU, then by table, then by position */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct wait_overflow);
} wait_overflows SEC(".maps"); /* by slot; then, for the tasks that have none, by CPU */

/* How many entries each tenant holds in the table that is being filled. */
struct tenant_counts {
	__u16 as_victim[TENANT_COUNTS], as_neighbour[TENANT_COUNTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct tenant_counts);
} tenant_counts SEC(".maps");

/* Returns the index of the first entry of the table that a CPU is filling. */
static __always_inline __u32 wait_table_base(struct charge_cpu *cpu, __u32 index)
{
	return (2 * index + cpu->wait_table) * wait_table_size;
}

static __always_inline struct wait_entry *wait_entry_at(__u32 base, __u32 position)
{
	__u32 index = base + (position & (wait_table_size - 1));

	return bpf_map_lookup_elem(&wait_entries, &index);
}

/* Returns the key that stands in for one that finds no room, which may be the same. */
static __always_inline __u32 coarser_key(__u32 key)
{
	__u32 victim = WAIT_KEY_VICTIM(key), other = WAIT_KEY_OTHER(key);

	if (WAIT_KEY_KIND(key) == WAIT_ENDED)
		return (key & ~WAIT_BUCKET_MASK) | WAIT_BUCKET_UNKNOWN;
	if (WAIT_KEY_KIND(key) == WAIT_BEHIND)
		return WAIT_KEY(victim, WAIT_BEHIND, tenant_or_self(other));
	return key;
}

static __always_inline __u32 eighths_for(__u32 key)
{
	__u32 other = WAIT_KEY_OTHER(key);

	if (WAIT_KEY_KIND(key) == WAIT_ENDED && (other & WAIT_BUCKET_MASK) != WAIT_BUCKET_UNKNOWN)
		return EIGHTHS_FOR_BUCKETS;
	if (WAIT_KEY_KIND(key) == WAIT_BEHIND && other != CHARGE_NO_SLOT &&
	    other != WAIT_KEY_VICTIM(key))
		return EIGHTHS_FOR_NEIGHBOURS;
	return EIGHTHS_FOR_THE_REST;
}

/* Takes a new entry from the quotas of the tenants in its key, if they allow that. */
__noinline int reserve_entry(__u32 key, __u32 n_used)
{
	__u32 zero = 0, other = WAIT_KEY_OTHER(key), victim = tenant_or_self(WAIT_KEY_VICTIM(key));
	__u32 neighbour = WAIT_KEY_KIND(key) == WAIT_BEHIND ? tenant_or_self(other) : other;
	struct tenant_counts *counts = bpf_map_lookup_elem(&tenant_counts, &zero);
	__u16 *held;

	if (!counts || n_used >= wait_table_size / 8 * eighths_for(key))
		return false;
	if (neighbour != other && neighbour != victim) {
		held = &counts->as_neighbour[neighbour % TENANT_COUNTS];
		if (*held >= wait_table_size / NEIGHBOUR_SHARE_DIVISOR)
			return false;
		++*held;
	}
	held = &counts->as_victim[victim % TENANT_COUNTS];
	if (n_used >= wait_table_size / 2 && *held >= wait_table_size / VICTIM_SHARE_DIVISOR)
		return false;
	++*held;
	return true;
}

/* Returns the position of a key's entry, or else of a free one, or -1. */
__noinline int find_entry(__u32 base, __u32 key)
{
	__u32 position = charge_hash(key);

	for (int probes = 0; probes < MAX_PROBES; probes++, position += probes) {
		struct wait_entry *entry = wait_entry_at(base, position);

		if (entry && (!entry->key || entry->key == key))
			return position & (wait_table_size - 1);
	}
	return -1;
}

/* Adds to a key's entry, which may be new. Returns whether there was room. */
static __always_inline bool try_to_add(struct wait_table *table, __u32 base, __u32 key, __u64 value)
{
	int position = find_entry(base, key);
	struct wait_entry *entry = position < 0 ? NULL : wait_entry_at(base, position);

	if (!entry || (!entry->key && !reserve_entry(key, table->n)))
		return false;
	if (!entry->key) {
		struct wait_entry *list = wait_entry_at(base, table->n++);

		if (list)
			list->listed = position;
		entry->key = key;
	}
	entry->value += value;
	return true;
}

/* Adds to a key, or else to a coarser one. Failing that, only the victim's sums are kept. */
__noinline int add_waiting(__u32 key, __u64 value)
{
	__u32 index = bpf_get_smp_processor_id(), victim = WAIT_KEY_VICTIM(key), base;
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct wait_overflow *overflow;
	struct wait_table *table;

	if (!cpu)
		return 0;
	table = &cpu->wait_tables[cpu->wait_table & 1];
	base = wait_table_base(cpu, index);
	if (try_to_add(table, base, key, value) || try_to_add(table, base, coarser_key(key), value))
		return 0;

	index = victim == CHARGE_NO_SLOT ? CHARGE_SLOTS + index : victim;
	overflow = bpf_map_lookup_elem(&wait_overflows, &index);
	if (!overflow)
		return 0;
	table->has_overflowed = true;
	if (WAIT_KEY_KIND(key) == WAIT_ENDED)
		__sync_fetch_and_add(&overflow->waits[!!(key & WAIT_WAS_PREEMPTED)], value);
	else
		__sync_fetch_and_add(&overflow->ns[WAIT_KEY_KIND(key) == WAIT_THROTTLED], value);
	return 0;
}

/* Does what add_waiting() does, without a call if the entry is where it is first looked for. */
static __always_inline void add_waiting_to(__u32 base, __u32 key, __u64 value)
{
	struct wait_entry *entry = wait_entry_at(base, charge_hash(key));

	if (entry && entry->key == key)
		entry->value += value;
	else
		add_waiting(key, value);
}

/* Leaves the table that was being filled to the daemon. */
static __always_inline void change_wait_table(struct charge_cpu *cpu)
{
	__u32 zero = 0;
	volatile __u64 *counts = bpf_map_lookup_elem(&tenant_counts, &zero);

	for (__u32 i = 0; counts && i < sizeof(struct tenant_counts) / sizeof(*counts); i++)
		counts[i] = 0;
	cpu->wait_table ^= 1;
}
