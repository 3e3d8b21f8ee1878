/* SPDX-License-Identifier: MIT */
/* Tests reading and writing recordings, whole, joined, cut and damaged. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#include "client/cgperf/recording/reader.h"
#include "client/cgperf/recording/writer.h"
#include "tests/unit/support.h"

#define HEADER "{\"cgperf_recording\":1}\n"
#define AT(time) "{\"time_ns\":" #time "}"
#define BOM "\xef\xbb\xbf"

/* What a file reads as: each snapshot's time, or "bad", "cut" or "fatal". */
struct outcome {
	struct text events;
	struct problem why; /* of the last error */
};

static struct outcome read_all(const char *path)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	Cgperf__V1__Snapshot *snapshot;
	struct outcome outcome = {};
	struct problem why;
	int r;

	assert_ok(recording_open(path, &outcome.why, &reader));
	while ((r = recording_next_snapshot(reader, &why, &snapshot)) != 0) {
		if (r < 0) {
			outcome.why = why;
			text_add(&outcome.events, r == -EBADMSG ? "bad" :
						  r == -ENODATA ? "cut" :
								  "fatal");
			continue;
		}
		text_add(&outcome.events, textf("%" PRIu64, snapshot->time_ns).text);
	}
	return outcome;
}

static off_t size_of(const char *path)
{
	struct stat file;

	assert_ok(stat(path, &file));
	return file.st_size;
}

static void append(const char *path, const char *text, bool compressed)
{
	gzFile file = gzopen(path, compressed ? "a" : "aT");

	assert_int_equal(gzputs(file, text), strlen(text));
	assert_ok(gzclose(file));
}

static void write_snapshot(struct recording_writer *writer, uint64_t time_ns)
{
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;

	PROTO_SET(&snapshot, time_ns, time_ns);
	snapshot.cpu_model = "a \"quoted\" {model} é";
	assert_ok(recording_write(writer, &snapshot));
}

static void test_text_as_it_may_arrive(void **state)
{
	static const struct {
		const char *text, *events, *why;
	} cases[] = {
		{ "", "" },
		{ HEADER, "" },
		{ HEADER AT(1) "\n" AT(18446744073709551615) "\n", "1 18446744073709551615" },
		{ AT(1) "\n" AT(2), "1 2" },
		{ BOM HEADER "\r\n \t\n" AT(1) "\r\n\n" BOM HEADER AT(2) "\r\n ", "1 2" },
		{ "{\"cgperf_recording\":1,\"new\":[]}\n{\"time_ns\":1,\"new\":{}}\n", "1" },
		{ "# night\n" HEADER " // here\n" AT(1) " # slow\r\n\t" AT(2) "// fast", "1 2" },
		{ "{\"CGPERF_RECORDING\":\"1\"}\n{\"Time_NS\":\"1\"}\n{\"timeNs\":2.0}\n", "1 2" },
		{ "{\"tmie_ns\":1}\n", "bad", "did you mean \"time_ns\"?" },
		{ "{\"Cgperf_Recording\":2.0}\n", "fatal", "format version 2" },

		{ AT(1) "\n{\"time_ns\":2", "1 cut", "file:2: the recording was cut short" },
		{ AT(1) "\r" AT(2) "\r", "bad", "one snapshot on each line" },
		{ "[" AT(1) "]", "bad", "split an array with jq -c '.[]'" },
		{ "_ns\":0}\n" AT(1) "\n", "bad 1", "file:1: not a JSON object" },
		{ "\n{\n\"time_ns\":1\n}\n", "bad bad bad", "one snapshot on each line" },
		{ AT(1) AT(2) "\n" AT(3) "\n", "bad 3", "file:1: bad JSON at byte 14" },
		{ HEADER "{\"containers\":3}\n" AT(1), "bad 1", "file:2: not a snapshot" },
		{ HEADER "\n" AT(-1) "\n" AT(2), "bad 2", "file:3: time_ns is not" },

		{ "{\"cgperf_recording\":2}\n" AT(1) "\n", "fatal",
		  "file:1: the recording has format version 2, and this cgperf reads up to 1" },
		{ AT(1) "\n{\"cgperf_recording\":2}\n" AT(2) "\n", "1 fatal", "file:2: " },
		{ "{\"cgperf_recording\":\"one\"}\n", "fatal", "no version number" },
		{ "\xff\xfe{", "fatal", "UTF-16" },
		{ "\3757zXZ", "fatal", "xz" },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		struct outcome outcome;

		unlink("file");
		append("file", cases[i / 2].text, i % 2);
		outcome = read_all("file");
		expect_text(cases[i / 2].text, outcome.events.text, cases[i / 2].events);
		expect_contains(outcome.why.text, cases[i / 2].why ?: "");
	}
}

