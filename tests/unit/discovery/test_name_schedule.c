/* SPDX-License-Identifier: MIT */
/* Tests the waits for a time and for a change to a file. */
#include <sys/eventfd.h>

#include "daemon/discovery/name_schedule.h"
#include "lib/util/file.h"
#include "tests/unit/support.h"

/* Takes in the changes so far, and returns the indexes of the entries that are due. */
static struct text take_due(struct name_schedule *schedule,
			    const struct name_schedule_entry *entries, uint64_t now_ns)
{
	CLEANUP(closep) int readable = eventfd(1, EFD_CLOEXEC);
	const struct name_schedule_entry *entry;
	struct text due = {};

	name_schedule_wait(schedule, readable);
	while ((entry = name_schedule_take(schedule, now_ns)))
		text_add(&due, textf("%td", entry - entries).text);
	return due;
}

static bool has_watches(const struct name_schedule *schedule)
{
	CLEANUP(file_text_done) struct file_text info = {};

	assert_ok(file_read(AT_FDCWD, textf("/proc/self/fdinfo/%d", schedule->inotify_fd).text,
			    &info));
	return strstr(info.text, "inotify wd:");
}

static void test_entries_come_in_the_order_of_their_times(void **state)
{
	static const uint64_t times_ns[] = { 30, 10, 20, 10, 20, 10 };
	struct name_schedule_entry entries[ARRAY_SIZE(times_ns)] = {};
	struct name_schedule schedule;

	name_schedule_init(&schedule);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		name_schedule_at(&schedule, &entries[i], times_ns[i]);
	name_schedule_remove(&schedule, &entries[3]);
	name_schedule_at(&schedule, &entries[2], 30);

	assert_string_equal(take_due(&schedule, entries, 9).text, "");
	assert_string_equal(take_due(&schedule, entries, 20).text, "1 5 4");
	assert_string_equal(take_due(&schedule, entries, 30).text, "0 2");
	name_schedule_close(&schedule);
}

static void overwrite(void)
{
	write_file("shared", "new");
}

static void replace(void)
{
	write_file("new", "new");
	assert_ok(rename("new", "shared"));
}

static void move_away(void)
{
	assert_ok(rename("shared", "old"));
}

static void remove_it(void)
{
	assert_ok(unlink("shared"));
}

static void test_a_change_makes_due_those_that_watch_the_file(void **state)
{
	static void (*const changes[])(void) = { overwrite, replace, move_away, remove_it };
	struct name_schedule_entry entries[3] = {};
	struct name_schedule schedule;

	name_schedule_init(&schedule);
	write_file("own", "");
	assert_true(name_schedule_watch(&schedule, &entries[1], "own"));
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		write_file("shared", "");
		/* While it is open, the old file outlives its name. */
		CLEANUP(closep) int fd = open("shared", O_RDONLY | O_CLOEXEC);

		assert_true(fd >= 0);
		assert_true(name_schedule_watch(&schedule, &entries[0], "shared"));
		assert_true(name_schedule_watch(&schedule, &entries[2], "shared"));
		assert_string_equal(take_due(&schedule, entries, UINT64_MAX).text, "");
		changes[i]();
		assert_string_equal(take_due(&schedule, entries, 0).text, "0 2");
	}
	assert_false(name_schedule_watch(&schedule, &entries[0], "shared"));

	name_schedule_close(&schedule);
	assert_false(name_schedule_watch(&schedule, &entries[0], "own"));
	assert_string_equal(take_due(&schedule, entries, 0).text, "1");
}

static void test_a_watch_ends_with_its_last_entry(void **state)
{
	struct name_schedule_entry entries[2] = {};
	struct name_schedule schedule;

	name_schedule_init(&schedule);
	write_file("shared", "");
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		assert_true(name_schedule_watch(&schedule, &entries[i], "shared"));
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		assert_true(has_watches(&schedule));
		name_schedule_remove(&schedule, &entries[i]);
	}
	assert_false(has_watches(&schedule));
	name_schedule_close(&schedule);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_entries_come_in_the_order_of_their_times),
		scratch_test(test_a_change_makes_due_those_that_watch_the_file),
		scratch_test(test_a_watch_ends_with_its_last_entry),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
