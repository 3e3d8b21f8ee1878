/* SPDX-License-Identifier: MIT */
/* Making any bytes printable. */
#include "lib/util/escape.h"

#include "tests/unit/printable.h"

static void test_known_forms(void **state)
{
	static const struct {
		const char *raw, *escaped, *lenient;
	} cases[] = {
		{ "", "", "" },
		{ "/a b\\x2d\"~", "/a b\\x2d\"~", "/a b\\x2d\"~" },
		{ "100%", "100%25", "100%" },
		{ "%FF\xff", "%25FF%FF", "%FF%FF" },
		{ "\t\x1b[m\x7f", "%09%1B[m%7F", "%09%1B[m%7F" },
		{ "é€😀", "é€😀", "é€😀" },
		{ "\xc2\x9b", "%C2%9B", "%C2%9B" }, /* a C1 control */
		/* An override of direction and its end; an isolate and its end; a line separator.
		 */
		{ "\xe2\x80\xae\xe2\x80\xac", "%E2%80%AE%E2%80%AC", "%E2%80%AE%E2%80%AC" },
		{ "\xe2\x81\xa7\xe2\x81\xa9", "%E2%81%A7%E2%81%A9", "%E2%81%A7%E2%81%A9" },
		{ "\xe2\x80\xa8…", "%E2%80%A8…", "%E2%80%A8…" },
		{ "\xc0\xaf", "%C0%AF", "%C0%AF" }, /* overlong */
		{ "\xe0\x9f\xbf", "%E0%9F%BF", "%E0%9F%BF" },
		{ "\xf0\x8f\xbf\xbf", "%F0%8F%BF%BF", "%F0%8F%BF%BF" },
		{ "\xed\xa0\x80", "%ED%A0%80", "%ED%A0%80" },		/* a surrogate */
		{ "\xf4\x90\x80\x80", "%F4%90%80%80", "%F4%90%80%80" }, /* past U+10FFFF */
		{ "x\xe2\x82", "x%E2%82", "x%E2%82" },			/* cut short */
		{ "\xe2é", "%E2é", "%E2é" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *escaped = escape(cases[i].raw);
		CLEANUP(freep) char *lenient = escape_leniently(cases[i].raw);
		CLEANUP(freep) char *again = escape_leniently(cases[i].escaped);

		expect_text("escape", escaped, cases[i].escaped);
		expect_text("escape_leniently", lenient, cases[i].lenient);
		expect_text("escaped twice", again, cases[i].escaped);
	}
}

/* What can be undone keeps distinct names distinct. The C library judges the UTF-8. */
static void test_any_bytes_become_valid_and_reversible(void **state)
{
	static const char edges[] =
		"\x01%25A\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xf0\xf4\xff";
	const size_t n = sizeof(edges) - 1;

	for (size_t i = 0; i < n * n * n * n; i++) {
		const char raw[] = { edges[i % n], edges[i / n % n], edges[i / n / n % n],
				     edges[i / n / n / n], '\0' };
		CLEANUP(freep) char *text = escape(raw);

		expect(text && is_printable(text), "case %zu is not printable", i);
		assert_string_equal(escape_undo(text), raw);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_known_forms),
		cmocka_unit_test(test_any_bytes_become_valid_and_reversible),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
