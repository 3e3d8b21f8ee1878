/* SPDX-License-Identifier: MIT */
/* Tests the writers and readers of profile files, and the table of functions. */
#include <glob.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/profiler/output/load.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/profiler/output/output.h"
#include "lib/profiler/output/ranking.h"
#include "tests/unit/support.h"

/* Takes "thread;root;leaf". */
static void add_samples(struct profile *profile, const char *path, size_t n)
{
	CLEANUP(strv_done) struct strv names = split(path, ";");
	struct profile_sample sample = { .period = 1, .thread = names.items[0] };
	const struct profile_frame *frames[8];

	for (size_t i = 1; i < names.n; i++)
		frames[names.n - 1 - i] = profile_add_frame(
			profile, &(struct profile_frame){ .function = names.items[i] });
	sample.stack = profile_add_stack(profile, frames, names.n - 1);
	while (n-- > 0)
		profile_add_sample(profile, &sample);
}

static void write_bytes(const char *path, const void *data, size_t size)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "we");

	assert_non_null(file);
	assert_int_equal(fwrite(data, 1, size, file), size);
}

static struct text content_of(const char *path)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	struct text text = {};

	assert_non_null(file);
	assert_true(fread(text.text, 1, sizeof(text.text) - 1, file) > 0);
	return text;
}

/* Each stack that has a weight, as "leaf<root<thread=3"; or why it does not load. */
static struct text load(const void *data, size_t size)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	struct profile_metadata metadata;
	struct text stacks = {};
	struct problem why;

	write_bytes("input", data, size);
	if (profile_load("input", &tree, CALLTREE_AFTER, &why, &metadata) < 0)
		return textf("%s", why.text);

	calltree_finish(&tree);
	for (const struct calltree_node *leaf = &tree.root; (leaf = calltree_next(leaf));) {
		struct text path = textf("%s", leaf->function->name);

		for (const struct calltree_node *node = leaf->parent; node->parent;
		     node = node->parent)
			path = textf("%s<%s", path.text, node->function->name);
		if (leaf->weights.self[CALLTREE_AFTER] > 0)
			text_add(&stacks, textf("%s=%.0f", path.text,
						(double)leaf->weights.self[CALLTREE_AFTER])
						  .text);
	}
	return stacks;
}

static void test_the_suffix_chooses_the_format(void **state)
{
	static const char *const cases[][2] = {
		{ "a.stacks", "stacks" }, { "a.gz", "stacks" },	  { "a.folded.gz", "folded" },
		{ "a.pb.gz", "pprof" },	  { "a.pprof", "pprof" }, { "A.SVG", "svg" },
		{ "a.svg/b", NULL },	  { "svg", NULL },	  { "", NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct profile_format *format = profile_format_of_path(cases[i][0]);

		expect_text(cases[i][0], format ? format->name : NULL, cases[i][1]);
	}
}

static void test_every_pair_of_bytes_is_escaped_and_read_back(void **state)
{
	for (int first = 1; first <= UINT8_MAX; first++) {
		CLEANUP(arena_done) struct arena arena = {};

		for (int second = 0; second <= UINT8_MAX; second++) {
			const char name[] = { (char)first, (char)second, '\0' };
			const char *spelled =
				name_escape(&arena, name, NAME_ESCAPE_STACKS_FUNCTION);
			CLEANUP(freep) char *back = name_unescape(spelled, strlen(spelled));

			assert_string_equal(back, name);
			assert_null(strpbrk(spelled, "\t\n;+"));
		}
	}
}

static void test_no_name_passes_for_a_part_of_the_format(void **state)
{
	static const char *const names[] = {
		"<svg",	 "<?xml",	   "PERFILE2", "yaml%2ev2",	     "%41", "%C3%A9", "%01",
		"f_[k]", "operator{plus}", "\"a\"",    "\xef\xbb\xbfmarked",
	};
	static const char *const formats[] = { "folded", "stacks" };

	for (size_t i = 0; i < ARRAY_SIZE(names) * ARRAY_SIZE(formats); i++) {
		const char *name = names[i / ARRAY_SIZE(formats)];
		CLEANUP(profile_done) struct profile profile = { .event = "cycles" };
		struct text file = {};
		FILE *stream = fmemopen(file.text, sizeof(file.text), "w");

		add_samples(&profile, textf("%s;%s", name, name).text, 1);
		profile_format_named(formats[i % ARRAY_SIZE(formats)])->write(&profile, stream);
		fclose(stream);
		expect_text(file.text, load(file.text, strlen(file.text)).text,
			    textf("%s<%s=1", name, name).text);
	}
}

static void test_no_name_passes_for_a_count_or_a_comment(void **state)
{
	static const char *const names[] = { "f 1", "f .5", "f 1e+3", "f 1 #2" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		CLEANUP(arena_done) struct arena arena = {};
		struct text file =
			textf("t;%s 3\n", name_escape(&arena, names[i], NAME_ESCAPE_FOLDED));

		expect_text(file.text, load(file.text, strlen(file.text)).text,
			    textf("%s<t=3", names[i]).text);
	}
}

static void test_a_long_event_is_cut_between_characters(void **state)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	struct profile_metadata metadata;
	struct problem why;

	write_file("input", textf("w 1/1 1.5: 7 %0126dé:\n\t1 f (/a)\n\n", 0).text);
	assert_ok(profile_load("input", &tree, CALLTREE_AFTER, &why, &metadata));
	expect_text("event", metadata.events->name, textf("%0126d", 0).text);
}

