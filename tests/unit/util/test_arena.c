/* SPDX-License-Identifier: MIT */
/* The arena's alignment, limit and reuse. */
#include "lib/util/arena.h"

#include "tests/unit/support.h"

static void test_pieces_are_aligned_and_apart(void **state)
{
	CLEANUP(arena_done) struct arena arena = {};
	uint8_t *pieces[200];

	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		pieces[i] = arena_alloc(&arena, i, 3 * i);
		expect(pieces[i] && (uintptr_t)pieces[i] % 8 == 0, "piece %zu", i);
		memset(pieces[i], (int)i, 3 * i * i);
	}
	for (size_t i = 1; i < ARRAY_SIZE(pieces); i++) {
		assert_int_equal(pieces[i][0], i);
		assert_int_equal(pieces[i][3 * i * i - 1], i);
	}
}

static void test_limit_holds_until_done(void **state)
{
	CLEANUP(arena_done) struct arena arena = { .limit_bytes = 1 << 20 };
	size_t given = 0;

	assert_null(arena_try_alloc(&arena, 1, arena.limit_bytes + 1));
	while (given <= arena.limit_bytes && arena_try_alloc(&arena, 1, 1000))
		given += 1000;
	assert_in_range(given, arena.limit_bytes / 10 * 9, arena.limit_bytes);

	arena_done(&arena);
	assert_non_null(arena_try_alloc(&arena, 1, arena.limit_bytes));
	assert_null(arena_try_alloc(&arena, 1, 1));
}

static void test_sizes_that_overflow_are_refused(void **state)
{
	CLEANUP(arena_done) struct arena arena = {};

	assert_null(arena_try_alloc(&arena, SIZE_MAX / 2 + 1, 2));
	assert_null(arena_try_alloc(&arena, 1, SIZE_MAX));
	expect_text("afterwards", arena_strdup(&arena, "text"), "text");
}

static void test_clearing_makes_room_again(void **state)
{
	CLEANUP(arena_done) struct arena arena = { .limit_bytes = 1 << 20 };

	arena_clear(&arena);
	for (int round = 0; round < 100; round++) {
		for (int i = 0; i < 500; i++)
			assert_non_null(arena_try_alloc(&arena, 1, 1000));
		arena_clear(&arena);
	}

	char *first = arena_strdup(&arena, "text");
	arena_clear(&arena);
	assert_ptr_equal(arena_strdup(&arena, "more"), first);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_pieces_are_aligned_and_apart),
		cmocka_unit_test(test_limit_holds_until_done),
		cmocka_unit_test(test_sizes_that_overflow_are_refused),
		cmocka_unit_test(test_clearing_makes_room_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
