/* SPDX-License-Identifier: MIT */
/*
 * Takes the time for which quotas held a task back out of its wait, and divides only the rest among
 * those who had the CPU. The kernel says whether a cgroup is throttled, but not when it last was:
 *
 * - Since Linux 6.18, each task throttles itself and then leaves its CPU. That switch is noted.
 * - Before, whole run queues are throttled, also with tasks that wake later. A kprobe logs each
 * time.
 */
#pragma once

#include "lib/perf/cpu_log.bpf.h"

#define LOG_THROTTLES 256
#define MAX_THROTTLE_DEPTH 32 /* levels between a task and the quota that holds it back */

/* What is noted when a task throttles itself. */
struct task_throttle {
	__u64 base_ns; /* which with its queue's throttled time gives the end */
	__u32 cfs_rq; /* the low bits of that queue's address, with the last set; 0 if it has not */
	int level;
};

/* A time for which a cgroup of the cpu controller was throttled. */
struct cpu_throttle {
	__u64 start_ns;
	__u64 stale_end_ns;	/* the clock at its end, last updated by a switch, tick or wakeup */
	__u64 monotonic_end_ns; /* from which the true end follows */
	__u64 cgroup_id;
	int level;
};

struct throttle_log {
	__u64 n; /* ever logged */
	struct cpu_throttle throttles[LOG_THROTTLES];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct throttle_log);
} throttle_logs SEC(".maps"); /* by CPU */

#define TASKS_THROTTLE_THEMSELVES bpf_core_field_exists(((struct task_struct *)0)->throttled)

static __always_inline void log_throttle(struct cfs_rq *cfs_rq)
{
	struct cgroup *cgroup = BPF_CORE_READ(cfs_rq, tg, css.cgroup);
	__u32 index = BPF_CORE_READ(cfs_rq, rq, cpu);
	struct cpu_log *log = bpf_map_lookup_elem(&cpu_logs, &index);
	struct throttle_log *throttles = bpf_map_lookup_elem(&throttle_logs, &index);
	__u64 start_ns = BPF_CORE_READ(cfs_rq, throttled_clock);

	/* Since Linux 6.6, it has no start unless some task was held back. */
	if (!log || !throttles || !start_ns)
		return;
	log->unthrottled_ns = BPF_CORE_READ(cfs_rq, rq, clock);
	throttles->throttles[throttles->n++ % LOG_THROTTLES] = (struct cpu_throttle){
		.start_ns = start_ns,
		.stale_end_ns = log->unthrottled_ns,
		.monotonic_end_ns = bpf_ktime_get_ns(),
		.cgroup_id = BPF_CORE_READ(cgroup, kn, id),
		.level = BPF_CORE_READ(cgroup, level),
	};
}

/* Returns the outermost queue above a task that is throttled now, or 0. */
__noinline __s64 find_throttled(__u64 task_address)
{
	struct sched_entity *entity = &((struct task_struct *)task_address)->se;
	struct cfs_rq *found = NULL;

	if (!measures_waits)
		return 0;
	for (int depth = 0; depth < MAX_THROTTLE_DEPTH; depth++) {
		struct cfs_rq *cfs_rq = BPF_CORE_READ(entity, cfs_rq);

		/* The count includes the throttles of all ancestors. */
		if (!BPF_CORE_READ(cfs_rq, throttle_count))
			break;
		found = cfs_rq;
		entity = BPF_CORE_READ(entity, parent);
	}
	return (__s64)found;
}

static __always_inline void note_task_throttle(struct task_struct *task, struct task_throttle *ret)
{
	struct cfs_rq *cfs_rq = BPF_CORE_READ(task, se.cfs_rq);
	struct cfs_rq *throttled = (struct cfs_rq *)find_throttled(address_of(task));

	if (throttled)
		*ret = (struct task_throttle){
			BPF_CORE_READ(cfs_rq, throttled_clock_self) -
				BPF_CORE_READ(cfs_rq, throttled_clock_self_time),
			(__u64)cfs_rq | 1,
			BPF_CORE_READ(throttled, tg, css.cgroup, level),
		};
}

