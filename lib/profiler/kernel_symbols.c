/* SPDX-License-Identifier: MIT */
/*
 * Reading all of /proc/kallsyms costs more than the rest of a short profile. Since Linux 5.13, a
 * BPF program can have the kernel print just the names that are wanted. This one is attached to
 * nothing.
 */
#include "lib/profiler/kernel_symbols.h"

#ifdef ENABLE_BPF

#include <bpf/bpf.h>

#define NAME_BYTES 512

/* A map with one string, at the key 0. */
static int text_new(unsigned flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);

	return bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t), NAME_BYTES, 1, &options);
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

	return bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "Dual MIT/GPL", code,
			     ARRAY_SIZE(code), NULL);
}

static bool program_run(int fd, uint64_t address)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));

	return bpf_prog_test_run_opts(fd, &run) == 0 && (int)run.retval > 0;
}

static bool ask_the_kernel(struct symbols_query *queries, size_t n)
{
	CLEANUP(closep) int format_fd = text_new(BPF_F_RDONLY_PROG);
	CLEANUP(closep) int name_fd = text_new(0);
	CLEANUP(closep) int program_fd = -1;
	char text[NAME_BYTES] = "%ps";
	const uint32_t key = 0;

	if (format_fd < 0 || name_fd < 0 ||
	    bpf_map_update_elem(format_fd, &key, text, BPF_ANY) < 0 ||
	    bpf_map_freeze(format_fd) < 0 || (program_fd = program_new(name_fd, format_fd)) < 0)
		return false;

	for (size_t i = 0; i < n; i++) {
		if (!program_run(program_fd, queries[i].address) ||
		    bpf_map_lookup_elem(name_fd, &key, text) < 0)
			return false;

		/* A module follows its function. For want of a name, it prints the address. */
		if (!skip_prefix(text, "0x"))
			queries[i].name = strndup(text, strcspn(text, " "));
	}
	return true;
}

#else

static bool ask_the_kernel(struct symbols_query *queries, size_t n)
{
	return false;
}

#endif

void kernel_symbols_find(struct symbols_query *queries, size_t n)
{
	CLEANUP(fclosep) FILE *kallsyms = NULL;

	if (!ask_the_kernel(queries, n) && (kallsyms = fopen("/proc/kallsyms", "re")))
		symbols_from_kallsyms(kallsyms, queries, n);
}
