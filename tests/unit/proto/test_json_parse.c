/* SPDX-License-Identifier: MIT */
/* Reading messages from JSON. */
#include "lib/util/json.h"
#include "proto/json.h"
#include "proto/json_parse.h"
#include "proto/schema.h"
#include "tests/unit/support.h"

#define SNAPSHOT (&cgperf__v1__snapshot__descriptor)
#define COUNTER (&cgperf__v1__counter__descriptor)
#define CONTAINER (&cgperf__v1__container__descriptor)

struct parsed {
	struct arena arena;
	struct problem why;
	ProtobufCMessage *message;
};

static void parsed_done(struct parsed *parsed)
{
	arena_done(&parsed->arena);
}

/* The text has single quotes in place of double ones. */
static int parse(const char *text, const ProtobufCMessageDescriptor *type, struct parsed *ret)
{
	struct text quoted = textf("%s", text);

	for (char *c = quoted.text; *c; c++)
		if (*c == '\'')
			*c = '"';
	return json_to_message(quoted.text, type, &ret->arena, &ret->why, &ret->message);
}

static void test_what_is_read_prints_the_same(void **state)
{
	static const struct {
		const ProtobufCMessageDescriptor *type;
		const char *text;
		const char *printed; /* NULL for the same */
	} cases[] = {
		{ COUNTER, "{}" },
		{ COUNTER, "{'event':'','delta':0,'partial':false}" },
		{ COUNTER,
		  "{'total':18446744073709551615,'delta':9007199254740993,'coverage':0.1}" },
		{ COUNTER, "{'missing':'NOT_SUPPORTED'}" },
		{ COUNTER, "{'missing':999}" },
		{ CONTAINER, "{'labels':{'b':'1','a':'2'},'usage':{'missing':{'io':'IDLE'}}}" },
		{ CONTAINER, "{'id':'99999999999999999999999 \\' 99999999999999999999999'}" },
		{ SNAPSHOT,
		  "{'containers':[{'cgroup':'/a\\\\x2d%0Aé'},{}],'unmatched':['a','b']}" },

		{ COUNTER, " { 'delta' : 2 , 'total' : 1 }\r", "{'total':1,'delta':2}" },
		{ COUNTER, "{'total':5.0,'delta':1e3}", "{'total':5,'delta':1000}" },
		{ COUNTER, "{'coverage':0.500000000000000000000000001}", "{'coverage':0.5}" },
		{ COUNTER, "{'new':{'a':[1,{}]},'total':1,'delta':null}", "{'total':1}" },
		{ COUNTER, "{'event':'a#b//c'} # it's {", "{'event':'a#b//c'}" },
		{ COUNTER, "{'total':1}// 99999999999999999999999", "{'total':1}" },
		{ COUNTER, "{'Event':'Ab','MISSING':'not_supported'}",
		  "{'event':'Ab','missing':'NOT_SUPPORTED'}" },
		{ COUNTER,
		  "{'total':'18446744073709551615','delta':9007199254740993.0,'coverage':'0.5'}",
		  "{'total':18446744073709551615,'delta':9007199254740993,'coverage':0.5}" },
		{ SNAPSHOT, "{'timeNs':'1e3','unmatched':['a','b','c'],'UNMATCHED':['d']}",
		  "{'time_ns':1000,'unmatched':['d']}" },
		{ COUNTER, "{'missing':'NEW_REASON'}", "{}" },
		{ CONTAINER, "{'usage':{'missing':{'cpu':'NEW_REASON','io':'IDLE'}}}",
		  "{'usage':{'missing':{'io':'IDLE'}}}" },
		{ SNAPSHOT, "{'containers':null,'unmatched':[null,'a']}", "{'unmatched':['a']}" },
		{ CONTAINER, "{'id':'\\u001b[2J\\u009b\\n\xff','labels':{'\\u0007':'\\u00e9'}}",
		  "{'id':'%1B[2J%C2%9B%0A%FF','labels':{'%07':'é'}}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(parsed_done) struct parsed parsed = {};

		expect(parse(cases[i].text, cases[i].type, &parsed) == 0, "%s: %s", cases[i].text,
		       parsed.why.text);
		expect_json(cases[i].text, parsed.message, cases[i].printed ?: cases[i].text);
	}
}

static void test_a_typo_gets_a_notice_and_a_new_field_none(void **state)
{
	static const char *const cases[][2] = {
		{ "{'host':{'usgae':{}}}",
		  "the unknown field \"usgae\" is ignored; did you mean \"usage\"?" },
		{ "{'host':{'cpus':1,'gpus':2}}", "" },
		{ "{'host':{'usage':{'memory_peak_bytes':1}},'zone':'a'}", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(parsed_done) struct parsed parsed = {};

		assert_ok(parse(cases[i][0], SNAPSHOT, &parsed));
		expect_text(cases[i][0], parsed.why.text, cases[i][1]);
	}
}

static void test_mistakes_are_named(void **state)
{
	static const struct {
		const char *text, *why;
	} cases[] = {
		{ "", "not a JSON object" },
		{ "[{}]", "not a JSON object" },
		{ "{'time_ns' 1}", "bad JSON at byte 12" },
		{ "{}{}", "bad JSON at byte 3" },
		{ "{}é", "bad JSON at byte 3" },
		{ "{'é':1,}", "bad JSON at byte 9" },
		{ "{'a':[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "too deep" },
		{ "{'time_ns':18446744073709551616}", "time_ns is not an exact integer" },
		{ "{'time_ns':-1}", "time_ns is not an exact integer" },
		{ "{'time_ns':1.5}", "time_ns is not an exact integer" },
		{ "{'time_ns':1.8e18}", "time_ns is not an exact integer" },
		{ "{'time_ns':'1s'}", "time_ns is not an exact integer" },
		{ "{'time_ns':''}", "time_ns is not an exact integer" },
		{ "{'time_ns':'-1'}", "time_ns is not an exact integer" },
		{ "{'time_ns':'18446744073709551616'}", "time_ns is not an exact integer" },
		{ "{'time_ns':true}", "time_ns is not an exact integer" },
		{ "{'host':{'cpi':'1,5'}}", "host.cpi is not a finite number" },
		{ "{'host':{'cpi':'inf'}}", "host.cpi is not a finite number" },
		{ "{'partial':1}", "partial is not true or false" },
		{ "{'engine':5}", "engine is not a string" },
		{ "{'engine':'a\\u0000b'}", "engine is not a string without NUL" },
		{ "{'engine':'a\\qb'}", "engine is not a string without NUL and unknown escapes" },
		{ "{'a\\q':1}", "a bad escape in a name" },
		{ "{time_ns:1}", "bad JSON at byte 2" },
		{ "{'new':[1,]}", "bad JSON at byte 11" },
		{ "{'time_ns':1_000}", "bad JSON at byte 13" },
		{ "{'partial':True}", "bad JSON at byte 12: expected a value" },
		{ "{'host':[]}", "host is not an object" },
		{ "{'containers':{}}", "containers is not a list" },
		{ "{'containers':[{},{'cpi':1e999}]}", "containers[1].cpi is not a finite number" },
		{ "{'host':{'cpi':NaN}}", "bad JSON at byte 16: expected a value" },
		{ "{'host':{'cpi_missing':true}}", "host.cpi_missing is not a name" },
		{ "{'host':{'labels':[]}}", "host.labels is not an object" },
		{ "{'host':{'labels':{'\\u001b':1}}}", "host.labels.%1B is not a string" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(parsed_done) struct parsed parsed = {};

		expect_int(cases[i].text, parse(cases[i].text, SNAPSHOT, &parsed),
			   strstr(cases[i].why, " is not ") ? -EINVAL : -EBADMSG);
		expect_contains(parsed.why.text, cases[i].why);
		assert_null(parsed.message);
	}
}

static void test_unquoted_values_keep_to_the_grammar(void **state)
{
	static const char *const fields[] = { "total", "coverage", "missing", "partial", "new" };
	static const char *const bad[] = { "00999924661676291",
					   "0350470000000",
					   "00",
					   "01.5",
					   "-01",
					   "0x10",
					   "+5",
					   "1.",
					   ".5",
					   "1.e1",
					   "1e",
					   "1e+",
					   "-",
					   "--1",
					   "1-1",
					   "1.2.3",
					   "garbage",
					   "nul",
					   "nulls" };
	static const char *const good[] = {
		"0", "-0", "10", "0.0", "0e0", "1E+02", "100e-1", "null"
	};
	CLEANUP(parsed_done) struct parsed parsed = {};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(bad); j++) {
			struct text text = textf("{'%s':%s}", fields[i], bad[j]);

			expect_int(text.text, parse(text.text, COUNTER, &parsed), -EBADMSG);
		}
		for (size_t j = 0; j < ARRAY_SIZE(good) && !streq(fields[i], "partial"); j++) {
			struct text text = textf("{'%s':%s}", fields[i], good[j]);

			expect_int(text.text, parse(text.text, COUNTER, &parsed), 0);
		}
	}
}

static void test_every_start_of_an_object_is_told_from_a_mistake(void **state)
{
	static const char whole[] = "{'a':[true,false,null,-1.5e-3,'é\\n\\ud83d\\ude00'],'b':{}}";

	for (int length = 1; whole[length]; length++) {
		CLEANUP(parsed_done) struct parsed parsed = {};
		struct text start = textf("%.*s", length, whole);

		expect_int(start.text, parse(start.text, SNAPSHOT, &parsed), -ENODATA);
	}
}

static void test_a_tree_that_would_be_huge_is_not_built(void **state)
{
	static const struct {
		const char *item;
		size_t n;
	} cases[] = { { "{},", JSON_MAX_OBJECTS }, { "0,", JSON_MAX_VALUES } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *text = malloc(3 * cases[i].n + 16);
		CLEANUP(arena_done) struct arena arena = {};
		struct problem why;
		ProtobufCMessage *message;
		char *end;

		expect(text, "out of memory");
		end = stpcpy(text, "{\"a\":[");
		for (size_t j = 0; j < cases[i].n; j++)
			end = stpcpy(end, cases[i].item);
		stpcpy(end, "0]}");
		expect_int(cases[i].item, json_to_message(text, SNAPSHOT, &arena, &why, &message),
			   -EBADMSG);
		expect_contains(why.text, "more than");
	}
}

static void test_a_fraction_is_read_as_strtod_reads_it(void **state)
{
	for (uint64_t i = 1, digits = 0; i < 20000;
	     i++, digits = digits * 6364136223846793005 + 1) {
		CLEANUP(parsed_done) struct parsed parsed = {};
		struct text number = textf("%020ju", (uintmax_t)digits);

		number.text[1 + i % 7] = '.';
		number.text[9 + i % 11] = '\0';
		while (number.text[0] == '0' && number.text[1] != '.')
			number = textf("%s", number.text + 1);
		assert_ok(parse(textf("{'coverage':%s}", number.text).text, COUNTER, &parsed));
		expect(((Cgperf__V1__Counter *)parsed.message)->coverage ==
			       strtod(number.text, NULL),
		       "%s", number.text);
	}
}

static const char line[] =
	"{\"time_ns\":18446744073709551615, \"partial\": true,\"unmatched\":[\"a\",\"%\"],"
	"\"containers\":[{\"id\":\"a/b\",\"exited\":false,\"labels\":{\"key\":\"v\",\"l\":\"\"},"
	"\"cpi\":1.25,\"cpus\":1e-05,\"cache_mpki\":10,\"counters\":[],"
	"\"usage\":{\"cpu_ns\":0,\"missing\":{\"io\":\"IDLE\"}}},{\"pid\":1,\"pid\":2},"
	"{\"tenant\":\"/t\",\"counters\":[{\"role\":\"CACHE_MISSES\"}]}]}\r";

/* Returns whether both take the text. It must then mean the same as json-c's own spelling of it. */
static bool agrees_with_json_c(const char *text)
{
	CLEANUP(json_object_putp) json_object *json = json_tokener_parse(text);
	CLEANUP(parsed_done) struct parsed parsed = {};
	CLEANUP(freep) char *got = NULL;
	CLEANUP(freep) char *want = NULL;

	if (parse(text, SNAPSHOT, &parsed) < 0 || !json)
		return false;
	assert_ok(json_from_message(parsed.message, &got));
	assert_ok(parse(json_object_to_json_string_ext(json, JSON_C_TO_STRING_PRETTY), SNAPSHOT,
			&parsed));
	assert_ok(json_from_message(parsed.message, &want));
	expect_text(text, got, want);
	return true;
}

static void test_no_change_of_a_byte_makes_it_differ_from_json_c(void **state)
{
	static const char bytes[] = "\t\x01\x7f\xc3 \"\\,:{}[]-+.019eExkt";
	size_t n_taken = 0;

	assert_true(agrees_with_json_c(line));
	for (int at = 0; line[at]; at++) {
		CLEANUP(parsed_done) struct parsed parsed = {};
		struct text start = textf("%.*s", at, line);

		if (at > 0 && line[at] != '\r')
			expect_int(start.text, parse(start.text, SNAPSHOT, &parsed), -ENODATA);
		n_taken += agrees_with_json_c(textf("%s%s", start.text, line + at + 1).text);
		for (const char *c = bytes; *c; c++) {
			n_taken +=
				agrees_with_json_c(textf("%s%c%s", start.text, *c, line + at).text);
			n_taken += agrees_with_json_c(
				textf("%s%c%s", start.text, *c, line + at + 1).text);
		}
	}
	assert_true(n_taken > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_what_is_read_prints_the_same),
		cmocka_unit_test(test_a_typo_gets_a_notice_and_a_new_field_none),
		cmocka_unit_test(test_mistakes_are_named),
		cmocka_unit_test(test_unquoted_values_keep_to_the_grammar),
		cmocka_unit_test(test_every_start_of_an_object_is_told_from_a_mistake),
		cmocka_unit_test(test_a_tree_that_would_be_huge_is_not_built),
		cmocka_unit_test(test_a_fraction_is_read_as_strtod_reads_it),
		cmocka_unit_test(test_no_change_of_a_byte_makes_it_differ_from_json_c),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
