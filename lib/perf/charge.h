/* SPDX-License-Identifier: MIT */
/* The limits and the memory layout that charge.bpf.c and the daemon share. */
#pragma once

#include "lib/perf/waits.h"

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
	__u32 is_outside; /* is in no container, and is not charged, since all CPUs would do so */
	__u32 stalls;	  /* times that a task went to sleep for a disk or for memory */
	__u32 exits;	  /* times that a task which was exiting left a CPU */
	__u64 cpu_ns; /* grows with every charge; is also the time running of the software events */
	struct charge_counter counters[]; /* one for each event */
};

/* A slot's slices on CPUs that were over their budget. The daemon empties the sums. */
struct charge_samples {
	__u64 slice_ns;	  /* a moving average of their length */
	__u64 skipped_ns; /* the sum of those that were not measured */

	/* The sums of the samples, each weighted by the number of skipped slices it stands for. */
	__u64 n;
	__u64 weighted_ns;
	__u64 weighted[]; /* one for each event */
};

/*
 * Tells the daemon that a new cgroup was given a spare slot, and where it is, since it may be gone
 * before the daemon looks. Unlike a path, a parent and a name hold in any cgroup namespace.
 */
struct charge_birth {
	__u64 cgroup_id;
	__u64 monotonic_ns;
	__u32 slot;
	__u32 parent_slot;
	__u64 parent_id;
	char name[256]; /* has room for NAME_MAX */
};

/* The BPF program's one global variable. */
struct charge_globals {
	__u32 epoch;	       /* the daemon advances it; while it is 0, new cgroups get no slots */
	__u32 generation;      /* the daemon advances it whenever a cgroup gets another owner */
	__u32 misses_switches; /* set for good once a switch has gone unseen */
	__u64 queued_births;
	__u64 missed_births;
};

/* What the daemon can ask of on_sync() besides. */
enum charge_sync_flag {
	CHARGE_SYNC_START = 1, /* the CPU was not counted so far */
	CHARGE_SYNC_STOP = 2,
	CHARGE_SYNC_WAITS = 4,	/* account for the waiting tasks, and change to the other table */
	CHARGE_SYNC_REMOTE = 8, /* it runs on another CPU, and so only reads this one's state */
	CHARGE_SYNC_ISOLATED = 16, /* the host's hardware counts are not worth an interrupt */
};

/* What on_sync() returns. The last three are for CHARGE_SYNC_REMOTE. */
enum charge_sync_result {
	CHARGE_SYNC_DONE,
	CHARGE_SYNC_AGAIN,
	CHARGE_SYNC_SPARED,
	CHARGE_SYNC_LAGGING,   /* spared, but the host's hardware counts are out of date */
	CHARGE_SYNC_INTERRUPT, /* it has to be run on the CPU itself */
};

#define CHARGE_CACHED_OWNERS 64

struct charge_cached_owner {
	__u64 cgroup_id;
	__u32 slot;
	__u32 generation;
};

/* Fibonacci hashing. All 16 bits of the result are fit for use. */
static inline __u32 charge_hash(__u32 key)
{
	return key * 0x9e3779b97f4a7c15ULL >> 32 & 0xffff;
}

/* What one CPU spends on reading its timed events; see budget.bpf.h. */
struct charge_budget {
	__u64 read_ns;	  /* a moving average of the time to read them all */
	__u64 price_ns;	  /* the time in which the budget pays for that */
	__u64 paid_at_ns; /* when all reads so far are paid for, by the scheduler's clock */
	__u64 reads, next_timed_read;

	__u32 was_over;	   /* when the running slice began */
	__u32 stride;	   /* of that slice; 0 if it is not measured */
	__u64 unread_ns;   /* the busy time from the last read to that slice */
	__u64 has_skipped; /* some of that time was a container's */
	__u64 held_ns;	   /* the end of that time, as far as it was one slot's */
	__u32 held_slot;
	__u64 foreign_ns; /* of that time, before any read began the slice, what its owner did not
			     hold */

	__u64 owned_ns, skipped_ns; /* all containers' time here, and the part not measured */

	/* What was counted around skipped slices, for nobody. The daemon empties these. */
	__u64 has_unclaimed;
	__u64 unclaimed[CHARGE_MAX_EVENTS];
};

/*
 * The state of one CPU. Once it is active, the daemon writes only to the table of waits it has
 * left, and to the unclaimed counts.
 *
 * Software events always count, so their time running is simply the owner's CPU time, which saves a
 * switch a reading of the clock and some atomic additions. The other events are called timed.
 *
 * The busy clock is the CPU time that the kernel has given to tasks here. It stops while idle.
 */
struct charge_cpu {
	__u32 active;
	__u32 timed, software; /* the events that are open here, a bit for each */
	__u32 plain;	  /* the software events that are no clocks, and so are always up to date */
	__u32 slot;	  /* the owner's */
	__u32 failures;	  /* to read a counter */
	__u32 busy;	  /* in one of the programs */
	__u32 wait_table; /* the one of the two that it fills */
	__u64 task;	  /* the address of the running one */
	__u8 leaders[CHARGE_MAX_EVENTS]; /* of each event's group; none comes after its members */
	__u64 busy_clock;		 /* see busy_clock.bpf.h */
	__u64 scheduler_ns;		 /* when that was last updated */
	__u64 charges;			 /* changes of owner */
	__u64 charged_ns;		 /* the busy clock at the last one */
	__u64 timed_charges, timed_ns;	 /* those that were timed, and their time */
	struct charge_counter last[CHARGE_MAX_EVENTS]; /* the counters at the last charge */
	__u64 count_addresses[CHARGE_MAX_EVENTS];      /* of the plain events; or 0 */
	struct charge_cached_owner owners[CHARGE_CACHED_OWNERS];
	struct wait_table wait_tables[2];
	struct charge_budget budget;

	/* The rest is as of the last sync, and is written only by that. */
	struct charge_counter synced[CHARGE_MAX_EVENTS];
	__u64 synced_cpu_ns;	  /* the busy clock, with the time in interrupts */
	__u64 read_interrupts_ns; /* the time in interrupts at the last sync on the CPU itself */
	__u64 synced_at_ns;	  /* monotonic */
	__u64 run_queue;	  /* its address, or 0 */
	__u64 synced_charges, swept_charges; /* the second is as of the last CHARGE_SYNC_WAITS */
} __attribute__((aligned(64)));