/* A wait of which the part up to end_ns has yet to be divided. */
struct throttled_wait {
	struct task_struct *task;
	__u64 start_ns, end_ns;
	__u64 clock_offset_ns; /* the run queue's clock less the monotonic one */
	__u32 cpu, victim, n_runnable;
	__u32 was_throttled;
	__u64 match_start_ns, match_end_ns;
	int match_level;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct throttled_wait);
} throttled_waits SEC(".maps"); /* since a global function cannot take a pointer to the stack */

static __always_inline struct throttled_wait *throttled_wait(void)
{
	return bpf_map_lookup_elem(&throttled_waits, &(__u32){ 0 });
}

/*
 * Charges a time in which a cgroup of that level was throttled, and cuts the wait back to its
 * start. Returns where the part after it begins.
 */
__noinline __s64 cut_at_throttle(__u64 start_ns, __u64 end_ns, int level)
{
	struct throttled_wait *wait = throttled_wait();
	struct cgroup *cgroup;
	__u32 holder;

	if (!wait)
		return 0;
	start_ns = start_ns > wait->start_ns ? start_ns : wait->start_ns;
	end_ns = end_ns < wait->end_ns ? end_ns : wait->end_ns;
	if (start_ns >= end_ns)
		return wait->end_ns;

	/* On cgroup v1, runtimes give a container the same path in every hierarchy. */
	cgroup = cgroup_of(wait->task);
	holder = level >= BPF_CORE_READ(cgroup, level) ? wait->victim :
							 slot_from_level((__u64)cgroup, level);
	add_waiting(WAIT_KEY(wait->victim, WAIT_THROTTLED, holder), end_ns - start_ns);
	wait->end_ns = start_ns;
	wait->was_throttled = true;
	return end_ns;
}

/* Divides the wait back to the start of a throttle. This is inlined to keep the stack small. */
static __always_inline void charge_throttle(struct throttled_wait *wait, __u64 start_ns,
					    __u64 end_ns, int level)
{
	__u64 to_ns = wait->end_ns, from_ns = cut_at_throttle(start_ns, end_ns, level);

	divide_among_owners(wait->cpu, wait->victim, from_ns, to_ns, wait->n_runnable);
}

enum throttle_match {
	THROTTLE_TOO_OLD,
	THROTTLE_OF_OTHERS,
	THROTTLE_MATCHES, /* and has been copied into the wait */
};

/* Compares a logged throttle with the wait of a task in that cgroup of the cpu controller. */
__noinline int match_throttle(__u64 cgroup_address, int level, __u64 age)
{
	struct throttled_wait *wait = throttled_wait();
	struct throttle_log *log = wait ? bpf_map_lookup_elem(&throttle_logs, &wait->cpu) : NULL;
	struct cpu_throttle *throttle;
	__u64 end_ns, n;

	if (!log)
		return THROTTLE_TOO_OLD;
	n = log->n - 1 - age;
	barrier_var(n);
	throttle = &log->throttles[n % LOG_THROTTLES];

	/* Queueing a task updates the clock, so even the stale end is not before such a wait. */
	if (throttle->stale_end_ns < wait->start_ns || wait->end_ns == wait->start_ns)
		return THROTTLE_TOO_OLD;
	if (throttle->level > level ||
	    ancestor_id((struct cgroup *)cgroup_address, throttle->level) != throttle->cgroup_id)
		return THROTTLE_OF_OTHERS;

	end_ns = throttle->monotonic_end_ns + wait->clock_offset_ns;
	wait->match_start_ns = throttle->start_ns;
	wait->match_end_ns = end_ns > throttle->stale_end_ns ? end_ns : throttle->stale_end_ns;
	wait->match_level = throttle->level;
	return THROTTLE_MATCHES;
}