static void test_a_total_counts_neither_recursion_nor_a_thread_of_that_name(void **state)
{
	CLEANUP(profile_done) struct profile profile = { .event = "cycles" };
	struct text table = {};
	FILE *stream = fmemopen(table.text, sizeof(table.text), "w");

	add_samples(&profile, "work;main;work;work", 2);
	add_samples(&profile, "work;main;work;a_name_that_is_too_long", 5);
	add_samples(&profile, "work;main;other", 2);
	add_samples(&profile, "work;main", 1);
	ranking_print_hottest(&profile, 3, 50, stream);
	fclose(stream);
	assert_string_equal(table.text, "   SELF    TOTAL      SAMPLES  FUNCTION\n"
					" 50.00%   50.00%            5  a_name_that_is_too…\n"
					" 20.00%   20.00%            2  other\n"
					" 20.00%   70.00%            2  work\n");
}

#define BOM "\xef\xbb\xbf"
#define HEADER "w 1/1 [000] 1.5: 7 cycles:\n"

static void test_text_is_loaded_or_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "# a\n\nt;f(a, b);g 2\r\nt;f(a, b);g 3\nt 1\n", "t=1 g<f(a, b)<t=5" },
		{ HEADER "\t1 f(int)+0x1f (/a)\n\t2 [unknown] (/lib/c.so)\n\n",
		  "f(int)<[c.so]<w=7" },
		{ "Web: 2  77  9.25:   50 faults:u: \n\t   ab f (/a (deleted))\n\n",
		  "f<Web: 2=50" },
		{ "w 1 1.5: faults:\n\n", "w=1" },
		{ BOM "t;f 1\n" BOM "t;f 2\n", "f<t=3" },
		{ BOM "# cgperf\n" HEADER "\t1 f (/a)\n\n", "f<w=7" },
		{ "", "it has no samples" },
		{ "t;f 0\n", "it has no samples" },
		{ "Dear reader,\n", "this is not a profile as stacks, folded or pprof" },
		{ "PERFILE2", "this is perf's own format; give what perf script makes of it" },
		{ "t;f 1\nt;f 1", "f<t=2" },
		{ "t;f 1\r\nt;f 1\r", "f<t=2" },
		{ "t;f 1\nt;", "line 2: the file is cut short within a stack" },
		{ "t;f 1\rt;g 1\r", "line 1: lines end with CR alone; use LF or CRLF" },
		{ "t;f 1\nt;f -1\n", "line 2: expected a stack, a space and a count" },
		{ "t;f 1\nt;f\n", "line 2: expected a stack, a space and a count" },
		{ "t;f 1\nt;f 18446744073709551615\n", "the counts are too large to add up" },
		{ HEADER "\t1 f (/a)\n", "f<w=7" },
		{ HEADER "\t1 f (/a)\n\t2 g (/", "line 3: the file is cut short within a frame" },
		{ HEADER "\t1 f\n\t2 (/a)\n\t3\n\n", "f<[a]<[unknown]<w=7" },
		{ HEADER "\tf(int) (/a)\n\n", "line 2: expected an address and a function" },
		{ HEADER "\n#" HEADER "\t1 f (/a)\n", "line 4: a frame that belongs to no sample" },
		{ HEADER HEADER, "the samples have no stacks; perf record needs -g" },
		{ HEADER "\nw 1\n", "line 3: expected a sample's first line, or a frame" },
		{ HEADER "\nw 1 1.6: faults:\n\n", "w=7" },

		{ "t;f\t2\n  t; f ;   3  # run 2\n  # x\n\"t;f\"\t4\n", "f<t=9" },
		{ "t;f 2\nt;g 0.25\nt;h 1e+02\n", "f<t=2000000 g<t=250000 h<t=100000000" },
		{ "t;f 1,5\nt;g 2\n", "line 1: expected a stack, a space and a count" },
		{ "t;f 1 2\nt;g 3 4\n",
		  "each stack has two counts, so this is a comparison already" },
		{ "Before the fix\nt;f 1\n", "f<t=1" },
		{ "Profile of 2026\nt 2\nt;f 1\n", "t=2 f<t=1" },
		{ "Run 2\n\nt;f 1\n", "f<t=1" },
		{ "idle 2\nt;f 1\n", "idle=2 f<t=1" },
		{ "a 2\n\nb 1\n", "a=2 b=1" },

		{ "app 7 250000 cpu-clock:\n\t1 f (/a)\n\n", "f<app=250000" },
		{ "node 7 cs:\n  1 f (/a)\n  1234 Script: a.js:1 (/m)\n\n",
		  "f<Script: a.js:1<node=1" },
		{ "app 7 cpu-clock:\n\t1 f (/a)\n\n", "f<app=1" },
		{ "pool 2 7/8 [001] 250000 cpu-clock:\n\t1 f (/a)\n\n", "f<pool 2=250000" },
		{ "pool 2 8 cs:\n\t1 f\n\napp 7 cs:\n\t1 f\n\n", "f<app=1 f<pool 2=1" },
		{ "app       2500 \n\t1 f\n\napp         30 \n\t1 f\n\n", "f<app=2530" },
		{ "app \n\t1 f\n\ndd \n\t1 g\n\n", "f<app=1 g<dd=1" },
		{ "  700 \n\t1 f\n\n  701 \n\t1 g\n\n", "f<[unnamed]=1 g<[unnamed]=1" },
		{ "\n\t1 f\n\t2 m\n\n\n\t1 g\n\n", "g<[unnamed]=1 f<m<[unnamed]=1" },
		{ "a 1 [000] U     1.5: 3 cs: 0\n\t1 f (/a)\n  a.c:1\n ilen: 3\n|1 x;\n", "f<a=3" },
		{ "a 1 1.5: sched:sched_switch: prev_pid=1 ==> next_pid=2\n\t1 f (/a)\n\n",
		  "f<a=1" },
		{ "a 1 1.4: PERF_RECORD_COMM exec: a:1/1\nPERF_RECORD_FINISHED_ROUND\n" HEADER "\n",
		  "w=7" },
		{ "    dd 1 1.5:    3 cs:      7f f+0x1 (/a)\n    dd 1 1.6:    4 cs:      7f g (/a)\n",
		  "f<dd=3 g<dd=4" },
		{ "w 1 1.5: 2 cpu_core/cycles/P:\n\nw 1 1.6: 3 cpu_atom/cycles/P:\n\n", "w=5" },
		{ "Run 2\n$ perf script\n" HEADER "    1 f (/a)\n# x\n\n2 g (/a)\n" HEADER "\n",
		  "w=7 f<g<w=7" },
		{ HEADER
		  "\t1 i (inlined)\n\t1 f (inlined)\n\t2 j\n  a.c:1 (inlined)\n\t2 m (/a)\n\n",
		  "f<m<w=7" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_text(cases[i][0], load(cases[i][0], strlen(cases[i][0])).text, cases[i][1]);
}

