/* SPDX-License-Identifier: MIT */
/* What waiting for a CPU is divided into. The BPF program and the daemon share this. */
#pragma once

#include <linux/types.h>

enum wait_kind {
	WAIT_OTHER,	/* time, with a wait_other */
	WAIT_BEHIND,	/* time, with the slot that had the CPU */
	WAIT_THROTTLED, /* time, with the slot at or above the cgroup whose quota ran out */
	WAIT_ENDED,	/* a number of waits, with their bucket and their wait_flags */
};

enum wait_other {
	WAIT_IDLE = 1, /* the CPU ran nothing */
	WAIT_UNDIVIDED,
	WAIT_RUNNING, /* no wait: the daemon has found it on the CPU */
};

enum wait_flags {
	WAIT_BUCKET_MASK = 0x7f,
	WAIT_WAS_THROTTLED = 0x80,
	WAIT_WAS_PREEMPTED = 0x100,
	WAIT_LOW_PRIORITY = 0x200,
};

/*
 * Waits are counted by their length. Each doubling from a microsecond to 8 seconds has four
 * buckets, and one more takes all that are longer.
 */
#define WAIT_BUCKETS 94
#define WAIT_BUCKETS_PER_DOUBLING 4
#define WAIT_FIRST_LIMIT_LOG2 10
#define WAIT_BUCKET_UNKNOWN WAIT_BUCKETS

static inline __u64 wait_bucket_limit_ns(unsigned bucket)
{
	return (4ULL + bucket % 4) << (WAIT_FIRST_LIMIT_LOG2 - 2 + bucket / 4);
}

static inline unsigned wait_bucket_of(__u64 ns)
{
	unsigned bucket = 1;

	if (ns < wait_bucket_limit_ns(0))
		return 0;
	if (ns >= wait_bucket_limit_ns(WAIT_BUCKETS - 2))
		return WAIT_BUCKETS - 1;

	/* BPF cannot count leading zeros, so this shifts until only three bits are left. */
	ns >>= WAIT_FIRST_LIMIT_LOG2 - 2;
	for (unsigned shift = 16; shift > 0; shift /= 2)
		if (ns >> shift >= 4) {
			ns >>= shift;
			bucket += 4 * shift;
		}
	return bucket + ns % 4;
}

/* A key holds the slot that waited, a wait_kind, and what goes with that. It is never 0. */
#define WAIT_KEY(victim, kind, other) ((__u32)(victim) << 17 | (kind) << 15 | (other))
#define WAIT_KEY_VICTIM(key) ((key) >> 17)
#define WAIT_KEY_KIND(key) ((key) >> 15 & 3)
#define WAIT_KEY_OTHER(key) ((key)&0x7fff)

/*
 * Each CPU adds up what it has measured in a hash table of its own, with open addressing. It has
 * two, and changes over at a sync, after which the daemon empties the other.
 */
struct wait_entry {
	__u32 key;
	__u32 listed; /* in the n-th entry: the position of the n-th one that came into use */
	__u64 value;
};

/* What found no room in a table. */
struct wait_overflow {
	__u64 ns[2];	/* by whether it was throttled */
	__u64 waits[2]; /* by whether they were preempted */
};

struct wait_table {
	__u32 n; /* entries in use */
	__u32 has_overflowed;
};
