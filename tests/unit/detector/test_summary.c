/* SPDX-License-Identifier: MIT */
/* The summary of each kind of incident. */
#include "lib/detector/summary.h"
#include "proto/json_parse.h"
#include "tests/unit/support.h"

#define WEB "'victim':'3f9a','victim_name':'web','since_ns':0,'time_ns':90000000000,"
#define CPI "'evidence':{'measure':'cycles/instructions','observed':1.8,'norm':1.2},"
#define ETL "'cause':'NEIGHBOUR','suspects':[{'id':'7b','name':'etl','cgroup':'/e','score':0.9}"

static void expect_summary(const char *fields, const char *want)
{
	CLEANUP(arena_done) struct arena arena = {};
	struct text text = textf("{%s}", fields);
	CLEANUP(freep) char *summary = NULL;
	ProtobufCMessage *incident;
	struct problem why;

	for (char *quote; (quote = strchr(text.text, '\''));)
		*quote = '"';
	assert_ok(json_to_message(text.text, &cgperf__v1__incident__descriptor, &arena, &why,
				  &incident));

	summary = summary_format((Cgperf__V1__Incident *)incident);
	expect_text(fields, summary, want);
}

static void test_a_neighbour_is_named_with_the_cgroup_to_cap(void **state)
{
	expect_summary(WEB CPI "'slowdown':1.5," ETL "]",
		       "web is 50% slower (CPI 1.8, usually 1.2) because of etl (score 0.90). "
		       "Cap the CPU of /e, or move one of the two.");
	expect_summary(WEB "'slowdown':2.5," ETL ",{'id':'b'},{'id':'c'},{'id':'d'},{'id':'e'}]",
		       "web is 2.5 times slower because of etl (score 0.90); also suspected: b, c "
		       "and 2 more. Cap the CPU of /e, or move one of the two.");
}

static void test_no_name_can_pass_for_another_or_for_advice(void **state)
{
	expect_summary("'victim':'w\\u0435b 1','suspects':[{'name':'x. Cap\\u00a0db',"
		       "'cgroup':'/a  b%25'},{'id':'c d'}]",
		       "w%D0%B5b%201 is slower than usual because of x.%20Cap%C2%A0db; also "
		       "suspected: c%20d. Cap the CPU of /a%20%20b%25, or move one of the two.");
	expect_summary("'evidence':{'measure':'a) b\\u001b','observed':2},'cause':'OWN_LOAD'",
		       "a container is slower than usual (a)%20b%1B 2) because of its own load. "
		       "Give it more CPUs or replicas.");
}

static void test_an_end_asks_for_nothing_and_a_stop_is_no_end(void **state)
{
	expect_summary(WEB CPI "'state':'CLOSED','slowdown':1.5," ETL "]",
		       "web was up to 50% slower (CPI 1.8, usually 1.2) because of etl "
		       "(score 0.90). That is over.");
	expect_summary(WEB "'state':'CLOSED','interrupted':true",
		       "web was slower than usual for no known reason. "
		       "The daemon stopped, so it may still be.");
}

static void test_other_causes_have_their_own_remedies(void **state)
{
	expect_summary(
		WEB "'harm':'MEMORY_WAIT','cause':'OWN_QUOTA',"
		    "'evidence':{'measure':'refault_wait','observed':0.4,'norm':0}",
		"web is slower than usual (reading evicted pages back from a disk 40% of the "
		"time) because of its own memory limit. Raise the limit, or look for a leak.");
	expect_summary(
		WEB "'slowdown':1.3,'harm':'CPU_WAIT','cause':'OWN_QUOTA',"
		    "'evidence':{'measure':'cpu_wait','observed':0.31,'norm':0.01}",
		"web is 30% slower (waiting for a CPU 31% of the time, usually 1.0%) because of "
		"its own CPU quota. Raise the quota, or run fewer threads.");
	expect_summary(
		WEB "'cause':'OUTSIDE_LOAD','evidence':{'measure':'cpu-clock/page-faults',"
		    "'observed':123456.7,'norm':999,'norm_source':'FLEET'}",
		"web is slower than usual (cpu-clock/page-faults 123457, usually 999 across "
		"the fleet) because of load outside every container. "
		"Look at the host's own processes, and at kernel threads, which do containers' I/O.");
	expect_summary(WEB "'harm':'CPU_WAIT','cause':'ANCESTOR_QUOTA',"
			   "'evidence':{'measure':'cpu_wait','observed':0.6}",
		       "web is slower than usual (waiting for a CPU 60% of the time) because of "
		       "the CPU quota of a cgroup above it. Raise that quota, such as its pod's.");
	expect_summary(WEB "'cause':'UNKNOWN','evidence':{'norm_source':'FLEET'}",
		       "web is slower than usual for no known reason. "
		       "Its job does better elsewhere; try it on another host.");
}

static void test_the_slowdown_follows_from_the_figures_beside_it(void **state)
{
	expect_summary(
		WEB "'slowdown':1.971,'harm':'CPU_WAIT','cause':'OWN_LOAD','evidence':{"
		    "'measure':'cpu_wait','observed':0.04,'window_ns':9.98e9,'ran_ns':241e6,"
		    "'wait_ns':443e6,'lost_ns':234e6}",
		"web is 97% slower (in 10 s it ran 241 ms, and lost 234 ms of the 443 ms that it "
		"waited for a CPU) because of its own load. Give it more CPUs or replicas.");
	expect_summary(
		WEB "'slowdown':91,'harm':'CPU_WAIT','cause':'OWN_LOAD','evidence':{"
		    "'measure':'cpu_wait','observed':0.9,'window_ns':1e10,'ran_ns':1e6,"
		    "'wait_ns':9e9,'lost_ns':9e9}",
		"web is over 91.0 times slower (in 10 s it ran 1 ms, and lost 9000 ms of the 9000 ms "
		"that it waited for a CPU) because of its own load. Give it more CPUs or replicas.");
	expect_summary(
		WEB "'slowdown':2,'harm':'IO_WAIT','evidence':{'measure':'io_wait',"
		    "'observed':0.056,'norm':0.021,'running':0.014}," ETL ",{'id':'b'}]",
		"web is 2.0 times slower (stalled on a disk 5.6% of the time, usually 2.1%, and "
		"running 1.4%) because of etl (score 0.90); also suspected: b. Limit the I/O of /e, or move one of the two.");
}

static void test_absent_and_newer_values_are_accepted(void **state)
{
	expect_summary("'cause':99,'harm':99,'state':99,'evidence':{}",
		       "a container is slower than usual for no known reason. "
		       "No neighbour explains it so far; look at its own work.");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_neighbour_is_named_with_the_cgroup_to_cap),
		cmocka_unit_test(test_no_name_can_pass_for_another_or_for_advice),
		cmocka_unit_test(test_an_end_asks_for_nothing_and_a_stop_is_no_end),
		cmocka_unit_test(test_other_causes_have_their_own_remedies),
		cmocka_unit_test(test_the_slowdown_follows_from_the_figures_beside_it),
		cmocka_unit_test(test_absent_and_newer_values_are_accepted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
