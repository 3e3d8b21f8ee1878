/* SPDX-License-Identifier: MIT */
/*
 * Remembers how much of each task's waiting has been accounted for, in a cache with two ways. Its
 * entries have no lock, since the hooks cannot wait. A checksum shows one that two CPUs have mixed
 * up, which then counts as lost. Losing one costs at most a wait before a migration, or a throttle.
 */
#pragma once

#include "lib/perf/throttles.bpf.h"

#define TASK_STATE_SETS 32768

/* These are in terms of the task's run_delay, together with a wait that is under way. */
struct task_times {
	__u64 accounted_ns;
	__u64 arrived_ns; /* when it last got a CPU */
};

struct task_state {
	__u64 checksum; /* of the times, and of the task's start, which tells it from others */
	struct task_times times;
	struct task_throttle throttle;
	__u32 used_at;	       /* the clock in about milliseconds */
	__u32 moved_asleep_ns; /* the low bits of the clock when that happened, or 0 */
	__u32 sleeps;	       /* its voluntary switches when it last got a CPU */
	__u32 flags;	       /* WAIT_WAS_THROTTLED, for the present wait */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2 * TASK_STATE_SETS);
	__type(key, __u32);
	__type(value, struct task_state);
} task_states SEC(".maps");

static __always_inline __u64 checksum_of(struct task_times times, __u64 start_ns)
{
	return start_ns + 3 * times.accounted_ns + times.arrived_ns;
}

static __always_inline bool read_times(volatile struct task_state *state, __u64 start_ns,
				       struct task_times *ret)
{
	*ret = (struct task_times){ state->times.accounted_ns, state->times.arrived_ns };
	return state->checksum == checksum_of(*ret, start_ns);
}

static __always_inline void write_times(struct task_state *state, __u64 start_ns,
					struct task_times times, __u64 now_ns)
{
	state->times = times;
	state->checksum = checksum_of(times, start_ns);
	state->used_at = now_ns >> 20;
}

/* Returns a task's state and gives its times. If it has none, this returns the one to replace. */
static __always_inline struct task_state *find_state(__u32 pid, __u64 start_ns,
						     struct task_times *ret, bool *ret_found)
{
	__u32 index = pid % TASK_STATE_SETS, other_index = index + TASK_STATE_SETS;
	struct task_state *first = bpf_map_lookup_elem(&task_states, &index), *second;

	*ret_found = true;
	if (!first || read_times(first, start_ns, ret))
		return first;
	second = bpf_map_lookup_elem(&task_states, &other_index);
	if (!second || read_times(second, start_ns, ret))
		return second;
	*ret_found = false;
	return first->used_at <= second->used_at ? first : second;
}
