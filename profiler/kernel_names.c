/* SPDX-License-Identifier: MIT */
/*
 * Reading all of /proc/kallsyms costs more than the rest of a short profile. Since Linux 5.13, a
 * BPF program can have the kernel print just the names that are wanted. This one is attached to
 * nothing.
 */
#include "profiler/kernel_names.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#define NAME_BYTES 512

static int bpf_call(int command, union bpf_attr *attr)
{
#ifdef ENABLE_BPF
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
#else
	return -1;
#endif
}

/* The kernel wants zeros in all of the union that a command does not use. */
#define ZEROED(attr)         \
	union bpf_attr attr; \
	memset(&(attr), 0, sizeof(attr))

static int text_new(unsigned flags)
{
	ZEROED(attr);

	attr.map_type = BPF_MAP_TYPE_ARRAY;
	attr.key_size = sizeof(uint32_t);
	attr.value_size = NAME_BYTES;
	attr.max_entries = 1;
	attr.map_flags = flags;
	return bpf_call(BPF_MAP_CREATE, &attr);
}

/* With no text, for a command that takes only the map. */
static int text_call(int command, int fd, void *text)
{
	const uint32_t first = 0;
	ZEROED(attr);

	attr.map_fd = fd;
	attr.key = text ? (uintptr_t)&first : 0;
	attr.value = (uintptr_t)text;
	return bpf_call(command, &attr);
}

/* return bpf_snprintf(name, NAME_BYTES, format, &(uint64_t){ context[0] }, 8); */
static int program_new(int name_fd, int format_fd)
{
	const struct bpf_insn code[] = {
		{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_1 },
		{ BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_0, .off = -8 },
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, .imm = name_fd },
		{},
		{ BPF_ALU64 | BPF_MOV, BPF_REG_2, .imm = NAME_BYTES },
		{ BPF_LD | BPF_DW, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, .imm = format_fd },
		{},
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_10 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_4, .imm = -8 },
		{ BPF_ALU64 | BPF_MOV, BPF_REG_5, .imm = 8 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_snprintf },
		{ BPF_JMP | BPF_EXIT },
	};
	ZEROED(attr);

	attr.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	attr.insns = (uintptr_t)code;
	attr.insn_cnt = ARRAY_SIZE(code);
	attr.license = (uintptr_t) "Dual MIT/GPL";
	return bpf_call(BPF_PROG_LOAD, &attr);
}

static bool program_run(int fd, uint64_t address)
{
	ZEROED(attr);

	attr.test.prog_fd = fd;
	attr.test.ctx_in = (uintptr_t)&address;
	attr.test.ctx_size_in = sizeof(address);
	return bpf_call(BPF_PROG_TEST_RUN, &attr) == 0 && (int)attr.test.retval > 0;
}

static bool ask_the_kernel(struct query *queries, size_t n)
{
	CLEANUP(closep) int format_fd = text_new(BPF_F_RDONLY_PROG);
	CLEANUP(closep) int name_fd = text_new(0);
	CLEANUP(closep) int program_fd = -1;
	char text[NAME_BYTES] = "%ps";

	if (format_fd < 0 || name_fd < 0 || text_call(BPF_MAP_UPDATE_ELEM, format_fd, text) < 0 ||
	    text_call(BPF_MAP_FREEZE, format_fd, NULL) < 0 ||
	    (program_fd = program_new(name_fd, format_fd)) < 0)
		return false;

	for (size_t i = 0; i < n; i++) {
		if (!program_run(program_fd, queries[i].address) ||
		    text_call(BPF_MAP_LOOKUP_ELEM, name_fd, text) < 0)
			return false;

		/* A module follows its function. For want of a name, it prints the address. */
		if (!skip_prefix(text, "0x"))
			queries[i].name = strndup(text, strcspn(text, " "));
	}
	return true;
}

void kernel_names(struct query *queries, size_t n)
{
	CLEANUP(fclosep) FILE *kallsyms = NULL;

	if (!ask_the_kernel(queries, n) && (kallsyms = fopen("/proc/kallsyms", "re")))
		symbols_from_kallsyms(kallsyms, queries, n);
}
