/* SPDX-License-Identifier: MIT */
/*
 * Accounts for all the time that the kernel adds to a task's run_delay, which /proc/PID/schedstat
 * shows. What a task has waited since it was last accounted for is divided by its CPU's log: when
 * it gets the CPU, when it is moved to another, and at each sweep while it is still waiting.
 */
#pragma once

#include "lib/perf/task_state.bpf.h"

/* A sweep runs with interrupts off. The tasks past these limits are accounted for when they run. */
#define MAX_SWEPT_TASKS 256
#define MAX_SWEPT_RT_TASKS 28

/* A run queue that is longer than this is swept without a look at whose tasks it has. */
#define MAX_INSPECTED_TASKS 16

#define LOW_PRIORITY_NICE 10

/*
 * Since Linux 6.12 a task may stay queued for a while after it has gone to sleep. If it is moved
 * then, some kernels count all its sleep as a wait. When it woke is unknown, so past this length
 * such a wait is left out. The clocks of two CPUs agree within the second figure.
 */
#define MAX_WAIT_FROM_SLEEP_NS 20000000
#define CLOCK_SKEW_NS 500000

/* When a task is accounted for. Only at ARRIVING does the verifier know the task's type. */
enum moment {
	ARRIVING, /* at its switch, before the kernel adds the wait to run_delay */
	ARRIVED,  /* just after a switch that was missed */
	WAITING,
};

/* Notes whether the task that leaves this CPU has throttled itself. */
static __always_inline void note_departure(struct task_struct *task)
{
	struct task_state *state;
	struct task_times times;
	bool found;

	if (!measures_waits || !TASKS_THROTTLE_THEMSELVES || !task->throttled)
		return;
	state = find_state(task->pid, task->start_time, &times, &found);
	if (state && found)
		note_task_throttle(task, &state->throttle);
}

static __always_inline void count_wait(struct task_struct *task, bool is_typed, __u32 table,
				       __u32 victim, struct task_state *state, __u64 length_ns)
{
	__u32 sleeps = READ(is_typed, task, nvcsw);
	__u32 flags = state->flags | (sleeps == state->sleeps ? WAIT_WAS_PREEMPTED : 0);

	if (READ(is_typed, task, static_prio) >= NICE_TO_PRIO(LOW_PRIORITY_NICE) ||
	    READ(is_typed, task, policy) == SCHED_IDLE)
		flags |= WAIT_LOW_PRIORITY;
	add_waiting_to(table, WAIT_KEY(victim, WAIT_ENDED, flags | wait_bucket_of(length_ns)), 1);
	state->sleeps = sleeps;
	state->flags = state->moved_asleep_ns = 0;
}

static __always_inline bool began_asleep(const struct task_state *state, __u64 queued_ns)
{
	return state->moved_asleep_ns &&
	       (__u32)queued_ns - state->moved_asleep_ns + CLOCK_SKEW_NS < 2 * CLOCK_SKEW_NS;
}

/* A task, and the CPU on which it waits or has waited. */
struct waiter {
	struct task_struct *task;
	__u32 victim;
	__u32 table; /* the base of this CPU's, which need not be that CPU */
	__u32 log_index;
	struct cpu_log *log;
	struct cfs_rq *cfs_rq;
	struct rq *rq;
	__u64 now_ns;
};

static __always_inline void locate(struct waiter *w, bool is_typed)
{
	struct task_struct *task = w->task;
	struct cfs_rq *cfs_rq = w->cfs_rq = READ(is_typed, task, se.cfs_rq);
	struct rq *rq = w->rq = READ(is_typed, cfs_rq, rq);

	w->now_ns = READ(is_typed, rq, clock);
}

