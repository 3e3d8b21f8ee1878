/* SPDX-License-Identifier: MIT */
/* Scaling and adding up the readings of multiplexed counters. */
#include "tests/unit/support.h"

static void test_advances_are_scaled(void **state)
{
	static const struct {
		const char *what;
		struct counter_reading advances[3];
		uint64_t total;
	} cases[] = {
		{ "fully counted", { { 500, 1000, 1000 } }, 500 },
		{ "multiplexed", { { 500, 1000, 250 } }, 2000 },
		{ "never ran", { { 0, SECOND, 0 } }, 0 },
		{ "idle", { { 7, 10, 10 }, { 0, 0, 0 } }, 7 },
		{ "each by its own share", { { 100, 100, 10 }, { 10, 100, 100 } }, 1010 },
		{ "never scaled down", { { 500, 999, 1000 } }, 500 },
		{ "past 64 bits", { { BIT(60) + 1, 3 * BIT(40), BIT(40) } }, 3 * BIT(60) + 3 },
		{ "saturates", { { BIT(63), 1000, 1 } }, UINT64_MAX },
		{ "does not wrap", { { UINT64_MAX - 1, 1, 1 }, { 5, 1, 1 } }, UINT64_MAX },
		{ "a missed turn is owed", { { 0, 4 * MS, 0 }, { 100, 4 * MS, 4 * MS } }, 200 },
		{ "and paid once", { { 0, MS, 0 }, { 100, MS, MS }, { 100, MS, MS } }, 300 },
		{ "also after a pause", { { 0, MS, 0 }, { 0, 0, 0 }, { 100, MS, MS } }, 200 },
		{ "an outage is not", { { 0, SECOND, 0 }, { 100, MS, MS } }, 100 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct counter_reading raw = {};
		struct counter_total count = {};

		for (size_t j = 0; j < ARRAY_SIZE(cases[i].advances); j++) {
			counter_total_add(&count, cases[i].advances[j]);
			counter_reading_add(&raw, cases[i].advances[j]);
		}
		expect_int(cases[i].what, (int64_t)count.total.value, (int64_t)cases[i].total);
		assert_int_equal(count.total.enabled_ns, raw.enabled_ns);
		assert_int_equal(count.total.running_ns, raw.running_ns);
	}
}

/* One event a microsecond, on a counter that has every third turn of 4 ms. */
static void test_total_neither_falls_nor_depends_on_the_rate_of_reads(void **state)
{
	static const unsigned periods_ms[] = { 1, 3, 5, 10, 100, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(periods_ms); i++) {
		struct counter_reading pending = {};
		struct counter_total count = {};

		for (unsigned ms = 0; ms < 12000; ms++) {
			uint64_t before = count.total.value, runs = ms / 4 % 3 == 0;

			counter_reading_add(&pending,
					    (struct counter_reading){ 1000 * runs, MS, MS * runs });
			if ((ms + 1) % periods_ms[i] == 0)
				counter_total_add(&count,
						  TAKE(pending, (struct counter_reading){}));
			assert_true(count.total.value >= before);
		}
		assert_in_range(count.total.value, 11988000, 12012000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_advances_are_scaled),
		cmocka_unit_test(test_total_neither_falls_nor_depends_on_the_rate_of_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
