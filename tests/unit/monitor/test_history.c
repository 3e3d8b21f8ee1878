/* SPDX-License-Identifier: MIT */
/* The timeline and the history, on simulated time. */
#include "daemon/monitor/history.h"

#include "tests/unit/support.h"

#define BOOT_NS (1000 * SECOND)
#define TEN_MINUTES (600 * SECOND)

static uint64_t next_random(uint64_t *seed, uint64_t bound)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (*seed >> 20) % bound;
}

static void check_window(const struct timeline *timeline, uint64_t now_ns, uint64_t interval_ns,
			 uint64_t wanted_ns)
{
	uint64_t window_ns = now_ns - (timeline_find(timeline, now_ns, wanted_ns) ?: BOOT_NS);
	uint64_t least_ns = min_u64(min_u64(wanted_ns, TEN_MINUTES), now_ns - BOOT_NS);

	assert_in_range(window_ns, least_ns, wanted_ns + max_u64(interval_ns, wanted_ns / 10));
}

static void test_windows_fit_the_request(void **state)
{
	static const uint64_t intervals_ms[] = { 10, 33, 250, 1000, 7000, 60000 };
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(intervals_ms); i++) {
		uint64_t interval_ns = intervals_ms[i] * MS, end_ns = BOOT_NS + 7200 * SECOND;
		struct timeline timeline = {};

		for (uint64_t tick_ns = BOOT_NS; tick_ns < end_ns; tick_ns += interval_ns) {
			uint64_t now_ns = tick_ns + next_random(&seed, interval_ns);

			timeline_add(&timeline, tick_ns);
			if (next_random(&seed, SECOND) >= interval_ns)
				continue;

			/* The worst requests are those that just miss a tick. */
			for (size_t t = 0; t < timeline.n; t++)
				check_window(&timeline, now_ns, interval_ns,
					     now_ns - timeline.ticks_ns[t] + 1);
			check_window(&timeline, now_ns, interval_ns, interval_ns);
			check_window(&timeline, now_ns, interval_ns, TEN_MINUTES);
		}
		assert_in_range(end_ns - timeline_find(&timeline, end_ns, UINT64_MAX), TEN_MINUTES,
				2 * TEN_MINUTES);
	}
}

static void test_a_window_starts_at_the_newest_tick_that_is_old_enough(void **state)
{
	struct timeline timeline = {};

	assert_int_equal(timeline_find(&timeline, 5 * SECOND, SECOND), 0);
	for (uint64_t s = 1; s <= 5; s++)
		timeline_add(&timeline, s * SECOND);
	assert_int_equal(timeline_find(&timeline, 5 * SECOND, SECOND), 4 * SECOND);
	assert_int_equal(timeline_find(&timeline, 5 * SECOND, SECOND + 1), 3 * SECOND);
	assert_int_equal(timeline_find(&timeline, 5 * SECOND, 10 * SECOND), 0);
}

static struct history_sample *fill(union history_sample_buffer *buffer, uint64_t at_ns,
				   uint64_t value)
{
	buffer->sample = (struct history_sample){ at_ns, .cpu = { at_ns, 3 * value, value } };
	buffer->sample.counts[0] = (struct counter_reading){ value, 2 * value, value };
	return &buffer->sample;
}

static void expect_at(const struct history *history, uint64_t tick_ns, uint64_t at_ns,
		      uint64_t value)
{
	union history_sample_buffer got, want;

	history_at(history, tick_ns, &got.sample);
	assert_memory_equal(&got, fill(&want, at_ns, value), history_sample_bytes(1));
}

