/* SPDX-License-Identifier: MIT */
/* Tests the tree of cgroups. Plain directories stand in for cgroups, since inotify treats them
 * alike. */
#include "lib/cgroup/tree.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "lib/util/file.h"
#include "tests/unit/support.h"

static struct tree_fixture {
	struct mounts mounts;
	struct cgroup_tree *tree;
	struct text changes; /* "+path" for one that exists, "-path", and "!path" for its tasks */
	bool quiet;
	long live;
	int watch_error;
	size_t max_watches; /* 0 for no limit */
	bool overflows;
	bool has_births;
} f;

int real_add_watch(int fd, const char *path, uint32_t mask) REAL(inotify_add_watch);
int fake_add_watch(int fd, const char *path, uint32_t mask) WRAPS(inotify_add_watch);
int fake_add_watch(int fd, const char *path, uint32_t mask)
{
	bool is_full = f.max_watches && tree_stats(f.tree).watches >= f.max_watches;

	errno = is_full ? ENOSPC : f.watch_error;
	return errno ? -1 : real_add_watch(fd, path, mask);
}

static ssize_t overflow(void *buffer, ssize_t size)
{
	const struct inotify_event event = { .wd = -1, .mask = IN_Q_OVERFLOW };

	if (size <= 0 || !TAKE(f.overflows, false))
		return size;
	memcpy(buffer, &event, sizeof(event));
	return sizeof(event);
}

ssize_t real_read(int fd, void *buffer, size_t size) REAL(read);
ssize_t fake_read(int fd, void *buffer, size_t size) WRAPS(read);
ssize_t fake_read(int fd, void *buffer, size_t size)
{
	return overflow(buffer, real_read(fd, buffer, size));
}

static void on_changed(void *context, struct cgroup_node *node)
{
	bool exists = tree_node_exists(node);

	f.live += exists - (node->data != NULL);
	node->data = exists ? node : NULL;
	if (streq(node->path, "/tenant"))
		node->tenant_cgroup_limit = 8;
	if (streq(node->path, "/big"))
		node->tenant_cgroup_limit = 10000;
	if (!f.quiet)
		text_add(&f.changes, textf("%c%s", exists ? '+' : '-', node->path).text);
}

static void on_tasks_changed(void *context, struct cgroup_node *node)
{
	text_add(&f.changes, textf("!%s", node->path).text);
}

static bool has_births(void *context)
{
	return f.has_births;
}

#define tree_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static int setup(void **state)
{
	int r = scratch_enter(state);

	f = (struct tree_fixture){ fake_mounts(
		(const char *[CONTROLLER_COUNT]){ "v2", [CONTROLLER_MEMORY] = "memory" }) };
	return r;
}

/* Counts the watches that the kernel has. */
static size_t kernel_watches(void)
{
	CLEANUP(fclosep)
	FILE *info = fopen(textf("/proc/self/fdinfo/%d", tree_fd(f.tree)).text, "re");
	char line[1024];
	size_t n = 0;

	assert_non_null(info);
	while (fgets(line, sizeof(line), info))
		n += skip_prefix(line, "inotify wd:") != NULL;
	return n;
}

static int teardown(void **state)
{
	tree_free(f.tree);
	mounts_done(&f.mounts);
	return scratch_leave(state);
}

/* Returns what the callbacks were told. */
static struct text catch_up(void)
{
	assert_true(tree_work(f.tree, tree_poll(f.tree), UINT64_MAX));
	return TAKE(f.changes, (struct text){});
}

#define assert_changes(want) expect_text("changes", catch_up().text, want)

static void start(const char *root)
{
	need_link_counts();
	assert_ok(
		tree_new(&f.mounts, root,
			 &(struct tree_callbacks){ on_changed, on_tasks_changed, NULL, has_births },
			 &f.tree));
}

static struct cgroup_node *only_child(void)
{
	struct cgroup_node *child = tree_top(f.tree)->children;

	expect(child && !child->next, "the top should have one child");
	return child;
}

static void test_parents_come_first_and_go_last(void **state)
{
	start("/");
	assert_changes("+/");
	make_folder("v2/a/b/c");
	write_file("v2/a/cpu.stat", "");
	assert_changes("+/a +/a/b +/a/b/c");
	assert_changes("");

	make_folder("v2/a/b/c/\xff *");
	assert_changes("+/a/b/c/\xff *");
	remove_tree("v2/a/b");
	assert_changes("-/a/b/c/\xff * -/a/b/c -/a/b");
}