/* Divides the time that a task has waited up to now. */
static __always_inline void divide(const struct waiter *w, bool is_typed, struct task_state *state,
				   __u64 ns)
{
	struct cfs_rq *cfs_rq = w->cfs_rq;
	__u64 from_ns = w->now_ns - ns;
	struct rq *rq = w->rq;

	if (state->throttle.cfs_rq || from_ns <= w->log->unthrottled_ns ||
	    READ(is_typed, cfs_rq, throttle_count)) {
		if (divide_throttled_task(w->task, w->victim, from_ns, w->now_ns, &state->throttle))
			state->flags = WAIT_WAS_THROTTLED;
	} else if (from_ns >= w->log->changed_ns) {
		add_waiting_to(w->table, WAIT_KEY(w->victim, 0, w->log->owner), ns);
	} else {
		divide_among_owners(w->log_index, w->victim, from_ns, w->now_ns,
				    READ(is_typed, rq, nr_running));
	}
}

static __always_inline void account(const struct waiter *w, enum moment moment)
{
	const bool is_typed = moment == ARRIVING;
	struct task_struct *task = w->task;
	__u64 start_ns = READ(is_typed, task, start_time);
	__u64 delay_ns = READ(is_typed, task, sched_info.run_delay);
	__u64 queued_ns = READ(is_typed, task, sched_info.last_queued);
	__u64 present_ns = queued_ns && w->now_ns > queued_ns ? w->now_ns - queued_ns : 0;
	__u64 total_ns = delay_ns + present_ns, ns;
	struct task_times times;
	bool found;
	struct task_state *state = find_state(READ(is_typed, task, pid), start_ns, &times, &found);

	if (!state)
		return;

	/* Of a task without a state, only what it waited since the last sweep is sure to be new. */
	if (!found) {
		bool is_new = READ(is_typed, task, sched_info.pcount) == (moment == ARRIVED);

		*state = (struct task_state){ .sleeps = -1 };
		times.arrived_ns = is_new ? 0 : delay_ns;
		times.accounted_ns =
			total_ns - MIN(total_ns - times.arrived_ns, w->now_ns - w->log->swept_ns);
	}
	if (present_ns > MAX_WAIT_FROM_SLEEP_NS && began_asleep(state, queued_ns))
		times.accounted_ns = times.arrived_ns = total_ns;
	if (moment == WAITING && !queued_ns && bpf_core_field_exists(task->se.sched_delayed) &&
	    BPF_CORE_READ(task, se.sched_delayed))
		state->moved_asleep_ns = w->now_ns | 1;

	ns = total_ns - MIN(times.accounted_ns, total_ns);
	times.accounted_ns += ns;
	/* This comes before the division, which takes long, in case a sweep meets a migration. */
	if (moment == WAITING)
		write_times(state, start_ns, times, w->now_ns);

	/* Where it waited before it was last queued is unknown, as on a CPU that is not counted. */
	if (queued_ns && ns > present_ns) {
		add_waiting(WAIT_KEY(w->victim, 0, OWNER_UNKNOWN), ns - present_ns);
		ns = present_ns;
	}
	divide(w, is_typed, state, ns);
	if (moment == WAITING)
		return;

	if (moment == ARRIVED || queued_ns)
		count_wait(task, is_typed, w->table, w->victim, state,
			   total_ns - MIN(times.arrived_ns, total_ns));
	times.arrived_ns = total_ns;
	write_times(state, start_ns, times, w->now_ns);
}

/* Accounts for the task that gets this CPU, whose slot has been charged, and logs its owner. */
static __always_inline void note_arrival(struct task_struct *task, enum moment moment,
					 struct charge_cpu *cpu, __u32 index)
{
	struct waiter w = { task, cpu->slot, wait_table_base(cpu, index), index };
	bool is_idle;

	w.log = measures_waits ? bpf_map_lookup_elem(&cpu_logs, &index) : NULL;
	if (!w.log)
		return;
	locate(&w, moment == ARRIVING);
	is_idle = READ(moment == ARRIVING, task, pid) == 0;
	if (!is_idle)
		account(&w, moment);
	log_owner(w.log, is_idle ? OWNER_IDLE : OWNER_SLOT(w.victim), w.now_ns);
}

/* Accounts for a task that waits on a CPU, or has just been taken off its queue. */
__noinline int account_waiting(__u64 task_address, __u32 log_index)
{
	struct waiter w = { (struct task_struct *)task_address, .log_index = log_index };
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);

	w.log = bpf_map_lookup_elem(&cpu_logs, &log_index);
	if (!measures_waits || !cpu || !w.log || task_address == bpf_get_current_task())
		return 0;
	w.victim = owner_of_task(w.task);
	w.table = wait_table_base(cpu, index);
	locate(&w, false);
	account(&w, WAITING);
	return 0;
}