/* Strings "", "n", "f" and "g"; a measure n; functions f and g; a location with g inlined in f. */
#define PARTS                                                       \
	"\x32\0\x32\1n\x32\1f\x32\1g\x0a\2\x08\1\x2a\4\x08\1\x10\2" \
	"\x2a\4\x08\2\x10\3\x22\x0a\x08\x09\x22\2\x08\2\x22\2\x08\1"
#define LOAD(literal) load(literal, sizeof(literal) - 1).text

static void test_pprof_of_other_programs_is_loaded_or_refused(void **state)
{
	assert_string_equal(LOAD(PARTS "\x12\4\x08\x09\x10\5"), "g<f<[unnamed]=5");
	expect_contains(LOAD(PARTS "\x12\4\x08\x07\x10\5"), "refers to parts that it lacks");
	expect_contains(LOAD(PARTS "\x12\2\x08\x09"), "too few values");
	expect_contains(LOAD(PARTS "\x12\x0b\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\1"),
			"negative");
	expect_contains(LOAD(PARTS "\x12\4\x08"), "neither text nor a whole profile");
}

static void test_plain_and_gzip_parts_may_be_joined(void **state)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	struct profile_metadata metadata;
	struct problem why;

	for (int i = 0; i < 4; i++) {
		gzFile file = gzopen("input", i % 2 ? "aT" : "a");

		gzprintf(file, "t;%0100d %d\n", 0, 1 << i);
		assert_ok(gzclose(file));
	}
	assert_ok(profile_load("input", &tree, CALLTREE_AFTER, &why, &metadata));
	assert_int_equal(tree.root.weights.total[CALLTREE_AFTER], 15);
}

