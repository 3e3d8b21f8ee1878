/* SPDX-License-Identifier: MIT */
/* Go's table in a binary that is made here. test_profile_names.py has the real linkers. */
#include <fcntl.h>

#include "lib/profiler/go_table.h"
#include "tests/unit/support.h"

#define BASE 0x400000
#define CODE (BASE + offsetof(struct go_binary, code))
#define ADDRESS_OF(member) (BASE + offsetof(struct go_binary, member))
#define SLICE(member, length) ADDRESS_OF(member), length, length

struct go_binary {
	Elf64_Ehdr elf;
	Elf64_Phdr segment;
	uint8_t code[32];
	uint32_t magic;
	uint8_t header[4];
	char names[24];
	uint8_t stack_sizes[8];
	uint32_t index[6], functions[2][5];
	uint64_t module[22];
};

/* main.a has 16 bytes, of which the first 4 and the last 2 have no frame. main.b has 8. */
static const struct go_binary whole = {
	.elf = { { ELFMAG0, 'E', 'L', 'F', ELFCLASS64,
		   BYTE_ORDER == BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT },
		 .e_entry = CODE,
		 .e_phoff = sizeof(Elf64_Ehdr),
		 .e_phentsize = sizeof(Elf64_Phdr),
		 .e_phnum = 1 },
	.segment = { PT_LOAD, PF_W | PF_X, 0, BASE, .p_filesz = sizeof(struct go_binary) },
	.magic = 0xfffffff1,
	.header = { 0, 0, 1, 8 },
	.names = "main.a\0main.b",
	.stack_sizes = { 0, 2, 4, 16, 10, 15, 2, 0 },
	.index = { 0, 0, 16, 20, 24 },
	.functions = { { 0, 0, 0, 0, 1 }, { 16, 7 } },
	.module = { ADDRESS_OF(magic), SLICE(names, 14), [10] = SLICE(stack_sizes, 8),
		    SLICE(functions, 40), SLICE(index, 3), 0, CODE, CODE + 24 },
};

/* Gives a letter for each fourth byte of the code: its function's, in capitals without a frame. */
static struct text describe(const struct go_binary *binary, uint64_t budget_bytes)
{
	CLEANUP(closep) int fd = open("binary", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	CLEANUP(elf_image_done) struct elf_image image = {};
	struct go_table *table;
	struct text text = {};

	assert_int_equal(write(fd, binary, sizeof(*binary)), sizeof(*binary));
	assert_ok(elf_image_init(fd, &image));
	table = go_table_new(&image, &budget_bytes);
	for (size_t i = 0; i < 8; i++) {
		struct symbols_query query = { CODE - 1 + 4 * i };

		go_table_find_symbols(table, &query, 1);
		text.text[i] = query.name ? query.name[strlen(query.name) - 1] : '-';
		text.text[i] -= go_table_is_frameless(table, query.address) ? 'a' - 'A' : 0;
		free(query.name);
	}
	go_table_free(table);
	return text;
}

static void test_a_table_that_disagrees_with_itself_gives_no_names(void **state)
{
	static const struct {
		const char *what;
		size_t offset;
		uint32_t value;
		const char *names;
	} cases[] = {
		{ "whole", offsetof(struct go_binary, code), 0, "-AaaAbb-" },
		{ "a later format", offsetof(struct go_binary, magic), 0xfffffff2, "--------" },
		{ "moved code", offsetof(struct go_binary, index[4]), 28, "--------" },
		{ "another start", offsetof(struct go_binary, functions[1][0]), 12, "-AaaA---" },
		{ "a name outside", offsetof(struct go_binary, functions[1][1]), 14, "-AaaA---" },
		{ "sizes outside", offsetof(struct go_binary, functions[0][4]), 8, "-aaaabb-" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct go_binary binary = whole;

		memcpy((char *)&binary + cases[i].offset, &cases[i].value, sizeof(uint32_t));
		expect_text(cases[i].what, describe(&binary, UINT64_MAX).text, cases[i].names);
	}
}

static void test_a_table_beyond_the_budget_is_not_read(void **state)
{
	expect_text("names", describe(&whole, sizeof(whole)).text, "--------");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_a_table_that_disagrees_with_itself_gives_no_names),
		scratch_test(test_a_table_beyond_the_budget_is_not_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
