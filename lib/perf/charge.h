/* SPDX-License-Identifier: MIT */
#pragma once

/* What the BPF program and the daemon share. */

#include <linux/types.h>

#define CHARGE_MAX_EVENTS 32

/* Half for containers, half for cgroups that are too young to have been looked at. */
#define CHARGE_SLOTS 32768
#define CHARGE_SPARE_SLOTS 8192
/* How many of those one tenant may take in an epoch. */
#define CHARGE_TENANT_BIRTHS 1024

/* Owns whatever no other slot does. It is never charged. */
#define CHARGE_NO_SLOT 0

/* Only cgroups above this level can have a slot. Deeper ones count for their ancestors. */
#define CHARGE_MAX_LEVELS 256

/*
 * Time is split into running and lost, rather than enabled and running. The daemon reads while
 * CPUs add, and would take a half-added slice of the latter for multiplexing.
 */
struct charge_cell {
	__u64 value;
	__u64 running_ns;
	__u64 lost_ns;
};

/* What was charged to one cgroup, and to those of its descendants that have no slot. */
struct charge_slot {
	__u32 tenant; /* the slot that answers for births below this one, or CHARGE_NO_SLOT */
	__u32 epoch;  /* in a tenant's slot: when births was last reset */
	__u32 births;
	__u32 padding;
	struct charge_cell cells[]; /* one for each event */
};

struct charge_birth {
	__u64 cgroup_id;
	__u64 monotonic_ns;
	__u32 slot;
	__u32 parent_slot;
};

/* What on_sync() returns if it has to be run again. */
#define CHARGE_SYNC_AGAIN 1

/* Only its own CPU writes to it, once it is active. */
struct charge_cpu {
	__u32 active;
	__u32 events;			 /* those that are open here, a bit for each */
	__u32 slot;			 /* the owner's */
	__u32 failures;			 /* to read a counter */
	__u32 busy;			 /* in on_resume(), which a sync must not disturb */
	__u64 task;			 /* the address of the running one */
	__u64 cgroup_id;		 /* of that task */
	__u8 leaders[CHARGE_MAX_EVENTS]; /* of each event's group; none comes after its members */
	__u64 charges;
	__u64 timed_charges, timed_ns;		    /* a few of them, and what they took together */
	struct charge_cell last[CHARGE_MAX_EVENTS]; /* the counters at the last charge */
	struct charge_cell synced[CHARGE_MAX_EVENTS]; /* and at the last sync */
} __attribute__((aligned(64)));
