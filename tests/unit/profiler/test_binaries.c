/* SPDX-License-Identifier: MIT */
/* Files that a container controls. The kernel's vDSO serves as a small binary to damage. */
#include <fcntl.h>
#include <sys/auxv.h>

#include "lib/profiler/binaries.h"
#include "lib/profiler/untrusted.h"
#include "tests/unit/support.h"

/* Lets an allocation fail under the address sanitizer, as it does without. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
__attribute__((visibility("default"))) const char *sanitizer_options(void)
{
	return "allocator_may_return_null=1";
}

static void test_paths_stay_inside_the_root_and_only_files_are_opened(void **state)
{
	static const struct {
		const char *path;
		int error;
	} cases[] = {
		{ "/file" },
		{ "/../file" },
		{ "/absolute" },
		{ "/climbing" },
		{ "/../secret", -ENOENT },
		{ "/escape", -ENOENT },
		{ "/fifo", -EINVAL },
		{ "/", -EINVAL },
		{ "/loop", -ELOOP },
	};
	CLEANUP(freep) char *secret = NULL;
	CLEANUP(closep) int root_fd = -1;
	struct stat st;

	write_file("file", "outside");
	write_file("secret", "outside");
	write_file("root/file", "inside");
	secret = realpath("secret", NULL);
	expect(secret, "no path: %s", strerror(errno));
	assert_ok(symlink("/file", "root/absolute") || symlink("../../file", "root/climbing") ||
		  symlink(secret, "root/escape") || symlink("loop", "root/loop") ||
		  mkfifo("root/fifo", 0600));
	root_fd = open("root", O_PATH | O_CLOEXEC);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(closep) int fd = untrusted_open(root_fd, cases[i].path, &st);

		expect_int(cases[i].path, fd < 0 ? fd : 0, cases[i].error);
		if (fd >= 0)
			expect_int(cases[i].path, st.st_ino == inode_of("root/file"), true);
	}
	assert_int_equal(untrusted_open_link("root/fifo", &st), -EINVAL);
	assert_int_equal(untrusted_open_link("/dev/null", &st), -EINVAL);
}

static void test_the_links_of_proc_lead_nowhere(void **state)
{
	CLEANUP(closep) int root_fd = open("/proc/self", O_PATH | O_CLOEXEC);
	CLEANUP(closep) int fd = untrusted_open(root_fd, "/comm", &(struct stat){});

	assert_true(fd >= 0);
	assert_int_equal(untrusted_open(root_fd, "/exe", &(struct stat){}), -ELOOP);
}

struct test_binary {
	const Elf64_Ehdr *header;
	size_t size;
	int fd; /* of the file "binary" */
	struct elf_image_segment code;
};

static void specimen_done(struct test_binary *specimen)
{
	closep(&specimen->fd);
}

static void put(const struct test_binary *specimen, size_t at, const void *bytes, size_t size)
{
	assert_int_equal(pwrite(specimen->fd, bytes, size, (off_t)at), size);
}

static struct test_binary specimen_make(void)
{
	struct test_binary specimen = { (const void *)getauxval(AT_SYSINFO_EHDR) };
	CLEANUP(elf_image_done) struct elf_image image = {};

	if (elf_image_init_vdso(&image) < 0 || !image.native)
		skip();
	specimen.size = image.file_bytes;
	specimen.code = image.segments[0];
	specimen.fd = open("binary", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	put(&specimen, 0, specimen.header, specimen.size);
	return specimen;
}

struct test_binary_usage {
	size_t n_rules, n_names;
};

/* Treats the file as a recording would. It may be cut to nothing after its first sample. */
static struct test_binary_usage use(const struct test_binary *specimen, bool cut)
{
	const struct binary_region region = { 0x1000, 0x9000, .inode = inode_of("binary"),
					      .path = "/binary" };
	CLEANUP(closep) int root_fd = open(".", O_PATH | O_CLOEXEC);
	CLEANUP(binaries_done) struct binaries binaries = {};
	CLEANUP(profile_done) struct profile profile = {};
	struct binary_site *sites[32];
	struct test_binary_usage yield = {};
	struct binary *binary;

	binaries_init(&binaries, true);
	binary = binaries_of_region(&binaries, 0, root_fd, &region);
	for (size_t i = 0; i < ARRAY_SIZE(sites); i++) {
		struct cfi_state machine = { .stack = (const uint8_t *)sites };

		sites[i] = binaries_site(&binaries, binary,
					 specimen->code.size * i / ARRAY_SIZE(sites));
		yield.n_rules += sites[i]->rules && cfi_step(&machine, sites[i]->rules) <= 1;
		if (cut)
			assert_ok(ftruncate(specimen->fd, 0));
	}

