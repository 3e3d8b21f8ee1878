/* SPDX-License-Identifier: MIT */
/* The text of the metrics, from messages that are made by hand. */
#include "daemon/server/http/prometheus.h"
#include "proto/reflect.h"
#include "tests/unit/support.h"

/* Of the snapshot, or else of the status. Has single quotes in place of double ones. */
static char *render(const Cgperf__V1__Snapshot *snapshot, const Cgperf__V1__Status *status)
{
	struct prometheus_cursor cursor = {};
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	expect(out, "out of memory");
	if (status)
		prometheus_write_status(status, false, out);
	while (snapshot && !prometheus_write_snapshot(snapshot, &cursor, out))
		continue;
	assert_ok(fclose(out));

	for (size_t i = 0; i < size; i++)
		if (text[i] == '"')
			text[i] = '\'';
	return text;
}

static char *render_one(Cgperf__V1__Container *container)
{
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;

	snapshot.containers = &container;
	snapshot.n_containers = 1;
	return render(&snapshot, NULL);
}

static struct text without_help(const char *text)
{
	struct text rest = {};

	for (const char *line = text; line; line = next_line(line))
		if (!skip_prefix(line, "# HELP"))
			rest = textf("%s%.*s\n", rest.text, (int)strcspn(line, "\n"), line);
	return rest;
}

static void test_events_of_the_host_and_of_containers(void **state)
{
	Cgperf__V1__Counter cycles = CGPERF__V1__COUNTER__INIT, starved = cycles, absent = cycles;
	Cgperf__V1__Container host = CGPERF__V1__CONTAINER__INIT, a = host, b = host;
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(freep) char *text = NULL;

	cycles.event = "cycles";
	PROTO_SET(&cycles, total, UINT64_MAX);
	PROTO_SET(&cycles, coverage, 0.25);
	starved.event = "instructions";
	PROTO_SET(&starved, total, 0);
	PROTO_SET(&starved, implausible, true);
	absent.event = "cache-misses";
	PROTO_SET(&absent, missing, MISSING(NOT_SUPPORTED));

	host.counters = (Cgperf__V1__Counter *[]){ &cycles, &absent, &starved };
	a.counters = host.counters + 1;
	b.counters = host.counters;
	host.n_counters = b.n_counters = 1;
	a.n_counters = 2;
	a.id = "a";
	b.id = "b";
	snapshot.cpu_model = "Fast";
	snapshot.host = &host;
	snapshot.containers = (Cgperf__V1__Container *[]){ &a, &b };
	snapshot.n_containers = 2;

	text = render(&snapshot, NULL);
	expect_text("metrics", without_help(text).text,
		    "# TYPE cgperf_host_info gauge\n"
		    "cgperf_host_info{cpu_model='Fast'} 1\n"
		    "# TYPE cgperf_container_info gauge\n"
		    "cgperf_container_info{id='a'} 1\n"
		    "cgperf_container_info{id='b'} 1\n"
		    "# TYPE cgperf_host_events_total counter\n"
		    "cgperf_host_events_total{event='cycles'} 18446744073709551615\n"
		    "# TYPE cgperf_container_events_total counter\n"
		    "cgperf_container_events_total{id='a',event='instructions'} 0\n"
		    "cgperf_container_events_total{id='b',event='cycles'} 18446744073709551615\n"
		    "# TYPE cgperf_host_event_coverage_ratio gauge\n"
		    "cgperf_host_event_coverage_ratio{event='cycles'} 0.25\n"
		    "# TYPE cgperf_container_event_coverage_ratio gauge\n"
		    "cgperf_container_event_coverage_ratio{id='b',event='cycles'} 0.25\n"
		    "# TYPE cgperf_container_event_implausible gauge\n"
		    "cgperf_container_event_implausible{id='a',event='instructions'} 1\n");
}

static void test_labels_are_escaped_and_clash_with_none_of_a_scrape(void **state)
{
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Label label = CGPERF__V1__LABEL__INIT;
	CLEANUP(freep) char *text = NULL;

	label.key = "namespace";
	label.value = "shop";
	container.id = "\"a\\x2d\n";
	container.name = "web-1";
	container.job = "web";
	container.runtime = "lxc";
	container.parent = "p";
	container.cgroup = "/é";
	container.labels = (Cgperf__V1__Label *[]){ &label };
	container.n_labels = 1;

	text = render_one(&container);
	expect_contains(text, "\ncgperf_container_info{id='\\'a\\\\x2d\\n',name='web-1',"
			      "container_job='web',runtime='lxc',parent='p',cgroup='/é',"
			      "label_namespace='shop'} 1\n");
}

