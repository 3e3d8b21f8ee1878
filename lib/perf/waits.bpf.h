/* SPDX-License-Identifier: MIT */
/*
 * Accounts for all the time that the kernel adds to a task's run_delay, which /proc/PID/schedstat
 * shows. What a task has waited since it was last accounted for is divided by its CPU's log: when
 * it gets the CPU, when it is moved to another, and at each sweep while it is still waiting.
 */
#pragma once

#include "lib/perf/throttles.bpf.h"

/* Tasks whose ids are equal modulo this share a state. That can lose a wait before a migration. */
#define TASK_STATES 32768

/* A sweep runs with interrupts off. The tasks past these limits are accounted for when they run. */
#define MAX_SWEPT_TASKS 256
#define MAX_SWEPT_RT_TASKS 28

#define LOW_PRIORITY_NICE 10

/*
 * Since Linux 6.12 a task may stay queued for a while after it has gone to sleep. If it is moved
 * then, some kernels count all its sleep as a wait. When it woke is unknown, so past this length
 * such a wait is left out. The clocks of two CPUs agree within the second figure.
 */
#define MAX_WAIT_FROM_SLEEP_NS 20000000
#define CLOCK_SKEW_NS 500000

/* Its times are in terms of the task's run_delay, together with a wait that is under way. */
struct task_state {
	struct task_struct *task; /* this and the id tell it from others that share the state */
	__u32 pid;
	__u32 moved_asleep_ns; /* the low bits of the clock when that happened, or 0 */
	__u64 accounted_ns;
	__u64 arrived_ns; /* when it last got a CPU */
	__u32 sleeps;	  /* its voluntary switches by then */
	__u32 flags;	  /* WAIT_WAS_THROTTLED, for the present wait */
	struct task_throttle throttle;
} __attribute__((aligned(64)));

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, TASK_STATES);
	__type(key, __u32);
	__type(value, struct task_state);
} task_states SEC(".maps");

/* When a task is accounted for. Only at ARRIVING does the verifier know the task's type. */
enum moment {
	ARRIVING, /* at its switch, before the kernel adds the wait to run_delay */
	ARRIVED,  /* just after a switch that was missed */
	WAITING,
};

static __always_inline struct task_state *state_of(__u32 pid)
{
	return bpf_map_lookup_elem(&task_states, &(__u32){ pid % TASK_STATES });
}

/* Notes whether the task that leaves this CPU has throttled itself. */
static __always_inline void note_departure(struct task_struct *task)
{
	struct task_state *state;

	if (!measures_waits || !TASKS_THROTTLE_THEMSELVES || !task->throttled)
		return;
	state = state_of(task->pid);
	if (state && state->task == task)
		note_task_throttle(task, &state->throttle);
}

static __always_inline void count_wait(struct task_struct *task, bool is_typed, __u32 table,
				       __u32 victim, struct task_state *state, __u64 total_ns)
{
	__u32 sleeps = READ(is_typed, task, nvcsw);
	__u32 flags = state->flags | (sleeps == state->sleeps ? WAIT_WAS_PREEMPTED : 0);

	if (READ(is_typed, task, static_prio) >= NICE_TO_PRIO(LOW_PRIORITY_NICE) ||
	    READ(is_typed, task, policy) == SCHED_IDLE)
		flags |= WAIT_LOW_PRIORITY;
	flags |= wait_bucket_of(total_ns - state->arrived_ns);
	add_waiting_to(table, WAIT_KEY(victim, WAIT_ENDED, flags), 1);
	state->arrived_ns = total_ns;
	state->sleeps = sleeps;
	state->flags = state->moved_asleep_ns = 0;
}

