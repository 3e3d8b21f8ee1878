/* SPDX-License-Identifier: MIT */
#include "proto/mesos.h"
#include "tests/unit/support.h"

#define WINDOW "'perf':{'timestamp':98.5,'duration':1.5,"

/* A snapshot of one container, whose n-th event has counted n million in the window. */
struct scene {
	struct strv events;
	Cgperf__V1__Counter counters[MAX_EVENTS], *counter_list[MAX_EVENTS];
	Cgperf__V1__Container container, *container_list[1];
	Cgperf__V1__Snapshot snapshot;
};

static void scene_init(struct scene *scene, const char *events)
{
	*scene = (struct scene){
		.events = split(events, ","),
		.container = CGPERF__V1__CONTAINER__INIT,
		.container_list = { &scene->container },
		.snapshot = CGPERF__V1__SNAPSHOT__INIT,
	};
	for (size_t i = 0; i < scene->events.n; i++) {
		Cgperf__V1__Counter *counter = scene->counter_list[i] = &scene->counters[i];

		cgperf__v1__counter__init(counter);
		counter->event = scene->events.items[i];
		PROTO_SET(counter, total, 77);
		PROTO_SET(counter, delta, (i + 1) * 1000000);
	}
	scene->container.id = "c";
	scene->container.counters = scene->counter_list;
	scene->container.n_counters = scene->events.n;
	PROTO_SET(&scene->container, window_ns, 1500 * MS);
	scene->snapshot.containers = scene->container_list;
	scene->snapshot.n_containers = 1;
	PROTO_SET(&scene->snapshot, time_ns, 100 * SECOND);
}

static void scene_done(struct scene *scene)
{
	strv_done(&scene->events);
}

/* `want` follows the timestamp, and has single quotes in place of double ones. */
static void expect_statistics(const struct scene *scene, const char *want)
{
	CLEANUP(freep) char *text = NULL;

	assert_ok(mesos_json(&scene->snapshot, &text));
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
		{ "cpu-clock,task-clock", "'cpu_clock':1.0,'task_clock':2.0" },
		{ "faults,PERF_COUNT_SW_PAGE_FAULTS_MAJ,cs",
		  "'page_faults':1000000,'major_faults':2000000,'context_switches':3000000" },
		{ "L1-dcache-load-misses,node-prefetch-misses",
		  "'l1_dcache_load_misses':1000000,'node_prefetch_misses':2000000" },
		{ "skl::INST_RETIRED:ANY_P,duration,branch-instructions", "'branches':3000000" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(scene_done) struct scene scene;

		scene_init(&scene, cases[i][0]);
		expect_statistics(&scene, textf(WINDOW "%s}", cases[i][1]).text);
	}
}

static void test_what_was_not_counted_is_absent_and_zero_is_not(void **state)
{
	CLEANUP(scene_done) struct scene scene;

	scene_init(&scene, "cycles,instructions,page-faults,cycles:u");
	scene.counters[0].has_delta = false;
	PROTO_SET(&scene.counters[1], implausible, true);
	scene.counters[2].delta = 0;
	expect_statistics(&scene, WINDOW "'page_faults':0}");

	scene.counters[2].has_delta = false;
	expect_statistics(&scene, "");
}

static void test_the_window_of_an_exited_container(void **state)
{
	CLEANUP(scene_done) struct scene scene;

	scene_init(&scene, "cycles");
	PROTO_SET(&scene.container, exited, true);
	PROTO_SET(&scene.container, since_ns, 10 * SECOND);
	expect_statistics(&scene, "");

	scene.counters[0].delta = scene.counters[0].total;
	expect_statistics(&scene, "'perf':{'timestamp':10.0,'duration':1.5,'cycles':77}");
}

static void test_usage_is_in_mesos_units(void **state)
{
	Cgperf__V1__Usage usage = CGPERF__V1__USAGE__INIT;
	CLEANUP(scene_done) struct scene scene;

	scene_init(&scene, "cycles");
	scene.container.n_counters = 0;
	scene.container.usage = &usage;
	PROTO_SET(&usage, cpu_period_ns, 100 * MS);
	expect_statistics(&scene, "");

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
		&scene, "'cpus_user_time_secs':1.25,'cpus_system_time_secs':0.001,'cpus_limit':2.5,"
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
	CLEANUP(scene_done) struct scene scene;
	CLEANUP(freep) void *data = NULL;
	size_t size;

	scene_init(&scene, "cycles,instructions,node-prefetch-misses");
	scene.counters[2].delta = 1000000;
	assert_ok(mesos_protobuf(&scene.snapshot, &data, &size));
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
		cmocka_unit_test(test_what_was_not_counted_is_absent_and_zero_is_not),
		cmocka_unit_test(test_the_window_of_an_exited_container),
		cmocka_unit_test(test_usage_is_in_mesos_units),
		cmocka_unit_test(test_hardware_events_have_mesos_numbers),
		cmocka_unit_test(test_no_containers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
