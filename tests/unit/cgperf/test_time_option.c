/* SPDX-License-Identifier: MIT */
/* The spellings of a time, in a zone whose clocks change. */
#include "client/cgperf/common/time_option.h"
#include "tests/unit/support.h"

/* Monday 2026-03-30 02:10:00 in Berlin, where the day before had no hour from 02:00. */
#define NOW_S 1774829400

static void test_each_spelling_gives_its_time(void **state)
{
	static const struct {
		const char *text;
		double ago_s;
	} cases[] = {
		{ "02:00", 600 },
		{ "2:00", 600 },
		{ "02:09:30", 30 },
		{ "03:00", 23 * 3600 + 600 },
		{ "02:30", 46 * 3600 + 2400 },
		{ "00:00Z", 600 },
		{ "09:00 +09:00", 600 },
		{ "2026-03-30", 7800 },
		{ "2026-03-30 02:00", 600 },
		{ "2026/03/30 02:00:00", 600 },
		{ "2026-03-30T02:00:00", 600 },
		{ "2026-03-30t00:00:00z", 600 },
		{ "2026-03-30 00:00 UTC", 600 },
		{ "2026-03-29T19:09:59.75-05:00", 0.25 },
		{ "2026-03-30T05:30:00+0530", 600 },
		{ "2026-03-29 01:00", 24 * 3600 + 600 },
		{ "10m", 600 },
		{ "-10m", 600 },
		{ "1.5h ago", 5400 },
		{ "2d", 2 * 86400 },
		{ "now", 0 },
		{ "2 minutes ago", 120 },
		{ "1 Hour Ago", 3600 },
		{ "30sec", 30 },
		{ "500ms", 0.5 },
		{ "@1774829399.5", 0.5 },
		{ "today", 7800 },
		{ "Yesterday 01:00", 24 * 3600 + 600 },
		{ "Mar 30 02:09:30", 30 },
		{ "Dec 30 01:10:00", 90 * 86400 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t ns = 0;
		int r = time_option_parse(cases[i].text, NOW_S * SECOND, &ns);

		expect(r == 0 && ns == NOW_S * SECOND - (uint64_t)(cases[i].ago_s * 1e9),
		       "%s: %d, %f s ago", cases[i].text, r, NOW_S - (double)ns / 1e9);
	}
}

static void test_what_is_no_past_time_is_refused(void **state)
{
	static const char *const texts[] = {
		"",	      "3",
		"24:00",      "03:60",
		"03:00x",     "03:00 CET",
		"2026-02-30", "2026-03-29 02:30",
		"30.03.2026", "2026-03-30 02",
		"10 parsecs", "10 months",
		"@",	      "todays",
	};
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		expect(time_option_parse(texts[i], NOW_S * SECOND, &ns) == -EINVAL, "%s", texts[i]);
	assert_int_equal(time_option_parse("2026-03-30 02:11", NOW_S * SECOND, &ns), -ERANGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_spelling_gives_its_time),
		cmocka_unit_test(test_what_is_no_past_time_is_refused),
	};

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