static void test_plain_and_gzip_parts_may_be_joined(void **state)
{
	append("file", HEADER AT(1) "\n", true);
	append("file", HEADER AT(2) "\n{\"time", true);
	append("file", "_ns\":3}\n", true);
	append("file", HEADER AT(4) "\n", false);
	append("file", HEADER AT(5) "\n", true);
	expect_text("joined", read_all("file").events.text, "1 2 3 4 5");
}

/* The lines that zlib's own reader finds, with one that lacks only its newline. */
static size_t count_whole_snapshots(const char *path)
{
	gzFile file = gzopen(path, "r");
	char line[256];
	size_t n = 0;

	while (gzgets(file, line, sizeof(line)))
		n += strstr(line, "é\"}") != NULL;
	gzclose(file);
	return n;
}

static void cut_at_every_byte(const char *path, bool compressed)
{
	static const char *const times[] = { "", "1", "1 2", "1 2 3" };
	struct recording_writer *writer;
	off_t ends[ARRAY_SIZE(times)];

	assert_ok(recording_create(path, 0, &writer));
	ends[0] = size_of(path);
	for (size_t i = 1; i < ARRAY_SIZE(times); i++) {
		write_snapshot(writer, i);
		ends[i] = size_of(path);
		assert_int_equal(count_whole_snapshots(path), i);
	}
	assert_ok(recording_finish(writer));
	expect_text("whole", read_all(path).events.text, "1 2 3");

	for (off_t size = size_of(path) - 1; size > 0; size--) {
		struct text want;
		size_t n;

		assert_ok(truncate(path, size));
		n = count_whole_snapshots(path);
		want = textf("%s", times[n]);
		/* Plain text that ends at either side of a newline shows no sign of the cut. */
		if (compressed || (size != ends[n] && size != ends[n] - 1))
			text_add(&want, "cut");
		expect_text(textf("%s at %ld", path, (long)size).text, read_all(path).events.text,
			    want.text);
	}
}

static void test_a_file_cut_at_any_byte_reads_up_to_its_last_whole_line(void **state)
{
	cut_at_every_byte("file", false);
	cut_at_every_byte("file.gz", true);
}

static void record_three(const char *path, uint64_t first_ns)
{
	struct recording_writer *writer;

	assert_ok(recording_create(path, RECORDING_REPLACE, &writer));
	for (uint64_t i = 0; i < 3; i++)
		write_snapshot(writer, first_ns + i);
	assert_ok(recording_finish(writer));
}

static void append_file(const char *path, const char *other)
{
	CLEANUP(closep) int from = open(other, O_RDONLY | O_CLOEXEC);
	CLEANUP(closep) int to = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	char bytes[4096];

	assert_int_equal(read(from, bytes, sizeof(bytes)), size_of(other));
	assert_int_equal(write(to, bytes, size_of(other)), size_of(other));
}

static void join_at_every_byte(const char *path, const char *next)
{
	record_three(next, 4);
	record_three(path, 1);
	for (off_t size = size_of(path) - 1; size > 0; size--) {
		struct text want, got;

		assert_ok(truncate(path, size));
		want = read_all(path).events;
		append_file(path, next);
		got = read_all(path).events;

		/* Only gzip data shows that a line before it lacks nothing but its newline. */
		if (strstr(got.text, "cut") && !strstr(want.text, "cut") && strstr(next, ".gz"))
			text_add(&want, "cut");
		text_add(&want, "4 5 6");
		expect_text(textf("%s at %ld, and %s", path, (long)size, next).text, got.text,
			    want.text);
	}
}

static void test_a_file_may_be_joined_to_one_that_is_cut_at_any_byte(void **state)
{
	join_at_every_byte("file.gz", "next.gz");
	join_at_every_byte("file", "next.gz");
	join_at_every_byte("file", "next");
}

