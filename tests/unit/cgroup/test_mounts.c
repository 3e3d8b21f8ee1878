/* SPDX-License-Identifier: MIT */
/* Tests the choice of mounts from mountinfo, and the opening of cgroups. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "tests/unit/support.h"

#define MOUNT(id, parent, minor, root, point, type) \
#id " " #parent " 0:" #minor " " root " " point " rw shared:9 - " type " none rw\n"
#define CG "/sys/fs/cgroup"

/* The kernel may list the root file system after what is mounted on it. */
#define SYSTEM MOUNT(3, 2, 3, "/", "/sys", "sysfs") MOUNT(2, 1, 2, "/", "/", "ext4")
#define V2(root) MOUNT(10, 3, 30, root, CG, "cgroup2")
#define V2_AGAIN(root) MOUNT(20, 2, 30, root, "/host", "cgroup2")
#define V1                                                \
	MOUNT(4, 3, 4, "/", CG, "tmpfs")                  \
	MOUNT(5, 4, 31, "/", CG "/systemd", "cgroup")     \
	MOUNT(6, 4, 32, "/", CG "/cpu,cpuacct", "cgroup") \
	MOUNT(7, 4, 33, "/", CG "/memory", "cgroup")

/* The mount points that libcgroup would give. */
static char *const v1_points[CONTROLLER_COUNT] = {
	[CONTROLLER_PERF_EVENT] = CG "/perf_event",
	[CONTROLLER_CPU] = CG "/cpu,cpuacct",
	[CONTROLLER_CPUACCT] = CG "/cpu,cpuacct",
	[CONTROLLER_MEMORY] = CG "/memory",
};

struct mountinfo_case {
	const char *what, *mountinfo;
	const char *layout;
	const char *point, *top; /* of the hierarchy that counts */
	unsigned minor_at_cg;	 /* the device that has been mounted over CG, or 0 */
};

static unsigned minor_at_cg;

static bool is_reachable(const char *point, dev_t device)
{
	return !minor_at_cg || !cgroup_path_within(point, CG) ||
	       (streq(point, CG) && minor(device) == minor_at_cg);
}

static int parse(const char *mountinfo, struct mounts *ret)
{
	return mounts_parse(textf(SYSTEM "%s", mountinfo).text, v1_points, is_reachable, ret);
}

static void check(const struct mountinfo_case *c)
{
	CLEANUP(mounts_done) struct mounts mounts = {};
	int h;

	minor_at_cg = c->minor_at_cg;
	expect_int(c->what, parse(c->mountinfo, &mounts), 0);
	minor_at_cg = 0;
	expect_text(c->what, mounts_layout(&mounts), c->layout);
	h = mounts_perf_hierarchy(&mounts);
	expect_text(c->what, h < 0 ? NULL : mounts.hierarchies[h].mount_point, c->point);
	expect_text(c->what, h < 0 ? NULL : mounts.hierarchies[h].top, c->top);
}

