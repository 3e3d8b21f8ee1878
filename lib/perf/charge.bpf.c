/* SPDX-License-Identifier: MIT */
/*
 * The BPF program. It remembers which slot owns each CPU and, when the owner changes, charges that
 * slot with what the CPU's counters advanced. The same hooks measure waiting (waits.bpf.h).
 *
 * A sync arrives as an interrupt, or reads a CPU's state from another. So each program that changes
 * that state sets `busy`, and a sync that finds it set is repeated.
 */
#include "lib/perf/budget.bpf.h"
#include "lib/perf/busy_clock.bpf.h"
#include "lib/perf/waits.bpf.h"

#include <asm/ptrace.h>
#include <bpf/bpf_tracing.h>

/* Only one charge in this many is timed, to keep it cheap. A prime avoids periodic workloads. */
#define TIMING_PERIOD 61

#define MAX_ERRNO 4095

/* A share of a count is given in this many parts. */
#define WHOLE 1024

/*
 * Only the CPU itself can read its hardware counters. So that the host's totals need no interrupt,
 * it reads them at a switch once tasks outside containers have run for the first of these times,
 * if the budget allows. Only a CPU that has not read them for the second is interrupted.
 */
#define MAX_UNREAD_AT_SWITCH_NS 1000000
#define MAX_UNREAD_NS 10000000

/* The kernel offers bpf_perf_event_read_value() only to programs that the GPL covers. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 n_events = 1;

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps"); /* by CPU, then by event */

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, CHARGE_SPARE_SLOTS);
	__uint(value_size, sizeof(__u32));
} spares SEC(".maps");

/* This cannot fill up: each birth takes a spare, which is replaced only once the birth is read. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, CHARGE_SPARE_SLOTS);
	__uint(value_size, sizeof(struct charge_birth));
} births SEC(".maps");

/* Reads a counter. A group's members reuse their leader's times, which saves reading the clock. */
static __always_inline bool read_event(struct charge_cpu *cpu, __u32 index, __u64 i,
				       struct charge_counter *ret)
{
	__u64 key = index * n_events + i, leader = cpu->leaders[i] % CHARGE_MAX_EVENTS;
	struct bpf_perf_event_value value;

	if (leader != i) {
		*ret = cpu->last[leader];
		ret->value = bpf_perf_event_read(&counters, key);
		return ret->value < (__u64)-MAX_ERRNO;
	}
	if (bpf_perf_event_read_value(&counters, key, &value, sizeof(value)) != 0)
		return false;
	*ret = (struct charge_counter){ value.counter, value.running,
					value.enabled - value.running };
	return true;
}

static __always_inline void add_to(__u64 *total, __u64 amount)
{
	if (amount)
		__sync_fetch_and_add(total, amount);
}

static __always_inline bool charge_software_event(struct charge_cpu *cpu, __u32 index, __u64 i,
						  struct charge_counter *total, bool is_charged)
{
	__u64 value = cpu->count_addresses[i] ?
			      READ_ELEMENT(cpu->count_addresses[i], 0) :
			      bpf_perf_event_read(&counters, index * n_events + i);

	if (value >= (__u64)-MAX_ERRNO)
		return false;
	if (is_charged)
		add_to(&total->value, value - cpu->last[i].value);
	cpu->last[i].value = value;
	return true;
}

/*
 * Reads the timed events, and charges a slot with a share of what they advanced. Over the budget,
 * that is also a sample of some weight, and the rest may be of skipped slices.
 *
 * If i were narrower, clang would check the bounds of a widened copy, which older verifiers do not
 * trace back to i.
 */
static __always_inline void read_timed(struct charge_cpu *cpu, __u32 index,
				       struct charge_slot *slot, __u64 share,
				       struct charge_samples *sampled, __u64 weight)
{
	__u64 began_ns = begin_read(&cpu->budget);

	for (__u64 i = 0; i < n_events && i < CHARGE_MAX_EVENTS; i++) {
		struct charge_counter now, *last = &cpu->last[i], *total = &slot->counters[i];
		__u64 value;

		if (!(cpu->timed >> i & 1))
			continue;
		if (!read_event(cpu, index, i, &now)) {
			cpu->failures++;
			continue;
		}
		value = now.value - last->value;
		add_to(&total->value, value * share / WHOLE);
		add_to(&total->running_ns, (now.running_ns - last->running_ns) * share / WHOLE);
		add_to(&total->lost_ns, (now.lost_ns - last->lost_ns) * share / WHOLE);
		if (sampled)
			add_to(&sampled->weighted[i], value * weight);
		if (sampled && cpu->budget.has_skipped)
			add_to(&cpu->budget.unclaimed[i], value - value * share / WHOLE);
		*last = now;
	}
	pay_for_read(cpu, began_ns);
}

