/* SPDX-License-Identifier: MIT */
/*
 * Keeps the CPU time that each CPU has given to tasks. It follows the clock by which the scheduler
 * accounts CPU time, so a container's share of it agrees with its cpu.stat.
 */
#pragma once

#include "lib/perf/charge.h"
#include "lib/perf/kernel.bpf.h"

/*
 * The clock is one word, so that another CPU can read it whole. While this bit is set, the rest is
 * the time at which it stopped. Otherwise the rest is how far it is behind the scheduler's clock.
 */
#define BUSY_CLOCK_STOPPED 1ULL

/* Without group scheduling, nothing leads from a task to its run queue. */
#define HAS_RUN_QUEUE bpf_core_field_exists(((struct task_struct *)0)->se.cfs_rq)

static __always_inline struct rq *run_queue_of(struct task_struct *task, bool is_typed)
{
	if (!HAS_RUN_QUEUE)
		return NULL;
	return is_typed ? task->se.cfs_rq->rq : BPF_CORE_READ(task, se.cfs_rq, rq);
}

static __always_inline __u64 scheduler_ns(struct rq *rq, bool is_typed)
{
	return (HAS_RUN_QUEUE ? READ(is_typed, rq, clock_task) : bpf_ktime_get_ns()) &
	       ~BUSY_CLOCK_STOPPED;
}

static __always_inline __u64 busy_ns_of(__u64 clock, __u64 now_ns)
{
	return clock & BUSY_CLOCK_STOPPED ? clock - BUSY_CLOCK_STOPPED : now_ns - clock;
}

/* Stops or starts this CPU's clock for the task that it is to run, and returns its time. */
static __always_inline __u64 update_busy_clock(struct charge_cpu *cpu, struct task_struct *task,
					       bool is_typed)
{
	__u64 now_ns = scheduler_ns(run_queue_of(task, is_typed), is_typed);
	__u64 busy_ns = busy_ns_of(cpu->busy_clock, now_ns);

	cpu->scheduler_ns = now_ns;
	cpu->busy_clock =
		READ(is_typed, task, pid) ? now_ns - busy_ns : busy_ns + BUSY_CLOCK_STOPPED;
	return busy_ns;
}

/* Returns the time of any CPU that has had a sync. */
static __always_inline __u64 read_busy_clock(volatile struct charge_cpu *cpu)
{
	__u64 clock = cpu->busy_clock;

	return busy_ns_of(clock, scheduler_ns((struct rq *)cpu->run_queue, false));
}

/* Returns the time in interrupts, where the kernel leaves that out of its tasks' CPU time. */
static __always_inline __u64 interrupts_ns(struct charge_cpu *cpu)
{
	struct rq *rq = (struct rq *)cpu->run_queue;

	return bpf_core_field_exists(rq->prev_irq_time) ? BPF_CORE_READ(rq, prev_irq_time) : 0;
}
