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

static enum unwind_result cut_by_kernel(const struct unwind_walk *walk)
{
	return walk->max_chain < UNWIND_MAX_FRAMES ? UNWIND_CHAIN_LIMIT : UNWIND_TOO_DEEP;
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
		return cut_by_kernel(walk);

	/* A broken chain ends just as a complete one does, but no complete one is this short. */
	return chain->n > 0 && i < 2 ? UNWIND_NO_FRAME_POINTER : UNWIND_COMPLETE;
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
 * Continues in the kernel's chain where the copy ends, for as long as the code keeps frame
 * pointers. The stack may be larger than the copy, and Go runs its collector, its scheduler and the
 * vDSO on a different stack from their callers.
 */
static enum unwind_result continue_in_chain(struct unwind_walk *walk,
					    const struct perf_record_sample *sample,
					    uint64_t record, enum unwind_result result)
{
	bool at_limit = sample->kernel.n + sample->user.n >= walk->max_chain;
	size_t i = find_in_chain(sample, record);

	if (i == 0)
		return at_limit ? cut_by_kernel(walk) : result;
	for (; i < sample->user.n && sample->user.addresses[i] != 0; i++) {
		const struct binary_site *site;

		if (walk->trace->n == UNWIND_MAX_FRAMES)
			return UNWIND_TOO_DEEP;
		site = add_site(walk, sample->user.addresses[i] & ARCH_PC_MASK, true);
		if (!site)
			return result;
		if (!cfi_keeps_frame_pointer(site->rules))
			return result == UNWIND_COPY_TOO_SMALL ? result : UNWIND_NO_FRAME_POINTER;
	}
	return i == sample->user.n && at_limit ? cut_by_kernel(walk) : UNWIND_COMPLETE;
}

/* Returns from a function that made no frame record, if that leads into the given binary. */
static bool return_into(struct unwind_walk *walk, const struct binary *binary, size_t frame_bytes,
			struct cfi_state *state)
{
	struct cfi_state caller = *state;
	const struct binary_site *site;

	if (cfi_return(&caller, frame_bytes) <= 0)
		return false;
	site = task_table_site(walk->tasks, walk->process, caller.registers[ARCH_REG_PC] - 1);
	if (!site || site->binary != binary)
		return false;
	*state = caller;
	return true;
}

/* Go and JIT code have no rules. They keep frame pointers, with two exceptions. */
static int step_without_rules(struct unwind_walk *walk, const struct binary_site *site,
			      const struct binary_site *callee, struct cfi_state *state)
{
	if (site->frameless && state->interrupted && return_into(walk, site->binary, 0, state))
		return 1;

	/* On x86-64, the stub that names a Python function only aligns the stack, and calls on. */
	if (ARCH_CALL_USES_STACK && site->binary->kind == BINARY_JIT && callee &&
	    callee->binary->language == LANGUAGE_PYTHON &&
	    state->registers[ARCH_REG_FP] != state->registers[ARCH_REG_SP] &&
	    return_into(walk, callee->binary, sizeof(uint64_t), state))
		return 1;
	return cfi_follow_frame_pointer(state);
}

static enum unwind_result walk_copy(struct unwind_walk *walk,
				    const struct perf_record_sample *sample)
{
	const struct binary_site *site, *callee = NULL;
	struct cfi_state state = sample->state;

	for (; walk->trace->n < UNWIND_MAX_FRAMES; callee = site) {
		uint64_t record = state.registers[ARCH_REG_FP];
		enum unwind_result result = UNWIND_NO_RULES;
		int r;

		site = add_site(walk, state.registers[ARCH_REG_PC], !state.interrupted);
		if (!site)
			return UNWIND_NO_RULES;
		if (site->entry_point || (!site->rules && callee && !callee->rules && record == 0))
			return UNWIND_COMPLETE;

		r = site->rules ? cfi_step(&state, site->rules) :
				  step_without_rules(walk, site, callee, &state);
		if (r > 0)
			continue;
		/* A register that is no frame pointer can point at zeros too. */
		if (r == 0)
			return site->rules || callee ? UNWIND_COMPLETE : UNWIND_NO_RULES;

		if (r == -ERANGE && sample->copy_is_full)
			result = UNWIND_COPY_TOO_SMALL;
		else if (r == -ERANGE && site->rules)
			result = UNWIND_MISSING_PAGE;
		return cfi_keeps_frame_pointer(site->rules) ?
			       continue_in_chain(walk, sample, record, result) :
			       result;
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
	result = sample->abi == PERF_SAMPLE_REGS_ABI_64 ? walk_copy(&walk, sample) :
							  walk_chain(&walk, sample);
	if (result != UNWIND_COMPLETE && process->space.n == 0 && process->root_fd == -EACCES)
		result = UNWIND_DENIED;

	/* During exec, the registers are still those of the old program, whose stack is gone. */
	process->in_exec &= !sample->in_user_mode && ret->n == sample->kernel.n;
	ret->result = process->in_exec ? UNWIND_COMPLETE : result;
}
