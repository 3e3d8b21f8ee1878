/* SPDX-License-Identifier: MIT */
/* Unwinds by call frame information where there is any, and by frame pointers elsewhere. */
#include "lib/profiler/unwind.h"

struct unwind_walk {
	struct task_table *tasks;
	struct task_process *process;
	struct unwind_trace *trace;
	unsigned max_chain;
};

/*
 * Appends the site at pc and returns it. An address outside all code is some other content of the
 * stack, which must not be kept, and gives NULL.
 */
static const struct binary_site *add_site(struct unwind_walk *walk, uint64_t pc, bool is_return)
{
	/* A return address may be just past the end of the function that made the call. */
	struct binary_site *site = task_table_site(walk->tasks, walk->process, pc - is_return);

	if (site)
		walk->trace->sites[walk->trace->n++] = site;
	return site;
}

static enum unwind_result walk_chain(struct unwind_walk *walk,
				     const struct perf_record_sample *sample)
{
	const struct perf_record_chain *chain = &sample->user;
	size_t i;

	for (i = 0; i < chain->n; i++)
		if (!add_site(walk, chain->addresses[i] & ARCH_PC_MASK, i > 0))
			break;
	if (sample->kernel.n + i >= walk->max_chain)
		return UNWIND_TOO_DEEP;

	/* A broken chain ends just as a complete one does, but no complete one is this short. */
	return chain->n > 0 && i < 2 ? UNWIND_NO_RULES : UNWIND_COMPLETE;
}

/*
 * Returns the index in the kernel's call chain of a frame record's return address, or 0 if the
 * chain does not pass through that record. The kernel's chain is not limited to the copy.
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
 * Continues in the kernel's chain where the copy ends, since Go runs its collector, its scheduler
 * and the vDSO on a different stack from their callers. Only code without rules is sure to keep
 * frame pointers, so any other code leaves the result as it was.
 */
static enum unwind_result continue_in_chain(struct unwind_walk *walk,
					    const struct perf_record_sample *sample,
					    uint64_t record, enum unwind_result result)
{
	size_t i = find_in_chain(sample, record);

	if (i == 0)
		return result;
	for (; i < sample->user.n && sample->user.addresses[i] != 0; i++) {
		const struct binary_site *site;

		if (walk->trace->n == UNWIND_MAX_FRAMES)
			return UNWIND_TOO_DEEP;
		site = add_site(walk, sample->user.addresses[i] & ARCH_PC_MASK, true);
		if (!site || site->rules)
			return result;
	}
	return sample->kernel.n + i >= walk->max_chain ? result : UNWIND_COMPLETE;
}

static enum unwind_result walk_copy(struct unwind_walk *walk,
				    const struct perf_record_sample *sample)
{
	struct cfi_state state = sample->state;
	bool by_pointer = false;

	while (walk->trace->n < UNWIND_MAX_FRAMES) {
		const struct binary_site *site =
			add_site(walk, state.registers[ARCH_REG_PC], !state.interrupted);
		int r;

		if (!site || sample->abi != PERF_SAMPLE_REGS_ABI_64)
			return UNWIND_NO_RULES;
		if (site->entry_point ||
		    (!site->rules && by_pointer && state.registers[ARCH_REG_FP] == 0))
			return UNWIND_COMPLETE;

		/* Go and JIT code have no rules, but they keep frame pointers. */
		by_pointer = !site->rules;
		r = by_pointer ? cfi_follow_frame_pointer(&state) : cfi_step(&state, site->rules);
		if (r == 0)
			return UNWIND_COMPLETE;
		if (r > 0)
			continue;

		bool cut = r == -ERANGE && sample->copy_is_full;
		if (by_pointer)
			return continue_in_chain(walk, sample, state.registers[ARCH_REG_FP],
						 cut ? UNWIND_COPY_TOO_SMALL : UNWIND_NO_RULES);
		return cut	    ? UNWIND_COPY_TOO_SMALL :
		       r == -ERANGE ? UNWIND_MISSING_PAGE :
				      UNWIND_NO_RULES;
	}
	return UNWIND_TOO_DEEP;
}

void unwind_sample(struct task_table *tasks, struct task_process *process,
		   const struct perf_record_sample *sample, unsigned max_chain,
		   struct unwind_trace *ret)
{
	struct binaries *binaries = tasks->binaries;
	struct unwind_walk walk = { tasks, process, ret, max_chain };
	enum unwind_result result;

	for (ret->n = 0; ret->n < sample->kernel.n; ret->n++)
		ret->sites[ret->n] = binaries_site(binaries, binaries->kernel,
						   sample->kernel.addresses[ret->n] - (ret->n > 0));
	result = sample->abi == PERF_SAMPLE_REGS_ABI_NONE ? walk_chain(&walk, sample) :
							    walk_copy(&walk, sample);

	/* During exec, the registers are still those of the old program, whose stack is gone. */
	process->in_exec &= !sample->in_user_mode && ret->n == sample->kernel.n;
	ret->result = process->in_exec ? UNWIND_COMPLETE : result;
}
