/* SPDX-License-Identifier: MIT */
/* Encoding events' names, and their groups, ratios and roles. */
#include "tests/unit/support.h"

static const struct cpu_pmus uniform = { .any = true };

static struct perf_event_attr attr_of(const char *name)
{
	CLEANUP(event_list_done) struct event_list events = events_of(name);
	struct perf_event_attr attr;

	expect_int(name, event_attr(&events.items[0], &uniform, 0, false, &attr), 0);
	return attr;
}

static void test_generic_names_count_kernel_and_guests_unpinned(void **state)
{
	static const struct {
		const char *name;
		uint32_t type;
		uint64_t config;
	} cases[] = {
		{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
		{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
		{ "cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
		{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
		{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
		{ "perf::CYCLES", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
		{ "context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
		{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
		{ "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
		{ "LLC-load-misses", PERF_TYPE_HW_CACHE,
		  PERF_COUNT_HW_CACHE_LL | PERF_COUNT_HW_CACHE_RESULT_MISS << 16 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct perf_event_attr attr = attr_of(cases[i].name);

		expect_int(cases[i].name, attr.type, cases[i].type);
		expect_int(cases[i].name, (int64_t)attr.config, (int64_t)cases[i].config);
		expect(!attr.exclude_user && !attr.exclude_kernel && !attr.exclude_guest &&
			       !attr.exclude_host && !attr.pinned && !attr.sample_period,
		       "%s does not simply count everything", cases[i].name);
	}
}

static void test_modifiers(void **state)
{
	static const struct {
		const char *name, *excluded;
	} cases[] = {
		{ "cycles:u", "kernel" }, { "cycles:k", "user" },
		{ "cycles:u:k", "" },	  { "cycles:mh", "guest" },
		{ "cycles:mg", "host" },  { "page-faults:u", "kernel" },
		{ "cycles:mg:mh", "" },	  { "cycles:u:mh", "kernel guest" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct perf_event_attr attr = attr_of(cases[i].name);
		const char *const words[] = { attr.exclude_user ? "user" : NULL,
					      attr.exclude_kernel ? "kernel" : NULL,
					      attr.exclude_host ? "host" : NULL,
					      attr.exclude_guest ? "guest" : NULL };
		struct text excluded = {};

		for (size_t j = 0; j < ARRAY_SIZE(words); j++)
			if (words[j])
				text_add(&excluded, words[j]);
		expect_text(cases[i].name, excluded.text, cases[i].excluded);
	}
}

static void test_names_of_a_cpu_model(void **state)
{
#if defined(__x86_64__) || defined(__i386__)
	struct event_encoding intel, amd;
	struct problem why;

	assert_ok(event_encode("skl::INST_RETIRED:ANY_P", &why, &intel));
	assert_int_equal(intel.type, PERF_TYPE_RAW);
	assert_int_equal(intel.config[0] & 0xffff, 0x00c0);
	assert_int_equal(intel.excludes & ~EVENT_EXCLUDE_HYPERVISOR, 0);

	assert_ok(event_encode("amd64_fam17h_zen2::RETIRED_INSTRUCTIONS", &why, &amd));
	assert_true(intel.foreign || amd.foreign);
#else
	print_message("libpfm4 knows Skylake only on x86\n");
	skip();
#endif
}

static void test_refusals_name_the_event_and_the_cause(void **state)
{
	static const struct {
		const char *name, *cause;
	} cases[] = {
		{ "cylces", "generic name" },
		{ "cycles:x", "cannot encode" },
		{ "nopmu::cycles", "cannot encode" },
		{ "skl::INST_RETIRED:ANY_Q", "cannot encode" },
		{ "cycles:period=1000", "sampling" },
		{ "cycles:u:FREQ=99", "sampling" },
		{ "cycles.period=1000", "sampling" },
		{ "skl::INST_RETIRED:ANY_P:precise=2", "sampling" },
		{ "cycles:pinned", "remove" },
		{ "cycles:excl", "remove" },
		{ "cycles:cpu=1", "setting cpus" },
		{ "cycles:u=0:k=0", "count nothing" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct event_encoding encoding;
		struct problem why;

		expect_int(cases[i].name, event_encode(cases[i].name, &why, &encoding), -EINVAL);
		expect_contains(why.text, cases[i].name);
		expect_contains(why.text, cases[i].cause);
	}
}

static void test_groups_and_ratios(void **state)
{
	static const struct {
		const char *names;
		const char *groups; /* a letter for each event */
		struct event_ratio ratios[3];
	} cases[] = {
		{ GENERIC_EVENTS, "aabbcc", { { 0, 1 }, { 3, 1 }, { 3, 2 } } },
		{ "page-faults,instructions,branches,cpu-cycles,cpu-clock",
		  "abcba",
		  { { 3, 1 }, { -1, -1 }, { -1, -1 } } },
		{ "cycles:u,instructions:u", "aa", { { 0, 1 }, { -1, -1 }, { -1, -1 } } },
		{ "cycles:u,instructions", "ab", { { -1, -1 }, { -1, -1 }, { -1, -1 } } },
		{ "cycles:mh,instructions", "ab", { { -1, -1 }, { -1, -1 }, { -1, -1 } } },
		{ "cycles:k,instructions:u,cycles:u,cache-misses",
		  "abbc",
		  { { 2, 1 }, { -1, -1 }, { -1, -1 } } },
		{ "ref-cycles,instructions", "ab", { { -1, -1 }, { -1, -1 }, { -1, -1 } } },
		/* These two have the numbers of cycles and instructions, but another type. */
		{ "cpu-clock,task-clock", "aa", { { -1, -1 }, { -1, -1 }, { -1, -1 } } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(event_list_done) struct event_list events = events_of(cases[i].names);
		const struct event_ratio ratios[] = { events.cpi, events.misses_per_instruction,
						      events.miss_ratio };

		expect(memcmp(ratios, cases[i].ratios, sizeof(ratios)) == 0, "ratios of %s",
		       cases[i].names);
		for (size_t a = 0; a < events.n; a++)
			for (size_t b = 0; b < a; b++)
				expect_int(cases[i].names,
					   events.items[a].group == events.items[b].group,
					   cases[i].groups[a] == cases[i].groups[b]);
	}
}

static void test_roles_follow_the_encoding(void **state)
{
	/* The second text has a letter for each event: Cycles, Instructions, References, Misses. */
	static const char *const cases[][2] = {
		{ GENERIC_EVENTS, "CIRM--" },
		{ "instructions:u,cycles:u", "IC" },
		{ "cpu-cycles,perf::PERF_COUNT_HW_INSTRUCTIONS", "CI" },
		{ "CACHE-MISSES,Cache-References", "MR" },
		{ "cycles.u,instructions:U", "CI" },
		{ "ref-cycles,cpu-clock,task-clock,LLC-load-misses,L1-dcache-loads", "-----" },

		/* An event without a partner keeps its role. */
		{ "cycles:u", "C" },
		{ "instructions:k", "I" },
		{ "cache-references", "R" },
		{ "CACHE-MISSES,cycles", "MC" },

		/* Two that count different levels never both have a role. */
		{ "cycles:u,instructions", "-I" },
		{ "cycles,instructions:u", "C-" },
		{ "cycles:k,instructions:u", "C-" },
		{ "cycles:mh,instructions", "-I" },
		{ "cache-references:u,cache-misses", "-M" },
		{ "cache-references,cache-misses:u", "-M" },

		/* The misses suit the instructions, and the references suit the misses. */
		{ "cycles,instructions,cache-misses,cache-misses:k,cache-references:k", "CIM--" },
		{ "cycles:u,instructions:u,cache-misses:u,cache-references", "CIM-" },
		{ "instructions:u,cache-misses,cache-references,cache-misses:u,cache-references:u",
		  "I--MR" },
		{ "instructions:u,cache-misses:k,cache-misses,cache-references", "I-MR" },

		/* Among duplicates a pair wins, then an event without modifiers, then the first. */
		{ "cycles,cycles:u,instructions:u", "-CI" },
		{ "cycles:u,instructions:u,cycles,instructions", "--CI" },
		{ "cycles:k,cycles:u,instructions:u,instructions:k", "C--I" },
		{ "cycles:u,cycles,cycles:k", "-C-" },
		{ "cycles,cpu-cycles,instructions,INSTRUCTIONS", "C-I-" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(event_list_done) struct event_list events = events_of(cases[i][0]);
		char roles[MAX_EVENTS + 1] = {};

		for (size_t j = 0; j < events.n; j++)
			roles[j] = "-CIRM"[events.items[j].role];
		expect_text(cases[i][0], roles, cases[i][1]);
		if (events.cpi.dividend >= 0)
			expect(roles[events.cpi.dividend] == 'C' &&
				       roles[events.cpi.divisor] == 'I',
			       "the CPI of %s comes from other events", cases[i][0]);
	}
}

static void test_a_ratio_needs_no_roles(void **state)
{
	CLEANUP(event_list_done)
	struct event_list events =
		events_of("instructions,cache-misses,cache-misses:k,cache-references:k");

	assert_int_equal(events.misses_per_instruction.dividend, 1);
	assert_int_equal(events.miss_ratio.dividend, 2);
	assert_int_equal(events.miss_ratio.divisor, 3);
}

static void add_pmu(const char *folder, int type, const char *list, const char *cpus)
{
	write_file(textf("%s/type", folder).text, textf("%d\n", type).text);
	if (list)
		write_file(textf("%s/%s", folder, list).text, cpus);
}

static void test_only_cores_have_core_pmus(void **state)
{
	struct cpu_pmus pmus;

	cpu_pmus_read("sys", &pmus);
	assert_false(pmus.any);

	add_pmu("sys/software", 1, NULL, NULL);
	add_pmu("sys/uncore_imc", 14, "cpumask", "0\n");
	cpu_pmus_read("sys", &pmus);
	assert_false(pmus.any);

	add_pmu("sys/cpu", 4, NULL, NULL);
	cpu_pmus_read("sys", &pmus);
	assert_true(pmus.any);
	assert_in_range(pmus.n, 0, 1);
}

static void test_each_kind_of_core_uses_its_own_pmu(void **state)
{
	static const struct {
		const char *what, *machine;
		struct event_encoding encoding;
		int cpu;
		int type; /* or an error */
		uint64_t config;
	} cases[] = {
		{ "generic, big", "x86", { PERF_TYPE_HARDWARE, { 1 } }, 3, 0, 4 * BIT(32) + 1 },
		{ "generic, small", "x86", { PERF_TYPE_HARDWARE, { 1 } }, 4, 0, 10 * BIT(32) + 1 },
		{ "cache, small", "x86", { PERF_TYPE_HW_CACHE, { 2 } }, 7, 3, 10 * BIT(32) + 2 },
		{ "software", "x86", { PERF_TYPE_SOFTWARE, { 2 } }, 7, 1, 2 },
		{ "big's code, big", "x86", { PERF_TYPE_RAW, { 0xc0 } }, 0, 4, 0xc0 },
		{ "big's code, small", "x86", { PERF_TYPE_RAW, { 0xc0 } }, 4, -EOPNOTSUPP },
		{ "small's code, small", "x86", { 10, { 0xc0 } }, 4, 10, 0xc0 },
		{ "small's code, big", "x86", { 10, { 0xc0 } }, 0, -EOPNOTSUPP },
		{ "foreign code",
		  "x86",
		  { PERF_TYPE_RAW, { 0xc0 }, .foreign = true },
		  0,
		  -EOPNOTSUPP },
		{ "first kind's code", "arm", { PERF_TYPE_RAW, { 8 } }, 1, 8, 8 },
		{ "on the second kind", "arm", { PERF_TYPE_RAW, { 8 } }, 2, -EOPNOTSUPP },
	};

	add_pmu("x86/cpu_core", 4, "cpus", "0-3\n");
	add_pmu("x86/cpu_atom", 10, "cpus", "4-7\n");
	add_pmu("arm/armv8_cortex_a53", 8, "cpus", "0-1\n");
	add_pmu("arm/armv8_cortex_a72", 9, "cpus", "2-3\n");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct counted_event event = { .encoding = cases[i].encoding };
		struct perf_event_attr attr = {};
		struct cpu_pmus pmus;

		cpu_pmus_read(cases[i].machine, &pmus);
		assert_int_equal(pmus.n, 2);
		expect_int(cases[i].what,
			   event_attr(&event, &pmus, cases[i].cpu, true, &attr) ?: (int)attr.type,
			   cases[i].type);
		expect_int(cases[i].what, (int64_t)attr.config, (int64_t)cases[i].config);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_generic_names_count_kernel_and_guests_unpinned),
		scratch_test(test_modifiers),
		scratch_test(test_names_of_a_cpu_model),
		scratch_test(test_refusals_name_the_event_and_the_cause),
		scratch_test(test_groups_and_ratios),
		scratch_test(test_roles_follow_the_encoding),
		cmocka_unit_test(test_a_ratio_needs_no_roles),
		scratch_test(test_only_cores_have_core_pmus),
		scratch_test(test_each_kind_of_core_uses_its_own_pmu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
