/* SPDX-License-Identifier: MIT */
/* Rendering snapshots as Mesos's statistics. */
#include "proto/mesos.h"

#include <perfmon/pfmlib.h>

#include "lib/detector/measure.h"
#include "tests/unit/support.h"

#define WINDOW "'perf':{'timestamp':98.5,'duration':1.5,"

/* A snapshot of one container, whose n-th event has counted n million in the window. */
struct mesos_fixture {
	struct strv events;
	Cgperf__V1__Counter counters[MAX_EVENTS], *counter_list[MAX_EVENTS];
	Cgperf__V1__Container container, *container_list[1];
	Cgperf__V1__Snapshot snapshot;
};

static void fixture_init(struct mesos_fixture *fixture, const char *events)
{
	*fixture = (struct mesos_fixture){
		.events = split(events, ","),
		.container = CGPERF__V1__CONTAINER__INIT,
		.container_list = { &fixture->container },
		.snapshot = CGPERF__V1__SNAPSHOT__INIT,
	};
	for (size_t i = 0; i < fixture->events.n; i++) {
		Cgperf__V1__Counter *counter = fixture->counter_list[i] = &fixture->counters[i];

		cgperf__v1__counter__init(counter);
		counter->event = fixture->events.items[i];
		PROTO_SET(counter, total, 77);
		PROTO_SET(counter, delta, (i + 1) * 1000000);
	}
	fixture->container.id = "c";
	fixture->container.counters = fixture->counter_list;
	fixture->container.n_counters = fixture->events.n;
	PROTO_SET(&fixture->container, window_ns, 1500 * MS);
	fixture->snapshot.containers = fixture->container_list;
	fixture->snapshot.n_containers = 1;
	PROTO_SET(&fixture->snapshot, time_ns, 100 * SECOND);
}

/* Gives the counters the roles that the daemon would. */
static void assign_roles(struct mesos_fixture *fixture)
{
	struct event_list list = { .n = fixture->events.n };
	struct problem why;

	/* A name that is not for this architecture gets no role. */
	for (size_t i = 0; i < list.n; i++)
		if (event_encode(fixture->events.items[i], &why, &list.items[i].encoding) < 0)
			list.items[i].encoding.type = PERF_TYPE_RAW;
	event_list_assign_roles(&list);
	for (size_t i = 0; i < list.n; i++)
		if (list.items[i].role)
			PROTO_SET(&fixture->counters[i], role, (int)list.items[i].role);
}

static void fixture_done(struct mesos_fixture *fixture)
{
	strv_done(&fixture->events);
}

/* `want` follows the timestamp, and has single quotes in place of double ones. */
static void expect_statistics(const struct mesos_fixture *fixture, const char *want)
{
	CLEANUP(freep) char *text = NULL;

	assert_ok(mesos_json(&fixture->snapshot, &text));
	for (char *quote = text; (quote = strchr(quote, '"'));)
		*quote = '\'';
	expect_text("statistics", text,
		    textf("[{'container_id':'c','statistics':{'timestamp':100.0%s%s}}]",
			  *want ? "," : "", want)
			    .text);
}