static void test_the_part_after_a_damaged_one_is_read(void **state)
{
	append("file", AT(1) "\n", true);
	assert_ok(truncate("file", size_of("file") - 8));
	assert_ok(truncate("file", 100000));
	append("file", AT(2) "\n", true);
	expect_text("zeros", read_all("file").events.text, "1 bad 2");
}

static void test_a_magic_number_inside_a_member_is_no_cut(void **state)
{
	gzFile file = gzopen("file", "w0");

	gzputs(file, AT(1) "\n# \x1f\x8b\x08\n" AT(2) "\n");
	assert_ok(gzclose(file));
	expect_text("stored", read_all("file").events.text, "1 2");
}

static void test_zeros_at_the_end_are_a_cut(void **state)
{
	write_file("file", AT(1) "\n{\"time");
	assert_ok(truncate("file", 4096));
	expect_text("zeros", read_all("file").events.text, "1 cut");
}

static void test_damaged_gzip_gives_what_came_before(void **state)
{
	CLEANUP(closep) int fd = -1;
	struct outcome outcome;

	append("file", AT(1) "\n" AT(2) "\n", true);
	fd = open("file", O_WRONLY | O_CLOEXEC);
	assert_int_equal(pwrite(fd, "!", 1, size_of("file") - 1), 1);

	outcome = read_all("file");
	expect_text("damaged", outcome.events.text, "1 2 fatal");
	expect_contains(outcome.why.text, "file:3: the gzip data is damaged");
}

static void test_long_lines_are_read_and_endless_ones_refused(void **state)
{
	CLEANUP(freep) char *spaces = calloc(1, BIT(20));
	struct outcome outcome;

	expect(spaces, "out of memory");
	memset(spaces, ' ', BIT(20) - 1);
	for (int compressed = 0; compressed <= 1; compressed++) {
		append("file", spaces, compressed);
		append("file", AT(1) "\n", compressed);
	}
	assert_ok(truncate("file", size_of("file") + RECORDING_MAX_LINE_MIB * BIT(20) + 1));
	append("file", "\n" AT(2) "\n", false);

	outcome = read_all("file");
	expect_text("long", outcome.events.text, "1 1 fatal");
	expect_contains(outcome.why.text, "file:3: the line is longer than 128 MiB");
}

static void test_what_cannot_be_opened_is_named(void **state)
{
	struct recording_reader *reader;
	struct problem why;

	expect_int("absent", recording_open("no\033file", &why, &reader), -ENOENT);
	expect_contains(why.text, "cannot read no%1Bfile: ");
	expect_int("folder", recording_open(".", &why, &reader), -EISDIR);
}

static void test_a_recording_is_replaced_only_on_request(void **state)
{
	struct recording_writer *writer;

	write_file("file", AT(1) "\n" AT(2) "\n" AT(3) "\n" AT(4) "\n");
	expect_int("exists", recording_create("file", 0, &writer), -EEXIST);
	expect_text("kept", read_all("file").events.text, "1 2 3 4");

	assert_ok(recording_create("file", RECORDING_REPLACE, &writer));
	assert_ok(recording_finish(writer));
	expect_text("replaced", read_all("file").events.text, "");

	write_file("empty", "");
	assert_ok(recording_create("empty", 0, &writer));
	assert_ok(recording_finish(writer));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_text_as_it_may_arrive),
		scratch_test(test_plain_and_gzip_parts_may_be_joined),
		scratch_test(test_a_file_cut_at_any_byte_reads_up_to_its_last_whole_line),
		scratch_test(test_a_file_may_be_joined_to_one_that_is_cut_at_any_byte),
		scratch_test(test_the_part_after_a_damaged_one_is_read),
		scratch_test(test_a_magic_number_inside_a_member_is_no_cut),
		scratch_test(test_zeros_at_the_end_are_a_cut),
		scratch_test(test_damaged_gzip_gives_what_came_before),
		scratch_test(test_long_lines_are_read_and_endless_ones_refused),
		scratch_test(test_what_cannot_be_opened_is_named),
		scratch_test(test_a_recording_is_replaced_only_on_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
