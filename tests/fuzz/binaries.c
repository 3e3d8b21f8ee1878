/* SPDX-License-Identifier: MIT */
/* What the profiler reads of a tenant's code: ELF files, their tables, and maps of symbols. */
#include <fcntl.h>
#include <fnmatch.h>

#include "lib/profiler/debug_file.h"
#include "lib/profiler/plt.h"
#include "lib/profiler/task_table.h"
#include "lib/util/file.h"
#include "tests/fuzz/fuzz.h"

#define N_QUERIES 8
#define STACK 0x7000

/* As in a recording, where libdw has only so much memory and may be refused more. */
const char *asan_options(void) __asm__("__asan_default_options");
__attribute__((visibility("default"))) const char *asan_options(void)
{
	return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

void fuzz_set_up(void)
{
}

static void ask(uint64_t first, struct symbols_query queries[N_QUERIES])
{
	for (size_t i = 0; i < N_QUERIES; i++)
		queries[i] = (struct symbols_query){ min_u64(first, INT64_MAX) + 5 * i };
}

static void check_answers(struct symbols_query queries[N_QUERIES], bool have_sizes)
{
	for (struct symbols_query *query = queries; query < queries + N_QUERIES; query++) {
		if (!query->name)
			continue;
		assert_in_range(strlen(query->name), 1, SYMBOLS_MAX_NAME_BYTES);
		assert_true(query->start <= query->address);
		assert_true(!have_sizes || query->address - query->start < query->size);
		free(query->name);
	}
}

static void check_step(const struct cfi_rules *rules, uint64_t address)
{
	uint64_t stack[32];
	struct cfi_state machine = { .stack = (const uint8_t *)stack,
				     .stack_address = STACK,
				     .stack_bytes = sizeof(stack) };
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(stack); i++)
		stack[i] = STACK + 8 * (i + 2);
	for (size_t i = 0; i < ARCH_N_REGISTERS; i++)
		machine.registers[i] = STACK + 8 * i;
	machine.registers[ARCH_REG_SP] = STACK;
	machine.registers[ARCH_REG_PC] = address;

	r = cfi_step(&machine, rules);
	assert_true(r == 0 || r == 1 || r == -ERANGE || r == -EINVAL);
	/* Or the unwinding would never end. */
	assert_true(r != 1 || machine.registers[ARCH_REG_SP] != STACK ||
		    machine.registers[ARCH_REG_PC] != address);
}

static void check_go_table(const struct elf_image *image)
{
	uint64_t budget_bytes = 1 << 20;
	struct go_table *table = go_table_new(image, &budget_bytes);
	struct symbols_query queries[N_QUERIES];

	assert_true(budget_bytes <= 1 << 20);
	ask(image->entry, queries);
	go_table_find_symbols(table, queries, N_QUERIES);
	for (size_t i = 0; i < N_QUERIES; i++)
		assert_true(!go_table_is_frameless(table, queries[i].address) || table);
	check_answers(queries, true);
	go_table_free(table);
}

static void check_minidebuginfo(const struct elf_image *image)
{
	uint64_t budget_bytes = 1 << 20;
	CLEANUP(closep) int fd = debug_file_unpack(image, &budget_bytes);

	assert_true(budget_bytes <= 1 << 20);
	if (fd >= 0)
		assert_int_equal(lseek(fd, 0, SEEK_END), (1 << 20) - budget_bytes);
}

