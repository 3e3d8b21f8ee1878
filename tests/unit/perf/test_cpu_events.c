/* SPDX-License-Identifier: MIT */
/* The default events of each model of CPU, against the encodings that libpfm4 has for them. */
#include "tests/unit/support.h"

enum {
	REFERENCES = 2,
	MISSES = 3,
	STALLS = 6
};

#define EVENTS CLEANUP(event_list_done) struct event_list
#define INTEL "GenuineIntel"
#define AMD "AuthenticAMD"

#define SKYLAKE_STALLS "skx::CYCLE_ACTIVITY:STALLS_L3_MISS"
#define ICE_LAKE_STALLS "icx::CYCLE_ACTIVITY:STALLS_L3_MISS"
#define RAPIDS_STALLS "spr::MEMORY_ACTIVITY:STALLS_L3_MISS"
#define ZEN_2_MISSES \
	"amd64_fam17h_zen2::DATA_CACHE_REFILLS_FROM_SYSTEM:LS_MABRESP_LCL_DRAM:LS_MABRESP_RMT_DRAM"
#define ZEN_2_REFERENCES ZEN_2_MISSES ":LS_MABRESP_LCL_CACHE:LS_MABRESP_RMT_CACHE"
#define ZEN_3_MISSES "amd64_fam19h_zen3::ANY_DATA_CACHE_FILLS_FROM_SYSTEM:MEM_IO_LCL:MEM_IO_RMT"
#define ZEN_3_REFERENCES ZEN_3_MISSES ":INT_CACHE:EXT_CACHE_LCL:EXT_CACHE_RMT"
#define ZEN_4_MISSES "amd64_fam19h_zen4::ANY_DATA_CACHE_FILLS_FROM_SYSTEM:DRAM_IO_NEAR:DRAM_IO_FAR"
#define ZEN_4_REFERENCES ZEN_4_MISSES ":LOCAL_CCX:NEAR_CACHE_NEAR_FAR:FAR_CACHE_NEAR_FAR"
#define ZEN_4_STALLS "amd64_fam19h_zen4::CYCLES_NO_RETIRE:NOT_COMPLETE_MISSING_LOAD"
#define GENERIC "cache-references", "cache-misses"

/* libpfm4 has the tables of only the architecture that it was built for. */
#if defined(__x86_64__) || defined(__i386__)
#define ON_X86 true
#else
#define ON_X86 false
#endif

static void set_x86(const char *vendor, int family, int model)
{
	write_file("proc/cpuinfo",
		   textf("processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\n"
			 "model name\t: Some CPU\n",
			 vendor, family, model)
			   .text);
}

static void set_arm(int implementer, int part, const char *aliases)
{
	CLEANUP(strv_done) struct strv names = split(aliases, " ");
	const char *pmu = "." CPU_PMUS_FOLDER "/armv8_pmuv3_0";

	make_folder("sys");
	remove_tree("sys");
	write_file("proc/cpuinfo",
		   textf("CPU implementer\t: %#x\nCPU part\t: %#x\n", implementer, part).text);
	write_file(textf("%s/type", pmu).text, "8\n");
	write_file(textf("%s/cpus", pmu).text, "0-3\n");
	for (size_t i = 0; i < names.n; i++)
		write_file(textf("%s/events/%s", pmu, names.items[i]).text, "event=0x1\n");
}

/* With no name, the list must end before this index. */
static void expect_event(const struct event_list *events, size_t index, const char *name)
{
	const struct event_encoding *got = &events->items[index].encoding;
	struct event_encoding want;
	struct problem why;

	expect_int(name ?: "none", index < events->n, name != NULL);
	if (!name)
		return;
	expect(event_encode(name, &why, &want) == 0, "%s", why.text);
	expect_int(name, got->type, want.type);
	expect_int(name, (int64_t)got->config[0], (int64_t)want.config[0]);
	assert_false(got->foreign);
	assert_non_null(events->items[index].meaning);
}