/* Accounts for a task in a table of this CPU. The log is that of the CPU on which it waited. */
static __always_inline void account(struct task_struct *task, enum moment moment, __u32 table,
				    __u32 victim, __u32 log_index, struct cpu_log *log)
{
	const bool is_typed = moment == ARRIVING;
	struct cfs_rq *cfs_rq = READ(is_typed, task, se.cfs_rq);
	struct rq *rq = READ(is_typed, cfs_rq, rq);
	__u32 pid = READ(is_typed, task, pid);
	struct task_state *state = state_of(pid);
	__u64 now_ns = READ(is_typed, rq, clock);
	__u64 delay_ns = READ(is_typed, task, sched_info.run_delay);
	__u64 queued_ns = READ(is_typed, task, sched_info.last_queued);
	__u64 present_ns = queued_ns && now_ns > queued_ns ? now_ns - queued_ns : 0;
	__u64 total_ns = delay_ns + present_ns, ns;

	if (!state)
		return;

	if (state->task != task || state->pid != pid || total_ns < state->arrived_ns) {
		bool is_new = READ(is_typed, task, sched_info.pcount) == (moment == ARRIVED);

		*state = (struct task_state){ task, pid, .arrived_ns = is_new ? 0 : delay_ns,
					      .sleeps = -1 };

		/*
		 * Of a task that has no state, only what it waited since the last sweep is sure to
		 * be new.
		 */
		ns = total_ns - state->arrived_ns;
		state->accounted_ns =
			total_ns - (ns < now_ns - log->swept_ns ? ns : now_ns - log->swept_ns);
	}
	ns = total_ns > state->accounted_ns ? total_ns - state->accounted_ns : 0;
	state->accounted_ns += ns;
	if (present_ns > MAX_WAIT_FROM_SLEEP_NS && state->moved_asleep_ns &&
	    (__u32)queued_ns - state->moved_asleep_ns + CLOCK_SKEW_NS < 2 * CLOCK_SKEW_NS) {
		state->arrived_ns = total_ns;
		return;
	}
	if (moment == WAITING && !queued_ns && bpf_core_field_exists(task->se.sched_delayed) &&
	    BPF_CORE_READ(task, se.sched_delayed))
		state->moved_asleep_ns = now_ns | 1;

	/*
	 * Where it waited before it was last queued is not known, as on a CPU that is not counted.
	 */
	if (queued_ns && ns > present_ns) {
		add_waiting(WAIT_KEY(victim, 0, OWNER_UNKNOWN), ns - present_ns);
		ns = present_ns;
	}

	if (state->throttle.cfs_rq || now_ns - ns <= log->unthrottled_ns ||
	    READ(is_typed, cfs_rq, throttle_count)) {
		if (divide_throttled_task(task, victim, now_ns - ns, now_ns, &state->throttle))
			state->flags = WAIT_WAS_THROTTLED;
	} else if (now_ns - ns >= log->changed_ns) {
		add_waiting_to(table, WAIT_KEY(victim, 0, log->owner), ns);
	} else {
		divide_among_owners(log_index, victim, now_ns - ns, now_ns,
				    READ(is_typed, rq, nr_running));
	}

	if (moment == ARRIVED || (moment == ARRIVING && queued_ns))
		count_wait(task, is_typed, table, victim, state, total_ns);
}

/* Accounts for the task that gets this CPU, whose slot has been charged, and logs its owner. */
static __always_inline void note_arrival(struct task_struct *task, enum moment moment,
					 struct charge_cpu *cpu, __u32 index)
{
	const bool is_typed = moment == ARRIVING;
	struct cpu_log *log = measures_waits ? bpf_map_lookup_elem(&cpu_logs, &index) : NULL;
	bool is_idle;

	if (!log)
		return;
	is_idle = READ(is_typed, task, pid) == 0;
	if (!is_idle)
		account(task, moment, wait_table_base(cpu, index), cpu->slot, index, log);
	log_owner(log, is_idle ? OWNER_IDLE : OWNER_SLOT(cpu->slot),
		  is_typed ? task->se.cfs_rq->rq->clock :
			     BPF_CORE_READ(task, se.cfs_rq, rq, clock));
}

/* Accounts for a task that waits on a CPU, or has just been taken off its queue. */
__noinline int account_waiting(__u64 task_address, __u32 log_index)
{
	struct task_struct *task = (struct task_struct *)task_address;
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct cpu_log *log = bpf_map_lookup_elem(&cpu_logs, &log_index);

	if (measures_waits && cpu && log && task_address != bpf_get_current_task())
		account(task, WAITING, wait_table_base(cpu, index), owner_of_task(task), log_index,
			log);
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