static void check_elf(struct input input)
{
	CLEANUP(closep) int fd = open(fuzz_file(input), O_RDONLY | O_CLOEXEC);
	CLEANUP(arena_done) struct arena arena = {};
	struct symbols_query queries[N_QUERIES];
	uint64_t budget_bytes = 1 << 20;
	struct elf_image image;

	poison(image);
	if (elf_image_init(fd, &image) < 0) {
		expect_untouched(image);
		return;
	}
	assert_true(image.n_segments <= ELF_IMAGE_MAX_SEGMENTS);
	assert_int_equal(strspn(image.build_id, "0123456789abcdef"), strlen(image.build_id));
	assert_true(!image.debug_link || strlen(image.debug_link) < input.size);
	ask(image.entry, queries);
	elf_image_find_symbols(&image, queries, N_QUERIES);
	check_answers(queries, true);
	ask(image.plt.address + 16, queries);
	plt_find_symbols(&image, queries, N_QUERIES);
	check_answers(queries, true);
	check_go_table(&image);
	check_minidebuginfo(&image);

	elf_image_load_cfi(&image, &budget_bytes);
	assert_true(budget_bytes <= 1 << 20);
	ask(image.entry, queries);
	for (size_t i = 0; i < N_QUERIES; i++) {
		uint64_t address = queries[i].address;
		const struct cfi_rules *rules =
			cfi_rules_at(image.eh_frame, address, &arena) ?:
				cfi_rules_at(image.debug_frame, address, &arena);

		if (rules)
			check_step(rules, address);
	}
	elf_image_done(&image);
}

static void check_perf_map(struct input input)
{
	CLEANUP(fclosep) FILE *map = fopen(fuzz_file(input), "re");
	struct symbols_query queries[N_QUERIES];

	ask(0x100, queries);
	assert_true(symbols_from_perf_map(map, 1024, queries, N_QUERIES) <=
		    min_u64(input.size, 1024));
	check_answers(queries, true);
}

static void check_kallsyms(struct input input)
{
	CLEANUP(fclosep) FILE *kallsyms = fopen(fuzz_file(input), "re");
	struct symbols_query queries[N_QUERIES];

	ask(0x100, queries);
	symbols_from_kallsyms(kallsyms, queries, N_QUERIES);
	check_answers(queries, false);
}

/* While this is set, it stands for /proc/PID/maps. No file that it names is opened. */
static const char *maps;

FILE *real_fopen(const char *path, const char *mode) REAL(fopen);
FILE *fake_fopen(const char *path, const char *mode) WRAPS(fopen);
FILE *fake_fopen64(const char *path, const char *mode) WRAPS(fopen64);
FILE *fake_fopen(const char *path, const char *mode)
{
	return real_fopen(maps && streq(basename(path), "maps") ? maps : path, mode);
}

FILE *fake_fopen64(const char *path, const char *mode)
{
	return fake_fopen(path, mode);
}

struct binary *binary_of(struct binaries *binaries, uint32_t pid, int root_fd,
			 const struct binary_region *region) WRAPS(binaries_of_region);
struct binary *binary_of(struct binaries *binaries, uint32_t pid, int root_fd,
			 const struct binary_region *region)
{
	assert_null(strchr(region->path, '\n'));
	return region->inode ? binaries->kernel : NULL;
}

static void check_maps(struct input input)
{
	struct binaries binaries;
	struct task_table tasks = { &binaries };
	const struct address_space *space;

	binaries_init(&binaries, false);
	maps = fuzz_file(input);
	space = &task_table_thread(&tasks, getpid(), getpid())->process->space;
	maps = NULL;
	for (size_t i = 0; i < space->n; i++) {
		const struct address_space_mapping *mapping = &space->mappings[i];

		assert_true(mapping->start < mapping->end);
		assert_true(i == 0 || mapping[-1].end <= mapping->start);
		assert_ptr_equal(address_space_find(space, mapping->end - 1), mapping);
	}
	task_table_done(&tasks);
	binaries_done(&binaries);
}

/* The same for /proc/PID/status. */
static const char *status;

__typeof__(file_read) real_file_read REAL(file_read);
__typeof__(file_read) fake_file_read WRAPS(file_read);
int fake_file_read(int dir_fd, const char *path, struct file_text *buffer)
{
	return real_file_read(dir_fd, status ?: path, buffer);
}

static void check_status(struct input input)
{
	struct binaries binaries;

	binaries_init(&binaries, false);
	status = fuzz_file(input);
	assert_ok(fnmatch("/tmp/perf-[0-9]*.map", binaries_add_jit(&binaries, 7, -1)->path,
			  FNM_PATHNAME));
	status = NULL;
	binaries_done(&binaries);
}

const struct parser fuzz_parsers[] = {
	{ 'e', check_elf },  { 'p', check_perf_map }, { 'k', check_kallsyms },
	{ 'm', check_maps }, { 's', check_status },   {},
};