/* This is global so that the verifier checks it once, and not for every path that leads here. */
__noinline int read_over_budget(__u32 index, __u64 share, __u64 weight)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct charge_slot *slot = cpu ? bpf_map_lookup_elem(&slots, &cpu->slot) : NULL;
	struct charge_samples *sampled = slot ? bpf_map_lookup_elem(&samples, &cpu->slot) : NULL;

	if (!sampled)
		return 0;
	read_timed(cpu, index, slot, share, sampled, weight);
	release_held(&cpu->budget);
	if (cpu->budget.has_skipped)
		cpu->budget.has_unclaimed = true;
	cpu->budget.has_skipped = cpu->budget.unread_ns = 0;
	return 0;
}

/*
 * Ends a container's slice that began over the budget. Returns whether it has read the events.
 *
 * A long slice that was to be skipped is measured together with its owner's slices before it. They
 * get their time's share of all since the last read. A slice that a sync cuts is no sample, since
 * the scheduler's clock is then out of date.
 */
__noinline int end_sampled_slice(__u32 index, __u64 ns, int is_sync)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct charge_samples *sampled = cpu ? bpf_map_lookup_elem(&samples, &cpu->slot) : NULL;
	struct charge_budget *budget;
	__u64 share = WHOLE, weight = 0;
	bool is_long;

	if (!sampled)
		return false;
	budget = &cpu->budget;
	is_long = is_long_slice(budget, ns);
	note_length(budget, sampled, ns);
	if (!budget->stride && !is_long) {
		skip_slice(budget, cpu->slot, ns);
		return false;
	}

	if (!budget->stride) {
		share -= WHOLE * budget->foreign_ns / (budget->unread_ns + ns);
		if (budget->held_slot == cpu->slot)
			budget->held_ns = 0;
	}
	if (budget->stride > 1 && !is_long && !is_sync) {
		weight = budget->stride - 1;
		add_to(&sampled->n, 1);
		add_to(&sampled->weighted_ns, weight * without_read_ns(budget, ns));
	}
	read_over_budget(index, share, weight);
	return true;
}

/* Reads the timed events if the slice that ends, the one that begins or the host needs that. */
static __always_inline void charge_timed(struct charge_cpu *cpu, __u32 index,
					 struct charge_slot *slot, __u32 new_owner, __u64 ns,
					 bool is_sync)
{
	struct charge_budget *budget = &cpu->budget;
	bool is_owned = cpu->slot != CHARGE_NO_SLOT, is_over = is_over_budget(cpu), has_read = true;

	if (!budget->was_over)
		read_timed(cpu, index, slot, is_owned ? WHOLE : 0, NULL, 0);
	else
		has_read = is_owned && end_sampled_slice(index, ns, is_sync);
	budget->owned_ns += is_owned ? ns : 0;
	budget->stride = is_over ? draw_stride(budget, new_owner) : 1;

	budget->foreign_ns = 0;
	if (!has_read && !is_sync) {
		budget->unread_ns += ns;
		budget->foreign_ns =
			budget->unread_ns - (budget->held_slot == new_owner ? budget->held_ns : 0);
	}
	if (!has_read && (budget->stride || is_sync))
		read_over_budget(index, 0, 0);
	budget->was_over = is_over;
}

/* Charges this CPU's owner, and gives it a new one. */
__noinline int charge(__u32 index, __u32 new_owner, __u64 busy_ns, int is_sync)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct charge_slot *slot = cpu ? bpf_map_lookup_elem(&slots, &cpu->slot) : NULL;
	bool is_charged;

	if (!slot)
		return 0;
	if (cpu->timed)
		charge_timed(cpu, index, slot, new_owner, busy_ns - cpu->charged_ns, is_sync);

	is_charged = cpu->slot != CHARGE_NO_SLOT;
	for (__u64 i = 0; i < n_events && i < CHARGE_MAX_EVENTS; i++)
		if (cpu->software >> i & 1)
			cpu->failures += !charge_software_event(cpu, index, i, &slot->counters[i],
								is_charged);

	/* The daemon looks at this to tell whether a slot has changed, so it comes last. */
	if (is_charged)
		__sync_fetch_and_add(&slot->cpu_ns, busy_ns - cpu->charged_ns ?: 1);
	cpu->charged_ns = busy_ns;
	cpu->slot = new_owner;
	return 0;
}

