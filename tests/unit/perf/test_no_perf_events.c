/* SPDX-License-Identifier: MIT */
/* Encoding events where libpfm4 finds no sign of perf events, as in a sandbox. */
#include <fcntl.h>

#include "tests/unit/support.h"

static unsigned n_hidden;

/* The linker cannot wrap a shared library's calls, but this definition comes before libc's. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
__attribute__((visibility("default"))) int access(const char *path, int mode)
{
	if (!skip_prefix(path, "/proc/sys/kernel/perf_"))
		return faccessat(AT_FDCWD, path, mode, 0);
	n_hidden++;
	errno = ENOENT;
	return -1;
}

#define USER EVENT_EXCLUDE_USER
#define KERNEL EVENT_EXCLUDE_KERNEL
#define HYPERVISOR EVENT_EXCLUDE_HYPERVISOR

static void test_generic_names_still_encode(void **state)
{
	static const struct {
		const char *name;
		uint32_t type;
		int config;
		unsigned excludes;
	} cases[] = {
		{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, HYPERVISOR },
		{ "perf::CACHE-MISSES", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES,
		  HYPERVISOR },
		{ "instructions:u", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS,
		  KERNEL | HYPERVISOR },
		{ "cpu-cycles.K.h", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, USER },
		{ "cycles:mh", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES,
		  HYPERVISOR | EVENT_EXCLUDE_GUEST },
		{ "LLC-loads", PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_LL, 0 },
		{ "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, HYPERVISOR },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct event_encoding encoding;
		struct problem why;

		expect_int(cases[i].name, event_encode(cases[i].name, &why, &encoding), 0);
		expect_int(cases[i].name, encoding.type, cases[i].type);
		expect_int(cases[i].name, (int64_t)encoding.config[0], cases[i].config);
		expect_int(cases[i].name, encoding.excludes, cases[i].excludes);
		assert_false(encoding.foreign);
	}
	assert_true(n_hidden > 0);
}

static void test_other_names_are_not_mistaken_for_them(void **state)
{
	static const char *const names[] = { "cylces", "cycles:x", "cycles:u=0", "nopmu::cycles" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct event_encoding encoding;
		struct problem why;

		expect_int(names[i], event_encode(names[i], &why, &encoding), -EINVAL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_generic_names_still_encode),
		cmocka_unit_test(test_other_names_are_not_mistaken_for_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
