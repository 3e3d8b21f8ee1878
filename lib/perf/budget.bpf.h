/* SPDX-License-Identifier: MIT */
/*
 * Keeps each CPU's reads of the timed events within the budget. A slice is what a CPU runs between
 * two charges, and measuring one takes a read at each end.
 *
 * Under its budget, a CPU measures every slice. Over it, the CPU measures a slice with a chance of
 * one in a stride, and skips the others. The stride follows from the length of the owner's earlier
 * slices, so that each owner gets samples in proportion to its CPU time, and one with long slices
 * loses none. It never depends on the slice itself, so samples that are weighted by their strides
 * are unbiased. estimator.c makes up the skipped time from them.
 */
#pragma once

#include "lib/perf/charge.h"
#include "lib/perf/kernel.bpf.h"

/* A CPU may spend this long a time's budget at once. */
#define BURST_NS 100000000

/* A sample takes two reads, and a slice that is longer than this period at most one more. */
#define SAMPLE_PERIOD_NS(budget) (3 * (budget)->price_ns)
/* A slice that shares a reading with other owners' must last this many times as long as those. */
#define MIN_DOMINANCE 4
/* One very long slice must not keep its owner's stride at 1 for long. */
#define MAX_NOTED_PERIODS 4

/* Under the budget, the first reads are timed, and then one in a period that is prime. */
#define FIRST_TIMED_READS 32
#define READ_TIMING_PERIOD 67
/* A read that takes this many times the usual has been interrupted, or the cost is rising. */
#define MAX_READ_GROWTH 4
#define MIN_READ_NS 64

/* A new value has this part in each of the moving averages. */
#define READ_AVERAGE_DIVISOR 8
#define SLICE_AVERAGE_DIVISOR 4

const volatile __u32 budget_ppm = 0; /* 0 for no limit */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct charge_samples)); /* the daemon adds room for the values */
} samples SEC(".maps");					   /* by slot */

static __always_inline bool is_over_budget(const struct charge_cpu *cpu)
{
	return cpu->budget.paid_at_ns > cpu->scheduler_ns + BURST_NS;
}

/* A read that only the host needs must leave the containers most of a burst. */
static __always_inline bool has_budget_to_spare(const struct charge_cpu *cpu)
{
	return cpu->budget.paid_at_ns <= cpu->scheduler_ns + BURST_NS / 4;
}

/* Returns the time if the read that begins is to be timed, or else 0. */
static __always_inline __u64 begin_read(const struct charge_budget *budget)
{
	bool is_timed = budget->was_over || budget->reads < FIRST_TIMED_READS ||
			budget->reads >= budget->next_timed_read;

	return is_timed ? bpf_ktime_get_ns() : 0;
}

/* The debt has a limit, since the reads of syncs cannot be refused. */
static __always_inline void pay_for_read(struct charge_cpu *cpu, __u64 began_ns)
{
	struct charge_budget *budget = &cpu->budget;
	__u64 now_ns = cpu->scheduler_ns, usual_ns = MAX(budget->read_ns, MIN_READ_NS);

	if (began_ns) {
		__u64 ns = bpf_ktime_get_ns() - began_ns;

		ns = MIN(ns, MAX_READ_GROWTH * usual_ns);
		budget->read_ns =
			(usual_ns * (READ_AVERAGE_DIVISOR - 1) + ns) / READ_AVERAGE_DIVISOR;
		budget->price_ns = budget_ppm ? budget->read_ns * 1000000 / budget_ppm : 0;
		budget->next_timed_read = budget->reads + READ_TIMING_PERIOD;
	}
	budget->reads++;
	budget->paid_at_ns =
		MIN(MAX(budget->paid_at_ns, now_ns), now_ns + 2 * BURST_NS) + budget->price_ns;
}

/* Returns the stride of an owner's next slice if that is to be measured, or else 0. */
static __always_inline __u32 draw_stride(const struct charge_budget *budget, __u32 owner)
{
	struct charge_samples *sampled = bpf_map_lookup_elem(&samples, &owner);
	__u64 slice_ns = sampled ? *(volatile __u64 *)&sampled->slice_ns : 0;
	__u32 stride = slice_ns ? SAMPLE_PERIOD_NS(budget) / slice_ns + 1 : 1;

	return owner != CHARGE_NO_SLOT && bpf_get_prandom_u32() % stride == 0 ? stride : 0;
}

/* Two CPUs may do this at once and lose one of the updates, which does no harm. */
static __always_inline void note_length(const struct charge_budget *budget,
					struct charge_samples *sampled, __u64 ns)
{
	__u64 usual_ns = *(volatile __u64 *)&sampled->slice_ns;

	ns = MIN(ns, MAX_NOTED_PERIODS * SAMPLE_PERIOD_NS(budget));
	sampled->slice_ns =
		((usual_ns ?: ns) * (SLICE_AVERAGE_DIVISOR - 1) + ns) / SLICE_AVERAGE_DIVISOR;
}

/*
 * A long slice is too much to leave to an estimate, and is measured even if it was to be skipped.
 * This does not depend on the draw, so the samples stand for exactly the slices that are not long.
 */
static __always_inline bool is_long_slice(const struct charge_budget *budget, __u64 ns)
{
	return ns > SAMPLE_PERIOD_NS(budget) && ns > MIN_DOMINANCE * budget->foreign_ns;
}

/* Tells the daemon of the skipped time that was held back in case a long slice would follow. */
static __always_inline void release_held(struct charge_budget *budget)
{
	struct charge_samples *sampled = bpf_map_lookup_elem(&samples, &budget->held_slot);

	if (sampled && budget->held_ns)
		__sync_fetch_and_add(&sampled->skipped_ns, budget->held_ns);
	budget->skipped_ns += budget->held_ns;
	budget->held_ns = 0;
}

static __always_inline void skip_slice(struct charge_budget *budget, __u32 owner, __u64 ns)
{
	if (budget->held_slot != owner)
		release_held(budget);
	budget->held_slot = owner;
	budget->held_ns += ns;
	budget->has_skipped = true;
}

/* A sample includes the time of the read that began it, which the skipped slices do not take. */
static __always_inline __u64 without_read_ns(const struct charge_budget *budget, __u64 slice_ns)
{
	return slice_ns - MIN(budget->read_ns, slice_ns - slice_ns / 8);
}