	binaries_symbolize(&binaries, &profile);
	for (size_t i = 0; i < ARRAY_SIZE(sites); i++) {
		assert_string_equal(sites[i]->frame->binary, "/binary");
		yield.n_names += sites[i]->frame->function != NULL;
	}
	return yield;
}

static void test_no_damage_does_more_than_take_rules_and_names_away(void **state)
{
	CLEANUP(specimen_done) struct test_binary specimen = specimen_make();
	const uint8_t *original = (const uint8_t *)specimen.header;
	size_t descriptors = open_descriptors(), n_without_names = 0, n_with_fewer_rules = 0;
	struct test_binary_usage whole = use(&specimen, false);

	assert_true(whole.n_names > 0);
	for (size_t at = 0; at + 4 <= specimen.size; at += 3) {
		struct test_binary_usage yield;

		put(&specimen, at, at % 2 ? "\xff\xff\xff\x3f" : "\0\0\0\x80", 4);
		yield = use(&specimen, false);
		n_without_names += yield.n_names == 0;
		n_with_fewer_rules += yield.n_rules < whole.n_rules;
		put(&specimen, at, original + at, 4);
	}
	assert_true(n_without_names > 0 && (n_with_fewer_rules > 0 || whole.n_rules == 0));
	assert_int_equal(open_descriptors(), descriptors);
}

static void test_a_binary_that_is_cut_while_in_use_has_no_names(void **state)
{
	CLEANUP(specimen_done) struct test_binary specimen = specimen_make();

	assert_int_equal(use(&specimen, true).n_names, 0);
}

static void test_a_table_beyond_the_limit_is_not_read(void **state)
{
	CLEANUP(specimen_done) struct test_binary specimen = specimen_make();
	const Elf64_Ehdr *header = specimen.header;
	const Elf64_Shdr *sections = (const void *)((const char *)header + header->e_shoff);
	const uint64_t huge =
		(ELF_IMAGE_MAX_TABLE_BYTES / sizeof(Elf64_Sym) + 1) * sizeof(Elf64_Sym);
	struct test_binary_usage yield;

	assert_ok(ftruncate(specimen.fd, 2 * huge));
	assert_true(use(&specimen, false).n_names > 0);

	for (size_t i = 0; i < header->e_shnum; i++)
		if (sections[i].sh_type != SHT_STRTAB && sections[i].sh_type != SHT_NULL)
			put(&specimen, (const char *)&sections[i].sh_size - (const char *)header,
			    &huge, sizeof(huge));
	yield = use(&specimen, false);
	assert_int_equal(yield.n_names + yield.n_rules, 0);
}

static void test_a_memory_budget_runs_out_and_then_lifts(void **state)
{
	CLEANUP(memory_budget_done) struct memory_budget budget;
	void *volatile first, *volatile second, *volatile third;

	memory_budget_init(60 << 20, &budget);
	memory_budget_enter(&budget);
	first = malloc(40 << 20);
	memory_budget_leave(&budget);
	memory_budget_enter(&budget);
	second = malloc(40 << 20);
	memory_budget_leave(&budget);
	third = malloc(40 << 20);

	assert_true(first && !second && third);
	free(first);
	free(second);
	free(third);
}

/* Rules are decoded under the memory budget, where a failed allocation must not abort. */
static void test_rules_that_find_no_memory_are_left_out(void **state)
{
	CLEANUP(elf_image_done) struct elf_image image = {};
	CLEANUP(arena_done) struct arena roomy = {};
	struct arena full = { .limit_bytes = 1 };
	uint64_t budget_bytes = UINT64_MAX;
	size_t n_rules = 0;

	if (elf_image_init_vdso(&image) < 0)
		skip();
	elf_image_load_cfi(&image, &budget_bytes);
	for (uint64_t at = 0; at < image.segments[0].size; at += 16) {
		uint64_t address = image.segments[0].address + at;

		n_rules += cfi_rules_at(image.eh_frame, address, &roomy) != NULL;
		assert_null(cfi_rules_at(image.eh_frame, address, &full));
	}
	if (n_rules == 0)
		skip();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_paths_stay_inside_the_root_and_only_files_are_opened),
		cmocka_unit_test(test_rules_that_find_no_memory_are_left_out),
		cmocka_unit_test(test_the_links_of_proc_lead_nowhere),
		cmocka_unit_test(test_a_memory_budget_runs_out_and_then_lifts),
		scratch_test(test_no_damage_does_more_than_take_rules_and_names_away),
		scratch_test(test_a_binary_that_is_cut_while_in_use_has_no_names),
		scratch_test(test_a_table_beyond_the_limit_is_not_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
