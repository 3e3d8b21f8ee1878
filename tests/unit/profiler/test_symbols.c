/* SPDX-License-Identifier: MIT */
/* Tests how addresses get their names: from perf maps, from the kernel, and by demangling. */
#include "lib/profiler/symbols.h"
#include "tests/unit/support.h"

static FILE *open_text(const char *text, size_t size)
{
	FILE *file = fmemopen((char *)text, size, "r");

	assert_non_null(file);
	return file;
}

/* Lists the names with their offsets, and frees them. */
static struct text answers(struct symbols_query *queries, size_t n)
{
	struct text list = {};

	for (struct symbols_query *query = queries; query < queries + n; query++) {
		int offset = (int)(query->address - query->start);

		text_add(&list, query->name ? textf("%s+%x", query->name, offset).text : "-");
		free(query->name);
	}
	return list;
}

static void test_perf_maps(void **state)
{
	static const struct {
		const char *text, *want;
	} cases[] = {
		{ "100 10 a\n", "a+0 a+f - -" },
		{ "0x100 0x11 LazyCompile:*f a.js:1\r\n",
		  "LazyCompile:*f a.js:1+0 LazyCompile:*f a.js:1+f LazyCompile:*f a.js:1+10 -" },
		{ "100 200 old\n108 8 new\n", "old+0 new+7 old+10 old+100" },
		{ "108 8 old\n100 200 new\n", "new+0 new+f new+10 new+100" },
		{ "200 1 whole\n100 10 cut sho", "- - - whole+0" },
		{ "\nx\n100\n100 10\n100 10 \n100 z a\n100 0 empty\n200 1 b\n", "- - - b+0" },
		{ "ffffffffffffffff ffffffffffffffff wraps\n", "- - - -" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct symbols_query queries[] = { { 0x100 }, { 0x10f }, { 0x110 }, { 0x200 } };
		CLEANUP(fclosep) FILE *map = open_text(cases[i].text, strlen(cases[i].text));

		symbols_from_perf_map(map, UINT64_MAX, queries, ARRAY_SIZE(queries));
		expect_text(cases[i].text, answers(queries, ARRAY_SIZE(queries)).text,
			    cases[i].want);
	}
}

static void test_the_last_symbol_over_an_address_wins_however_they_overlap(void **state)
{
	for (int n = 1; n <= 40; n++) {
		struct text text = {}, want = {};
		struct symbols_query queries[40] = {};
		int starts[40] = {}, names[40] = {};

		for (int name = 1; name <= 12; name++) {
			int start = (int)(random() % n), size = (int)(random() % 12);

			text = textf("%s%x %x %d\n", text.text, start, size, name);
			for (int at = start; at < start + size && at < n; at++) {
				starts[at] = start;
				names[at] = name;
			}
		}
		for (int at = 0; at < n; at++) {
			queries[at].address = at;
			text_add(&want,
				 names[at] ? textf("%d+%x", names[at], at - starts[at]).text : "-");
		}

		CLEANUP(fclosep) FILE *map = open_text(text.text, strlen(text.text));
		symbols_from_perf_map(map, UINT64_MAX, queries, n);
		expect_text(text.text, answers(queries, n).text, want.text);
	}
}

static void test_a_perf_map_ends_at_its_limit_or_at_a_hole(void **state)
{
	static const char text[] = "1 1 a\n2 1 b\n\0\n3 1 c\n";

	for (int limited = 0; limited <= 1; limited++) {
		CLEANUP(fclosep) FILE *map = open_text(text, sizeof(text));
		struct symbols_query queries[] = { { 1 }, { 2 }, { 3 } };

		assert_int_equal(symbols_from_perf_map(map, limited ? 11 : 99, queries, 3),
				 limited ? 11 : 12);
		expect_text("names", answers(queries, 3).text, limited ? "a+0 - -" : "a+0 b+0 -");
	}
}

static void test_a_long_name_is_cut_and_its_rest_is_no_line(void **state)
{
	struct symbols_query queries[] = { { 1 }, { 2 } };
	char text[3 * SYMBOLS_MAX_NAME_BYTES];
	int size =
		snprintf(text, sizeof(text), "1 1 %*s\n", 2 * SYMBOLS_MAX_NAME_BYTES, "2 1 rest");
	CLEANUP(fclosep) FILE *map = open_text(text, size);

	symbols_from_perf_map(map, UINT64_MAX, queries, 2);
	assert_int_equal(strlen(queries[0].name ?: ""), SYMBOLS_MAX_NAME_BYTES);
	assert_null(queries[1].name);
	free(queries[0].name);
}

static void test_kallsyms(void **state)
{
	static const struct {
		const char *text, *want;
	} cases[] = {
		{ "ffff0200 t in_module\t[ext4]\nffff0100 T first\nffff0108 D data\n",
		  "- first+10 in_module+8" },
		{ "00000000 T hidden\n00000000 t also_hidden\n", "- - -" },
		{ "ffff0100\nffff0100 T\nffff0100 T \nT a\n", "- - -" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct symbols_query queries[] = { { 0xffff0000 }, { 0xffff0110 }, { 0xffff0208 } };
		CLEANUP(fclosep) FILE *file = open_text(cases[i].text, strlen(cases[i].text));

		symbols_from_kallsyms(file, queries, 3);
		expect_text(cases[i].text, answers(queries, 3).text, cases[i].want);
	}
}

static void test_the_kernel_gives_names_and_never_an_address(void **state)
{
	CLEANUP(fclosep) FILE *kallsyms = fopen("/proc/kallsyms", "re");
	struct symbols_query queries[2] = { { 0x1000 } };
	char line[1024];

	while (kallsyms && !queries[1].address && fgets(line, sizeof(line), kallsyms))
		if (strstr(line, " T vfs_read\n"))
			queries[1].address = strtoull(line, NULL, 16) + 8;
	if (queries[1].address <= 8)
		skip();

	symbols_from_kernel(queries, 2);
	expect_text("no code", queries[0].name, NULL);
	expect_text("code", queries[1].name, "vfs_read");
	free(queries[1].name);
}

static void expect_demangled(const char *const (*cases)[2], size_t n)
{
	struct symbols_query queries[8] = {};
	char *plain[8] = {};

	for (size_t i = 0; i < n; i++)
		queries[i].name = (char *)cases[i][0];
	symbols_demangle(queries, n, plain);
	for (size_t i = 0; i < n; i++) {
		expect_text(cases[i][0] ?: "no name", plain[i], cases[i][1]);
		free(plain[i]);
	}
}

static void test_only_mangled_names_are_demangled(void **state)
{
	static const char *const cases[][2] = {
		{ "f" },   { "_ZN4shop4spinEl", "shop::spin(long)" },	 { NULL },
		{ "_Z!" }, { "_ZN1AplERKS_", "A::operator+(A const&)" },
	};

	expect_demangled(cases, ARRAY_SIZE(cases));
}

static void test_rust_names_lose_their_hashes_and_escapes(void **state)
{
	static const char *const cases[][2] = {
		{ "_ZN4spin6caller17h9d702f7db2b3aefbE", "spin::caller" },
		{ "_ZN4spin6caller17h9d702f7db2b3aefbE.llvm.1234567890", "spin::caller" },
		{ "_ZN51_$LT$spin..Wheel$LT$T$GT$$u20$as$u20$spin..Work$GT$4work17hefc1cdb3098ef3faE",
		  "<spin::Wheel<T> as spin::Work>::work" },
		{ "_RNvXCs9osdHJuzNgD_4spinINtB2_5WheelhENtB2_4Work4workB2_",
		  "<spin::Wheel<u8> as spin::Work>::work" },
		{ "_RNvCs9osdHJuzNgD_4spin6caller.llvm.1234567890", "spin::caller" },
		{ "_RNCNvCs9osdHJuzNgD_4spin4main0B3_", "spin::main::{closure#0}" },
		{ "_Reset_Handler" },
	};

	expect_demangled(cases, ARRAY_SIZE(cases));
}

/* Each parameter is a pair of the one before it, so the last has 2^34 parts. */
static void test_a_name_that_explodes_stays_mangled_alone(void **state)
{
	struct text bomb = textf("_Z1f1PIiiE");

	for (const char *c = "0123456789ABCDEFGHIJKLMNOPQRSTUVWX"; *c; c++)
		bomb = textf("%sS_IS%c_S%c_E", bomb.text, *c, *c);

	const char *const cases[][2] = {
		{ "_Z1f1PIiiES_IS0_S0_E", "f(P<int, int>, P<P<int, int>, P<int, int> >)" },
		{ bomb.text },
		{ bomb.text },
		{ "_RINvC1a1fFGzzzzzzzzz_EuE" }, /* binds 2^53 lifetimes */
		{ "_Z1gv", "g()" },
	};
	expect_demangled(cases, ARRAY_SIZE(cases));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_perf_maps),
		cmocka_unit_test(test_the_last_symbol_over_an_address_wins_however_they_overlap),
		cmocka_unit_test(test_a_perf_map_ends_at_its_limit_or_at_a_hole),
		cmocka_unit_test(test_a_long_name_is_cut_and_its_rest_is_no_line),
		cmocka_unit_test(test_kallsyms),
		cmocka_unit_test(test_the_kernel_gives_names_and_never_an_address),
		cmocka_unit_test(test_only_mangled_names_are_demangled),
		cmocka_unit_test(test_rust_names_lose_their_hashes_and_escapes),
		cmocka_unit_test(test_a_name_that_explodes_stays_mangled_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
