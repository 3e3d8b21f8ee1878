/* SPDX-License-Identifier: MIT */
/* Tests that v2, v1, hybrid hosts and /proc give the same usage, or the right error. */
#include "lib/cgroup/fd_cache.h"
#include "lib/cgroup/usage.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

#include "tests/unit/support.h"

#define ALL_FIELDS UINT64_MAX
#define NAME "/a b\\x2d%\t\xff"
#define UNLIMITED ((int64_t)USAGE_UNLIMITED)
#define PRESSURE(some, full) "some avg10=0.00 total=" #some "\nfull avg10=0.00 total=" #full "\n"
#define THROTTLING "nr_periods 40\nnr_throttled 5\n"

enum usage_test_layout {
	V2,
	V1,
	HYBRID,
	N_LAYOUTS,
};

static const char *const folders[N_LAYOUTS][CONTROLLER_COUNT] = {
	[V2] = { "v2" },
	[V1] = { NULL, NULL, "cpu", "cpu", "memory", "blkio", "pids" },
	[HYBRID] = { "unified", NULL, "cpu", NULL, "memory", "blkio", "pids" },
};

/* One cgroup's life, as each kind of hierarchy tells it. USER_HZ is 100. */
static const struct {
	const char *folders, *name, *text;
} files[] = {
	{ "v2 unified cpu memory blkio pids", "cgroup.procs", "" },
	{ "v2 unified", "cgroup.events", "populated 1\nfrozen 0\n" },
	{ "v2 unified", "cpu.pressure", PRESSURE(21, 22) },
	{ "v2 unified", "memory.pressure", PRESSURE(23, 24) },
	{ "v2 unified", "io.pressure", PRESSURE(25, 26) },
	{ "unified", "cpu.stat", "usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\n" },
	{ "v2", "cpu.stat",
	  "usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\n"
	  "core_sched.force_idle_usec 0\n" THROTTLING "throttled_usec 7000\n" },
	{ "v2", "cpu.max", "50000 100000\n" },
	{ "v2", "cpu.weight", "200\n" },
	{ "v2", "memory.current", "9000\n" },
	{ "v2", "memory.stat",
	  "anon 5000\nfile 3000\nfile_mapped 1\nanon_thp 1\ninactive_file 2000\n" },
	{ "v2", "memory.swap.current", "600\n" },
	{ "v2", "memory.max", "1048576\n" },
	{ "v2", "memory.high", "524288\n" },
	{ "v2", "io.max", "8:0 rbps=max wbps=7 riops=max wiops=9\n8:16 rbps=1\n" },
	{ "v2", "memory.events", "low 0\nmax 0\noom 3\noom_kill 2\noom_group_kill 0\n" },
	{ "v2", "io.stat", "8:0 rbytes=4096 wbytes=8192 rios=11 wios=12 dbytes=1 dios=1\n" },
	{ "v2 pids", "pids.current", "8\n" },
	{ "v2 pids", "pids.max", "512\n" },
	{ "cpu", "cpuacct.usage", "3000000000\n" },
	{ "cpu", "cpuacct.stat", "user 200\nsystem 100\n" },
	{ "cpu", "cpu.stat", THROTTLING "throttled_time 7000000\n" },
	{ "cpu", "cpu.cfs_quota_us", "50000\n" },
	{ "cpu", "cpu.cfs_period_us", "100000\n" },
	{ "cpu", "cpu.shares", "2048\n" },
	{ "memory", "memory.usage_in_bytes", "9000\n" },
	{ "memory", "memory.stat",
	  "cache 1\nrss 1\nswap 1\ntotal_cache 3000\ntotal_rss_huge 1\ntotal_rss 5000\n"
	  "total_swap 600\ninactive_file 1\ntotal_inactive_file 2000\n" },
	{ "memory", "memory.limit_in_bytes", "1048576\n" },
	{ "memory", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n" },
	{ "blkio", "blkio.throttle.io_service_bytes_recursive",
	  "8:0 Read 4096\n8:0 Write 8192\n8:0 Total 12288\nTotal 12288\n" },
	{ "blkio", "blkio.throttle.read_bps_device", "8:16 1\n" },
	{ "blkio", "blkio.throttle.write_bps_device", "8:0 7\n" },
	{ "blkio", "blkio.throttle.read_iops_device", "" },
	{ "blkio", "blkio.throttle.write_iops_device", "8:0 9\n" },
	{ "blkio", "blkio.throttle.io_serviced_recursive",
	  "8:0 Read 11\n8:0 Write 12\nTotal 23\n" },
};

static const char *const proc_files[][2] = {
	{ "proc/stat", "cpu  150 50 70 9999 999 10 20 99 30 5\ncpu0 1 1 1 1 1 1 1 1 1 1\n" },
	{ "proc/loadavg", "0.00 0.00 0.00 1/8 999\n" },
	{ "proc/meminfo", "MemTotal: 1024 kB\nMemFree: 24 kB\nBuffers: 1 kB\nCached: 2 kB\n"
			  "SwapCached: 9 kB\nSwapTotal: 10 kB\nSwapFree: 6 kB\nAnonPages: 5 kB\n"
			  "Inactive: 9 kB\nInactive(file): 2 kB\n" },
	{ "proc/vmstat", "pgfault 9\noom_kill 2\n" },
	{ "proc/diskstats", "   8  0 sda 11 1 8 1 12 1 16 1 0 1 1\n" },
	{ "proc/pressure/cpu", PRESSURE(21, 0) },
	{ "proc/pressure/memory", PRESSURE(23, 24) },
	{ "proc/pressure/io", PRESSURE(25, 26) },
	{ "dev/8:0/dev", "8:0\n" },
};

static const struct {
	const char *name;
	int64_t cgroup, host;
} truth[] = {
	{ "cpu_ns", 3 * SECOND, 3 * SECOND },
	{ "cpu_user_ns", 2 * SECOND, 2 * SECOND },
	{ "cpu_system_ns", SECOND, SECOND },
	{ "cpu_periods", 40, -EOPNOTSUPP },
	{ "cpu_throttled_periods", 5, -EOPNOTSUPP },
	{ "cpu_throttled_ns", 7 * MS, -EOPNOTSUPP },
	{ "cpu_quota_ns", 50 * MS, -EOPNOTSUPP },
	{ "cpu_period_ns", 100 * MS, -EOPNOTSUPP },
	{ "cpu_weight", 200, -EOPNOTSUPP },
	{ "memory_bytes", 9000, 1024000 },
	{ "memory_working_set_bytes", 7000, 1021952 },
	{ "memory_anon_bytes", 5000, 5120 },
	{ "memory_file_bytes", 3000, 3072 },
	{ "memory_swap_bytes", 600, 4096 },
	{ "memory_limit_bytes", 1048576, 1048576 },
	{ "memory_high_bytes", 524288, -EOPNOTSUPP },
	{ "memory_oom_kills", 2, 2 },
	{ "io_read_bytes", 4096, 4096 },
	{ "io_write_bytes", 8192, 8192 },
	{ "io_read_ops", 11, 11 },
	{ "io_write_ops", 12, 12 },
	{ "cpu_wait_ns", 21000, 21000 },
	{ "cpu_stall_ns", 22000, -EOPNOTSUPP },
	{ "memory_wait_ns", 23000, 23000 },
	{ "memory_stall_ns", 24000, 24000 },
	{ "io_wait_ns", 25000, 25000 },
	{ "io_stall_ns", 26000, 26000 },
	{ "tasks", 8, 8 },
	{ "tasks_limit", 512, -EOPNOTSUPP },
};

static struct usage_fixture {
	enum usage_test_layout layout;
	struct mounts mounts;
	struct usage_reader reader;
	struct cgroup_ref cgroup;
	struct usage usage;

	/* Called after each read of a file. A result other than 0 is the read's errno. */
	int (*on_read)(const char *name);
	struct text files_read;
} f;

int real_read(int dir_fd, const char *path, struct file_text *buffer) REAL(file_read_attribute);
int spy_read(int dir_fd, const char *path, struct file_text *buffer) WRAPS(file_read_attribute);
int spy_read(int dir_fd, const char *path, struct file_text *buffer)
{
	int r = real_read(dir_fd, path, buffer);

	text_add(&f.files_read, path);
	return f.on_read ? -f.on_read(path) ?: r : r;
}

#define usage_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, teardown)

static void forget(void)
{
	usage_reader_done(&f.reader);
	mounts_done(&f.mounts);
}

static int teardown(void **state)
{
	forget();
	return scratch_leave(state);
}

static void start(enum usage_test_layout layout)
{
	forget();
	f = (struct usage_fixture){ layout, fake_mounts(folders[layout]), .cgroup.path = NAME };
	usage_reader_init(&f.reader, &f.mounts);
	f.reader.proc = "proc";
	f.reader.devices.sysfs = "dev";

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		CLEANUP(strv_done) struct strv in = split(files[i].folders, " ");

		for (size_t j = 0; j < in.n; j++)
			write_file(textf("%s%s/%s", in.items[j], NAME, files[i].name).text,
				   files[i].text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(proc_files); i++)
		write_file(proc_files[i][0], proc_files[i][1]);
	for (int h = 0; h < f.mounts.n; h++)
		f.cgroup.ids[h] =
			inode_of(textf("%s%s", f.mounts.hierarchies[h].mount_point, NAME).text);
}

static int field_of(const char *name)
{
	for (int i = 0;; i++) {
		expect(usage_field_name(i), "there is no field %s", name);
		if (streq(usage_field_name(i), name))
			return i;
	}
}

static void expect_field(const char *name, int64_t want)
{
	int i = field_of(name);

	expect_int(textf("%s in layout %d", name, f.layout).text,
		   f.usage.errors[i] ?: (int64_t)f.usage.values[i], want);
}

/* Reads everything. The fields that are named must give `want`, and all others their truth. */
static void expect_truth_but(const char *names, int64_t want)
{
	CLEANUP(strv_done) struct strv odd = split(names, " ");

	usage_read(&f.reader, &f.cgroup, ALL_FIELDS, &f.usage);
	for (size_t i = 0; i < ARRAY_SIZE(truth); i++)
		if (strv_contains(&odd, truth[i].name))
			expect_field(truth[i].name, want);
		else if (f.layout != V2 && streq(truth[i].name, "memory_high_bytes"))
			expect_field(truth[i].name, -EOPNOTSUPP);
		else if (f.layout == V1 &&
			 (usage_group_fields(USAGE_GROUP_PRESSURE) & BIT(field_of(truth[i].name))))
			expect_field(truth[i].name, -EOPNOTSUPP);
		else
			expect_field(truth[i].name, truth[i].cgroup);
}

static void test_all_layouts_give_the_same_units(void **state)
{
	/* Two more fields are the ancestors', and two are tables. */
	assert_null(usage_field_name(ARRAY_SIZE(truth) + 4));

	for (enum usage_test_layout layout = 0; layout < N_LAYOUTS; layout++) {
		start(layout);
		expect_truth_but("", 0);
		assert_int_equal(usage_is_populated(&f.reader, &f.cgroup), 1);
	}
}

static void expect_table(const struct io_table *table, const char *want)
{
	struct text got = {};

	for (const struct io_row *row = table->rows; row < table->rows + table->n; row++) {
		text_add(&got, textf("%u:%u", major(row->device), minor(row->device)).text);
		for (enum io_column column = 0; column < IO_COLUMN_COUNT; column++)
			text_add(&got, textf("%" PRIu64, row->values[column]).text);
	}
	assert_string_equal(got.text, want);
}

static void test_io_by_device_has_the_limits_of_those_in_use(void **state)
{
	for (enum usage_test_layout layout = 0; layout < N_LAYOUTS; layout++) {
		start(layout);
		usage_read(&f.reader, &f.cgroup, BIT(USAGE_IO_LIMITS), &f.usage);
		assert_ok(f.usage.errors[USAGE_IO_DEVICES]);
		assert_ok(f.usage.errors[USAGE_IO_LIMITS]);
		expect_table(&f.usage.io_devices, "8:0 4096 8192 11 12");
		expect_table(&f.usage.io_limits, "8:0 0 7 0 9");
	}
	f.usage = (struct usage){};
	usage_read_host(&f.reader, BIT(USAGE_IO_DEVICES), &f.usage);
	expect_table(&f.usage.io_devices, "8:0 4096 8192 11 12");
}

static void test_only_the_busiest_devices_are_listed(void **state)
{
	start(V2);
	write_file("v2" NAME "/io.stat",
		   "7:1 rbytes=1\n7:2 rbytes=2\n7:3 wbytes=9\n7:4 rbytes=4\n7:5 rbytes=5\n"
		   "7:6 rbytes=6\n7:7 rbytes=7\n7:8 rbytes=8\n7:9 rbytes=1 wbytes=2\n");
	usage_read(&f.reader, &f.cgroup, BIT(USAGE_IO_DEVICES), &f.usage);
	expect_table(&f.usage.io_devices, "7:3 0 9 0 0 7:8 8 0 0 0 7:7 7 0 0 0 7:6 6 0 0 0 "
					  "7:5 5 0 0 0 7:4 4 0 0 0 7:9 1 2 0 0 7:2 2 0 0 0");
}

static void test_one_odd_file_affects_only_its_fields(void **state)
{
	static const struct {
		enum usage_test_layout layout;
		const char *folder, *file, *text; /* no text removes it */
		const char *fields;
		int64_t want;
	} cases[] = {
		{ V2, "v2", "cpu.max", "max 100000\n", "cpu_quota_ns", UNLIMITED },
		{ V2, "v2", "memory.max", "max\n", "memory_limit_bytes", UNLIMITED },
		{ V2, "v2", "pids.max", "max\n", "tasks_limit", UNLIMITED },
		{ V1, "cpu", "cpu.cfs_quota_us", "-1\n", "cpu_quota_ns", UNLIMITED },
		{ V1, "memory", "memory.limit_in_bytes", "9223372036854771712\n",
		  "memory_limit_bytes", UNLIMITED },
		{ V1, "memory", "memory.limit_in_bytes", "9223372036854710272\n",
		  "memory_limit_bytes", UNLIMITED }, /* pages of 64 KiB */
		{ V2, "v2", "cpu.weight", "0\n", "cpu_weight", 1 },
		{ V1, "cpu", "cpu.shares", "2\n", "cpu_weight", 1 },
		{ V1, "cpu", "cpu.shares", "102\n", "cpu_weight", 10 },
		{ V2, "v2", "cpu.weight", NULL, "cpu_weight", -ENOENT },
		{ V2, "v2", "memory.current", NULL, "memory_bytes memory_working_set_bytes",
		  -ENOENT },
		{ V2, "v2", "memory.current", "x\n", "memory_bytes memory_working_set_bytes",
		  -EINVAL },
		{ V2, "v2", "memory.events", "max 0\n", "memory_oom_kills", -EOPNOTSUPP },
		{ V2, "v2", "cpu.stat",
		  "usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\n",
		  "cpu_periods cpu_throttled_periods cpu_throttled_ns", -ENOENT },
		{ V2, "v2", "cpu.max", "18446744073709552 100000\n", "cpu_quota_ns", -ERANGE },
		{ V2, "v2", "io.stat", "", "io_read_bytes io_write_bytes io_read_ops io_write_ops",
		  0 },
		{ V2, "v2", "io.pressure", NULL, "io_wait_ns io_stall_ns", -EOPNOTSUPP },
		{ HYBRID, "unified", "cpu.pressure", "some total=21\n", "cpu_stall_ns",
		  -EOPNOTSUPP },
		{ V1, "memory", "memory.stat", "total_cache 3000\ntotal_rss 5000\n",
		  "memory_swap_bytes memory_working_set_bytes", -EOPNOTSUPP },
		{ V2, "v2", "memory.stat", "anon 5000\nfile 3000\ninactive_file 9001\n",
		  "memory_working_set_bytes", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct text path = textf("%s%s/%s", cases[i].folder, NAME, cases[i].file);

		start(cases[i].layout);
		remove_tree(path.text);
		if (cases[i].text)
			write_file(path.text, cases[i].text);
		expect_truth_but(cases[i].fields, cases[i].want);
	}
}

static void test_a_file_of_many_pages_is_read_whole(void **state)
{
	CLEANUP(freep) char *text = malloc(1000 * sizeof("7:999 rbytes=3 wbytes=0\n"));
	char *end = text;

	expect(text, "out of memory");
	for (int minor = 0; minor < 1000; minor++)
		end += sprintf(end, "7:%d rbytes=3 wbytes=0\n", minor);
	start(V2);
	write_file("v2" NAME "/io.stat", text);
	usage_read(&f.reader, &f.cgroup, ALL_FIELDS, &f.usage);
	expect_field("io_read_bytes", 3000);
}

static int refuse_pressure(const char *name)
{
	return streq(name, "memory.pressure") ? EOPNOTSUPP : 0;
}

static void test_pressure_that_is_switched_off(void **state)
{
	start(V2);
	f.on_read = refuse_pressure;
	expect_truth_but("memory_wait_ns memory_stall_ns", -EOPNOTSUPP);
}

static void test_a_cgroup_that_one_hierarchy_lacks(void **state)
{
	start(HYBRID);
	f.cgroup.ids[f.mounts.of[CONTROLLER_PIDS]] = 0;
	expect_truth_but("tasks tasks_limit", -ENXIO);
}

static void test_no_v1_io_is_zero_only_where_the_kernel_counts(void **state)
{
	start(V1);
	write_file("blkio" NAME "/blkio.throttle.io_serviced_recursive", "Total 0\n");
	write_file("blkio/blkio.throttle.io_serviced", "Total 0\n");
	expect_truth_but("io_read_ops io_write_ops", -EAGAIN);

	write_file("blkio/blkio.throttle.io_serviced", "8:0 Read 0\nTotal 0\n");
	usage_reader_refresh(&f.reader);
	expect_truth_but("io_read_ops io_write_ops", 0);
}

static int remove_cgroup(const char *name)
{
	remove_tree("v2" NAME);
	f.on_read = NULL;
	return 0;
}

static void test_removal_between_two_files_gives_no_zeroes(void **state)
{
	size_t gone = 0;

	start(V2);
	f.on_read = remove_cgroup;
	usage_read(&f.reader, &f.cgroup, ALL_FIELDS, &f.usage);
	for (size_t i = 0; i < ARRAY_SIZE(truth); i++)
		if (f.usage.errors[field_of(truth[i].name)] == -ENODEV)
			gone++;
		else
			expect_field(truth[i].name, truth[i].cgroup);
	assert_in_range(gone, ARRAY_SIZE(truth) / 2, ARRAY_SIZE(truth) - 1);
}

static void test_a_new_cgroup_of_the_same_name_is_not_read(void **state)
{
	start(V2);
	assert_ok(rename("v2" NAME, "old"));
	write_file("v2" NAME "/pids.current", "1\n");

	usage_read(&f.reader, &f.cgroup, ALL_FIELDS, &f.usage);
	for (size_t i = 0; i < ARRAY_SIZE(truth); i++)
		expect_field(truth[i].name, -ENODEV);
	assert_int_equal(usage_is_populated(&f.reader, &f.cgroup), -ENODEV);
}

static void test_only_the_files_asked_for_are_read_and_once(void **state)
{
	size_t descriptors = open_descriptors();

	start(V2);
	usage_fail(ALL_FIELDS, -ESRCH, &f.usage);
	usage_read(&f.reader, &f.cgroup, usage_group_fields(USAGE_GROUP_CPU), &f.usage);
	assert_string_equal(f.files_read.text, "cpu.weight cpu.stat cpu.max");
	expect_field("memory_bytes", -ESRCH);
	assert_int_equal(open_descriptors(), descriptors);
}

static void test_cached_descriptors_give_fresh_values_without_being_opened(void **state)
{
	size_t descriptors = open_descriptors();

	for (enum usage_test_layout layout = 0; layout < N_LAYOUTS; layout++) {
		size_t n_spare = FD_CACHE_SIZE;
		CLEANUP(fd_cache_done) struct fd_cache cache = { &n_spare };

		start(layout);
		f.cgroup.fd_cache = &cache;
		expect_truth_but("", 0);
		f.files_read = (struct text){};
		usage_read(&f.reader, &f.cgroup, ALL_FIELDS, &f.usage);
		assert_null(strstr(f.files_read.text, "memory.stat"));
		expect_truth_but("", 0);

		write_file("cpu" NAME "/cpuacct.usage", "5000\n");
		write_file(layout == V2 ? "v2" NAME "/cpu.stat" : "unified" NAME "/cpu.stat",
			   "usage_usec 5\n");
		f.files_read = (struct text){};
		usage_read(&f.reader, &f.cgroup, BIT(USAGE_CPU), &f.usage);
		expect_field("cpu_ns", 5000);
		assert_string_equal(f.files_read.text, "");
	}
	assert_int_equal(open_descriptors(), descriptors);
}

static void test_no_more_descriptors_are_kept_than_are_spare(void **state)
{
	size_t descriptors = open_descriptors(), n_spare = 3;
	struct fd_cache cache = { &n_spare };

	start(V2);
	f.cgroup.fd_cache = &cache;
	expect_truth_but("", 0);
	expect_truth_but("", 0);
	assert_int_equal(open_descriptors(), descriptors + 3);
	fd_cache_done(&cache);
	assert_int_equal(n_spare, 3);
}

static void test_the_host_is_read_from_proc_alone(void **state)
{
	start(V2);
	write_file("v2/memory.stat", "anon 1\n");
	usage_read_host(&f.reader, ALL_FIELDS, &f.usage);
	for (size_t i = 0; i < ARRAY_SIZE(truth); i++)
		expect_field(truth[i].name, truth[i].host);
	assert_null(strstr(f.files_read.text, "memory.stat"));

	remove_tree("proc/pressure");
	usage_read_host(&f.reader, ALL_FIELDS, &f.usage);
	expect_field("io_wait_ns", -EOPNOTSUPP);
	expect_field("tasks", 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		usage_test(test_all_layouts_give_the_same_units),
		usage_test(test_io_by_device_has_the_limits_of_those_in_use),
		usage_test(test_only_the_busiest_devices_are_listed),
		usage_test(test_one_odd_file_affects_only_its_fields),
		usage_test(test_a_file_of_many_pages_is_read_whole),
		usage_test(test_pressure_that_is_switched_off),
		usage_test(test_a_cgroup_that_one_hierarchy_lacks),
		usage_test(test_no_v1_io_is_zero_only_where_the_kernel_counts),
		usage_test(test_removal_between_two_files_gives_no_zeroes),
		usage_test(test_a_new_cgroup_of_the_same_name_is_not_read),
		usage_test(test_only_the_files_asked_for_are_read_and_once),
		usage_test(test_cached_descriptors_give_fresh_values_without_being_opened),
		usage_test(test_no_more_descriptors_are_kept_than_are_spare),
		usage_test(test_the_host_is_read_from_proc_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
