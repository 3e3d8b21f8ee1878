/* SPDX-License-Identifier: MIT */
/* The limits and the memory layout that charge.bpf.c and the daemon share. */
#pragma once

#include <linux/types.h>

#define CHARGE_MAX_EVENTS 32

/* Half of the slots are meant for containers, and half for cgroups that are still pending. */
#define CHARGE_SLOTS 32768
/* The BPF program holds this many free slots for the births between two reads by the daemon. */
#define CHARGE_SPARE_SLOTS 8192
/* One tenant may take this many spares in an epoch, so that it cannot take them all. */
#define CHARGE_TENANT_BIRTHS 1024

/* This index owns whatever no slot does, and is never charged. */
#define CHARGE_NO_SLOT 0

/* The verifier needs a bound on depth. Deeper cgroups get no slot, and count for ancestors. */
#define CHARGE_MAX_LEVELS 256

/*
 * Time is kept as running and lost, rather than as enabled and running. The daemon reads while CPUs
 * add, and it would mistake a half-updated pair of the latter for multiplexing.
 */
struct charge_counter {
	__u64 value;
	__u64 running_ns;
	__u64 lost_ns;
};

/* What was charged to one cgroup, and to those of its descendants that have no slot. */
struct charge_slot {
	__u32 tenant; /* the slot in which births below are counted, or CHARGE_NO_SLOT */
	__u32 epoch;  /* in a tenant's slot: when births was last reset */
	__u32 births;
	__u32 padding;
	struct charge_counter counters[]; /* one for each event */
};

/* Tells the daemon that a new cgroup was given a spare slot. */
struct charge_birth {
	__u64 cgroup_id;
	__u64 monotonic_ns;
	__u32 slot;
	__u32 parent_slot;
};

/* What on_sync() returns if it has to be run again. */
#define CHARGE_SYNC_AGAIN 1

/* The state of one CPU. Once it is active, only that CPU writes to it. */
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
	__u64 timed_charges, timed_ns;			 /* those that were timed, and their time */
	struct charge_counter last[CHARGE_MAX_EVENTS];	 /* the counters at the last charge */
	struct charge_counter synced[CHARGE_MAX_EVENTS]; /* and at the last sync */
} __attribute__((aligned(64)));