static void test_work_stops_at_the_deadline(void **state)
{
	make_folder("v2/a");
	start("/");
	assert_false(tree_work(f.tree, tree_poll(f.tree), 0));
	assert_changes("+/ +/a");
}

static void test_no_check_gets_ahead_of_the_births(void **state)
{
	start("/");
	catch_up();
	make_folder("v2/a/b");
	f.has_births = true;
	assert_false(tree_work(f.tree, tree_poll(f.tree), UINT64_MAX));
	assert_int_equal(f.live, 1);

	/* An earlier cgroup of that name, and its child, are gone. */
	assert_true(tree_add_birth(f.tree, inode_of("v2"), "a", UINT64_MAX - 2));
	assert_true(tree_add_birth(f.tree, UINT64_MAX - 2, "gone", UINT64_MAX - 1));
	assert_false(tree_add_birth(f.tree, UINT64_MAX, "orphan", UINT64_MAX));
	f.has_births = false;
	assert_changes("+/a +/a/gone -/a/gone +/a +/a/b");
}

static void test_hierarchies_are_joined_by_path(void **state)
{
	make_folder("v2/a");
	start("/");
	catch_up();
	make_folder("memory/a");
	assert_changes("+/a");
	assert_int_equal(only_child()->cgroup.ids[0], inode_of("v2/a"));
	assert_int_equal(only_child()->cgroup.ids[1], inode_of("memory/a"));

	remove_tree("v2/a");
	assert_changes("+/a");
	assert_int_equal(only_child()->cgroup.ids[0], 0);
	remove_tree("memory/a");
	assert_changes("-/a");
}

static void test_a_name_that_is_used_again(void **state)
{
	make_folder("v2/a/old");
	start("/");
	catch_up();

	assert_ok(rename("v2/a", "away"));
	make_folder("v2/a/new");
	assert_changes("-/a/old +/a +/a/new");
	assert_int_equal(only_child()->cgroup.ids[0], inode_of("v2/a"));
}

static void test_a_renamed_cgroup_is_still_watched(void **state)
{
	make_folder("memory/a");
	start("/");
	catch_up();

	assert_ok(rename("memory/a", "memory/b"));
	assert_changes("-/a +/b");
	make_folder("memory/b/c");
	assert_changes("+/b/c");
}

static void test_the_root_confines(void **state)
{
	make_folder("v2/a/bb");
	make_folder("v2/other");
	start("/a/b");
	assert_changes("+/ +/a");
	make_folder("v2/a/b/c");
	make_folder("v2/a/d");
	assert_changes("+/a/b +/a/b/c");
}

static void test_a_mount_of_a_subtree(void **state)
{
	free(TAKE(f.mounts.hierarchies[0].top, strdup("/x/y")));
	make_folder("v2/a");
	start("/");
	expect_contains(catch_up().text, "+/x/y +/x/y/a");
	make_folder("v2/b");
	assert_changes("+/x/y/b");
}

static void test_task_events_are_reported_on_request(void **state)
{
	write_file("v2/a/cgroup.events", "populated 1\n");
	start("/");
	catch_up();
	assert_true(tree_watch_tasks(f.tree, only_child()));
	write_file("v2/a/cgroup.events", "populated 0\n");
	assert_changes("!/a");
}

static void test_an_overflow_rescans(void **state)
{
	make_folder("v2/a/old");
	start("/");
	catch_up();

	f.overflows = true;
	make_folder("v2/a/new");
	remove_tree("v2/a/old");
	struct text changes = catch_up();
	expect_contains(changes.text, "+/a/new");
	expect_contains(changes.text, "-/a/old");
	assert_int_equal(tree_stats(f.tree).overflows, 1);
}

static void test_an_overflow_loses_no_task_events(void **state)
{
	write_file("v2/a/cgroup.events", "populated 1\n");
	start("/");
	catch_up();
	assert_true(tree_watch_tasks(f.tree, only_child()));

	f.overflows = true;
	write_file("v2/a/cgroup.events", "populated 0\n");
	assert_changes("!/a");
}