/*
 * Charges the logged throttles that held the task back. Returns whether the log reached far enough.
 */
static __always_inline bool charge_logged_throttles(struct throttled_wait *wait,
						    struct cfs_rq *cfs_rq)
{
	struct cgroup *cgroup = BPF_CORE_READ(cfs_rq, tg, css.cgroup);
	int level = BPF_CORE_READ(cgroup, level);

	for (int age = 0; age < LOG_THROTTLES; age++) {
		enum throttle_match match = match_throttle((__u64)cgroup, level, age);

		if (match == THROTTLE_TOO_OLD)
			return true;
		if (match == THROTTLE_MATCHES)
			charge_throttle(wait, wait->match_start_ns, wait->match_end_ns,
					wait->match_level);
	}
	return false;
}

/*
 * Divides a wait that quotas may have had a part in, and returns whether they had. Unless its
 * level is 0, the task throttled itself, until released_ns.
 */
__noinline int divide_with_throttles(__u32 victim, __u64 from_ns, __u64 to_ns, __u64 released_ns,
				     int released_level)
{
	struct throttled_wait *wait = measures_waits ? throttled_wait() : NULL;
	struct cfs_rq *cfs_rq, *throttled;
	struct task_struct *task;
	bool is_known = true;

	if (!wait)
		return false;
	task = wait->task;
	cfs_rq = BPF_CORE_READ(task, se.cfs_rq);
	wait->start_ns = from_ns;
	wait->end_ns = to_ns;
	wait->clock_offset_ns = to_ns - bpf_ktime_get_ns();
	wait->cpu = BPF_CORE_READ(cfs_rq, rq, cpu);
	wait->victim = victim;
	wait->n_runnable = BPF_CORE_READ(cfs_rq, rq, nr_running);
	wait->was_throttled = false;

	/* A real-time task has a cfs_rq too, but that one's quota does not apply to it. */
	if (BPF_CORE_READ(task, prio) >= MAX_RT_PRIO) {
		throttled = (struct cfs_rq *)find_throttled((__u64)task);
		if (throttled)
			charge_throttle(wait, BPF_CORE_READ(throttled, throttled_clock) ?: to_ns,
					to_ns, BPF_CORE_READ(throttled, tg, css.cgroup, level));
		if (released_level)
			charge_throttle(wait, from_ns, released_ns, released_level);
		is_known = TASKS_THROTTLE_THEMSELVES || charge_logged_throttles(wait, cfs_rq);
	}
	if (!is_known)
		add_waiting(WAIT_KEY(victim, 0, OWNER_UNKNOWN), wait->end_ns - from_ns);
	else
		divide_among_owners(wait->cpu, victim, from_ns, wait->end_ns, wait->n_runnable);
	return wait->was_throttled;
}

/* Does that for a task, and uses up what was noted of it unless it is throttled still. */
static __always_inline bool divide_throttled_task(struct task_struct *task, __u32 victim,
						  __u64 from_ns, __u64 to_ns,
						  struct task_throttle *noted)
{
	struct throttled_wait *wait = throttled_wait();
	struct task_throttle throttle = *noted;
	__u64 released_ns = to_ns;

	if (!wait)
		return false;
	if (TASKS_THROTTLE_THEMSELVES && throttle.cfs_rq) {
		struct cfs_rq *cfs_rq = BPF_CORE_READ(task, se.cfs_rq);

		/* One that was moved while it was throttled has been so until about now. */
		if (throttle.cfs_rq == (__u32)((__u64)cfs_rq | 1))
			released_ns =
				throttle.base_ns + BPF_CORE_READ(cfs_rq, throttled_clock_self_time);
		if (!BPF_CORE_READ(task, throttled))
			*noted = (struct task_throttle){};
	}
	wait->task = task;
	return divide_with_throttles(victim, from_ns, to_ns, released_ns, throttle.level);
}
