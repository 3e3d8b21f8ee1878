/* SPDX-License-Identifier: MIT */
/* Parses perf records. Their layouts are those of perf_event_open(2). */
#include "lib/profiler/perf_record.h"

#include <sys/sysmacros.h>

struct perf_record_mmap2_body {
	uint32_t pid, tid;
	uint64_t address, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

struct perf_record_sample_body {
	uint32_t pid, tid;
	uint64_t time, id, period, n_addresses;
	uint64_t rest[];
};

/* Splits a call chain at the kernel's context markers, and drops a guest's addresses. */
static void decode_chains(const uint64_t *words, size_t n, struct perf_record_sample *sample)
{
	struct perf_record_chain guest = {}, *chain = &guest;

	for (size_t i = 0; i < n; i++) {
		/* A bad frame pointer can lead to what looks like a marker. */
		if (words[i] < PERF_CONTEXT_MAX || chain == &sample->user) {
			chain->n++;
			continue;
		}
		chain = words[i] == PERF_CONTEXT_KERNEL ? &sample->kernel :
			words[i] == PERF_CONTEXT_USER	? &sample->user :
							  &guest;
		*chain = (struct perf_record_chain){ words + i + 1 };
	}
}

/* Decodes the registers and the copy of the stack, and returns the words after them. */
static const uint64_t *decode_stack(const uint64_t *words, struct perf_record_sample *sample)
{
	struct cfi_state *state = &sample->state;
	uint64_t room;

	sample->abi = *words++;
	for (unsigned i = 0; sample->abi != PERF_SAMPLE_REGS_ABI_NONE && i < ARCH_N_REGISTERS; i++)
		state->registers[arch_dwarf_register(i)] = *words++;
	state->stack_address = state->registers[ARCH_REG_SP];
	state->interrupted = true;

	room = *words++;
	if (room == 0)
		return words;
	state->stack = (const uint8_t *)words;
	words += room / sizeof(*words);
	state->stack_bytes = *words++;
	sample->copy_is_full = state->stack_bytes == room;
	return words;
}

static void decode_sample(const struct perf_event_header *header, uint64_t sample_type,
			  struct perf_record_sample *sample)
{
	const struct perf_record_sample_body *body = (const void *)(header + 1);
	const uint64_t *words = body->rest + body->n_addresses;

	*sample = (struct perf_record_sample){
		.event_id = body->id,
		.period = body->period,
		.in_user_mode =
			(header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER,
	};
	decode_chains(body->rest, body->n_addresses, sample);
	if (sample_type & PERF_RECORD_STACK_FIELDS)
		words = decode_stack(words, sample);
	if (sample_type & PERF_SAMPLE_CGROUP)
		sample->cgroup_id = *words;
}

void perf_record_decode(const struct perf_event_header *header, uint64_t sample_type,
			struct perf_record *ret)
{
	const struct perf_record_mmap2_body *map = (const void *)(header + 1);
	const uint32_t *ids = (const void *)(header + 1);

	/* Most kinds of record begin with these two. */
	ret->type = header->type;
	ret->pid = ids[0];
	ret->tid = ids[1];

	switch (header->type) {
	case PERF_RECORD_SAMPLE:
		decode_sample(header, sample_type, &ret->sample);
		break;
	case PERF_RECORD_MMAP2:
		ret->region = (struct binary_region){ map->address, map->address + map->length,
						      map->offset,  makedev(map->major, map->minor),
						      map->inode,   map->path };
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		ret->parent.pid = ids[1];
		ret->tid = ids[2];
		ret->parent.tid = ids[3];
		break;
	case PERF_RECORD_COMM:
		ret->comm.name = (const char *)&ids[2];
		ret->comm.exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
		break;
	case PERF_RECORD_LOST:
		ret->n_lost = ((const uint64_t *)(header + 1))[1];
		break;
	default:
		break;
	}
}