static void test_without_watches_rescans_find_everything(void **state)
{
	f.watch_error = ENOSPC;
	make_folder("v2/a");
	start("/");
	assert_changes("+/ +/a");
	assert_int_equal(tree_stats(f.tree).error, -ENOSPC);

	make_folder("v2/a/b");
	f.watch_error = 0;
	tree_retry(f.tree);
	assert_changes("+/a/b");
	assert_ok(tree_stats(f.tree).error);
	make_folder("v2/a/b/c");
	assert_changes("+/a/b/c");
}

static void test_a_tenant_has_a_quota(void **state)
{
	for (int i = 0; i < 20; i++)
		make_folder(textf("v2/tenant/%d", i).text);
	make_folder("v2/neighbour");
	start("/");
	expect_contains(catch_up().text, "+/neighbour");
	assert_int_equal(f.live, 3 + 8);
	expect_text("truncated", tree_stats(f.tree).truncated, "/tenant");

	make_folder("v2/tenant/late");
	for (int i = 0; i < 20; i++)
		remove_tree(textf("v2/tenant/%d", i).text);
	catch_up();
	tree_retry(f.tree);
	assert_changes("+/tenant/late");
	assert_null(tree_stats(f.tree).truncated);
}

static void test_paths_below_a_tenant_have_a_limit(void **state)
{
	char path[PATH_MAX] = "v2/tenant";
	size_t length = strlen(path), end = strlen("v2") + TREE_TENANT_MAX_PATH_BYTES;

	make_folder(path);
	for (; length < end; length++) {
		if (length % 250 == strlen("v2/tenant"))
			mkdir(path, 0700);
		path[length] = length % 250 == strlen("v2/tenant") ? '/' : 'x';
	}
	assert_ok(mkdir(path, 0700));
	f.quiet = true;
	start("/");
	catch_up();
	assert_int_equal(f.live, 2 + 5);

	path[length] = 'x';
	assert_ok(mkdir(path, 0700));
	catch_up();
	assert_int_equal(f.live, 2 + 5);
}

static void test_the_depth_has_a_limit(void **state)
{
	char path[PATH_MAX] = "v2", *end = path + strlen(path);

	for (int i = 0; i < TREE_MAX_DEPTH + 1; i++)
		end = stpcpy(end, "/x");
	f.quiet = true;
	make_folder(path);
	start("/");
	catch_up();
	assert_int_equal(f.live, 1 + TREE_MAX_DEPTH);
}

static void make_many(const char *parent, int n)
{
	for (int i = 0; i < n; i++)
		make_folder(textf("%s/%d", parent, i).text);
}

static void finish_all(void)
{
	tree_poll(f.tree);
	assert_true(tree_work(f.tree, TREE_ALL_WORK, UINT64_MAX));
}

static void test_a_tenant_at_its_rate_is_followed(void **state)
{
	f.quiet = true;
	make_folder("v2/big");
	start("/");
	catch_up();
	make_many("v2/big", TREE_TENANT_MAX_CHANGES_PER_S);
	catch_up();
	assert_int_equal(f.live, 2 + TREE_TENANT_MAX_CHANGES_PER_S);
	assert_null(tree_stats(f.tree).rate_limited_tenant);
}

static void test_a_tenant_past_its_rate_waits_for_all_others(void **state)
{
	struct pollfd events = { .events = POLLIN };

	make_folder("v2/big");
	start("/");
	catch_up();
	make_many("v2/big", TREE_TENANT_MAX_CHANGES_PER_S + 1);
	make_folder("v2/neighbour");
	assert_changes("+/neighbour");
	expect_text("rate limited", tree_stats(f.tree).rate_limited_tenant, "/big");

	f.quiet = true;
	finish_all();
	assert_int_equal(f.live, 3 + TREE_TENANT_MAX_CHANGES_PER_S);

	/* It no longer fills the kernel's queue. */
	make_folder("v2/big/unheard");
	events.fd = tree_fd(f.tree);
	assert_int_equal(poll(&events, 1, 0), 0);

	tree_retry(f.tree);
	catch_up();
	assert_int_equal(f.live, 3 + TREE_TENANT_MAX_CHANGES_PER_S);
	finish_all();
	assert_int_equal(f.live, 3 + TREE_TENANT_MAX_CHANGES_PER_S + 2);

	tree_retry(f.tree);
	assert_null(tree_stats(f.tree).rate_limited_tenant);
}

