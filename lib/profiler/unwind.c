/* SPDX-License-Identifier: MIT */
#include "lib/profiler/unwind.h"

struct walk {
	struct tasks *tasks;
	struct process *process;
	struct trace *trace;
	unsigned max_chain;
	int n;
};

/*
 * A return address may be past the end of the function that made the call. One that is not in code
 * is some other content of the stack, and must not be kept.
 */
static int add_site(struct walk *walk, uint64_t pc, bool is_return)
{
	int r = tasks_site(walk->tasks, walk->process, pc - is_return,
			   &walk->trace->sites[walk->n]);

	walk->n += r == 0;
	return r;
}

/* These return an ending, or -ENOMEM. */
static int walk_chain(struct walk *walk, const struct sample *sample)
{
	const struct chain *chain = &sample->user;
	size_t i;

	for (i = 0; i < chain->n; i++) {
		int r = add_site(walk, chain->addresses[i] & CODE_ADDRESS_MASK, i > 0);

		if (r == -ENOMEM)
			return r;
		if (r < 0)
			break;
	}
	if (sample->kernel.n + i >= walk->max_chain)
		return ENDING_DEPTH;

	/* A broken chain ends just as a whole one does, but no whole one is this short. */
	return chain->n > 0 && i < 2 ? ENDING_NO_RULES : ENDING_WHOLE;
}

/*
 * The kernel followed the frame pointers too, and not only within the copy. Returns where in its
 * chain the return address of that frame record is, or 0 if it did not come that way.
 */
static size_t find_in_chain(const struct sample *sample, uint64_t record)
{
	struct machine machine = sample->machine;

	for (size_t i = 1; i < sample->user.n; i++) {
		if (machine.registers[REG_FRAME] == record)
			return i;
		if (machine_follow_frame_pointer(&machine) <= 0)
			break;
	}
	return 0;
}

/*
 * Go runs its collector, its scheduler and the vDSO on another stack than their callers. Only code
 * without rules is sure to keep frame pointers, so any other leaves the ending as it was.
 */
static int walk_on_in_chain(struct walk *walk, const struct sample *sample, uint64_t record,
			    enum ending ending)
{
	size_t i = find_in_chain(sample, record);

	if (i == 0)
		return ending;
	for (; i < sample->user.n && sample->user.addresses[i] != 0; i++) {
		int r;

		if (walk->n == MAX_FRAMES)
			return ENDING_DEPTH;
		r = add_site(walk, sample->user.addresses[i] & CODE_ADDRESS_MASK, true);
		if (r < 0 || walk->trace->sites[walk->n - 1]->rules)
			return r == -ENOMEM ? r : (int)ending;
	}
	return sample->kernel.n + i >= walk->max_chain ? ending : ENDING_WHOLE;
}

static int walk_copy(struct walk *walk, const struct sample *sample)
{
	struct machine machine = sample->machine;
	bool by_pointer = false;

	while (walk->n < MAX_FRAMES) {
		int r = add_site(walk, machine.registers[REG_PC], !machine.interrupted);

		if (r < 0 || sample->abi != PERF_SAMPLE_REGS_ABI_64)
			return r == -ENOMEM ? r : ENDING_NO_RULES;

		const struct site *site = walk->trace->sites[walk->n - 1];
		if (site->entry_point ||
		    (!site->rules && by_pointer && machine.registers[REG_FRAME] == 0))
			return ENDING_WHOLE;

		/* Go, and code that is made at run time, have no rules but keep frame pointers. */
		by_pointer = !site->rules;
		r = by_pointer ? machine_follow_frame_pointer(&machine) :
				 machine_step(&machine, site->rules);
		if (r == 0)
			return ENDING_WHOLE;
		if (r > 0)
			continue;

		bool cut = r == -ERANGE && sample->copy_is_full;
		if (by_pointer)
			return walk_on_in_chain(walk, sample, machine.registers[REG_FRAME],
						cut ? ENDING_COPY : ENDING_NO_RULES);
		return cut ? ENDING_COPY : r == -ERANGE ? ENDING_HOLE : ENDING_NO_RULES;
	}
	return ENDING_DEPTH;
}

int unwind(struct tasks *tasks, struct process *process, const struct sample *sample,
	   unsigned max_chain, struct trace *ret)
{
	struct binaries *binaries = tasks->binaries;
	struct walk walk = { tasks, process, ret, max_chain };
	int ending;

	for (size_t i = 0; i < sample->kernel.n; i++) {
		ret->sites[walk.n] = binaries_site(binaries, binaries->kernel,
						   sample->kernel.addresses[i] - (i > 0));
		if (!ret->sites[walk.n++])
			return -ENOMEM;
	}

	ending = sample->abi == PERF_SAMPLE_REGS_ABI_NONE ? walk_chain(&walk, sample) :
							    walk_copy(&walk, sample);
	if (ending < 0)
		return ending;

	/* The registers are still those of the former program, whose stack is gone. */
	process->in_exec &= !sample->in_user_mode && (size_t)walk.n == sample->kernel.n;
	ret->ending = process->in_exec ? ENDING_WHOLE : ending;
	return walk.n;
}
