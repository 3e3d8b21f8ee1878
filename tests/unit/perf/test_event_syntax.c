/* SPDX-License-Identifier: MIT */
/* Lists of events in perf's syntax. tests/system/test_events.py compares more with perf itself. */
#include "tests/unit/support.h"

#define EVENTS CLEANUP(event_list_done) struct event_list

static void add_files(const char *folder, const char *files)
{
	CLEANUP(strv_done) struct strv words = split(files, " ");

	for (size_t i = 0; i + 1 < words.n; i += 2)
		write_file(textf("sys/%s/%s", folder, words.items[i]).text,
			   textf("%s\n", words.items[i + 1]).text);
}

static void add_pmu(const char *name, const char *files)
{
	add_files(textf("bus/event_source/devices/%s", name).text, files);
}

static void add_machine(void)
{
	add_pmu("cpu", "type 4 format/event config:0-7,32-35 format/umask config:8-15 "
		       "format/inv config:23 format/ldlat config1:0-15 format/far config3:0 "
		       "events/mem-loads event=0xcd,umask=0x1,ldlat=3 events/mem-loads.scale 2");
	add_pmu("msr", "type 10 format/event config:0-63 events/smi event=0x04");
	add_pmu("uncore_imc", "type 11 cpumask 0 format/event config:0-7 events/cas event=4");
	add_files("kernel/tracing/events",
		  "sched/enable 0 sched/exec/id 7 sched/exit/id 8 sched/fork/id 9");
}

/* Gives each event as NAME=TYPE:CONFIG[+CONFIG1], and a letter for all that it leaves out. */
static struct text describe(const char *list)
{
	EVENTS events = events_of(list);
	struct text text = {};

	for (size_t i = 0; i < events.n; i++) {
		const struct event_encoding *e = &events.items[i].encoding;
		struct text word =
			textf("%s=%u:%jx", events.items[i].name, e->type, (uintmax_t)e->config[0]);

		if (e->config[1])
			word = textf("%s+%jx", word.text, (uintmax_t)e->config[1]);
		for (int bit = 0; bit < 6; bit++)
			if (e->excludes & ~EVENT_EXCLUDE_HYPERVISOR & BIT(bit))
				word = textf("%s-%c", word.text, "ukhHGI"[bit]);
		text_add(&text,
			 e->foreign ? textf("%s=foreign", events.items[i].name).text : word.text);
	}
	return text;
}

static void test_spellings(void **state)
{
	static const char *const cases[][2] = {
		{ "cycles:uk cycles:H cycles:Gu,cs:I",
		  "cycles:uk=0:0 cycles:H=0:0-G cycles:Gu=0:0-k-H cs:I=1:3-I" },
		{ "cpu/event=0x1d6,umask=010,inv/u,cs",
		  "cpu/event=0x1d6,umask=010,inv/u=4:100800ad6-k cs=1:3" },
		{ "CPU/Event=60, period=2000003,name=Mine/", "Mine=4:3c" },
		{ "cpu/config=0x12,config1=4,name='a,b=c'/:k", "a,b=c=4:12+4-u" },
		{ "MEM-LOADS:u cpu/mem-loads,ldlat=4/",
		  "MEM-LOADS:u=4:1cd+3-k cpu/mem-loads,ldlat=4/=4:1cd+4" },
		{ "cpu/r1a8/ R0x1a8:u rc0/inv/",
		  "cpu/r1a8/=4:1a8 R0x1a8:u=4:1a8-k rc0/inv/=4:8000c0" },
		{ "cpu/cycles/k cpu/llc-misses/", "cpu/cycles/k=0:0-u cpu/llc-misses/=3:10002" },
		{ "msr/smi/ msr/event=SMI/ smi smi//",
		  "msr/smi/=10:4 msr/event=SMI/=10:4 smi=10:4 smi//=10:4" },
		{ "l1d-miss-stores bpu-speculative-read",
		  "l1d-miss-stores=3:10100 bpu-speculative-read=3:205" },
		{ "dummy alignment-faults", "dummy=1:9 alignment-faults=1:7" },
		{ "sched:fork sched:ex*:k",
		  "sched:fork=2:9 sched:exec:k=2:7-u sched:exit:k=2:8-u" },
		{ "g{cs:k, faults,cpu/inv/}:u,cs",
		  "cs:ku=1:3 faults:u=1:2-k cpu/inv/u=4:800000-k cs=1:3" },
		{ "cpu_atom/event=1/ armv8_pmuv3_0/ll_cache_rd/",
		  "cpu_atom/event=1/=foreign armv8_pmuv3_0/ll_cache_rd/=foreign" },
	};

	add_machine();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_text(cases[i][0], describe(cases[i][0]).text, cases[i][1]);
}

static void test_a_machine_without_a_pmu_takes_its_events_as_missing(void **state)
{
	expect_text("no PMU", describe("cpu/event=0x3c,umask=0/u cpu/instructions/").text,
		    "cpu/event=0x3c,umask=0/u=foreign cpu/instructions/=0:1");
}