/* Each format is loaded under every limit up to the one that it fits in. */
static void test_a_file_beyond_the_memory_limit_is_refused(void **state)
{
	static const char *const paths[] = { "a.stacks", "a.folded", "a.pprof" };
	CLEANUP(profile_done) struct profile profile = { .event = "cycles" };

	for (int i = 0; i < 1000; i++)
		add_samples(&profile, textf("t%d;main;f%d", i % 100, i).text, 1);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		CLEANUP(profile_output_freep) struct profile_output *output = NULL;
		size_t n_refusals = 0;

		assert_ok(profile_output_open(paths[i], &output));
		assert_ok(profile_output_write(output, profile_format_of_path(paths[i]), &profile));
		for (size_t limit = 1;; limit += 65536, n_refusals++) {
			CLEANUP(calltree_done)
			struct calltree tree = { .arena.limit_bytes = limit };
			struct profile_metadata metadata;
			struct problem why;

			if (profile_load(paths[i], &tree, CALLTREE_AFTER, &why, &metadata) == 0) {
				assert_int_equal(tree.root.weights.total[CALLTREE_AFTER], 1000);
				break;
			}
			expect_text(paths[i], why.text, "it is too large to hold in memory");
		}
		assert_true(n_refusals > 1);
	}
}

static void test_a_name_of_megabytes_is_refused(void **state)
{
	CLEANUP(freep) char *line = xasprintf("t;%0*d 1\n", 2 << 20, 0);

	assert_string_equal(load(line, strlen(line)).text, "it is too large to hold in memory");
}

