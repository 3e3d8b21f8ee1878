/* SPDX-License-Identifier: MIT */
/*
 * Logs who had each CPU, and divides a wait by that log. Times are those of the CPU's run queue,
 * whose lock protects the log.
 */
#pragma once

#include "lib/perf/wait_table.bpf.h"

/*
 * The first level has every change of owner. So that rapid switching cannot shorten the log, the
 * others have only the owners at multiples of 33 µs, 1 ms and 34 ms. The last covers 17 s or more.
 */
#define LOG_LEVELS 4
#define LOG_SHIFT(level) (10 + 5 * (level))
#define LOG_RUNS_LOG2 9
#define LOG_RUNS (1 << LOG_RUNS_LOG2)

/*
 * A wait through more runs than it has steps is sampled at that many points. It gets one step, and
 * one more for each STEP_NS of its length over the number of runnable tasks. So however many tasks
 * wait, a CPU takes about one step for each switch and one for each STEP_NS.
 */
#define STEP_NS 32768
#define MAX_STEPS 128

/* An owner is kept as the kind and the other part of a key, which leaves only the victim to add. */
#define OWNER_SLOT(slot) WAIT_KEY(0, WAIT_BEHIND, slot)
#define OWNER_IDLE WAIT_KEY(0, WAIT_OTHER, WAIT_IDLE)
#define OWNER_UNKNOWN WAIT_KEY(0, WAIT_OTHER, WAIT_UNDIVIDED)
#define OWNER_BITS 17

/* A time for which one owner had the CPU. It began when the run before it ended. */
struct cpu_run {
	__u64 end_ns;
	__u64 owner;
};

struct cpu_log {
	__u32 owner;		  /* the present one; 0 before the CPU is counted */
	__u64 changed_ns;	  /* when the present owner got the CPU */
	__u64 unthrottled_ns;	  /* no wait that began later has a logged throttle in it */
	__u64 swept_ns;		  /* when all that were waiting here were last accounted for */
	__u32 n_runs[LOG_LEVELS]; /* ever logged */
	struct cpu_run runs[LOG_LEVELS][LOG_RUNS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct cpu_log);
} cpu_logs SEC(".maps"); /* by CPU */

static __always_inline struct cpu_run *run_at(struct cpu_log *log, __u64 level, __u64 n)
{
	/* The barrier keeps the mask on the very register that the verifier checks. */
	barrier_var(n);
	return &log->runs[level % LOG_LEVELS][n % LOG_RUNS];
}

static __always_inline void log_owner(struct cpu_log *log, __u32 owner, __u64 now_ns)
{
	if (owner == log->owner)
		return;

	for (int level = 0; level < LOG_LEVELS; level++) {
		__u64 end_ns = level ? now_ns >> LOG_SHIFT(level) << LOG_SHIFT(level) : now_ns;

		if (end_ns <= log->changed_ns)
			break;
		*run_at(log, level, log->n_runs[level]++) = (struct cpu_run){ end_ns, log->owner };
	}
	log->owner = owner;
	log->changed_ns = now_ns;
}

/* Returns who had a CPU at an instant, and in the bits above that, for how long by then. */
__noinline __s64 find_run(__u32 index, __u64 at_ns)
{
	struct cpu_log *log = bpf_map_lookup_elem(&cpu_logs, &index);
	__u64 level = 0, before, start_ns;

	if (!log)
		return OWNER_UNKNOWN;
	if (at_ns >= log->changed_ns)
		return (at_ns - log->changed_ns) << OWNER_BITS | log->owner;

	/* The oldest run of a level is the next to be overwritten. Only its end is known. */
	while (run_at(log, level, log->n_runs[level % LOG_LEVELS])->end_ns > at_ns)
		if (++level == LOG_LEVELS)
			return OWNER_UNKNOWN;

	/*
	 * The search has no branches, which the verifier would have to follow in all combinations.
	 */
	before = log->n_runs[level % LOG_LEVELS];
	for (__u64 half = LOG_RUNS / 2; half > 0; half /= 2) {
		__s64 ahead_ns = run_at(log, level, before + half)->end_ns - at_ns - 1;

		barrier_var(ahead_ns);
		ahead_ns >>= 63;
		barrier_var(ahead_ns);
		before += half & ahead_ns;
	}
	start_ns = run_at(log, level, before)->end_ns;
	return (at_ns - start_ns) << OWNER_BITS |
	       (run_at(log, level, before + 1)->owner ?: OWNER_UNKNOWN);
}

/*
 * Charges the end of a span to whoever had the CPU there, and returns how much that was: a stride
 * for each sampling point in that run. What would be left under a stride goes with it.
 */
__noinline __s64 charge_last_run(__u32 index, __u32 victim, __u64 point_ns, __u64 stride_ns,
				 __u64 left_ns)
{
	__u64 run = find_run(index, point_ns), ns = run >> OWNER_BITS;

	ns = stride_ns > 1 ? (ns / stride_ns + 1) * stride_ns : ns + 1;
	if (ns + stride_ns > left_ns)
		ns = left_ns;
	add_waiting(WAIT_KEY(victim, 0, run % (1 << OWNER_BITS)), ns);
	return ns;
}

/* Divides a span among those who had a CPU during it. */
__noinline int divide_among_owners(__u32 index, __u32 victim, __u64 from_ns, __u64 to_ns,
				   __u32 n_runnable)
{
	struct cpu_log *log = bpf_map_lookup_elem(&cpu_logs, &index);
	__u64 left_ns = to_ns - from_ns, steps, stride_ns = 1, offset_ns = 0;

	if (!log || from_ns >= to_ns)
		return 0;
	steps = 1 + left_ns / STEP_NS / (n_runnable ?: 1);
	if (steps > MAX_STEPS)
		steps = MAX_STEPS;

	/* With a stride of 1, every run gets exactly its time. Otherwise it does on average. */
	if (run_at(log, 0, log->n_runs[0] - steps)->end_ns > from_ns) {
		stride_ns = left_ns / steps;
		offset_ns = stride_ns * (bpf_get_prandom_u32() >> 16) >> 16;
	}
	for (int i = 0; i < MAX_STEPS && left_ns > 0; i++)
		left_ns -= charge_last_run(index, victim, from_ns + left_ns - 1 - offset_ns,
					   stride_ns, left_ns);
	if (left_ns > 0)
		add_waiting(WAIT_KEY(victim, 0, OWNER_UNKNOWN), left_ns);
	return 0;
}