static void test_layouts(void **state)
{
	static const struct mountinfo_case cases[] = {
		{ "v2", V2("/"), "v2", CG, "/" },
		{ "no optional fields", "9 3 0:30 / /c rw - cgroup2 none rw", "v2", "/c", "/" },
		{ "v1 without perf_event", V1, "v1" },
		{ "v1", V1 MOUNT(8, 4, 34, "/", CG "/perf_event", "cgroup"), "v1", CG "/perf_event",
		  "/" },
		{ "hybrid", V1 MOUNT(9, 4, 30, "/", CG "/unified", "cgroup2"), "hybrid",
		  CG "/unified", "/" },
		{ "hybrid with perf_event in v1",
		  V1 V2_AGAIN("/") MOUNT(8, 4, 34, "/", CG "/perf_event", "cgroup"), "hybrid",
		  CG "/perf_event", "/" },
		{ "a named v1 hierarchy", V2("/") MOUNT(5, 2, 31, "/", "/named", "cgroup"), "v2",
		  CG, "/" },
		{ "escapes", MOUNT(9, 2, 30, "/a\\134x2db", "/my\\040-\\040cgroups", "cgroup2"),
		  "v2", "/my - cgroups", "/a\\x2db" },
		{ "a subtree", V2("/docker/x"), "v2", CG, "/docker/x" },
		{ "the wider mount, last", V2("/docker/x") V2_AGAIN("/"), "v2", "/host", "/" },
		{ "the wider mount, first", V2("/") V2_AGAIN("/docker"), "v2", CG, "/" },
		{ "from above the namespace", V2("/") V2_AGAIN("/../.."), "v2", "/host", "/" },
		{ "a name that starts with dots", V2("/..a"), "v2", CG, "/..a" },
		{ "parents in a circle",
		  MOUNT(8, 9, 4, "/", "/a", "tmpfs") MOUNT(9, 8, 30, "/", "/a/b", "cgroup2"), "v2",
		  "/a/b", "/" },
		{ "damaged lines", "\n - cgroup2 x\n1 2 x / /x rw - cgroup2 x\n" V2("/"), "v2", CG,
		  "/" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check(&cases[i]);
}

static void test_covered_mounts_are_not_used(void **state)
{
	static const struct mountinfo_case cases[] = {
		{ "by a subtree of itself", V2("/") MOUNT(11, 10, 30, "/a", CG, "cgroup2"), "v2",
		  CG, "/a", 30 },
		{ "by another file system",
		  V2("/") MOUNT(11, 10, 5, "/", CG, "tmpfs") V2_AGAIN("/"), "v2", "/host", "/", 5 },
		{ "by a mount above them", V1 MOUNT(10, 4, 30, "/", CG, "cgroup2"), "v2", CG, "/",
		  30 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check(&cases[i]);
}

static void test_the_order_of_parents_does_not_hide_a_mount(void **state)
{
	CLEANUP(mounts_done) struct mounts mounts = {};
	char mountinfo[] = V2("/") SYSTEM;

	assert_ok(mounts_parse(mountinfo, v1_points, is_reachable, &mounts));
	assert_string_equal(mounts_layout(&mounts), "v2");
}

static void test_controllers_mounted_together_share_a_hierarchy(void **state)
{
	CLEANUP(mounts_done) struct mounts mounts = {};

	assert_int_equal(parse("", &mounts), -ENOENT);
	assert_ok(parse(V1, &mounts));
	assert_int_equal(mounts.n, 2);
	assert_int_equal(mounts.of[CONTROLLER_CPU], mounts.of[CONTROLLER_CPUACCT]);
	assert_int_not_equal(mounts.of[CONTROLLER_CPU], mounts.of[CONTROLLER_MEMORY]);
	assert_int_equal(mounts.of[CONTROLLER_PIDS], -1);
}

static void test_paths_follow_the_root_field(void **state)
{
	static const struct {
		char *top;
		const char *cgroup, *path;
	} cases[] = {
		{ "/", "/a/b", "/mnt/a/b" }, { "/a", "/a/b", "/mnt/b" }, { "/a", "/a", "/mnt" },
		{ "/a", "/ab", NULL },	     { "/a", "/", NULL },
	};
	char path[PATH_MAX], deep[PATH_MAX] = "";

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int r = mounts_hierarchy_path(&(struct mounts_hierarchy){ "/mnt", cases[i].top },
					      cases[i].cgroup, path);

		expect_text(cases[i].cgroup, r == -ENOENT ? NULL : path, cases[i].path);
	}

	memset(deep, '/', PATH_MAX - strlen("/mnt"));
	assert_int_equal(
		mounts_hierarchy_path(&(struct mounts_hierarchy){ "/mnt", "/" }, deep, path),
		-ENAMETOOLONG);
}

static void test_identity_is_the_inode(void **state)
{
	CLEANUP(mounts_done)
	struct mounts mounts = fake_mounts((const char *[CONTROLLER_COUNT]){ "v2" });
	struct cgroup_ref cgroup = { "/a" };
	CLEANUP(closep) int fd = -1;

	make_folder("v2/a");
	assert_int_equal(cgroup_open(&mounts, &cgroup, -1, O_PATH), -ENOENT);
	assert_int_equal(cgroup_open(&mounts, &cgroup, 0, O_PATH), -ENXIO);
	cgroup.ids[0] = inode_of("v2/a");
	fd = cgroup_open(&mounts, &cgroup, 0, O_PATH);
	assert_true(fd >= 0);

	/* The open descriptor keeps the file system from using the number again. */
	remove_tree("v2/a");
	assert_int_equal(cgroup_open(&mounts, &cgroup, 0, O_PATH), -ENODEV);
	make_folder("v2/a");
	assert_int_equal(cgroup_open(&mounts, &cgroup, 0, O_PATH), -ENODEV);
}

/* libcgroup loses 40 bytes at each cgroup_init() that finds a v2 mount covered. */
const char *lsan_suppressions(void) __asm__("__lsan_default_suppressions");
__attribute__((visibility("default"))) const char *lsan_suppressions(void)
{
	return "leak:cgroup_init";
}

/* This leaves the process in a mount namespace of its own, so it runs last. */
static void test_a_real_mount_that_is_covered_is_not_used(void **state)
{
	CLEANUP(mounts_done) struct mounts before = {}, after = {};
	struct problem why = {};
	const char *covered;
	int r;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mounts_discover(&why, &before) < 0) {
		print_message("needs a cgroup mount, and the right to make a mount namespace\n");
		skip();
	}
	covered = before.hierarchies[0].mount_point;
	assert_ok(mount("none", covered, "tmpfs", 0, NULL));

	r = mounts_discover(&why, &after);
	assert_true(r == 0 || r == -ENOENT);
	for (int h = 0; h < after.n; h++)
		assert_string_not_equal(after.hierarchies[h].mount_point, covered);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_layouts),
		scratch_test(test_covered_mounts_are_not_used),
		scratch_test(test_the_order_of_parents_does_not_hide_a_mount),
		scratch_test(test_controllers_mounted_together_share_a_hierarchy),
		scratch_test(test_paths_follow_the_root_field),
		scratch_test(test_identity_is_the_inode),
		cmocka_unit_test(test_a_real_mount_that_is_covered_is_not_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
