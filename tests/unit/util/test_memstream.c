/* SPDX-License-Identifier: MIT */
#include "lib/util/memstream.h"
#include "tests/unit/support.h"

#define LINES 20000

static int reallocs_left;

void *real_realloc(void *memory, size_t size) REAL(realloc);
void *failing_realloc(void *memory, size_t size) WRAPS(realloc);

void *failing_realloc(void *memory, size_t size)
{
	return reallocs_left-- == 0 ? NULL : real_realloc(memory, size);
}

static void test_text_is_whole_or_refused(void **state)
{
	for (int failing = 0, r = -ENOMEM; r < 0; failing++) {
		CLEANUP(memstream_done) struct memstream stream = {};
		CLEANUP(freep) char *text = NULL;
		FILE *out = memstream_open(&stream);

		assert_non_null(out);
		reallocs_left = failing;
		for (int i = 0; i < LINES; i++)
			fprintf(out, "%05d\n", i);

		r = memstream_take(&stream, &text);
		assert_int_equal(r, reallocs_left < 0 ? -ENOMEM : 0);
		if (r == 0) {
			assert_true(failing > 2);
			assert_int_equal(strlen(text), 6 * LINES);
			assert_int_equal(stream.size, 6 * LINES);
			assert_string_equal(text + stream.size - 12, "19998\n19999\n");
		}
	}
}

static void test_nothing_is_an_empty_string(void **state)
{
	CLEANUP(memstream_done) struct memstream stream = {};
	CLEANUP(freep) char *text = NULL;

	assert_non_null(memstream_open(&stream));
	assert_int_equal(memstream_take(&stream, &text), 0);
	assert_string_equal(text, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_text_is_whole_or_refused),
		cmocka_unit_test(test_nothing_is_an_empty_string),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
