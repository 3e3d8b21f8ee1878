/* SPDX-License-Identifier: MIT */
/* Fuzzes the parsers of what the kernel writes: cgroup files, mountinfo, /proc and lists of CPUs.
 */
#include <fcntl.h>

#include "lib/cgroup/formats.h"
#include "lib/perf/cpus.h"
#include "lib/procfs/procfs.h"
#include "tests/fuzz/fuzz.h"

static struct block_devices devices;
static int proc_fd, process_fd;

/* A volume on a partition of a disk, and a process of which every file is the input. */
void fuzz_set_up(void)
{
	static const char *const files[] = { "stat", "status", "statm", "task/1/children",
					     "task/1/status" };
	static struct text sysfs;
	const char *input = fuzz_file((struct input){ "" });

	sysfs = fuzz_path("block");
	devices.sysfs = sysfs.text;
	write_file(fuzz_path("block/8:0/dev").text, "8:0\n");
	write_file(fuzz_path("block/8:1/partition").text, "1\n");
	write_file(fuzz_path("block/253:0/slaves/sda/dev").text, "8:0\n");

	make_folder(fuzz_path("1/task/1").text);
	proc_fd = open(fuzz_path("").text, O_PATH | O_CLOEXEC);
	process_fd = procfs_open(proc_fd, 1);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		assert_ok(symlinkat(input, proc_fd, textf("1/%s", files[i]).text));
}

static void check_formats(struct input input)
{
	static const struct {
		format_fn *format;
		const char *key;
		bool by_lines;
	} uses[] = {
		{ format_word, "1" },
		{ format_word, "2" },
		{ format_keyed, "usage_usec", true },
		{ format_keyed, "MemTotal-MemFree", true },
		{ format_keyed, "Cached+Buffers", true },
		{ format_pressure, "full", true },
		{ format_io_stat, "wbytes=", true },
		{ format_blkio, "Read ", true },
		{ format_diskstats, "7", true },
		{ format_word, "23478" },
		{ format_loadavg },
	};
	CLEANUP(strv_done) struct strv later = {};

	/* A line that a later kernel adds changes nothing. */
	strv_addf(&later, "future_key 1\n%s", input.text);

	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		uint64_t value, again;
		int r;

		poison(value);
		poison(again);
		r = uses[i].format(input.text, uses[i].key, &devices, &value);
		expect(r == 0 || r == -ENODATA || r == -EINVAL || r == -ERANGE, "error %d", r);
		if (r < 0)
			expect_untouched(value);
		if (uses[i].by_lines)
			assert_true(uses[i].format(later.items[0], uses[i].key, &devices, &again) ==
					    r &&
				    again == value);
	}
	block_devices_done(&devices);
}

static bool is_reachable(const char *point, dev_t device)
{
	return !streq(point, "/covered");
}

static void check_mountinfo(struct input input)
{
	char *points[CONTROLLER_COUNT] = { NULL, "/perf_event", "/cpu", "/cpu", "/memory" };
	struct mounts mounts;
	int r;

	poison(mounts);
	r = mounts_parse(input.text, points, is_reachable, &mounts);
	if (r < 0) {
		assert_int_equal(r, -ENOENT);
		expect_untouched(mounts);
		return;
	}
	assert_in_range(mounts.n, 1, MOUNTS_MAX_HIERARCHIES);
	assert_int_equal(mounts.of[CONTROLLER_CPU], mounts.of[CONTROLLER_CPUACCT]);
	for (int c = 0; c < CONTROLLER_COUNT; c++)
		assert_true(mounts.of[c] >= -1 && mounts.of[c] < mounts.n);
	for (const struct mounts_hierarchy *h = mounts.hierarchies;
	     h < mounts.hierarchies + mounts.n; h++) {
		char path[PATH_MAX];

		r = mounts_hierarchy_path(h, h->top, path);
		assert_true(r == -ENAMETOOLONG || (r == 0 && skip_prefix(path, h->mount_point)));
	}
	mounts_done(&mounts);
}

static void check_stat(struct input input)
{
	CLEANUP(file_text_done) struct file_text buffer = {};
	CLEANUP(procfs_process_done)
	struct procfs_process process = procfs_process(1, procfs_open(proc_fd, 1));
	struct procfs_stat full, by_pid;
	int r;

	fuzz_file(input);
	poison(full);
	poison(by_pid);
	r = procfs_read_stat(&process, &buffer, &full);
	if (procfs_read_stat_by_pid(proc_fd, 1, &buffer, &by_pid) < 0)
		expect_untouched(by_pid);
	if (r < 0) {
		assert_int_equal(r, -EBADMSG);
		expect_untouched(full);
		return;
	}
	assert_true(by_pid.parent == full.parent && by_pid.start_ticks == full.start_ticks &&
		    by_pid.threads == full.threads && by_pid.being_reaped == full.being_reaped);
}

static void check_memory(struct input input)
{
	CLEANUP(file_text_done) struct file_text buffer = {};
	struct procfs_memory memory;

	fuzz_file(input);
	poison(memory);
	if (procfs_read_memory(process_fd, &buffer, &memory) < 0)
		expect_untouched(memory);
	poison(memory);
	if (procfs_read_resident(process_fd, &buffer, &memory) < 0)
		expect_untouched(memory);
}

static void check_children(struct input input)
{
	CLEANUP(procfs_process_done)
	struct procfs_process process = procfs_process(1, procfs_open(proc_fd, 1));
	struct procfs_children children;
	size_t words = 0;

	fuzz_file(input);
	for (const char *c = input.text; *c; c++)
		words += *c == ' ';
	if (procfs_read_children(&process, false, &children) == 0)
		assert_int_equal(children.n, words);
}

static void check_cpu_list(struct input input)
{
	CLEANUP(freep) char *text = NULL;
	struct cpu_mask mask, again;

	poison(mask);
	if (cpu_mask_parse(input.text, &mask) < 0) {
		expect_untouched(mask);
		return;
	}
	text = cpu_mask_format(&mask);
	assert_ok(cpu_mask_parse(text, &again));
	assert_ok(memcmp(&mask, &again, sizeof(mask)));
}

static void check_cpuinfo(struct input input)
{
	CLEANUP(freep) char *model = NULL;
	int r = cpu_model_parse(input.text, &model);

	assert_int_equal(r, model ? 0 : -ENODATA);
	assert_true(!model || !strchr(model, '\n'));
}

const struct parser fuzz_parsers[] = {
	{ 'f', check_formats },	 { 'm', check_mountinfo },
	{ 's', check_stat },	 { 'r', check_memory },
	{ 'c', check_children }, { 'l', check_cpu_list },
	{ 'i', check_cpuinfo },	 {},
};