/* Makes a task's cgroup the owner of this CPU. */
static __always_inline void switch_owner(struct charge_cpu *cpu, __u32 index,
					 struct task_struct *task, bool is_typed)
{
	bool has_plain_loads = is_typed && !cgroup_v1;
	struct cgroup *cgroup = has_plain_loads ? task->cgroups->dfl_cgrp : cgroup_of(task);
	__u64 id = has_plain_loads ? cgroup->kn->id : BPF_CORE_READ(cgroup, kn, id), began_ns;
	__u32 owner = cached_owner_of(cpu, cgroup, id);
	__u64 busy_ns = update_busy_clock(cpu, task, is_typed);

	cpu->task = (__u64)task;
	if (owner == cpu->slot) {
		if (owner == CHARGE_NO_SLOT && cpu->timed &&
		    busy_ns - cpu->charged_ns >= MAX_UNREAD_AT_SWITCH_NS &&
		    has_budget_to_spare(cpu))
			charge(index, owner, busy_ns, false);
		return;
	}

	began_ns = cpu->charges++ == cpu->timed_charges * TIMING_PERIOD ? bpf_ktime_get_ns() : 0;
	charge(index, owner, busy_ns, false);
	if (began_ns) {
		cpu->timed_ns += bpf_ktime_get_ns() - began_ns;
		cpu->timed_charges++;
	}
}

/* Returns a CPU's state, or NULL unless it is counted. */
static __always_inline struct charge_cpu *active_cpu(__u32 index)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);

	return cpu && cpu->active ? cpu : NULL;
}

static __always_inline void set_busy(struct charge_cpu *cpu, bool busy)
{
	barrier();
	cpu->busy = busy;
	barrier();
}

static __always_inline bool is_stalled(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD(task, in_iowait) ||
	       (bpf_core_field_exists(task->in_memstall) &&
		BPF_CORE_READ_BITFIELD(task, in_memstall));
}

/* Tells the daemon which containers' files have news, so that it need not read the others. */
static __always_inline void note_stall_or_exit(struct charge_cpu *cpu, struct task_struct *task)
{
	bool exits = task->flags & PF_EXITING;
	struct charge_slot *slot;

	if (cpu->slot == CHARGE_NO_SLOT || !(exits || is_stalled(task)))
		return;
	slot = bpf_map_lookup_elem(&slots, &cpu->slot);
	if (slot)
		__sync_fetch_and_add(exits ? &slot->exits : &slot->stalls, 1);
}

/* All CPUs read the globals, so they are written only once. */
static __always_inline void note_unseen_switch(void)
{
	if (!globals.misses_switches)
		globals.misses_switches = true;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	struct task_struct *previous = (struct task_struct *)arguments[1];
	struct task_struct *next = (struct task_struct *)arguments[2];
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = active_cpu(index);

	if (cpu) {
		set_busy(cpu, true);
		if (cpu->task != (__u64)previous)
			note_unseen_switch();
		note_stall_or_exit(cpu, previous);
		note_departure(previous);
		switch_owner(cpu, index, next, true);
		note_arrival(next, ARRIVING, cpu, index);
		set_busy(cpu, false);
	}
	return 0;
}

/*
 * The kernels of some sandboxes run no BPF program while certain tasks are current, so a switch
 * away from one is not seen. The next task then takes over the CPU when it resumes. The daemon
 * detaches this on other kernels.
 */
SEC("tp_btf/sched_exit_tp")
int on_resume(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = active_cpu(index);

	if (cpu && cpu->task != (__u64)task) {
		set_busy(cpu, true);
		note_unseen_switch();
		switch_owner(cpu, index, task, false);
		note_arrival(task, ARRIVED, cpu, index);
		set_busy(cpu, false);
	}
	return 0;
}

/* A task that moves itself changes its cgroup without a switch. */
SEC("tp_btf/cgroup_attach_task")
int on_attach(__u64 *arguments)
{
	__u32 index = bpf_get_smp_processor_id();
	struct charge_cpu *cpu = active_cpu(index);

	if (cpu) {
		set_busy(cpu, true);
		switch_owner(cpu, index, (struct task_struct *)bpf_get_current_task(), false);
		sync_waits(cpu, index, 0);
		set_busy(cpu, false);
	}
	return 0;
}

