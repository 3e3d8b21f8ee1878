/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/derive.h"

#include "tests/unit/support.h"

#define RATIO_EVENTS "cycles,instructions,cache-references,cache-misses"
#define FULL(value)                   \
	{                             \
		value, SECOND, SECOND \
	}
#define NO_CACHE \
	",'cache_mpki_missing':'NOT_CONFIGURED','cache_miss_ratio_missing':'NOT_CONFIGURED'}"
#define ALL_MISSING(why)                                                                           \
	"{'cpi_missing':'" why "','cache_mpki_missing':'" why "','cache_miss_ratio_missing':'" why \
	"'}"

/* Every counter begins the window at 1000, unless it is fresh. */
struct counters_case {
	const char *what, *events;
	struct counter_reading advances[4];
	const char *want;
	uint64_t cpu_ns, user_ns, gaps;
	struct engine_event_state first_state;
	int count_error;
	bool omits_cpus, fresh;
};

/* Compares the first counter, or the ratios. */
static void check_counters(const struct counters_case *c, bool ratios)
{
	CLEANUP(event_list_done) struct event_list events = events_of(c->events);
	CLEANUP(arena_done) struct arena arena = {};
	struct engine_info info = { .omits_cpus = c->omits_cpus, .events = { c->first_state } };
	Cgperf__V1__Container message = CGPERF__V1__CONTAINER__INIT;
	union history_sample_buffer start = { .sample = { SECOND, 0, { SECOND } } };
	union history_sample_buffer end = {
		.sample = { 2 * SECOND, c->gaps, { 2 * SECOND, c->cpu_ns, c->user_ns } }
	};
	struct derive_window window = { &start.sample, &end.sample, c->count_error };
	struct deriver deriver;

	for (size_t i = 0; i < events.n; i++) {
		start.sample.counts[i] =
			c->fresh ? (struct counter_reading){} : (struct counter_reading)FULL(1000);
		end.sample.counts[i] = start.sample.counts[i];
		counter_reading_add(&end.sample.counts[i], c->advances[i]);
	}
	deriver_init(&deriver, &events, &info);
	derive_counters(&deriver, &window, &arena, &message);

	assert_int_equal(TAKE(message.n_counters, 0), events.n);
	expect_json(c->what, ratios ? &message.base : &message.counters[0]->base, c->want);
}