static void expect_refusal(const char *list, const char *remedy)
{
	CLEANUP(strv_done) struct strv lists = split(list, "\n");
	struct event_list events;
	struct problem why;

	expect_int(list, event_list_init_at(".", &lists, &why, &events), -EINVAL);
	expect_contains(why.text, remedy);
}

static void test_refusals_say_what_to_write(void **state)
{
	static const char *const cases[][2] = {
		{ "cycles:pp", "remove the modifier p: it is for sampling" },
		{ "{cycles,cs}:D", "remove the modifier D" },
		{ "cpu/event=1/x", "x is no modifier; use u, k" },
		{ "cpu/event=1/h", "add :u or :k" },
		{ "cpu/event=1,cs", "end the terms with a slash" },
		{ "cpu/evnt=1/", "no evnt; it has event, far, inv, ldlat, umask, mem-loads." },
		{ "cpu/umask=0x100/", "0x100 is too large for umask" },
		{ "cpu/umask=3c/", "give umask a number" },
		{ "cpu/umask=-1/", "give umask a number" },
		{ "cpu/config=0x10000000000000000/", "give config a number" },
		{ "cpu/far/", "remove far" },
		{ "cs/umask=1/", "remove umask" },
		{ "cpu/event=1,freq=99/", "remove freq" },
		{ "cs/name=/", "a name has 1 to 63" },
		{ "cs/name=\033[m/", "a name has 1 to 63" },
		{ "cs/name=" ID "/", "a name has 1 to 63" },
		{ "mrs/smi/", "the PMUs here are cpu, msr, uncore_imc" },
		{ "uncore_imc/event=4/", "whole socket" },
		{ "cas", "whole socket" },
		{ "mem-loads.scale", "cannot encode" },
		{ "sched:enable", "cannot encode" },
		{ "sched:z*", "cannot encode" },
		{ "some_event.of_perf", "perf list --details" },
		{ "user_time", "usage.cpu_user_ns" },
		{ "mem:0x1000/8:w", "single process" },
		{ "{cs", "write a group as" },
		{ "cs}", "write a group as" },
		{ "{}", "write a group as" },
		{ "{cs,{faults}}", "write a group as" },
	};

	expect_refusal("sched:fork", "needs tracefs");
	add_machine();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(cases[i][0], cases[i][1]);
}

static void test_braces_make_groups_of_hardware_events(void **state)
{
	static const char *const cases[][2] = {
		{ "{branches,cycles,instructions},ref-cycles", "aaab" },
		{ "instructions,{branches,cycles}", "abb" },
		{ "{cs,cycles,msr/smi/,branches},faults,sched:fork", "abcbad" },
	};

	add_machine();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EVENTS events = events_of(cases[i][0]);

		for (size_t a = 0; a < events.n; a++)
			for (size_t b = 0; b < a; b++)
				expect_int(cases[i][0],
					   events.items[a].group == events.items[b].group,
					   cases[i][1][a] == cases[i][1][b]);
	}
}

static void test_a_name_gives_only_the_roles_that_depend_on_the_cpu(void **state)
{
	add_machine();
	EVENTS events = events_of("cs/name=cycles/,cpu/instructions/,r1/name=cache-misses/,"
				  "cpu/event=2,name=memory-stalls/,cycles/name=mine/");
	char roles[MAX_EVENTS + 1] = {};

	for (size_t i = 0; i < events.n; i++)
		roles[i] = "-CIRMS"[events.items[i].role];
	assert_string_equal(roles, "-IMSC");
	assert_int_equal(events.misses_per_instruction.dividend, 2);
}

static void test_an_event_of_one_kind_of_core_counts_only_there(void **state)
{
	struct perf_event_attr attr;
	struct cpu_pmus pmus;

	add_pmu("cpu_core", "type 4 cpus 0-1");
	add_pmu("cpu_atom", "type 10 cpus 2-3");
	cpu_pmus_read("." CPU_PMUS_FOLDER, &pmus);
	EVENTS events = events_of("cpu_atom/instructions/");

	assert_int_equal(events.items[0].role, EVENT_ROLE_NONE);
	assert_int_equal(event_attr(&events.items[0], &pmus, 0, true, &attr), -EOPNOTSUPP);
	assert_ok(event_attr(&events.items[0], &pmus, 2, true, &attr));
	assert_int_equal(attr.config, 10 * BIT(32) + PERF_COUNT_HW_INSTRUCTIONS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_spellings),
		scratch_test(test_a_machine_without_a_pmu_takes_its_events_as_missing),
		scratch_test(test_refusals_say_what_to_write),
		scratch_test(test_braces_make_groups_of_hardware_events),
		scratch_test(test_a_name_gives_only_the_roles_that_depend_on_the_cpu),
		scratch_test(test_an_event_of_one_kind_of_core_counts_only_there),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