static void test_events_find_their_fields(void **state)
{
	static const char *const cases[][2] = {
		{ "cycles,instructions", "'cycles':1000000,'instructions':2000000" },
		{ "perf::CPU-CYCLES,PERF_COUNT_HW_INSTRUCTIONS",
		  "'cycles':1000000,'instructions':2000000" },
		{ "cycles:u,instructions:u", "'cycles':1000000,'instructions':2000000" },
		{ "cycles:u,cycles,cycles:k", "'cycles':2000000" },
		{ "cycles:k,cycles:u", "'cycles':1000000" },
		{ "cycles:u,instructions", "'instructions':2000000" },
		{ "cycles,instructions:u", "'cycles':1000000" },
		{ "cycles,cycles:u,instructions:u", "'cycles':2000000,'instructions':3000000" },
		{ "cycles:u,instructions:u,cycles,instructions",
		  "'cycles':3000000,'instructions':4000000" },
		{ "CACHE-MISSES:k,cache-references:k",
		  "'cache_references':2000000,'cache_misses':1000000" },
		{ "cache-misses:u,cache-references",
		  "'cache_references':2000000,'cache_misses':1000000" },
		{ "cache-misses,cache-misses:k,cache-references:k",
		  "'cache_references':3000000,'cache_misses':1000000" },
		{ "instructions:u,cache-misses:u,cache-misses",
		  "'instructions':1000000,'cache_misses':3000000" },
		{ "CPU_CYCLES,instructions:u", "'instructions':2000000" },
		{ "cs:u,cs,context-switches", "'context_switches':2000000" },
		{ "branches:k,branches:u", "'branches':1000000" },
		{ "cpu-clock,task-clock", "'cpu_clock':1.0,'task_clock':2.0" },
		{ "faults,PERF_COUNT_SW_PAGE_FAULTS_MAJ,cs",
		  "'page_faults':1000000,'major_faults':2000000,'context_switches':3000000" },
		{ "L1-dcache-load-misses,node-prefetch-misses",
		  "'l1_dcache_load_misses':1000000,'node_prefetch_misses':2000000" },
		{ "skl::INST_RETIRED:ANY_P,duration,branch-instructions", "'branches':3000000" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(fixture_done) struct mesos_fixture fixture;

		fixture_init(&fixture, cases[i][0]);
		assign_roles(&fixture);
		expect_statistics(&fixture, textf(WINDOW "%s}", cases[i][1]).text);
	}
}

static void test_a_role_decides_whatever_the_name(void **state)
{
	CLEANUP(fixture_done) struct mesos_fixture fixture;

	fixture_init(&fixture, "cycles,branches,other,page-faults");
	PROTO_SET(&fixture.counters[1], role, ROLE(CYCLES));
	PROTO_SET(&fixture.counters[2], role, ROLE(CACHE_MISSES));
	/* This one is from a later release. */
	PROTO_SET(&fixture.counters[3], role, 99);
	expect_statistics(&fixture,
			  WINDOW "'cycles':2000000,'cache_misses':3000000,'page_faults':4000000}");
}

static void test_plain_names_need_no_roles(void **state)
{
	CLEANUP(fixture_done) struct mesos_fixture fixture;

	fixture_init(&fixture, "cycles,instructions,cache-references,cache-misses");
	expect_statistics(&fixture, WINDOW "'cycles':1000000,'instructions':2000000,"
					   "'cache_references':3000000,'cache_misses':4000000}");

	fixture.counters[0].event = "cycles:u";
	expect_statistics(&fixture, WINDOW "'instructions':2000000,"
					   "'cache_references':3000000,'cache_misses':4000000}");
}

/* Returns the name of the field that a lone event fills, or an empty text. */
static struct text field_of(const char *event)
{
	CLEANUP(fixture_done) struct mesos_fixture fixture;
	CLEANUP(freep) char *json = NULL;
	const char *field;

	fixture_init(&fixture, event);
	assign_roles(&fixture);
	assert_ok(mesos_json(&fixture.snapshot, &json));
	field = skip_prefix(strstr(json, "\"duration\"") ?: "", "\"duration\":1.5,\"") ?: "";
	return textf("%.*s", (int)strcspn(field, "\""), field);
}

static void test_every_spelling_of_a_generic_event_has_its_field(void **state)
{
	static struct {
		struct event_encoding encoding;
		struct text field;
		const char *name;
	} seen[256];
	pfm_pmu_info_t pmu = { .size = sizeof(pmu) };
	size_t n = 0;

	/* This also starts libpfm4. */
	expect_text("cycles", field_of("cycles").text, "cycles");
	assert_ok(pfm_get_pmu_info(PFM_PMU_PERF_EVENT, &pmu));

	for (int i = pmu.first_event; i >= 0 && n < ARRAY_SIZE(seen); i = pfm_get_event_next(i)) {
		pfm_event_info_t info = { .size = sizeof(info) };
		struct event_encoding *encoding = &seen[n].encoding;
		const char *field = seen[n].field.text;
		struct problem why;

		/* Events with unit masks have no field, nor do those that are newer than Mesos. */
		assert_ok(pfm_get_event_info(i, PFM_OS_NONE, &info));
		if (info.nattrs > 0 || event_encode(info.name, &why, encoding) < 0 ||
		    encoding->type == PERF_TYPE_TRACEPOINT ||
		    (encoding->type == PERF_TYPE_SOFTWARE &&
		     encoding->config[0] > PERF_COUNT_SW_EMULATION_FAULTS))
			continue;

		seen[n].name = info.name;
		seen[n].field = field_of(info.name);
		expect(*field, "%s has no field", info.name);
		expect_text(info.name, field_of(textf("perf::%s:u", info.name).text).text, field);
		for (size_t j = 0; j < n; j++) {
			bool is_same = seen[j].encoding.type == encoding->type &&
				       seen[j].encoding.config[0] == encoding->config[0];

			expect_int(info.name, streq(seen[j].field.text, field), is_same);
			expect_int(info.name, measure_names_equal(seen[j].name, info.name),
				   is_same);
		}
		n++;
	}
	assert_in_range(n, 70, ARRAY_SIZE(seen) - 1);
}

static void test_what_was_not_counted_is_absent_and_zero_is_not(void **state)
{
	CLEANUP(fixture_done) struct mesos_fixture fixture;

	fixture_init(&fixture, "cycles,instructions,page-faults,cycles:u");
	fixture.counters[0].has_delta = false;
	PROTO_SET(&fixture.counters[1], implausible, true);
	fixture.counters[2].delta = 0;
	expect_statistics(&fixture, WINDOW "'page_faults':0}");

	fixture.counters[2].has_delta = false;
	expect_statistics(&fixture, "");
}

static void test_the_window_of_an_exited_container(void **state)
{
	CLEANUP(fixture_done) struct mesos_fixture fixture;

	fixture_init(&fixture, "cycles");
	PROTO_SET(&fixture.container, exited, true);
	PROTO_SET(&fixture.container, since_ns, 10 * SECOND);
	expect_statistics(&fixture, "");

	fixture.counters[0].delta = fixture.counters[0].total;
	expect_statistics(&fixture, "'perf':{'timestamp':10.0,'duration':1.5,'cycles':77}");
}

static void test_usage_is_in_mesos_units(void **state)
{
	Cgperf__V1__Usage usage = CGPERF__V1__USAGE__INIT;
	CLEANUP(fixture_done) struct mesos_fixture fixture;

	fixture_init(&fixture, "cycles");
	fixture.container.n_counters = 0;
	fixture.container.usage = &usage;
	PROTO_SET(&usage, cpu_period_ns, 100 * MS);
	expect_statistics(&fixture, "");

	PROTO_SET(&usage, cpu_quota_ns, 250 * MS);
	PROTO_SET(&usage, cpu_user_ns, 1250 * MS);
	PROTO_SET(&usage, cpu_system_ns, 1 * MS);
	PROTO_SET(&usage, cpu_throttled_ns, 500 * MS);
	PROTO_SET(&usage, cpu_periods, BIT(32) + 9);
	PROTO_SET(&usage, cpu_throttled_periods, 8);
	PROTO_SET(&usage, memory_bytes, BIT(40));
	PROTO_SET(&usage, memory_anon_bytes, 1);
	PROTO_SET(&usage, memory_file_bytes, 2);
	PROTO_SET(&usage, memory_swap_bytes, 0);
	PROTO_SET(&usage, memory_limit_bytes, 4);
	PROTO_SET(&usage, tasks, 5);
	expect_statistics(
		&fixture,
		"'cpus_user_time_secs':1.25,'cpus_system_time_secs':0.001,'cpus_limit':2.5,"
		"'mem_rss_bytes':1,'mem_limit_bytes':4,'cpus_nr_periods':9,"
		"'cpus_nr_throttled':8,'cpus_throttled_time_secs':0.5,'threads':5,"
		"'mem_total_bytes':1099511627776,'mem_cache_bytes':2,'mem_swap_bytes':0");
}

static void test_hardware_events_have_mesos_numbers(void **state)
{
	/* Each line is a field's tag and value, or its tag and length. */
	static const char want[] = "\x31"
				   "\x22\x03\x0a\x01\x63"
				   "\x32\x2a"
				   "\x09\0\0\0\0\0\0\x59\x40"
				   "\x6a\x1f"
				   "\x09\0\0\0\0\0\xa0\x58\x40"
				   "\x11\0\0\0\0\0\0\xf8\x3f"
				   "\x18\xc0\x84\x3d"
				   "\x30\x80\x89\x7a"
				   "\xa8\x03\xc0\x84\x3d";
	CLEANUP(fixture_done) struct mesos_fixture fixture;
	CLEANUP(freep) void *data = NULL;
	size_t size;

	fixture_init(&fixture, "cycles,instructions,node-prefetch-misses");
	fixture.counters[2].delta = 1000000;
	assert_ok(mesos_protobuf(&fixture.snapshot, &data, &size));
	assert_int_equal(size, sizeof(want) - 1);
	assert_memory_equal(data, want, size);
}

static void test_no_containers(void **state)
{
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(freep) char *text = NULL;
	CLEANUP(freep) void *data = NULL;
	size_t size;

	assert_ok(mesos_json(&snapshot, &text));
	expect_text("json", text, "[]");
	assert_ok(mesos_protobuf(&snapshot, &data, &size));
	assert_int_equal(size, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_events_find_their_fields),
		cmocka_unit_test(test_a_role_decides_whatever_the_name),
		cmocka_unit_test(test_plain_names_need_no_roles),
		cmocka_unit_test(test_every_spelling_of_a_generic_event_has_its_field),
		cmocka_unit_test(test_what_was_not_counted_is_absent_and_zero_is_not),
		cmocka_unit_test(test_the_window_of_an_exited_container),
		cmocka_unit_test(test_usage_is_in_mesos_units),
		cmocka_unit_test(test_hardware_events_have_mesos_numbers),
		cmocka_unit_test(test_no_containers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