/* Whatever the events are, they have the same names, roles, ratios and groups. */
static void expect_defaults(const char *family, const char *references, const char *misses,
			    const char *stalls)
{
	EVENTS events = events_of(DEFAULT_EVENTS);
	EVENTS generic = events_of(GENERIC_EVENTS);

	expect_text("family", events.cpu.name, family);
	expect_event(&events, REFERENCES, references);
	expect_event(&events, MISSES, misses);
	expect_event(&events, STALLS, stalls);

	for (size_t i = 0; i < generic.n; i++) {
		assert_string_equal(events.items[i].name, generic.items[i].name);
		assert_int_equal(events.items[i].role, generic.items[i].role);
		assert_int_equal(events.items[i].group, generic.items[i].group);
	}
	assert_int_equal(events.misses_per_instruction.dividend, MISSES);
	assert_int_equal(events.miss_ratio.divisor, REFERENCES);
	assert_int_equal(event_is_generic_cache(&events, &events.items[MISSES]),
			 streq(misses, "cache-misses") && !skip_prefix(family ?: "", "Intel"));
	if (stalls) {
		assert_string_equal(events.items[STALLS].name, "memory-stalls");
		assert_int_equal(events.items[STALLS].role, EVENT_ROLE_MEMORY_STALLS);
	}
}

static void test_x86_models(void **state)
{
	/* libpfm4 4.13 has no Emerald or Granite Rapids and no Zen 5, which keep the older codes.
	 */
	static const struct {
		const char *vendor;
		int family, models[4];
		const char *name, *references, *misses, *stalls;
	} cases[] = {
		{ INTEL, 6, { 0x55 }, "Intel Skylake-SP or Cascade Lake", GENERIC, SKYLAKE_STALLS },
		{ INTEL, 6, { 0x6a, 0x6c }, "Intel Ice Lake-SP", GENERIC, ICE_LAKE_STALLS },
		{ INTEL, 6, { 0x8f }, "Intel Sapphire Rapids", GENERIC, RAPIDS_STALLS },
		{ INTEL, 6, { 0xcf }, "Intel Emerald Rapids", GENERIC, RAPIDS_STALLS },
		{ INTEL, 6, { 0xad, 0xae }, "Intel Granite Rapids", GENERIC, RAPIDS_STALLS },
		{ AMD, 0x17, { 0x30, 0x71, 0xa0 }, "AMD Zen 2", ZEN_2_REFERENCES, ZEN_2_MISSES },
		{ AMD,
		  0x19,
		  { 0x01, 0x21, 0x44, 0x5f },
		  "AMD Zen 3",
		  ZEN_3_REFERENCES,
		  ZEN_3_MISSES },
		{ AMD,
		  0x19,
		  { 0x11, 0x61, 0xa0 },
		  "AMD Zen 4",
		  ZEN_4_REFERENCES,
		  ZEN_4_MISSES,
		  ZEN_4_STALLS },
		{ AMD,
		  0x1a,
		  { 0x02, 0x11, 0x44, 0x70 },
		  "AMD Zen 5",
		  ZEN_4_REFERENCES,
		  ZEN_4_MISSES,
		  ZEN_4_STALLS },

		{ INTEL, 6, { 0x4f, 0xaf, 0x5, 0x155 }, NULL, GENERIC },
		{ INTEL, 0x13, { 0x55 }, NULL, GENERIC },
		{ AMD, 0x17, { 0x01, 0x2f }, NULL, GENERIC },
		{ AMD, 0x1a, { 0x30, 0x50, 0x80 }, NULL, GENERIC },
		{ AMD, 6, { 0x55 }, NULL, GENERIC },
		{ "HygonGenuine", 0x19, { 0x11 }, NULL, GENERIC },
	};

	if (!ON_X86)
		skip();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (size_t j = 0; j < ARRAY_SIZE(cases[i].models) && cases[i].models[j]; j++) {
			set_x86(cases[i].vendor, cases[i].family, cases[i].models[j]);
			expect_defaults(cases[i].name, cases[i].references, cases[i].misses,
					cases[i].stalls);
		}
}