static void test_a_rename_counts_for_all_that_it_moves(void **state)
{
	f.quiet = true;
	make_many("v2/big/old", TREE_TENANT_MAX_CHANGES_PER_S);
	start("/");
	catch_up();
	assert_null(tree_stats(f.tree).rate_limited_tenant);

	assert_ok(rename("v2/big/old", "v2/big/new"));
	catch_up();
	assert_int_equal(f.live, 3);
	finish_all();
	assert_int_equal(f.live, 3 + TREE_TENANT_MAX_CHANGES_PER_S);
}

static void test_task_events_below_a_rate_limited_tenant_come_late(void **state)
{
	write_file("v2/big/cgroup.events", "populated 1\n");
	write_file("v2/big/a/cgroup.events", "populated 1\n");
	start("/");
	catch_up();
	assert_true(tree_watch_tasks(f.tree, only_child()));
	assert_true(tree_watch_tasks(f.tree, only_child()->children));

	for (int i = 0; i < TREE_TENANT_MAX_CHANGES_PER_S; i++) {
		make_folder("v2/big/b");
		assert_ok(rmdir("v2/big/b"));
	}
	write_file("v2/big/a/cgroup.events", "populated 0\n");
	write_file("v2/big/cgroup.events", "populated 0\n");
	finish_all();
	assert_changes("!/big");

	tree_retry(f.tree);
	finish_all();
	assert_changes("!/big/a");
	assert_true(tree_watches_tasks(only_child()->children));
}

static void test_the_host_evicts_a_tenants_watch(void **state)
{
	make_many("v2/tenant", 8);
	start("/");
	f.max_watches = 6;
	catch_up();

	make_folder("v2/neighbour");
	assert_changes("+/neighbour");
	make_folder("v2/neighbour/a");
	assert_changes("+/neighbour/a");
	assert_int_equal(tree_stats(f.tree).error, -ENOSPC);
}

static size_t watches_below(const char *parent, int n)
{
	CLEANUP(file_text_done) struct file_text info = {};
	size_t watched = 0;

	assert_ok(file_read(AT_FDCWD, textf("/proc/self/fdinfo/%d", tree_fd(f.tree)).text, &info));
	for (int i = 0; i < n; i++) {
		unsigned long long inode = inode_of(textf("%s/%d", parent, i).text);

		watched += strstr(info.text, textf(" ino:%llx ", inode).text) != NULL;
	}
	return watched;
}

static void test_tenants_share_the_last_watches_evenly(void **state)
{
	make_many("v2/big", 8);
	make_folder("v2/tenant");
	start("/");
	catch_up();
	f.max_watches = kernel_watches();

	make_many("v2/tenant", 6);
	catch_up();
	assert_int_equal(watches_below("v2/big", 8), 4);
	assert_int_equal(watches_below("v2/tenant", 6), 4);

	/* The host takes them all, and then no tenant gets one back. */
	make_many("v2", 8);
	catch_up();
	make_folder("v2/big/8");
	catch_up();
	assert_int_equal(watches_below("v2", 8), 8);
	assert_int_equal(watches_below("v2/big", 9) + watches_below("v2/tenant", 6), 0);
}

static void test_each_hierarchy_has_a_rate_of_its_own(void **state)
{
	f.quiet = true;
	make_folder("v2/big");
	make_folder("memory/big");
	start("/");
	catch_up();
	make_many("v2/big", TREE_TENANT_MAX_CHANGES_PER_S);
	make_many("memory/big", TREE_TENANT_MAX_CHANGES_PER_S);
	catch_up();
	assert_null(tree_stats(f.tree).rate_limited_tenant);
	assert_int_equal(f.live, 2 + TREE_TENANT_MAX_CHANGES_PER_S);
}

/* Starts without v1, since only then is there a memory.events. */
static void start_on_v2(void)
{
	mounts_done(&f.mounts);
	f.mounts = fake_mounts((const char *[CONTROLLER_COUNT]){ "v2" });
	start("/");
	catch_up();
}

static void make_with_files(const char *folder)
{
	write_file(textf("%s/cgroup.events", folder).text, "populated 1\n");
	write_file(textf("%s/memory.events", folder).text, "max 0\n");
}

