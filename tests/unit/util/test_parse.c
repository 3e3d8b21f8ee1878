/* SPDX-License-Identifier: MIT */
/* Numbers and durations as text. */
#include "lib/util/parse.h"

#include "tests/unit/support.h"

#define UNTOUCHED 42

static void test_digits(void **state)
{
	static const struct {
		const char *text;
		int error;
		uint64_t value;
		const char *rest;
	} cases[] = {
		{ "0", 0, 0, "" },
		{ "010 kB", 0, 10, " kB" },
		{ "18446744073709551615", 0, UINT64_MAX, "" },
		{ "18446744073709551616", -ERANGE },
		{ "100000000000000000000", -ERANGE },
		{ "", -EINVAL },
		{ "-1", -EINVAL },
		{ "+1", -EINVAL },
		{ " 1", -EINVAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *cursor = cases[i].text;
		uint64_t value = UNTOUCHED;

		expect_int(cases[i].text, parse_digits(&cursor, &value), cases[i].error);
		assert_int_equal(value, cases[i].error ? UNTOUCHED : cases[i].value);
		assert_string_equal(cursor, cases[i].rest ?: cases[i].text);
	}
}

static void test_durations(void **state)
{
	static const struct {
		const char *text;
		int error;
		uint64_t ns;
	} cases[] = {
		{ "7ns", 0, 7 },
		{ "7us", 0, 7000 },
		{ "250ms", 0, 250 * MS },
		{ "1.5 s", 0, 1500 * MS },
		{ "0.01S", 0, 10 * MS },
		{ "1.0000000019s", 0, SECOND + 1 },
		{ "10m", 0, 600 * SECOND },
		{ "0.5min", 0, 30 * SECOND },
		{ "2h", 0, 7200 * SECOND },
		{ "1d", 0, 86400 * SECOND },
		{ "18446744073.709551615s", 0, UINT64_MAX },
		{ "18446744073.709551616s", -ERANGE },
		{ "18446744074s", -ERANGE },
		{ "", -EINVAL },
		{ "10", -EINVAL },
		{ "s", -EINVAL },
		{ "-1s", -EINVAL },
		{ "1,5s", -EINVAL },
		{ "1e3s", -EINVAL },
		{ "1s2", -EINVAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t ns = UNTOUCHED;

		expect_int(cases[i].text, parse_duration(cases[i].text, &ns), cases[i].error);
		assert_int_equal(ns, cases[i].error ? UNTOUCHED : cases[i].ns);
	}
}

static void test_durations_print_in_the_largest_unit(void **state)
{
	static const struct {
		uint64_t ns;
		const char *text;
	} cases[] = {
		{ 0, "0ns" },
		{ 999, "999ns" },
		{ 1234, "1.23us" },
		{ 10 * MS, "10ms" },
		{ 1500 * MS, "1.5s" },
		{ 600 * SECOND, "10m" },
		{ 5400 * SECOND, "1.5h" },
		{ 86400 * SECOND * 1000, "1000d" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_text("format_duration", format_duration(cases[i].ns).text, cases[i].text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_digits),
		cmocka_unit_test(test_durations),
		cmocka_unit_test(test_durations_print_in_the_largest_unit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
