/* SPDX-License-Identifier: MIT */
/* Suggestions for mistyped names. */
#include "lib/util/suggestion.h"
#include "tests/unit/support.h"

static void test_case_and_separators_mean_nothing(void **state)
{
	assert_true(suggestion_name_matches("CPU Model", "cpu_model"));
	assert_true(suggestion_name_matches("stateDir", "state-dir"));
	assert_false(suggestion_name_matches("state", "state-dir"));
	assert_false(suggestion_name_matches("state-dirs", "state-dir"));
	assert_false(suggestion_name_matches("", "state-dir"));
}

static void test_the_nearest_name(void **state)
{
	static const char *const names[] = { "job", "root", "host-root", "interval",
					     "detect-interval" };
	static const struct {
		const char *typed, *name;
		int distance;
		bool is_likely;
	} cases[] = {
		{ "jbo", "job", 1, true },
		{ "Intervall", "interval", 1, true },
		{ "inetrvl", "interval", 2, true },
		{ "detect_intervel", "detect-interval", 1, true },
		{ "host", "host-root", 4, true },
		{ "detect", "detect-interval", 8, true },
		{ "the-job-name", "job", 7, true },
		{ "rust", "root", 2, false },
		{ "", "job", 3, false },
		{ "zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz", "job", 47,
		  false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct suggestion nearest = { cases[i].typed };

		for (size_t j = 0; j < ARRAY_SIZE(names); j++)
			suggestion_consider(&nearest, names[j]);
		expect_text(nearest.typed, nearest.name, cases[i].name);
		expect_int(nearest.typed, (int)nearest.distance, cases[i].distance);
		expect_int(nearest.typed, *suggestion_hint(&nearest).text != '\0',
			   cases[i].is_likely);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_case_and_separators_mean_nothing),
		cmocka_unit_test(test_the_nearest_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