/* The kernel has just added what the task waited on its old CPU to run_delay. */
SEC("tp_btf/sched_migrate_task")
int on_migration(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct charge_cpu *cpu = active_cpu(bpf_get_smp_processor_id());
	__u32 old_index = task->se.cfs_rq->rq->cpu;

	/* Most migrations are of tasks that are waking up, and so have not waited yet. */
	if (cpu && !cpu->busy && BPF_CORE_READ_BITFIELD(task, on_rq) && active_cpu(old_index))
		account_waiting(address_of(task), old_index);
	return 0;
}

/* The end of a throttle has no tracepoint. This is loaded only before Linux 6.18. */
SEC("kprobe/unthrottle_cfs_rq")
int on_unthrottle(void *registers)
{
	log_throttle((struct cfs_rq *)PT_REGS_PARM1((struct pt_regs *)registers));
	return 0;
}

/*
 * Returns where the kernel keeps the count of a plain event, or 0 unless the helper agrees with
 * what is there. Reading that word takes a fraction of the helper's time. The map keeps the event
 * alive.
 */
__noinline __s64 find_count(__u64 key)
{
	struct bpf_array *array = (struct bpf_array *)address_of(&counters);
	struct bpf_event_entry *entry = NULL;
	struct perf_event *event = NULL;

	if (!bpf_core_field_exists(array->ptrs) || !bpf_core_field_exists(entry->event) ||
	    !bpf_core_field_exists(event->count))
		return 0;
	entry = (struct bpf_event_entry *)READ_ELEMENT(&array->ptrs, key);
	event = BPF_CORE_READ(entry, event);
	if (!event || READ_ELEMENT(&event->count, 0) != bpf_perf_event_read(&counters, key))
		return 0;
	return (__s64)&event->count;
}

/* Gives the daemon the readings of the last charge, with the kernel's times for all events. */
__noinline int copy_synced(__u32 index)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	struct charge_counter now = {};

	for (__u64 i = 0; cpu && i < n_events && i < CHARGE_MAX_EVENTS; i++) {
		if ((cpu->software >> i & 1) && cpu->leaders[i] == i)
			cpu->failures += !read_event(cpu, index, i, &now);
		if (cpu->plain >> i & 1)
			cpu->count_addresses[i] = find_count(index * n_events + i);
		cpu->synced[i] = cpu->last[i];
		if (cpu->software >> i & 1)
			cpu->synced[i].running_ns = now.running_ns;
	}
	return 0;
}

/*
 * Does what copy_synced() does, from another CPU, and returns whether it could. A clock has
 * advanced by the time that passed.
 */
__noinline int copy_remotely(__u32 index, __u64 passed_ns)
{
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);

	for (__u64 i = 0; cpu && i < n_events && i < CHARGE_MAX_EVENTS; i++) {
		if (!(cpu->software >> i & 1)) {
			cpu->synced[i] = cpu->last[i];
			continue;
		}
		cpu->synced[i].running_ns += passed_ns;
		if (!(cpu->plain >> i & 1))
			cpu->synced[i].value += passed_ns;
		else if (cpu->count_addresses[i])
			cpu->synced[i].value = READ_ELEMENT(cpu->count_addresses[i], 0);
		else
			return false;
	}
	return true;
}

/*
 * Whether a container has run on a CPU since the last sync of this kind, or may be starving there.
 * The running task may have been moved into one by another process.
 */
static __always_inline bool has_container_news(struct charge_cpu *cpu, __u32 flags)
{
	if (cpu->slot != CHARGE_NO_SLOT || cpu->charges != cpu->synced_charges ||
	    owner_of_task((struct task_struct *)cpu->task) != CHARGE_NO_SLOT)
		return true;
	return measures_waits && (flags & CHARGE_SYNC_WAITS) &&
	       (cpu->charges != cpu->swept_charges || may_have_waiting_container(cpu->run_queue));
}

/* Takes the host's share of a CPU from its memory, if no container has a share. */
static __always_inline int sync_remotely(struct charge_cpu *cpu, __u32 index, __u32 flags)
{
	__u64 now_ns = bpf_ktime_get_ns(), busy_ns = read_busy_clock(cpu);
	__u64 irq_ns = interrupts_ns(cpu);
	__s64 unread_ns = busy_ns - cpu->charged_ns + irq_ns - cpu->read_interrupts_ns;
	bool lags = cpu->timed && unread_ns >= MAX_UNREAD_NS;

	cpu->synced_cpu_ns = busy_ns + irq_ns;
	if (has_container_news(cpu, flags) || (lags && !(flags & CHARGE_SYNC_ISOLATED)) ||
	    !copy_remotely(index, now_ns - cpu->synced_at_ns))
		return CHARGE_SYNC_INTERRUPT;
	cpu->synced_at_ns = now_ns;
	return lags ? CHARGE_SYNC_LAGGING : CHARGE_SYNC_SPARED;
}

