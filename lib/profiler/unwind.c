/* SPDX-License-Identifier: MIT */
#include "lib/profiler/unwind.h"

struct unwind_walk {
	struct task_table *tasks;
	struct task_process *process;
	struct unwind_trace *trace;
	unsigned max_chain;
	int n;
};

/*
 * A return address may be past the end of the function that made the call. One that is not in code
 * is some other content of the stack, and must not be kept.
 */
static int add_site(struct unwind_walk *walk, uint64_t pc, bool is_return)
{
	int r = task_table_site(walk->tasks, walk->process, pc - is_return,
				&walk->trace->sites[walk->n]);

	walk->n += r == 0;
	return r;
}

/* These return an ending, or -ENOMEM. */
static int walk_chain(struct unwind_walk *walk, const struct perf_record_sample *sample)
{
	const struct perf_record_chain *chain = &sample->user;
	size_t i;

	for (i = 0; i < chain->n; i++) {
		int r = add_site(walk, chain->addresses[i] & ARCH_PC_MASK, i > 0);

		if (r == -ENOMEM)
			return r;
		if (r < 0)
			break;
	}
	if (sample->kernel.n + i >= walk->max_chain)
		return UNWIND_TOO_DEEP;

	/* A broken chain ends just as a whole one does, but no whole one is this short. */
	return chain->n > 0 && i < 2 ? UNWIND_NO_RULES : UNWIND_COMPLETE;
}

/*
 * The kernel followed the frame pointers too, and not only within the copy. Returns where in its
 * chain the return address of that frame record is, or 0 if it did not come that way.
 */
static size_t find_in_chain(const struct perf_record_sample *sample, uint64_t record)
{
	struct cfi_state state = sample->state;

	for (size_t i = 1; i < sample->user.n; i++) {
		if (state.registers[ARCH_REG_FP] == record)
			return i;
		if (cfi_follow_frame_pointer(&state) <= 0)
			break;
	}
	return 0;
}

/*
 * Go runs its collector, its scheduler and the vDSO on another stack than their callers. Only code
 * without rules is sure to keep frame pointers, so any other leaves the ending as it was.
 */
static int walk_on_in_chain(struct unwind_walk *walk, const struct perf_record_sample *sample,
			    uint64_t record, enum unwind_result result)
{
	size_t i = find_in_chain(sample, record);

	if (i == 0)
		return result;
	for (; i < sample->user.n && sample->user.addresses[i] != 0; i++) {
		int r;

		if (walk->n == UNWIND_MAX_FRAMES)
			return UNWIND_TOO_DEEP;
		r = add_site(walk, sample->user.addresses[i] & ARCH_PC_MASK, true);
		if (r < 0 || walk->trace->sites[walk->n - 1]->rules)
			return r == -ENOMEM ? r : (int)result;
	}
	return sample->kernel.n + i >= walk->max_chain ? result : UNWIND_COMPLETE;
}

static int walk_copy(struct unwind_walk *walk, const struct perf_record_sample *sample)
{
	struct cfi_state state = sample->state;
	bool by_pointer = false;

	while (walk->n < UNWIND_MAX_FRAMES) {
		int r = add_site(walk, state.registers[ARCH_REG_PC], !state.interrupted);

		if (r < 0 || sample->abi != PERF_SAMPLE_REGS_ABI_64)
			return r == -ENOMEM ? r : UNWIND_NO_RULES;

		const struct binary_site *site = walk->trace->sites[walk->n - 1];
		if (site->entry_point ||
		    (!site->rules && by_pointer && state.registers[ARCH_REG_FP] == 0))
			return UNWIND_COMPLETE;

		/* Go, and code that is made at run time, have no rules but keep frame pointers. */
		by_pointer = !site->rules;
		r = by_pointer ? cfi_follow_frame_pointer(&state) : cfi_step(&state, site->rules);
		if (r == 0)
			return UNWIND_COMPLETE;
		if (r > 0)
			continue;

		bool cut = r == -ERANGE && sample->copy_is_full;
		if (by_pointer)
			return walk_on_in_chain(walk, sample, state.registers[ARCH_REG_FP],
						cut ? UNWIND_COPY_TOO_SMALL : UNWIND_NO_RULES);
		return cut	    ? UNWIND_COPY_TOO_SMALL :
		       r == -ERANGE ? UNWIND_MISSING_PAGE :
				      UNWIND_NO_RULES;
	}
	return UNWIND_TOO_DEEP;
}

int unwind_sample(struct task_table *tasks, struct task_process *process,
		  const struct perf_record_sample *sample, unsigned max_chain,
		  struct unwind_trace *ret)
{
	struct binaries *binaries = tasks->binaries;
	struct unwind_walk walk = { tasks, process, ret, max_chain };
	int result;

	for (size_t i = 0; i < sample->kernel.n; i++) {
		ret->sites[walk.n] = binaries_site(binaries, binaries->kernel,
						   sample->kernel.addresses[i] - (i > 0));
		if (!ret->sites[walk.n++])
			return -ENOMEM;
	}

	result = sample->abi == PERF_SAMPLE_REGS_ABI_NONE ? walk_chain(&walk, sample) :
							    walk_copy(&walk, sample);
	if (result < 0)
		return result;

	/* The registers are still those of the former program, whose stack is gone. */
	process->in_exec &= !sample->in_user_mode && (size_t)walk.n == sample->kernel.n;
	ret->result = process->in_exec ? UNWIND_COMPLETE : result;
	return walk.n;
}
