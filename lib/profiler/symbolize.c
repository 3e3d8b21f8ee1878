/* SPDX-License-Identifier: MIT */
/* Chooses the source of symbols for each kind of binary, and makes frames from the results. */
#include "lib/profiler/binaries.h"

#include <sys/stat.h>

#include "lib/profiler/debug_file.h"
#include "lib/profiler/plt.h"

static void find_in_perf_map(struct binaries *binaries, struct binary *binary,
			     struct symbols_query *queries, size_t n)
{
	CLEANUP(fclosep) FILE *map = NULL;
	struct stat st;
	uint64_t bytes;

	binaries_open_perf_map(binaries, binary);
	if (binary->fd < 0 || fstat(binary->fd, &st) < 0 || !(map = fdopen(binary->fd, "r")))
		return;
	binary->fd = -1;
	binary->has_perf_map = true;
	bytes = min_u64(ELF_IMAGE_MAX_TABLE_BYTES, binaries->names_budget_bytes);
	bytes = min_u64(bytes, st.st_size);
	binaries->names_budget_bytes -= symbols_from_perf_map(map, bytes, queries, n);
}

static void find_in_debug_file(int fd, struct symbols_query *queries, size_t n)
{
	CLEANUP(elf_image_done) struct elf_image debug = {};

	if (fd >= 0 && elf_image_init(fd, &debug) == 0)
		elf_image_find_symbols(&debug, queries, n);
}

/* Any source may have only some names: MiniDebugInfo, for one, leaves out the dynamic symbols. */
static void find_in_elf(struct binaries *binaries, const struct binary *binary,
			struct symbols_query *queries, size_t n)
{
	CLEANUP(closep) int fd = debug_file_unpack(&binary->image, &binaries->names_budget_bytes);

	find_in_debug_file(binary->debug_fd, queries, n);
	elf_image_find_symbols(&binary->image, queries, n);
	find_in_debug_file(fd, queries, n);
	go_table_find_symbols(binary->go, queries, n);
	plt_find_symbols(&binary->image, queries, n);
}

static void find_symbols(struct binaries *binaries, struct binary *binary,
			 struct symbols_query *queries, size_t n)
{
	if (binary->kind == BINARY_KERNEL)
		symbols_from_kernel(queries, n);
	else if (binary->kind == BINARY_JIT)
		find_in_perf_map(binaries, binary, queries, n);
	else if (binary->image.n_segments > 0)
		find_in_elf(binaries, binary, queries, n);
}

static const struct profile_frame *add_frame(struct profile *profile, const struct binary *binary,
					     const struct symbols_query *query,
					     const char *demangled)
{
	struct profile_frame frame = {
		.function = demangled ?: query->name,
		.symbol = query->name,
		.binary = binary->path,
		.build_id = binary->image.build_id,
		.kernel = binary->kind == BINARY_KERNEL,
	};

	/* An unnamed address in anonymous code could be any bytes of the stack: hide it. */
	if (query->name || binary->kind != BINARY_JIT) {
		frame.address = query->address;
		frame.offset = query->name ? query->address - query->start : 0;
	}
	return profile_add_frame(profile, &frame);
}

static int by_address(const struct intern_entry *a, const struct intern_entry *b)
{
	const struct binary_site *x = a->value, *y = b->value;

	return (x->address > y->address) - (x->address < y->address);
}

/* Returns whether any site got a name. */
static bool symbolize_binary(struct binaries *binaries, struct binary *binary,
			     struct profile *profile)
{
	size_t n = HASH_COUNT(binary->sites), i = 0;
	CLEANUP(freep) struct symbols_query *queries = xcalloc(n, sizeof(*queries));
	CLEANUP(freep) char **demangled = xcalloc(n, sizeof(*demangled));
	bool is_named = false;

	HASH_SORT(binary->sites, by_address);
	for (struct intern_entry *entry = binary->sites; entry; entry = entry->hh.next)
		queries[i++].address = ((struct binary_site *)entry->value)->address;

	find_symbols(binaries, binary, queries, n);
	symbols_demangle(queries, n, demangled);

	i = 0;
	for (struct intern_entry *entry = binary->sites; entry; entry = entry->hh.next, i++) {
		struct binary_site *site = entry->value;

		site->frame = add_frame(profile, binary, &queries[i], demangled[i]);
		is_named |= queries[i].name != NULL;
		free(queries[i].name);
		free(demangled[i]);
	}
	return is_named;
}

bool binaries_symbolize(struct binaries *binaries, struct profile *profile)
{
	bool kernel_hidden = false;

	for (struct binary *binary = binaries->all; binary; binary = binary->next) {
		if (binary->sites && !symbolize_binary(binaries, binary, profile))
			kernel_hidden |= binary->kind == BINARY_KERNEL;
		/* This keeps only one symbol table in memory at a time. */
		elf_image_done(&binary->image);
	}
	return !kernel_hidden;
}