/* A container runs during some share of an hour's ticks, and then no more. */
static void compare_with_full_history(uint64_t busy_per_mille)
{
	enum {
		N_TICKS = 36000
	};
	static uint64_t full[N_TICKS];
	const uint64_t interval_ns = 100 * MS;
	CLEANUP(history_store_done) struct history_store store = { history_sample_bytes(1) };
	union history_sample_buffer buffer, rooms[2];
	struct history history, other;
	struct timeline timeline = {};
	uint64_t seed = 1;
	size_t before = heap_bytes();

	history_init(&other, &store, &rooms[0]);
	history_restart(&other, fill(&buffer, BOOT_NS, 0), BOOT_NS);
	history_init(&history, &store, &rooms[1]);
	history_restart(&history, fill(&buffer, BOOT_NS, 0), BOOT_NS);
	for (size_t i = 1; i < N_TICKS; i++) {
		uint64_t tick_ns = BOOT_NS + i * interval_ns;

		if (next_random(&seed, 3) == 0)
			history_add(&other, fill(&buffer, tick_ns, i));
		full[i] = full[i - 1] + (next_random(&seed, 1000) < busy_per_mille);
		if (full[i] != full[i - 1])
			history_add(&history, fill(&buffer, tick_ns, full[i]));
		timeline_add(&timeline, tick_ns);
		history_store_trim(&store, &timeline);

		for (size_t t = 0; i % 97 == 0 && t < timeline.n; t++)
			expect_at(&history, timeline.ticks_ns[t], timeline.ticks_ns[t],
				  full[(timeline.ticks_ns[t] - BOOT_NS) / interval_ns]);
	}
	assert_true(heap_bytes() <=
		    before + ARRAY_SIZE(timeline.ticks_ns) * 5 * store.sample_bytes);

	for (uint64_t s = 3600; s < 4800; s++)
		timeline_add(&timeline, BOOT_NS + s * SECOND);
	history_store_trim(&store, &timeline);
	assert_null(store.frames);
	expect_at(&history, timeline.ticks_ns[0], timeline.ticks_ns[0], full[N_TICKS - 1]);
	expect_at(&history, 0, BOOT_NS, 0);
}

static void test_values_equal_a_full_history_in_bounded_memory(void **state)
{
	static const uint64_t busy_per_mille[] = { 0, 2, 100, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(busy_per_mille); i++)
		compare_with_full_history(busy_per_mille[i]);
}

static void test_ticks_before_discovery_start_at_birth(void **state)
{
	CLEANUP(history_store_done) struct history_store store = { history_sample_bytes(1) };
	union history_sample_buffer buffer, room;
	struct history history;

	history_init(&history, &store, &room);
	history_restart(&history, fill(&buffer, 10, 0), 20);
	expect_at(&history, 5, 10, 0);
	expect_at(&history, 15, 10, 0);

	history_add(&history, fill(&buffer, 25, 7));
	expect_at(&history, 0, 10, 0);
	assert_int_equal(history.last->counts[0].value, 7);
}

static void test_a_number_that_is_used_again_has_none_of_the_old_samples(void **state)
{
	CLEANUP(history_store_done) struct history_store store = { history_sample_bytes(1) };
	union history_sample_buffer buffer, room;
	struct history history;

	history_init(&history, &store, &room);
	history_restart(&history, fill(&buffer, 10, 100), 10);
	history_add(&history, fill(&buffer, 20, 200));
	history_done(&history);

	history_init(&history, &store, &room);
	assert_int_equal(history.number, 0);
	history_restart(&history, fill(&buffer, 25, 0), 25);
	history_add(&history, fill(&buffer, 30, 1));
	history_add(&history, fill(&buffer, 40, 2));
	history_store_trim(&store, &(struct timeline){ { 15, 30, 40 }, 3 });
	expect_at(&history, 15, 25, 0);
	expect_at(&history, 30, 30, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_windows_fit_the_request),
		cmocka_unit_test(test_a_window_starts_at_the_newest_tick_that_is_old_enough),
		cmocka_unit_test(test_values_equal_a_full_history_in_bounded_memory),
		cmocka_unit_test(test_ticks_before_discovery_start_at_birth),
		cmocka_unit_test(test_a_number_that_is_used_again_has_none_of_the_old_samples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
