/* SPDX-License-Identifier: MIT */
/* Tests that the fast scanner gives what json-c gives. */
#include "client/cgperf/recording/scan.h"
#include "lib/util/file.h"
#include "proto/json.h"
#include "proto/json_parse.h"
#include "tests/unit/support.h"

static const char line[] =
	"{\"time_ns\":18446744073709551615, \"partial\": true,\"unmatched\":[\"a\",\"%\"],"
	"\"containers\":[{\"id\":\"a/b\",\"exited\":false,\"labels\":{\"k\":\"v\",\"l\":\"\"},"
	"\"cpi\":1.25,\"cpus\":1e-05,\"cache_mpki\":10,\"counters\":[],"
	"\"usage\":{\"cpu_ns\":0,\"missing\":{\"io\":\"IDLE\"}}},{\"pid\":1,\"pid\":2},"
	"{\"tenant\":\"/t\",\"counters\":[{\"role\":\"CACHE_MISSES\"}]}]}\r";

/* Returns whether the short cut took the text, which must then mean the same to json-c. */
static bool check(const char *text)
{
	CLEANUP(json_object_putp) json_object *json = NULL;
	CLEANUP(freep) char *got = NULL;
	CLEANUP(freep) char *want = NULL;
	CLEANUP(arena_done) struct arena arena = {};
	Cgperf__V1__Snapshot *scanned = scan_snapshot(text, strlen(text), &arena);
	ProtobufCMessage *parsed;
	struct problem why;

	if (!scanned)
		return false;
	expect(json_parse_object(text, strlen(text), &why, &json) == 0 &&
		       json_to_message(json, scanned->base.descriptor, &arena, &why, &parsed) == 0,
	       "%s: %s", text, why.text);
	assert_ok(json_from_message(&scanned->base, &got));
	assert_ok(json_from_message(parsed, &want));
	expect_text(text, got, want);
	return true;
}

static void test_what_cgperf_writes_takes_the_short_cut(void **state)
{
	CLEANUP(file_text_done) struct file_text sample = {};
	const char *folder = getenv("CGPERF_SAMPLES");
	size_t n = 0;

	expect(folder, "CGPERF_SAMPLES must name tests/recordings, as it does in make check");
	assert_ok(file_read(AT_FDCWD, textf("%s/version1.jsonl", folder).text, &sample));
	for (char *rest = sample.text; rest;)
		n += check(strsep(&rest, "\n"));
	assert_int_equal(n, 4);
	assert_true(check(line));
}

static void test_no_change_of_a_byte_makes_it_differ_from_json_c(void **state)
{
	static const char bytes[] = "\t\x01\x7f\xc3 \"\\,:{}[]-+.019eExkt";
	size_t n_taken = 0;

	for (int at = 0; line[at]; at++) {
		assert_true(!check(textf("%.*s", at, line).text) || line[at] == '\r');
		n_taken += check(textf("%.*s%s", at, line, line + at + 1).text);
		for (const char *c = bytes; *c; c++) {
			n_taken += check(textf("%.*s%c%s", at, line, *c, line + at).text);
			n_taken += check(textf("%.*s%c%s", at, line, *c, line + at + 1).text);
		}
	}
	assert_true(n_taken > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_what_cgperf_writes_takes_the_short_cut),
		cmocka_unit_test(test_no_change_of_a_byte_makes_it_differ_from_json_c),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
