/* SPDX-License-Identifier: MIT */
/* Tests the roles and tenants that the reader gives to snapshots from cgperfd 0.1.0. */
#include "client/cgperf/recording/reader.h"
#include "lib/perf/events.h"
#include "tests/unit/support.h"

static unsigned n_encoded;

int real_encode(const char *name, struct problem *why, struct event_encoding *ret)
	REAL(event_encode);
int counting_encode(const char *name, struct problem *why, struct event_encoding *ret)
	WRAPS(event_encode);

int counting_encode(const char *name, struct problem *why, struct event_encoding *ret)
{
	n_encoded++;
	return real_encode(name, why, ret);
}

/* Reads a snapshot twice, given in JSON with single quotes, and lists its roles or its tenants. */
static struct text read_back(const char *containers, bool tenants)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	struct text line = textf("{'time_ns':1,'containers':[%s]}\n", containers), found = {};
	CLEANUP(freep) char *twice = NULL;
	Cgperf__V1__Snapshot *snapshot;
	struct problem why = {};

	for (char *quote = line.text; (quote = strchr(quote, '\''));)
		*quote = '"';
	assert_true(asprintf(&twice, "%s%s", line.text, line.text) > 0);
	write_file("recording", twice);
	assert_ok(recording_open("recording", &why, &reader));
	for (int i = 0; i < 2; i++)
		expect(recording_next_snapshot(reader, &why, &snapshot) == 1, "%s", why.text);

	for (size_t i = 0; i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = snapshot->containers[i];

		if (tenants)
			text_add(&found, container->tenant ?: "-");
		for (size_t j = 0; !tenants && j < container->n_counters; j++)
			text_add(&found, !container->counters[j]->has_role ?
						 "-" :
						 (const char *[]){
							 "", "cycles", "instructions", "references",
							 "misses" }[container->counters[j]->role]);
	}
	return found;
}

#define PAIR(a, b) "{'counters':[{'event':'" a "'},{'event':'" b "'}]}"

static void test_roles_follow_the_encoding(void **state)
{
	static const char *const cases[][2] = {
		{ PAIR("cycles", "instructions"), "cycles instructions" },
		{ PAIR("instructions:u", "cycles:u"), "instructions cycles" },
		{ PAIR("cpu-cycles", "INSTRUCTIONS"), "cycles instructions" },
		{ PAIR("CACHE-MISSES", "cache-references"), "misses references" },
		{ PAIR("cycles:k", "instructions:u"), "cycles -" },
		{ PAIR("no-such-cycles", "instructions"), "- instructions" },
		{ PAIR("cpu-clock", "branch-misses"), "- -" },
		{ "{'counters':[{'total':1}]}", "-" },
		{ PAIR("cycles", "page-faults") ",{'id':'a'}," PAIR("page-faults", "cycles"),
		  "cycles - - cycles" },
		{ "{'counters':[{'event':'cycles'},{'event':'x','role':'CYCLES'}]}", "- cycles" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_text(cases[i][0], read_back(cases[i][0], false).text, cases[i][1]);
}

static void test_a_list_of_events_is_encoded_once(void **state)
{
	n_encoded = 0;
	read_back(PAIR("cycles", "instructions") ",{'id':'a'}," PAIR("cycles", "instructions"),
		  false);
	expect_int("calls", n_encoded, 2);
}

#define OUTER(id, cgroup) "{'id':'" id "','cgroup':'" cgroup "'}"
#define INNER(path, parent) "{'id':'" path "','cgroup':'" path "','parent':'" parent "'}"
#define USERS(path) "{'id':'" path "','cgroup':'" path "','job':'" path "'}"

static void test_tenants_follow_the_rule_of_discovery(void **state)
{
	static const char *const cases[][2] = {
		{ OUTER("a", "/s/a") "," OUTER("/m", "/m"), "- -" },
		{ INNER("/s/a/b/c", "/s/a/b") "," INNER("/s/a/b", "a") "," OUTER("a", "/s/a"),
		  "/s/a /s/a -" },
		{ USERS("/r/user.slice/u/x") "," INNER("/r/user.slice/u/x/y", "/r/user.slice/u/x"),
		  "/r/user.slice/u /r/user.slice/u" },
		{ USERS("/user.slice/u") "," INNER("/user.slice/u/x", "/user.slice/u"),
		  "- /user.slice/u" },
		{ OUTER("a", "/a") "," INNER("/a/user.slice/u/x", "a"), "- /a" },

		/* Containerd is no tenant, but the containers that it makes are. */
		{ OUTER("d", "/containerd.service") "," INNER("/containerd.service/x", "d"),
		  "- -" },
		{ OUTER("d", "/d") ",{'id':'k','cgroup':'/d/k','parent':'d'}," INNER("/d/k/x", "k"),
		  "- - /d/k" },

		/* Anonymized. */
		{ USERS("/01/02/03/04") "," USERS("/01/05/03") "," INNER("/01/05/03/06",
									 "/01/05/03"),
		  "/01/02 /01/05 /01/05" },

		/* The selectors have left out the parent. */
		{ INNER("/s/docker-abc.scope/x", "abc"), "/s/docker-abc.scope" },
		{ INNER("/m/x", "/m") "," INNER("/01/02/03", "09"), "/m 09" },

		{ INNER("/a", "/a"), "/a" },
		{ INNER("/m/x", "/m") ",{'id':'/n','tenant':'/t'}", "- /t" },
		{ INNER("/m/x", "/m") ",{'counters':[{'role':'CYCLES'}]}", "- -" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_text(cases[i][0], read_back(cases[i][0], true).text, cases[i][1]);
}

static void test_children_share_a_tenant_of_bounded_length(void **state)
{
	static const int lengths[][2] = { { 4000, 4001 }, { 200000, sizeof("/p") - 1 } };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		CLEANUP(recording_closep) struct recording_reader *reader = NULL;
		CLEANUP(freep) char *line = NULL;
		Cgperf__V1__Snapshot *snapshot;
		struct problem why;

		assert_true(asprintf(&line,
				     "{\"time_ns\":1,\"containers\":["
				     "{\"id\":\"/p/1\",\"parent\":\"p\"},"
				     "{\"id\":\"/p/2\",\"parent\":\"p\"},"
				     "{\"id\":\"p\",\"cgroup\":\"/%0*d\"}]}\n",
				     lengths[i][0], 0) > 0);
		write_file("recording", line);
		assert_ok(recording_open("recording", &why, &reader));
		assert_int_equal(recording_next_snapshot(reader, &why, &snapshot), 1);
		assert_int_equal(strlen(snapshot->containers[0]->tenant), lengths[i][1]);
		if (lengths[i][0] < lengths[i][1])
			assert_ptr_equal(snapshot->containers[0]->tenant,
					 snapshot->containers[1]->tenant);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_roles_follow_the_encoding),
		scratch_test(test_a_list_of_events_is_encoded_once),
		scratch_test(test_tenants_follow_the_rule_of_discovery),
		scratch_test(test_children_share_a_tenant_of_bounded_length),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
