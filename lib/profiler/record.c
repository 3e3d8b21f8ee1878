/* SPDX-License-Identifier: MIT */
#include "lib/profiler/record.h"

#include <sys/sysmacros.h>

/* The layouts are those of perf_event_open(2). */
struct mmap2_body {
	uint32_t pid, tid;
	uint64_t address, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

struct task_body {
	uint32_t pid, parent_pid, tid, parent_tid;
};

struct comm_body {
	uint32_t pid, tid;
	char name[];
};

struct sample_body {
	uint32_t pid, tid;
	uint64_t time, id, period, n_addresses;
	uint64_t rest[];
};

/* A marker says whose addresses follow it. Those of a virtual machine's guest are left out. */
static void decode_chains(const uint64_t *words, size_t n, struct sample *sample)
{
	struct chain guest = {}, *chain = &guest;

	for (size_t i = 0; i < n; i++) {
		/* A bad frame pointer can lead to what looks like a marker. */
		if (words[i] < PERF_CONTEXT_MAX || chain == &sample->user) {
			chain->n++;
			continue;
		}
		chain = words[i] == PERF_CONTEXT_KERNEL ? &sample->kernel :
			words[i] == PERF_CONTEXT_USER	? &sample->user :
							  &guest;
		*chain = (struct chain){ words + i + 1 };
	}
}

/* Returns what follows. */
static const uint64_t *decode_stack(const uint64_t *words, struct sample *sample)
{
	struct machine *machine = &sample->machine;
	uint64_t room;

	sample->abi = *words++;
	for (unsigned i = 0; sample->abi != PERF_SAMPLE_REGS_ABI_NONE && i < N_REGISTERS; i++)
		machine->registers[dwarf_register(i)] = *words++;
	machine->stack_address = machine->registers[REG_STACK];
	machine->interrupted = true;

	room = *words++;
	if (room == 0)
		return words;
	machine->stack = (const uint8_t *)words;
	words += room / sizeof(*words);
	machine->stack_bytes = *words++;
	sample->copy_is_full = machine->stack_bytes == room;
	return words;
}

static void decode_sample(const struct perf_event_header *header, uint64_t sample_type,
			  struct record *record)
{
	const struct sample_body *body = (const void *)(header + 1);
	const uint64_t *words = body->rest + body->n_addresses;
	struct sample *sample = &record->sample;

	record->pid = body->pid;
	record->tid = body->tid;
	*sample = (struct sample){
		.event_id = body->id,
		.period = body->period,
		.in_user_mode =
			(header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER,
	};
	decode_chains(body->rest, body->n_addresses, sample);
	if (sample_type & SAMPLE_STACK)
		words = decode_stack(words, sample);
	if (sample_type & PERF_SAMPLE_CGROUP)
		sample->cgroup_id = *words;
}

void record_decode(const struct perf_event_header *header, uint64_t sample_type, struct record *ret)
{
	const void *body = header + 1;
	const struct mmap2_body *map = body;
	const struct task_body *task = body;
	const struct comm_body *comm = body;

	ret->type = header->type;
	switch (header->type) {
	case PERF_RECORD_SAMPLE:
		decode_sample(header, sample_type, ret);
		break;
	case PERF_RECORD_MMAP2:
		ret->pid = map->pid;
		ret->tid = map->tid;
		ret->region = (struct region){ map->address, map->address + map->length,
					       map->offset,  makedev(map->major, map->minor),
					       map->inode,   map->path };
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		ret->pid = task->pid;
		ret->tid = task->tid;
		ret->parent.pid = task->parent_pid;
		ret->parent.tid = task->parent_tid;
		break;
	case PERF_RECORD_COMM:
		ret->pid = comm->pid;
		ret->tid = comm->tid;
		ret->comm.name = comm->name;
		ret->comm.exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
		break;
	case PERF_RECORD_LOST:
		ret->n_lost = ((const uint64_t *)body)[1];
		break;
	default:
		break;
	}
}
