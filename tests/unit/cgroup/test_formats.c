/* SPDX-License-Identifier: MIT */
/* Tests the parsers of cgroup and /proc files, and the sums over block devices. */
#include "lib/cgroup/formats.h"

#include "tests/unit/support.h"

struct format_case {
	format_fn *format;
	const char *key, *text;
	int64_t want; /* or an error */
};

#define UNLIMITED ((int64_t)FORMAT_UNLIMITED)

static void check(const struct format_case *cases, size_t n)
{
	CLEANUP(block_devices_done) struct block_devices devices = { .sysfs = "dev" };

	for (const struct format_case *c = cases; c < cases + n; c++) {
		uint64_t value = 42;
		int r = c->format(c->text, c->key, &devices, &value);

		expect_int(c->text, r ?: (int64_t)value, c->want);
		if (r < 0)
			assert_int_equal(value, 42);
	}
}

static void test_single_values(void **state)
{
	static const struct format_case cases[] = {
		{ format_word, "1", "0\n", 0 },
		{ format_word, "1", "max\n", UNLIMITED },
		{ format_word, "1", "-1\n", UNLIMITED },
		{ format_word, "1", "max 100000\n", UNLIMITED },
		{ format_word, "2", "max 100000\n", 100000 },
		{ format_word, "2", "max\n5\n", -EINVAL },
		{ format_word, "1", "", -EINVAL },
		{ format_word, "1", "maximum\n", -EINVAL },
		{ format_word, "1", "-12\n", -EINVAL },
		{ format_word, "1", "12k\n", -EINVAL },
		{ format_word, "1", "18446744073709551616\n", -ERANGE },
		{ format_word, "247", "cpu  1 2 4 8 16 32 64\ncpu0 9 9 9 9 9 9 9\n", 37 },
		{ format_word, "4", "cpu  1 2\ncpu0 9 9 9\n", -EINVAL },
		{ format_loadavg, NULL, "0.10 0.20 0.30 2/345 6789\n", 345 },
		{ format_loadavg, NULL, "0.10\n", -EINVAL },
	};

	check(cases, ARRAY_SIZE(cases));
}

static void test_keyed_values(void **state)
{
	static const struct format_case cases[] = {
		{ format_keyed, "anon", "anon_thp 1\ninactive_anon 2\nanon 3", 3 },
		{ format_keyed, "anon", "future x y z\n\nanon 3\n", 3 },
		{ format_keyed, "max", "high 1\nmax 0\n", 0 },
		{ format_keyed, "oom_kill", "max 0\noom_kill_disable 1\noom_kill 2\n", 2 },
		{ format_keyed, "anon", "", -ENODATA },
		{ format_keyed, "anon", "anon\n3\n", -EINVAL },
		{ format_keyed, "anon", "anon -1\n", -EINVAL },
		{ format_keyed, "A+B", "SwapB: 9 kB\nB:    2 kB\nA:    5 kB\n", 7 },
		{ format_keyed, "A-B", "A: 5 kB\nB: 2 kB\n", 3 },
		{ format_keyed, "B-A", "A: 5 kB\nB: 2 kB\n", 0 },
		{ format_keyed, "A-B", "A: 5 kB\n", -ENODATA },
		{ format_pressure, "some", "some avg10=1.50 total=5\nfull avg10=0.00 total=3\n",
		  5 },
		{ format_pressure, "full", "some avg10=1.50 total=5\nfull total=3 future=1\n", 3 },
		{ format_pressure, "full", "some avg10=1.50 total=5\n", -ENODATA },
		{ format_pressure, "some", "some avg10=1.50\nfull total=3\n", -ENODATA },
	};

	check(cases, ARRAY_SIZE(cases));
}