/* Charges the running task's time so far, and looks up its owner again. The daemon runs this. */
SEC("raw_tp")
int on_sync(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	__u32 flags = context->args[0], index = context->args[1];
	struct charge_cpu *cpu = bpf_map_lookup_elem(&cpus, &index);
	__u64 busy_ns;

	if (!cpu || cpu->busy)
		return CHARGE_SYNC_AGAIN;
	if (flags & CHARGE_SYNC_REMOTE)
		return sync_remotely(cpu, index, flags);
	cpu->active = !(flags & CHARGE_SYNC_STOP);
	if (!cpu->active)
		return CHARGE_SYNC_DONE;

	set_busy(cpu, true);
	if (flags & CHARGE_SYNC_START)
		cpu->task = (__u64)task;
	cpu->run_queue = (__u64)run_queue_of(task, false);
	busy_ns = update_busy_clock(cpu, task, false);
	charge(index, owner_of_task(task), busy_ns, true);
	copy_synced(index);
	sync_waits(cpu, index, flags);
	cpu->read_interrupts_ns = interrupts_ns(cpu);
	cpu->synced_cpu_ns = busy_ns + cpu->read_interrupts_ns;
	cpu->synced_at_ns = bpf_ktime_get_ns();
	cpu->synced_charges = cpu->charges;
	if (flags & CHARGE_SYNC_WAITS)
		cpu->swept_charges = cpu->charges;
	set_busy(cpu, false);
	return CHARGE_SYNC_DONE;
}

static __always_inline bool tenant_has_quota(__u32 tenant_slot)
{
	struct charge_slot *tenant = bpf_map_lookup_elem(&slots, &tenant_slot);

	if (tenant_slot == CHARGE_NO_SLOT || !tenant)
		return true;
	if (tenant->epoch != globals.epoch) {
		tenant->epoch = globals.epoch;
		tenant->births = 0;
	}
	return tenant->births++ < CHARGE_TENANT_BIRTHS;
}

/*
 * Gives a new cgroup a slot before any task can enter it, in case it turns out to be a container.
 * The kernel holds cgroup_mutex here, so births come one at a time.
 */
SEC("tp_btf/cgroup_mkdir")
int on_mkdir(__u64 *arguments)
{
	struct cgroup *cgroup = (struct cgroup *)address_of((void *)arguments[0]);
	int level = BPF_CORE_READ(cgroup, level);
	struct cgroup *counted = cgroup_of((struct task_struct *)bpf_get_current_task());
	struct charge_slot *parent, *slot;
	struct charge_birth birth = {};

	if (globals.epoch == 0 || BPF_CORE_READ(cgroup, root) != BPF_CORE_READ(counted, root) ||
	    level >= CHARGE_MAX_LEVELS)
		return 0;

	birth.parent_slot = slot_from_level((__u64)cgroup, level - 1);
	parent = bpf_map_lookup_elem(&slots, &birth.parent_slot);
	if (birth.parent_slot == CHARGE_NO_SLOT || !parent)
		return 0;

	if (!tenant_has_quota(parent->tenant) || bpf_map_pop_elem(&spares, &birth.slot) != 0) {
		globals.missed_births++;
		return 0;
	}
	slot = bpf_map_lookup_elem(&slots, &birth.slot);
	if (slot)
		slot->tenant = parent->tenant;

	birth.cgroup_id = BPF_CORE_READ(cgroup, kn, id);
	birth.monotonic_ns = bpf_ktime_get_ns();
	birth.parent_id = ancestor_id(cgroup, level - 1);
	bpf_probe_read_kernel_str(birth.name, sizeof(birth.name), BPF_CORE_READ(cgroup, kn, name));
	if (bpf_map_update_elem(&slot_of, &birth.cgroup_id, &birth.slot, BPF_NOEXIST) != 0) {
		globals.missed_births++;
		birth.cgroup_id = 0; /* tells the daemon to free the slot */
	}
	bpf_map_push_elem(&births, &birth, 0);
	globals.queued_births++;
	return 0;
}