static void test_each_usage_field_is_one_metric_in_base_units(void **state)
{
	const ProtobufCMessageDescriptor *descriptor = &cgperf__v1__usage__descriptor;

	for (size_t i = 0; i < descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
		Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
		Cgperf__V1__Usage usage = CGPERF__V1__USAGE__INIT;
		CLEANUP(freep) char *text = NULL;
		const char *series;

		if (field->type != PROTOBUF_C_TYPE_UINT64)
			continue;
		reflect_set_u64(&usage.base, field, 12000000034);
		container.id = "a";
		container.usage = &usage;
		text = render_one(&container);

		series = strstr(strchr(text, '}'), "{id='a'} ");
		expect_text(field->name, series,
			    strstr(field->name, "_ns") ? "{id='a'} 12.000000034\n" :
							 "{id='a'} 12000000034\n");
	}
}

static Cgperf__V1__Share total_of(Cgperf__V1__Incident__Cause cause, char *id, uint64_t total_ns)
{
	Cgperf__V1__Share share = CGPERF__V1__SHARE__INIT;

	share.id = id;
	PROTO_SET(&share, cause, cause);
	PROTO_SET(&share, total_ns, total_ns);
	return share;
}

static void test_waiting_by_cause_and_by_neighbour(void **state)
{
	Cgperf__V1__Share totals[] = { total_of(CAUSE(NEIGHBOUR), NULL, 2500 * MS),
				       total_of(CAUSE(IDLE_CPU), NULL, 0),
				       total_of(CAUSE(NEIGHBOUR), "h\"og", 100 * MS),
				       total_of(CAUSE(NEIGHBOUR), "brief", 100 * MS - 1) };
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Runqueue runqueue = CGPERF__V1__RUNQUEUE__INIT;
	CLEANUP(freep) char *text = NULL;

	runqueue.totals = (Cgperf__V1__Share *[]){ totals, totals + 1, totals + 2, totals + 3 };
	runqueue.n_totals = ARRAY_SIZE(totals);
	container.id = "a";
	container.runqueue = &runqueue;
	text = render_one(&container);
	assert_null(strstr(text, "runqueue"));

	PROTO_SET(&runqueue, total_ns, 2500 * MS);
	free(TAKE(text, render_one(&container)));
	expect_text(
		"metrics", strstr(without_help(text).text, "} 1\n"),
		"} 1\n# TYPE cgperf_container_runqueue_seconds_total counter\n"
		"cgperf_container_runqueue_seconds_total{id='a',cause='NEIGHBOUR'} 2.500000000\n"
		"cgperf_container_runqueue_seconds_total{id='a',cause='IDLE_CPU'} 0.000000000\n"
		"# TYPE cgperf_container_runqueue_neighbour_seconds_total counter\n"
		"cgperf_container_runqueue_neighbour_seconds_total{id='a',neighbour='h\\'og'} 0.100000000\n");
}

static void test_only_the_first_containers_have_pairs(void **state)
{
	Cgperf__V1__Share total = total_of(CAUSE(NEIGHBOUR), "hog", SECOND);
	Cgperf__V1__Container early = CGPERF__V1__CONTAINER__INIT, late;
	Cgperf__V1__Runqueue runqueue = CGPERF__V1__RUNQUEUE__INIT;
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Container *containers[PROMETHEUS_MAX_VICTIMS + 1];
	CLEANUP(freep) char *text = NULL;
	size_t n_pairs = 0;

	runqueue.totals = (Cgperf__V1__Share *[]){ &total };
	runqueue.n_totals = 1;
	PROTO_SET(&runqueue, total_ns, SECOND);
	early.runqueue = &runqueue;
	late = early;
	early.id = "early";
	late.id = "late";
	for (size_t i = 0; i < ARRAY_SIZE(containers); i++)
		containers[i] = i < PROMETHEUS_MAX_VICTIMS ? &early : &late;
	snapshot.containers = containers;
	snapshot.n_containers = ARRAY_SIZE(containers);

	text = render(&snapshot, NULL);
	for (const char *at = text; (at = strstr(at + 1, "{id='early',neighbour='hog'} 1.0"));)
		n_pairs++;
	assert_int_equal(n_pairs, PROMETHEUS_MAX_VICTIMS);
	expect_contains(text, "_info{id='late'} 1\n");
	assert_null(strstr(text, "id='late',neighbour"));
}

