/* SPDX-License-Identifier: MIT */
/* Tests what --anonymize hides, and what it keeps. */
#include "client/cgperf/recording/anonymize.h"
#include "tests/unit/support.h"

static const struct anonymizer fixed = { { 1, 2, 3 } };

static struct text anonymized(const struct anonymizer *anonymizer, const char *text)
{
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	CLEANUP(arena_done) struct arena arena = {};

	container.id = (char *)text;
	const Cgperf__V1__Container *copy = anonymizer_copy(anonymizer, &arena, &container.base);
	return textf("%s", copy->id);
}

#define TOKEN(original) anonymized(&fixed, original).text

static void test_paths_keep_their_shape(void **state)
{
	struct text a = anonymized(&fixed, "a"), b = anonymized(&fixed, "b");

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

	anonymizer_init(&one);
	anonymizer_init(&other);
	assert_string_not_equal(anonymized(&one, "web").text, anonymized(&other, "web").text);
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
		expect_json(cases[i].value, anonymizer_copy(&fixed, &arena, &label.base),
			    cases[i].want.text);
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
	expect_json("status", anonymizer_copy(&fixed, &arena, &status.base),
		    textf("{'engine':'%s','warnings':['%s','%s'],'ticks':7}", TOKEN("bpf"),
			  TOKEN("a"), TOKEN("b"))
			    .text);
}

static void test_a_snapshot_keeps_its_structure_and_no_secret(void **state)
{
	ProtobufCMessageUnknownField newer = { 999, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 7,
					       (uint8_t *)"\6secret" };
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Counter counter = CGPERF__V1__COUNTER__INIT;
	struct text token = anonymized(&fixed, "secret");
	CLEANUP(arena_done) struct arena arena = {};
	const ProtobufCMessage *copy;
	uint8_t bytes[1024];

	counter.event = "cycles";
	PROTO_SET(&counter, total, UINT64_MAX);
	container.id = container.parent = container.name = container.job = "secret";
	PROTO_SET(&counter, role, ROLE(CYCLES));
	container.runtime = "lxc";
	container.cgroup = container.tenant = "/secret";
	container.counters = (Cgperf__V1__Counter *[]){ &counter };
	container.base.unknown_fields = &newer;
	container.base.n_unknown_fields = 1;
	snapshot.engine = "bpf";
	snapshot.containers = (Cgperf__V1__Container *[]){ &container };
	snapshot.unmatched = snapshot.ambiguous = (char *[]){ "secret" };
	container.n_counters = snapshot.n_containers = 1;
	snapshot.n_unmatched = snapshot.n_ambiguous = 1;

	copy = anonymizer_copy(&fixed, &arena, &snapshot.base);
	assert_null(
		memmem(bytes, protobuf_c_message_pack(copy, bytes), "secret", strlen("secret")));
	expect_json(
		"anonymous", copy,
		textf("{'engine':'bpf','containers':[{'id':'%1$s','runtime':'lxc',"
		      "'cgroup':'/%1$s','parent':'%1$s',"
		      "'counters':[{'event':'cycles','total':18446744073709551615,'role':'CYCLES'}],"
		      "'name':'%1$s','job':'%1$s','tenant':'/%1$s'}],"
		      "'unmatched':['%1$s'],'ambiguous':['%1$s']}",
		      token.text)
			.text);
	expect_text("original", snapshot.unmatched[0], "secret");
}

static void test_a_share_is_hidden_as_its_neighbour_is(void **state)
{
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Runqueue runqueue = CGPERF__V1__RUNQUEUE__INIT;
	Cgperf__V1__Share share = CGPERF__V1__SHARE__INIT;
	struct text names = textf("'name':'%s','job':'%s'", TOKEN("shop/web-1"), TOKEN("shop/web"));
	struct text hidden = textf("[{'cause':'NEIGHBOUR','id':'%s',%s}]", TOKEN(ID), names.text);
	CLEANUP(arena_done) struct arena arena = {};

	container.id = share.id = ID;
	container.name = share.name = "shop/web-1";
	container.job = share.job = "shop/web";
	PROTO_SET(&share, cause, CAUSE(NEIGHBOUR));
	runqueue.shares = runqueue.jobs = runqueue.totals = (Cgperf__V1__Share *[]){ &share };
	runqueue.n_shares = runqueue.n_jobs = runqueue.n_totals = 1;
	container.runqueue = &runqueue;
	expect_json("container", anonymizer_copy(&fixed, &arena, &container.base),
		    textf("{'id':'%1$s',%2$s,'runqueue':{'shares':%3$s,'jobs':%3$s,'totals':%3$s}}",
			  TOKEN(ID), names.text, hidden.text)
			    .text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_paths_keep_their_shape),
		cmocka_unit_test(test_each_recording_has_its_own_key),
		cmocka_unit_test(test_labels_keep_only_known_keys_and_the_qos),
		cmocka_unit_test(test_a_string_that_is_not_listed_is_replaced),
		cmocka_unit_test(test_a_snapshot_keeps_its_structure_and_no_secret),
		cmocka_unit_test(test_a_share_is_hidden_as_its_neighbour_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