/*
 * Accounts for a task from a list of this CPU's run queue, if it waits. Returns false if it is on
 * another's, as it may be, since a sweep does not hold the lock.
 */
static __always_inline bool sweep_task(struct task_struct *task, struct rq *rq, __u32 index)
{
	if (BPF_CORE_READ(task, se.cfs_rq, rq) != rq)
		return false;
	account_waiting((__u64)task, index);
	return true;
}

/*
 * Goes through one list for each priority, and passes over the groups of real-time tasks in them.
 */
static __always_inline void sweep_real_time(struct rq *rq, __u32 index)
{
	struct list_head *head = rq->rt.active.queue, *node = head;
	void *end = (void *)head + MAX_RT_PRIO * 2 * sizeof(void *);

	for (int i = 0; i < MAX_RT_PRIO + MAX_SWEPT_RT_TASKS && (void *)head != end; i++) {
		struct task_struct *task;

		node = BPF_CORE_READ(node, next);
		task = (void *)node - OFFSET_OF(struct task_struct, rt.run_list);
		if (node == head)
			node = head = (void *)head + 2 * sizeof(void *);
		else if (!(bpf_core_field_exists(task->rt.my_q) && BPF_CORE_READ(task, rt.my_q)) &&
			 !sweep_task(task, rq, index))
			break;
	}
}

/* Accounts for the tasks that are waiting on this CPU, so that one that never runs shows too. */
static __always_inline void sweep(struct rq *rq, __u32 index)
{
	struct list_head *head = &rq->cfs_tasks, *node = BPF_CORE_READ(head, prev);

	/* Those that ran longest ago are at the end. */
	for (int i = 0; i < MAX_SWEPT_TASKS && node != head; i++) {
		if (!sweep_task((void *)node - OFFSET_OF(struct task_struct, se.group_node), rq,
				index))
			break;
		node = BPF_CORE_READ(node, prev);
	}
	if (BPF_CORE_READ(rq, rt.rt_nr_running))
		sweep_real_time(rq, index);
}

/* Whether a container's task may be waiting on a run queue, which can be another CPU's. */
__noinline int may_have_waiting_container(__u64 run_queue)
{
	struct rq *rq = (struct rq *)run_queue;
	struct list_head *head = &rq->cfs_tasks, *node = head;

	if (!measures_waits || BPF_CORE_READ(rq, nr_running) <= 1)
		return false;
	if (BPF_CORE_READ(rq, rt.rt_nr_running) > 1)
		return true;
	for (int i = 0; i <= MAX_INSPECTED_TASKS; i++) {
		node = BPF_CORE_READ(node, prev);
		if (node == head)
			return false;
		if (owner_of_task((void *)node - OFFSET_OF(struct task_struct, se.group_node)) !=
		    CHARGE_NO_SLOT)
			break;
	}
	return true;
}

/* Logs the running task's owner, which may have changed without a switch, and may sweep. */
static __always_inline void sync_waits(struct charge_cpu *cpu, __u32 index, __u32 flags)
{
	struct cpu_log *log = measures_waits ? bpf_map_lookup_elem(&cpu_logs, &index) : NULL;
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct rq *rq;
	__u64 now_ns;

	if (!log)
		return;
	rq = BPF_CORE_READ(task, se.cfs_rq, rq);
	now_ns = BPF_CORE_READ(rq, clock);
	if (flags & CHARGE_SYNC_START) {
		log->owner = OWNER_UNKNOWN;
		log->swept_ns = now_ns;
	}
	log_owner(log, BPF_CORE_READ(task, pid) ? OWNER_SLOT(cpu->slot) : OWNER_IDLE, now_ns);
	if (flags & CHARGE_SYNC_WAITS) {
		sweep(rq, index);
		log->swept_ns = now_ns;
		change_wait_table(cpu);
	}
}