/* A guest test compares these codes with those of libpfm4 for arm64. */
static void test_arm_models_count_only_what_their_pmu_lists(void **state)
{
#define ALL "ll_cache_rd ll_cache_miss_rd stall_backend stall_backend_mem"
	static const struct {
		int implementer, part;
		const char *listed, *name, *references, *misses, *stalls;
	} cases[] = {
		{ 0x41, 0xd0c, ALL, "Arm Neoverse N1", "r36", "r37", "r24" },
		{ 0x41, 0xd40, ALL, "Arm Neoverse V1", "r36", "r37", "r4005" },
		{ 0x41, 0xd49, ALL, "Arm Neoverse N2", "r36", "r37", "r4005" },
		{ 0x41, 0xd4f, ALL, "Arm Neoverse V2", "r36", "r37", "r4005" },
		{ 0x41, 0xd4f, "ll_cache_rd ll_cache_miss_rd", "Arm Neoverse V2", "r36", "r37" },
		{ 0x41, 0xd0c, "ll_cache_rd stall_backend", "Arm Neoverse N1", GENERIC, "r24" },
		{ 0x41, 0xd08, ALL, NULL, GENERIC },
		{ 0x48, 0xd40, ALL, NULL, GENERIC },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		set_arm(cases[i].implementer, cases[i].part, cases[i].listed);
		expect_defaults(cases[i].name, cases[i].references, cases[i].misses,
				cases[i].stalls);
	}

	set_arm(0x41, 0xd0c, ALL);
	write_file("." CPU_PMUS_FOLDER "/armv8_cortex_a55/type", "9\n");
	write_file("." CPU_PMUS_FOLDER "/armv8_cortex_a55/cpus", "4-7\n");
	expect_defaults(NULL, GENERIC, NULL);
}

static void test_an_unknown_model_never_opens_a_raw_code(void **state)
{
	EVENTS events = events_of("memory-stalls");
	struct perf_event_attr attr;

	expect_defaults(NULL, GENERIC, NULL);
	assert_int_equal(event_attr(&events.items[0], &(struct cpu_pmus){}, 0, false, &attr),
			 -EOPNOTSUPP);
}

static void test_a_listed_name_means_what_it_does_to_perf(void **state)
{
	set_x86(AMD, 0x19, 0x11);
	EVENTS events = events_of("cache-misses");

	assert_int_equal(events.items[0].encoding.type, PERF_TYPE_HARDWARE);
	assert_true(event_is_generic_cache(&events, &events.items[0]));
	expect_contains(events.items[0].meaning, "misses of L2");
}

static void test_the_defaults_take_modifiers(void **state)
{
	set_x86(AMD, 0x19, 0x11);
	EVENTS events = events_of("DEFAULT:u,cache-misses:u");

	expect_event(&events, MISSES, "r4844");
	assert_string_equal(events.items[MISSES].name, "cache-misses:u");
	assert_int_equal(events.misses_per_instruction.dividend, MISSES);
	for (size_t i = 0; i < events.n; i++)
		assert_true(events.items[i].encoding.excludes & EVENT_EXCLUDE_KERNEL);
}

static void test_libpfm4s_wrong_codes_are_corrected(void **state)
{
	static const struct {
		const char *name;
		int64_t code;
	} cases[] = {
		{ "icx::TOPDOWN:BACKEND_BOUND_SLOTS", 0x2a4 },
		{ "icx::topdown.br_mispredict_slots:u", 0x8a4 },
		{ "spr::TOPDOWN:BAD_SPEC_SLOTS", 0x4a4 },
		{ "spr::TOPDOWN:MEMORY_BOUND_SLOTS:c=1", 0x10010a4 },
		{ "spr::TOPDOWN:SLOTS", 0x400 },
		{ "spr::TOPDOWN:SLOTS_P", 0x1a4 },
		{ "icx::MEM_LOAD_MISC_RETIRED:UC", 0x4d4 },
		{ "skx::MEM_LOAD_MISC_RETIRED:UC", 0x4d4 },
	};

	if (!ON_X86)
		skip();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EVENTS events = events_of(cases[i].name);

		expect_int(cases[i].name, (int64_t)events.items[0].encoding.config[0],
			   cases[i].code);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_x86_models),
		scratch_test(test_arm_models_count_only_what_their_pmu_lists),
		scratch_test(test_an_unknown_model_never_opens_a_raw_code),
		scratch_test(test_a_listed_name_means_what_it_does_to_perf),
		scratch_test(test_the_defaults_take_modifiers),
		scratch_test(test_libpfm4s_wrong_codes_are_corrected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