static void test_lines_of_devices(void **state)
{
	static const struct format_case cases[] = {
		{ format_io_stat, "rbytes=", "", 0 },
		{ format_io_stat, "wbytes=", "8:0 rbytes=1 wbytes=2\n8:16 wbytes=5 rbytes=9\n", 7 },
		{ format_io_stat, "rbytes=", "7:0\n7:1 \n8:0 rbytes=3\n7:2 ", 3 },
		{ format_io_stat, "rbytes=", "7:0 7:1 8:0 rbytes=3 wbytes=4\n", 3 },
		{ format_io_stat, "rios=", "8:0 depth=max cost.vrate=1.00 xrios=9 rios=3\n", 3 },
		{ format_io_stat, "rios=", "(unknown) rios=9\n8:0 rios=3\n", 3 },
		{ format_io_stat, "rios=", "8:0 rios=x\n", -EINVAL },
		{ format_blkio, "Read ", "8:0 Read 1\n8:0 Total 9\n8:16 Read 2\nTotal 11\n", 3 },
		{ format_blkio, "Read ", "8:0 Read 0\nTotal 0\n", 0 },
		{ format_blkio, "Read ", "Total 0\n", -ENODATA },
	};

	check(cases, ARRAY_SIZE(cases));
}

static void add_link(const char *path, const char *target)
{
	CLEANUP(freep) char *absolute = realpath(target, NULL);

	expect(absolute && symlink(absolute, path) == 0, "cannot link %s to %s", path, target);
}

static void add_devices(void)
{
	static const struct {
		const char *folder, *number, *lower[2];
	} devices[] = {
		{ "sda", "8:0" },
		{ "sda/sda1", "8:1" },
		{ "sda/sda2", "8:2" },
		{ "sdb", "8:16" },
		{ "sdc", "8:32" },
		{ "dm-0", "253:0", { "sda/sda1", "sda/sda2" } },
		{ "dm-1", "253:1", { "sda/sda2" } },
		{ "md0", "9:0", { "sdb", "sdc" } },
		{ "dm-2", "253:2", { "md0" } },
	};

	make_folder("dev");
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		const char *folder = devices[i].folder;

		write_file(textf("%s/dev", folder).text, textf("%s\n", devices[i].number).text);
		add_link(textf("dev/%s", devices[i].number).text, folder);
		if (strchr(folder, '/'))
			write_file(textf("%s/partition", folder).text, "1\n");
		else
			make_folder(textf("%s/slaves", folder).text);
		for (size_t j = 0; j < 2 && devices[i].lower[j]; j++)
			add_link(textf("%s/slaves/%zu", folder, j).text, devices[i].lower[j]);
	}
}

static void test_stacked_devices_count_once(void **state)
{
	static const struct format_case cases[] = {
		/* Volumes on partitions, then with writes straight to the disk as well. */
		{ format_io_stat, "w=", "8:0 w=64\n253:0 w=64\n", 64 },
		{ format_io_stat, "w=", "253:0 w=40\n253:1 w=24\n8:0 w=64\n", 64 },
		{ format_io_stat, "w=", "253:0 w=64\n8:0 w=74\n", 74 },
		{ format_io_stat, "w=", "253:0 w=64\n8:0 w=10\n8:16 w=1\n", 65 },
		{ format_io_stat, "w=", "7:0 253:0 w=64\n8:0 w=64\n", 64 },
		/* A mirror, a stripe, and a volume on a mirror. */
		{ format_io_stat, "w=", "9:0 w=64\n8:16 w=64\n8:32 w=64\n", 64 },
		{ format_io_stat, "w=", "9:0 w=64\n8:16 w=32\n8:32 w=32\n", 64 },
		{ format_io_stat, "w=", "8:16 w=64\n253:2 w=64\n9:0 w=64\n8:32 w=64\n", 64 },
		{ format_blkio, "Write ", "253:0 Write 64\n8:0 Write 64\nTotal 128\n", 64 },
		{ format_diskstats, "3",
		  "   8  0 sda 1 0 64 0\n   8  1 sda1 1 0 64 0\n 253  0 dm-0 1 0 64 0\n"
		  "   8 16 sdb 1 0 5 0\n",
		  69 },
	};

	add_devices();
	check(cases, ARRAY_SIZE(cases));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_single_values),
		scratch_test(test_keyed_values),
		scratch_test(test_lines_of_devices),
		scratch_test(test_stacked_devices_count_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