static void test_utf16_is_read(void **state)
{
	assert_string_equal(LOAD("\xff\xfe\xe9\0 \0001\0\n\0"), "é=1");
	assert_string_equal(LOAD("\xfe\xff\0\xe9\0 \0001\0\n"), "é=1");
	assert_string_equal(LOAD("\xfe\xff\0t\0"), "it is UTF-16, and damaged");
}

/* With any one byte wrong, a file gives stacks or a reason, and no sanitizer objects. */
static void test_damage_is_survived(void **state)
{
	static const char *const formats[] = { "stacks", "folded", "pprof" };
	CLEANUP(profile_done) struct profile profile = { .event = "cycles" };

	add_samples(&profile, "a b;main;operator+", 2);
	for (size_t f = 0; f < ARRAY_SIZE(formats); f++) {
		CLEANUP(freep) char *data = NULL;
		size_t size;
		FILE *stream = open_memstream(&data, &size);

		profile_format_named(formats[f])->write(&profile, stream);
		fclose(stream);
		expect_contains(load(data, size).text, "operator+<main<a");

		for (size_t i = 0; i < size; i++)
			for (const char *byte = "\n :(\1\x7f\xff"; *byte; byte++) {
				char good = TAKE(data[i], *byte);

				assert_true(load(data, size).text[0]);
				data[i] = good;
			}
	}
}

static void expect_no_temporary(void)
{
	glob_t found = {};

	assert_int_equal(glob(".cgperf*", 0, NULL, &found), GLOB_NOMATCH);
	globfree(&found);
}

static void test_a_file_is_replaced_whole_or_not_at_all(void **state)
{
	struct stat file;

	write_file("real", "old");
	assert_ok(chmod("real", 0640));
	assert_ok(symlink("real", "link"));

	for (int commit = 0; commit <= 1; commit++) {
		struct profile_output *output;
		FILE *stream;

		assert_ok(profile_output_open("link", &output));
		expect_no_temporary();
		assert_ok(profile_output_begin(output, false, &stream));
		fputs("new", stream);
		fflush(stream);
		assert_string_equal(content_of("real").text, "old");
		if (commit)
			assert_ok(profile_output_commit(output));
		profile_output_free(output);

		assert_string_equal(content_of("real").text, commit ? "new" : "old");
		expect_no_temporary();
	}
	assert_ok(stat("real", &file));
	assert_int_equal(file.st_mode & ACCESSPERMS, 0640);
}

static void test_a_bad_destination_is_found_out(void **state)
{
	CLEANUP(profile_done) struct profile profile = { .event = "cycles" };
	CLEANUP(profile_output_freep) struct profile_output *output = NULL;

	assert_int_equal(profile_output_open("no/folder.svg", &output), -ENOENT);
	assert_int_equal(profile_output_open("", &output), -ENOENT);
	assert_int_equal(profile_output_open(".", &output), -EISDIR);

	add_samples(&profile, "t;f", 1);
	assert_ok(profile_output_open("/dev/full", &output));
	assert_int_equal(profile_output_write(output, profile_format_named("folded"), &profile),
			 -ENOSPC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_suffix_chooses_the_format),
		cmocka_unit_test(test_every_pair_of_bytes_is_escaped_and_read_back),
		scratch_test(test_no_name_passes_for_a_part_of_the_format),
		scratch_test(test_no_name_passes_for_a_count_or_a_comment),
		scratch_test(test_a_long_event_is_cut_between_characters),
		cmocka_unit_test(test_a_total_counts_neither_recursion_nor_a_thread_of_that_name),
		scratch_test(test_text_is_loaded_or_refused),
		scratch_test(test_pprof_of_other_programs_is_loaded_or_refused),
		scratch_test(test_plain_and_gzip_parts_may_be_joined),
		scratch_test(test_a_file_beyond_the_memory_limit_is_refused),
		scratch_test(test_a_name_of_megabytes_is_refused),
		scratch_test(test_utf16_is_read),
		scratch_test(test_damage_is_survived),
		scratch_test(test_a_file_is_replaced_whole_or_not_at_all),
		scratch_test(test_a_bad_destination_is_found_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
