/* SPDX-License-Identifier: MIT */
#include "client/cgperf/recording/anonymize.h"
#include "client/cgperf/recording/reply.h"
#include "tests/unit/support.h"

static const struct anonymizer fixed = { { { 0x0706050403020100, 0x0f0e0d0c0b0a0908 } } };

static struct text disguised(const struct anonymizer *anonymizer, const char *text)
{
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	CLEANUP(arena_done) struct arena arena = {};

	container.id = (char *)text;
	assert_ok(anonymize_message(anonymizer, &arena, &container.base));
	return textf("%s", container.id);
}

#define TOKEN(original) disguised(&fixed, original).text

static void test_siphash_gives_the_published_values(void **state)
{
	static const uint8_t input[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 };

	assert_true(siphash(&fixed.key, input, 0) == 0x726fdb47dd0e0e31);
	assert_true(siphash(&fixed.key, input, 8) == 0x93f5f5799a932462);
	assert_true(siphash(&fixed.key, input, 15) == 0xa129ca6149be45e5);
}

static void test_paths_keep_their_shape(void **state)
{
	struct text a = disguised(&fixed, "a"), b = disguised(&fixed, "b");

	assert_int_equal(strspn(a.text, "0123456789abcdef"), 16);
	assert_string_not_equal(a.text, b.text);
	expect_text("path", TOKEN("/a/b/a"), textf("/%s/%s/%s", a.text, b.text, a.text).text);
	expect_text("empty parts", TOKEN("a//b/"), textf("%s//%s/", a.text, b.text).text);
	expect_text("root", TOKEN("/"), "/");
	expect_text("nothing", TOKEN(""), "");
}

static void test_each_recording_has_its_own_key(void **state)
{
	struct anonymizer one = {}, other = {};

	assert_ok(anonymizer_init(&one));
	assert_ok(anonymizer_init(&other));
	assert_string_not_equal(disguised(&one, "web").text, disguised(&other, "web").text);
}

static void test_labels_keep_only_known_keys_and_the_qos(void **state)
{
	const struct {
		char *key, *value;
		struct text want;
	} cases[] = {
		{ "qos", "burstable", textf("{'key':'qos','value':'burstable'}") },
		{ "pod", "web", textf("{'key':'pod','value':'%s'}", TOKEN("web")) },
		{ "acme", "qos", textf("{'key':'%s','value':'%s'}", TOKEN("acme"), TOKEN("qos")) },
		{ NULL, "web", textf("{'value':'%s'}", TOKEN("web")) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		Cgperf__V1__Label label = CGPERF__V1__LABEL__INIT;
		CLEANUP(arena_done) struct arena arena = {};

		label.key = cases[i].key;
		label.value = cases[i].value;
		assert_ok(anonymize_message(&fixed, &arena, &label.base));
		expect_json(cases[i].value, &label.base, cases[i].want.text);
	}
}

/* A Status stands for what a Snapshot may gain: the anonymizer knows none of its fields. */
static void test_a_string_that_is_not_listed_is_replaced(void **state)
{
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};

	status.engine = "bpf";
	status.warnings = (char *[]){ "a", "b" };
	status.n_warnings = 2;
	PROTO_SET(&status, ticks, 7);
	assert_ok(anonymize_message(&fixed, &arena, &status.base));
	expect_json("status", &status.base,
		    textf("{'engine':'%s','warnings':['%s','%s'],'ticks':7}", TOKEN("bpf"),
			  TOKEN("a"), TOKEN("b"))
			    .text);
}

static void test_a_reply_keeps_its_structure_and_no_secret(void **state)
{
	ProtobufCMessageUnknownField newer = { 999, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 7,
					       (uint8_t *)"\6secret" };
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Counter counter = CGPERF__V1__COUNTER__INIT;
	struct text token = disguised(&fixed, "secret");
	struct cgperf_reply *original, *anonymous;
	const void *frame;
	size_t size;

	counter.event = "cycles";
	PROTO_SET(&counter, total, UINT64_MAX);
	container.id = container.parent = container.name = container.job = "secret";
	container.runtime = "lxc";
	container.cgroup = "/secret";
	container.counters = (Cgperf__V1__Counter *[]){ &counter };
	container.base.unknown_fields = &newer;
	container.base.n_unknown_fields = 1;
	snapshot.engine = "bpf";
	snapshot.containers = (Cgperf__V1__Container *[]){ &container };
	snapshot.unmatched = snapshot.ambiguous = (char *[]){ "secret" };
	container.n_counters = snapshot.n_containers = 1;
	snapshot.n_unmatched = snapshot.n_ambiguous = 1;

	assert_ok(reply_from_snapshot(&snapshot, &original));
	assert_ok(anonymize_reply(&fixed, original, &anonymous));

	frame = cgperf_reply_frame(anonymous, &size);
	assert_null(memmem(frame, size, "secret", strlen("secret")));
	expect_json("anonymous", (const ProtobufCMessage *)cgperf_reply_record(anonymous),
		    textf("{'engine':'bpf','containers':[{'id':'%1$s','runtime':'lxc',"
			  "'cgroup':'/%1$s','parent':'%1$s',"
			  "'counters':[{'event':'cycles','total':18446744073709551615}],"
			  "'name':'%1$s','job':'%1$s'}],'unmatched':['%1$s'],'ambiguous':['%1$s']}",
			  token.text)
			    .text);
	expect_text("original", cgperf_item_string(cgperf_reply_record(original), "unmatched", 0),
		    "secret");
	cgperf_reply_free(original);
	cgperf_reply_free(anonymous);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_siphash_gives_the_published_values),
		cmocka_unit_test(test_paths_keep_their_shape),
		cmocka_unit_test(test_each_recording_has_its_own_key),
		cmocka_unit_test(test_labels_keep_only_known_keys_and_the_qos),
		cmocka_unit_test(test_a_string_that_is_not_listed_is_replaced),
		cmocka_unit_test(test_a_reply_keeps_its_structure_and_no_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