/* Page cache that fills a container's limit changes its memory.events 100 times a second. */
static void test_memory_events_do_not_rate_limit_a_tenant(void **state)
{
	struct pollfd events = { .events = POLLIN };
	struct cgroup_node *child;

	make_with_files("v2/big/a");
	make_with_files("v2/big/b");
	start_on_v2();
	DL_FOREACH (only_child()->children, child)
		assert_true(tree_watch_tasks(f.tree, child));

	/* In turn, since the kernel merges events that repeat. */
	for (int i = 0; i < TREE_TENANT_MAX_CHANGES_PER_S + 2; i++)
		write_file(i % 2 ? "v2/big/b/memory.events" : "v2/big/a/memory.events", "max 1\n");
	assert_changes("!/big/a !/big/b");
	assert_null(tree_stats(f.tree).rate_limited_tenant);

	make_folder("v2/big/c");
	write_file("v2/big/a/cgroup.events", "populated 0\n");
	assert_changes("+/big/c !/big/a");

	write_file("v2/big/a/memory.events", "max 2\n");
	events.fd = tree_fd(f.tree);
	assert_int_equal(poll(&events, 1, 0), 0);

	remove_tree("v2/big/b");
	catch_up();
	tree_retry(f.tree);
	assert_changes("!/big/a");
	write_file("v2/big/a/memory.events", "max 3\n");
	assert_changes("!/big/a");
}

/* A plain folder's watch ends with it, unlike a cgroup's. So these are moved away instead. */
static void test_the_kernel_keeps_no_watch_on_what_is_gone(void **state)
{
	make_with_files("v2/a");
	make_with_files("v2/a/b");
	start_on_v2();
	assert_true(tree_watch_tasks(f.tree, only_child()));
	assert_true(tree_watch_tasks(f.tree, only_child()->children));
	assert_int_equal(kernel_watches(), 1 + 2 * 3);

	assert_ok(rename("v2/a", "replaced"));
	make_folder("v2/a");
	catch_up();
	assert_int_equal(kernel_watches(), 2);

	assert_ok(rename("v2/a", "removed"));
	catch_up();
	assert_int_equal(kernel_watches(), 1);
}

static void test_thousands_come_and_go(void **state)
{
	f.quiet = true;
	start("/");
	catch_up();
	size_t watches = tree_stats(f.tree).watches, descriptors = open_descriptors();

	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < 100; i++)
			make_folder(textf("v2/%d/%d/leaf", round, i).text);
		catch_up();
		assert_int_equal(f.live, 202);
		remove_tree(textf("v2/%d", round).text);
		catch_up();
	}
	assert_null(tree_top(f.tree)->children);
	assert_int_equal(tree_stats(f.tree).watches, watches);
	assert_int_equal(open_descriptors(), descriptors);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		tree_test(test_parents_come_first_and_go_last),
		tree_test(test_work_stops_at_the_deadline),
		tree_test(test_no_check_gets_ahead_of_the_births),
		tree_test(test_hierarchies_are_joined_by_path),
		tree_test(test_a_name_that_is_used_again),
		tree_test(test_a_renamed_cgroup_is_still_watched),
		tree_test(test_the_root_confines),
		tree_test(test_a_mount_of_a_subtree),
		tree_test(test_task_events_are_reported_on_request),
		tree_test(test_an_overflow_rescans),
		tree_test(test_an_overflow_loses_no_task_events),
		tree_test(test_without_watches_rescans_find_everything),
		tree_test(test_a_tenant_has_a_quota),
		tree_test(test_paths_below_a_tenant_have_a_limit),
		tree_test(test_the_depth_has_a_limit),
		tree_test(test_a_tenant_at_its_rate_is_followed),
		tree_test(test_a_tenant_past_its_rate_waits_for_all_others),
		tree_test(test_a_rename_counts_for_all_that_it_moves),
		tree_test(test_task_events_below_a_rate_limited_tenant_come_late),
		tree_test(test_the_host_evicts_a_tenants_watch),
		tree_test(test_tenants_share_the_last_watches_evenly),
		tree_test(test_each_hierarchy_has_a_rate_of_its_own),
		tree_test(test_memory_events_do_not_rate_limit_a_tenant),
		tree_test(test_the_kernel_keeps_no_watch_on_what_is_gone),
		tree_test(test_thousands_come_and_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