static void test_counters(void **state)
{
	static const struct counters_case cases[] = {
		{ "spelt as configured",
		  "CYCLES:u",
		  { FULL(5) },
		  "{'event':'CYCLES:u','total':1005,'delta':5,'coverage':1.0,'role':'CYCLES'}" },
		{ "multiplexed",
		  "cycles",
		  { { 2000, 1000, 250 } },
		  "{'event':'cycles','total':3000,'delta':2000,'coverage':0.25,'role':'CYCLES'}" },
		{ "idle",
		  "cycles",
		  {},
		  "{'event':'cycles','total':1000,'delta':0,'coverage':1.0,'role':'CYCLES'}" },
		{ "not counted",
		  "cycles",
		  { { 0, SECOND, 0 } },
		  "{'event':'cycles','total':1000,'missing':'NOT_COUNTED','role':'CYCLES'}" },
		{ "never counted",
		  "cycles",
		  { { 0, SECOND, 0 } },
		  "{'event':'cycles','missing':'NOT_COUNTED','role':'CYCLES'}",
		  .fresh = true },
		{ "no PMU",
		  "cycles",
		  {},
		  "{'event':'cycles','missing':'NOT_SUPPORTED','role':'CYCLES'}",
		  .first_state.error = -ENOENT },
		{ "not permitted",
		  "cycles",
		  {},
		  "{'event':'cycles','missing':'NO_PERMISSION','role':'CYCLES'}",
		  .first_state.error = -EACCES },
		{ "no controller",
		  "cycles",
		  {},
		  "{'event':'cycles','missing':'NO_CONTROLLER','role':'CYCLES'}",
		  .count_error = -ENOENT },
		{ "over budget",
		  "cycles",
		  {},
		  "{'event':'cycles','missing':'NO_DESCRIPTORS','role':'CYCLES'}",
		  .count_error = -EMFILE },
		{ "map full",
		  "cycles",
		  {},
		  "{'event':'cycles','missing':'NO_ROOM','role':'CYCLES'}",
		  .count_error = -ENOSPC },
		{ "a starved PMU",
		  "instructions,cycles",
		  { FULL(400), FULL(900) },
		  "{'event':'instructions','total':1400,'delta':400,'coverage':1.0,'implausible':true,'role':'INSTRUCTIONS'}",
		  .cpu_ns = SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_counters(&cases[i], false);
}

static void test_incomplete_counts_are_partial(void **state)
{
	struct counters_case cases[] = {
		{ "a CPU failed", .gaps = 1 },
		{ "isolated CPUs", .omits_cpus = true },
		{ "one kind of core", .first_state.partial = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cases[i].events = "cycles";
		cases[i].want =
			"{'event':'cycles','total':1000,'delta':0,'coverage':1.0,'partial':true,'role':'CYCLES'}";
		check_counters(&cases[i], false);
	}
}

static void test_ratios(void **state)
{
	static const struct counters_case cases[] = {
		{ "all",
		  RATIO_EVENTS,
		  { FULL(1200000), FULL(1000000), FULL(20000), FULL(5000) },
		  "{'cpi':1.2,'cache_mpki':5.0,'cache_miss_ratio':0.25}",
		  .cpu_ns = SECOND },
		{ "idle", RATIO_EVENTS, {}, ALL_MISSING("IDLE") },
		{ "not in perf_event",
		  RATIO_EVENTS,
		  {},
		  ALL_MISSING("NO_CGROUP"),
		  .count_error = -ENXIO },
		{ "one group starved",
		  RATIO_EVENTS,
		  { { 0, SECOND, 0 }, { 0, SECOND, 0 }, FULL(10), FULL(0) },
		  "{'cache_miss_ratio':0.0,'cpi_missing':'NOT_COUNTED',"
		  "'cache_mpki_missing':'NOT_COUNTED'}" },
		{ "software only",
		  "cpu-clock,task-clock",
		  { FULL(5), FULL(5) },
		  ALL_MISSING("NOT_CONFIGURED") },
		{ "unlike modifiers",
		  "cycles,instructions:u",
		  { FULL(SECOND), FULL(SECOND) },
		  ALL_MISSING("NOT_CONFIGURED") },
		{ "no cycles on this CPU",
		  "cycles,instructions",
		  { {}, FULL(SECOND) },
		  "{'cpi_missing':'NOT_SUPPORTED'" NO_CACHE,
		  .first_state.error = -EOPNOTSUPP },
		{ "400 instructions in a second",
		  "cycles,instructions",
		  { FULL(800), FULL(400) },
		  "{'cpi_missing':'IMPLAUSIBLE'" NO_CACHE,
		  .cpu_ns = SECOND },
		{ "400 in a moment",
		  "cycles,instructions",
		  { FULL(800), FULL(400) },
		  "{'cpi':2.0" NO_CACHE,
		  .cpu_ns = 1000 },
		{ "400 outside a busy kernel",
		  "cycles:u,instructions:u",
		  { FULL(800), FULL(400) },
		  "{'cpi':2.0" NO_CACHE,
		  .cpu_ns = SECOND },
		{ "400 in a second of user time",
		  "cycles:u,instructions:u",
		  { FULL(800), FULL(400) },
		  "{'cpi_missing':'IMPLAUSIBLE'" NO_CACHE,
		  .cpu_ns = SECOND,
		  .user_ns = SECOND },
		{ "instructions without cycles",
		  "cycles,instructions",
		  { FULL(0), FULL(SECOND) },
		  "{'cpi_missing':'IMPLAUSIBLE'" NO_CACHE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_counters(&cases[i], true);
}

static void test_cpus(void **state)
{
	static const struct {
		struct history_cpu_time start, end;
		const char *want;
	} cases[] = {
		{ { SECOND, SECOND }, { 3 * SECOND, 4 * SECOND }, "{'cpus':1.5}" },
		{ { SECOND, 5 }, { 2 * SECOND, 5 }, "{'cpus':0.0}" },
		{ { SECOND, 5 }, { 2 * SECOND, 4 }, "{'cpus':0.0}" },
		{ { SECOND, 5 }, { SECOND, 6 }, "{'cpus_missing':'NOT_COUNTED'}" },
		{ {}, { SECOND, 5 }, "{'cpus_missing':'NOT_COUNTED'}" },
		{ { SECOND, 5 }, {}, "{'cpus_missing':'REMOVED'}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct history_sample start = { .cpu = cases[i].start },
				      end = { .cpu = cases[i].end };
		Cgperf__V1__Container message = CGPERF__V1__CONTAINER__INIT;

		derive_cpus(&(struct derive_window){ &start, &end, .cpu_error = -ENODEV },
			    &message);
		expect_json(textf("case %zu", i).text, &message.base, cases[i].want);
	}
}

static void test_usage_has_a_value_or_a_reason(void **state)
{
	static const struct {
		int16_t tasks_error, limit_error;
		uint64_t limit;
		const char *want;
	} cases[] = {
		{ 0, 0, 9, "{'tasks':0,'tasks_limit':9}" },
		{ 0, 0, USAGE_UNLIMITED, "{'missing':{'tasks_limit':'UNLIMITED'},'tasks':0}" },
		{ 0, -EOPNOTSUPP, 9, "{'missing':{'tasks_limit':'NOT_SUPPORTED'},'tasks':0}" },
		{ -ENOENT, -ENOENT, 9, "{'missing':{'tasks':'NO_CONTROLLER'}}" },
		{ -EINVAL, -ENODEV, 9,
		  "{'missing':{'tasks':'READ_FAILED','tasks_limit':'REMOVED'}}" },
	};
	CLEANUP(arena_done) struct arena arena = {};
	usage_fields fields = usage_group_fields(USAGE_GROUP_TASKS);
	int limit = __builtin_ctzll(fields & ~BIT(USAGE_TASKS));
	struct deriver deriver;

	deriver_init(&deriver, &(struct event_list){}, &(struct engine_info){});
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		Cgperf__V1__Container message = CGPERF__V1__CONTAINER__INIT;
		struct usage usage = { .errors[USAGE_TASKS] = cases[i].tasks_error };

		usage.errors[limit] = cases[i].limit_error;
		usage.values[limit] = cases[i].limit;
		derive_usage(&deriver, &usage, fields, &arena, &message);
		expect_json(textf("case %zu", i).text, &message.usage->base, cases[i].want);
	}
}

static void test_the_usage_table_and_the_schema_agree(void **state)
{
	const ProtobufCMessageDescriptor *schema = &cgperf__v1__usage__descriptor;
	CLEANUP(strv_done) struct strv rows = {};

	for (int i = 0; usage_field_name(i); i++)
		strv_add(&rows, usage_field_name(i));
	strv_add(&rows, "missing");
	strv_add(&rows, "inherited");
	strv_add(&rows, "growth");
	for (size_t i = 0; i < schema->n_fields; i++)
		expect(strv_contains(&rows, schema->fields[i].name), "%s has no row",
		       schema->fields[i].name);
	assert_int_equal(rows.n, schema->n_fields);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_counters),
		cmocka_unit_test(test_incomplete_counts_are_partial),
		cmocka_unit_test(test_ratios),
		cmocka_unit_test(test_cpus),
		cmocka_unit_test(test_usage_has_a_value_or_a_reason),
		cmocka_unit_test(test_the_usage_table_and_the_schema_agree),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