static void test_the_histogram_takes_each_count_from_the_last_limit_within_its_bound(void **state)
{
	static const uint64_t counts[][2] = { { 1024, 1 },    { 65536, 2 },   { 81920, 3 },
					      { 4194304, 7 }, { BIT(33), 8 }, { 0, 9 } };
	Cgperf__V1__WaitBucket buckets[ARRAY_SIZE(counts)], *pointers[ARRAY_SIZE(counts)];
	Cgperf__V1__Container host = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Runqueue runqueue = CGPERF__V1__RUNQUEUE__INIT;
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(freep) char *text = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		cgperf__v1__wait_bucket__init(pointers[i] = &buckets[i]);
		buckets[i].has_limit_ns = (buckets[i].limit_ns = counts[i][0]) > 0;
		PROTO_SET(&buckets[i], waits, counts[i][1]);
	}
	runqueue.buckets = pointers;
	runqueue.n_buckets = ARRAY_SIZE(pointers);
	PROTO_SET(&runqueue, total_ns, 20 * SECOND + 5);
	host.runqueue = &runqueue;
	snapshot.host = &host;

	text = render(&snapshot, NULL);
	expect_text("histogram", strstr(text, "# TYPE cgperf_host_runqueue"),
		    "# TYPE cgperf_host_runqueue_wait_seconds histogram\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.000016384'} 1\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.000065536'} 2\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.000262144'} 3\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.001048576'} 3\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.002097152'} 3\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.004194304'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.008388608'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.016777216'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.033554432'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.067108864'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='0.268435456'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='1.073741824'} 7\n"
		    "cgperf_host_runqueue_wait_seconds_bucket{le='+Inf'} 9\n"
		    "cgperf_host_runqueue_wait_seconds_sum 20.000000005\n"
		    "cgperf_host_runqueue_wait_seconds_count 9\n");
}

static void test_the_daemons_own_metrics(void **state)
{
	Cgperf__V1__EventStatus counted = CGPERF__V1__EVENT_STATUS__INIT, missing = counted;
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(freep) char *text = NULL;

	counted.event = "page-faults";
	missing.event = "cycles";
	PROTO_SET(&missing, role, CGPERF__V1__COUNTER__ROLE__CYCLES);
	PROTO_SET(&missing, missing, MISSING(NOT_COUNTED));
	status.events = (Cgperf__V1__EventStatus *[]){ &counted, &missing };
	status.n_events = 2;
	status.n_left_out = 3;
	PROTO_SET(&status, uptime_ns, 500 * SECOND);
	PROTO_SET(&status, last_success_ns, 900 * SECOND);
	PROTO_SET(&status, charge_ns, 400);
	PROTO_SET(&status, charges_per_second, 5000);

	text = render(NULL, &status);
	expect_contains(text, "\ncgperf_daemon_healthy 0\n");
	expect_contains(text, "\ncgperf_daemon_containers_left_out 3\n");
	expect_contains(text, "\ncgperf_daemon_last_success_timestamp_seconds 900.000000000\n");
	expect_contains(text, "\ncgperf_daemon_counting_cost_cpus 0.002\n");
	expect_contains(text,
			"\ncgperf_daemon_event_missing{event='cycles',reason='NOT_COUNTED'} 1\n");
	expect_contains(text, "\ncgperf_daemon_event_info{event='cycles',role='CYCLES'} 1\n");
	assert_null(strstr(text, "page-faults"));
	assert_null(strstr(text, "map_entries"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_events_of_the_host_and_of_containers),
		cmocka_unit_test(test_labels_are_escaped_and_clash_with_none_of_a_scrape),
		cmocka_unit_test(test_each_usage_field_is_one_metric_in_base_units),
		cmocka_unit_test(test_waiting_by_cause_and_by_neighbour),
		cmocka_unit_test(test_only_the_first_containers_have_pairs),
		cmocka_unit_test(
			test_the_histogram_takes_each_count_from_the_last_limit_within_its_bound),
		cmocka_unit_test(test_the_daemons_own_metrics),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
