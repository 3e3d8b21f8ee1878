/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/processes.h"
#include "lib/procfs/process_trees.h"
#include "lib/procfs/procfs.h"
#include "tests/unit/monitor/fake_proc.h"

#define ALL_FIGURES (BIT(PROCESS_FIELD_COUNT) - 1)
#define TICK_NS (SECOND / sysconf(_SC_CLK_TCK))

DEFINE_CLEANUP(struct process_trees *, process_trees_free)
DEFINE_CLEANUP(struct processes *, processes_free)

/* No slice may pass its deadline by more than the files of one process. */
static struct process_trees *read_trees(const uint32_t *pids, size_t n_pids, unsigned figures)
{
	struct process_trees *trees;
	bool done = false;

	trees = process_trees_new("proc", pids, n_pids, figures);
	while (!done) {
		uint64_t deadline_ns = host.now_ns + MS;

		done = process_trees_work(trees, deadline_ns);
		assert_true(host.now_ns < deadline_ns + MS / 2);
	}
	return trees;
}

static struct process_tree read_tree(uint32_t pid, unsigned figures)
{
	CLEANUP(process_trees_freep) struct process_trees *trees = read_trees(&pid, 1, figures);

	return *process_trees_get(trees, 0);
}

/* The user time in ticks, or the error. */
static int64_t ticks_of(const struct process_tree *tree)
{
	const struct process_usage *usage = &tree->usage;

	if (!tree->exists)
		return -ESRCH;
	if (usage->errors[PROCESS_CPU_NS])
		return usage->errors[PROCESS_CPU_NS];
	assert_int_equal(usage->values[PROCESS_SYSTEM_NS], 2 * usage->values[PROCESS_USER_NS]);
	assert_int_equal(usage->values[PROCESS_CPU_NS], 3 * usage->values[PROCESS_USER_NS]);
	return (int64_t)(usage->values[PROCESS_USER_NS] / TICK_NS);
}

static int64_t read_ticks(uint32_t pid)
{
	struct process_tree tree = read_tree(pid, ALL_FIGURES);

	return ticks_of(&tree);
}

static void test_a_tree_has_its_members_the_reaped_and_zombies(void **state)
{
	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		reap(13);
		exits(14);

		struct process_tree tree = read_tree(10, ALL_FIGURES);
		assert_int_equal(ticks_of(&tree), 31);
		assert_int_equal(tree.usage.values[PROCESS_THREADS], 4);
		assert_int_equal(tree.usage.values[PROCESS_RESIDENT_BYTES], 3 * 7 * 1024);
		assert_int_equal(tree.usage.values[PROCESS_ANON_BYTES], 3 * 1 * 1024);
		assert_int_equal(tree.usage.values[PROCESS_FILE_BYTES], 3 * 6 * 1024);
		assert_int_equal(tree.usage.values[PROCESS_SWAP_BYTES], 3 * 8 * 1024);
		assert_int_equal(read_ticks(14), 16);
	}
}

static void test_nested_trees_name_the_nearest_whatever_their_order(void **state)
{
	static const uint32_t pids[] = { 20, 13, 5, 11, 13, 10 };
	static const struct {
		uint32_t pid, parent, ticks;
	} want[] = {
		{ 5, 13, 32 }, { 10, 0, 63 }, { 11, 10, 46 }, { 13, 11, 40 }, { 20, 0, 2000 }
	};

	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		spawn(5, 13, 32);

		CLEANUP(process_trees_freep)
		struct process_trees *trees = read_trees(pids, ARRAY_SIZE(pids), ALL_FIGURES);
		for (size_t i = 0; i < ARRAY_SIZE(want); i++) {
			const struct process_tree *tree = process_trees_get(trees, i);

			assert_int_equal(tree->pid, want[i].pid);
			assert_int_equal(tree->parent ? tree->parent->pid : 0, want[i].parent);
			assert_int_equal(ticks_of(tree), want[i].ticks);
		}
		assert_null(process_trees_get(trees, ARRAY_SIZE(want)));
	}
}

static void test_only_processes_exist(void **state)
{
	static const uint32_t pids[] = { 0, 15, 99, INT32_MAX, UINT32_MAX };

	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		host.processes[15] = (struct process){ 'S', 1, 5, .is_thread = true };
		publish(15);
		for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
			expect_int(textf("%u", pids[i]).text, read_ticks(pids[i]), -ESRCH);
		assert_int_equal(host.listings, 0);
	}
}

static void test_strangers_cost_one_listing_at_most(void **state)
{
	static const uint32_t pids[] = { 11, 14, 20 };

	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		for (uint32_t pid = 100; pid < 200; pid++)
			spawn(pid, 1, 1);

		process_trees_free(read_trees(pids, ARRAY_SIZE(pids), BIT(PROCESS_THREADS)));
		assert_int_equal(host.listings, !lists);
		assert_in_range(host.full_reads, 5, 7);
		assert_int_equal(host.memory_reads, 0);
		assert_int_equal(read_ticks(1), 3131);
	}
}

static void test_a_parent_of_leaves_is_opened_once(void **state)
{
	CLEANUP(process_trees_freep) struct process_trees *trees = NULL;

	boot(true);
	spawn(15, 12, 32);
	trees = process_trees_new("proc", &(uint32_t){ 12 }, 1, ALL_FIGURES);
	assert_true(process_trees_work(trees, UINT64_MAX));
	assert_int_equal(ticks_of(process_trees_get(trees, 0)), 44);
	assert_int_equal(host.full_reads, 4);
	assert_int_equal(host.opens, 3);
}

struct incident {
	void (*happen)(uint32_t pid);
	uint32_t pid;
};

static struct {
	const struct incident *events;
	unsigned at[3];
} script;

static void follow_script(unsigned access)
{
	for (size_t i = 0; i < ARRAY_SIZE(script.at) && script.events[i].happen; i++)
		if (script.at[i] == access)
			script.events[i].happen(script.events[i].pid);
}

/* Has the events happen at every point of a reading, and at several distances from each other. */
static void try_every_moment(const struct incident *events, int64_t want, int64_t or_else)
{
	static const unsigned gaps[] = { 0, 1, 3, 7, 12 };

	for (int lists = 0; lists < 2; lists++)
		for (size_t i = 0; i < (events[1].happen ? ARRAY_SIZE(gaps) : 1); i++)
			for (unsigned at = 0; at == 0 || at < host.accesses; at++) {
				boot(lists);
				script = (__typeof__(script)){
					events, { at, at + gaps[i], at + 2 * gaps[i] }
				};
				host.meanwhile = follow_script;

				int64_t got = read_ticks(10);
				expect(got == want || got == or_else,
				       "lists %d, at %u, gap %u: got %jd", lists, at, gaps[i],
				       (intmax_t)got);
			}
}

static void test_a_reaped_child_counts_exactly_once(void **state)
{
	for (uint32_t pid = 11; pid <= 14; pid++)
		try_every_moment((struct incident[3]){ { reap, pid } }, 31, 31);
	try_every_moment((struct incident[3]){ { claim, 13 }, { credit, 13 }, { release, 13 } }, 31,
			 31);
	try_every_moment((struct incident[3]){ { reap, 13 }, { reap, 12 }, { reap, 11 } }, 31, 31);
}

static void test_an_orphan_that_stays_in_the_tree_counts_exactly_once(void **state)
{
	try_every_moment((struct incident[3]){ { exits, 11 } }, 31, 31);
	try_every_moment((struct incident[3]){ { reap, 12 }, { reap, 13 } }, 31, 31);
}

static void give_to_a_stranger(uint32_t pid)
{
	reap(pid);
	host.processes[20].start += 50;
	spawn(pid, 20, 4000);
	spawn(30, pid, 8000);
}

static void test_a_reused_pid_is_not_taken_for_a_member(void **state)
{
	for (uint32_t pid = 11; pid <= 14; pid++)
		try_every_moment((struct incident[3]){ { give_to_a_stranger, pid } }, 31, 31);
}

static void test_a_root_that_goes_is_whole_or_not_there(void **state)
{
	try_every_moment((struct incident[3]){ { reap, 10 } }, 31, -ESRCH);
}

static void reap_a_newborn(unsigned access)
{
	if (host.processes[100 + access].state)
		reap(100 + access);
	spawn(101 + access, 10, 1);
}

static void test_a_stream_of_children_does_not_prevent_a_reading(void **state)
{
	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		host.meanwhile = reap_a_newborn;

		int64_t ticks = read_ticks(10);
		assert_in_range(ticks, 31, 31 + host.accesses);
	}
}

/* Each pass finds some gone, for as long as there are any. */
static void reap_one_for_each_pass(unsigned access)
{
	if (access % 40 == 0 && host.processes[100 + access / 40].state)
		reap(100 + access / 40);
}

static void test_endless_reaping_gives_no_time_rather_than_a_wrong_one(void **state)
{
	struct process_tree tree;

	boot(false);
	for (uint32_t pid = 100; pid < 200; pid++)
		spawn(pid, 10, 1);
	host.meanwhile = reap_one_for_each_pass;

	tree = read_tree(10, ALL_FIGURES);
	expect_int("time", ticks_of(&tree), -EBUSY);
	assert_int_equal(tree.usage.errors[PROCESS_THREADS], 0);
	assert_int_equal(read_ticks(10), 131);
}

static void test_a_reaper_that_stalls_is_not_waited_for_long(void **state)
{
	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		claim(13);
		expect_int("time", read_ticks(10), -EBUSY);
		assert_in_range(host.now_ns, 100 * MS, SECOND);
		assert_int_equal(read_tree(10, BIT(PROCESS_THREADS)).usage.values[PROCESS_THREADS],
				 4);
	}
}

static void test_a_list_of_children_is_read_until_it_is_whole(void **state)
{
	/* 15 was reaped just after it was listed, so the kernel skipped 11. */
	boot(true);
	host.children_texts = (const char *[]){ "15 14 ", NULL };
	assert_int_equal(read_ticks(10), 31);
	assert_int_equal(host.listings, 0);

	CLEANUP(procfs_process_done)
	struct procfs_process process =
		procfs_process(10, open("proc/10/task", O_RDONLY | O_CLOEXEC));
	struct procfs_children children;

	host.children_texts = (const char *[]){ "15 14 ", NULL };
	assert_ok(procfs_read_children(&process, false, &children));
	assert_memory_equal(children.pids, ((uint32_t[]){ 11, 14 }), 2 * sizeof(uint32_t));
}

static void test_a_long_list_of_children_is_left_to_the_listing(void **state)
{
	char text[8192] = "";

	boot(true);
	for (size_t n = 0; n < sizeof(text) - 4; n += 3)
		memcpy(text + n, "11 ", 4);
	write_file("proc/10/task/10/children", text);
	assert_int_equal(read_ticks(10), 31);
	assert_int_equal(host.listings, 1);
}

static void test_threads_have_children_and_outlive_their_leader(void **state)
{
	struct process_tree tree;

	boot(true);
	write_file("proc/12/task/12/children", "");
	write_file("proc/12/task/40/children", "13 ");
	write_file("proc/12/status", "Name:\tx\nThreads:\t2\n");
	write_file("proc/12/task/12/status", "Name:\tx\nThreads:\t2\n");
	assert_ok(link("proc/13/status", "proc/12/task/40/status"));

	tree = read_tree(12, ALL_FIGURES);
	assert_int_equal(ticks_of(&tree), 12);
	assert_int_equal(tree.usage.values[PROCESS_ANON_BYTES], 2 * 1024);
}

static void test_the_short_memory_file_serves_while_nothing_is_swapped(void **state)
{
	const uint64_t page = getpagesize();
	const struct {
		bool has_free_swap;
		const char *statm;
		uint64_t anon, file, swap;
	} cases[] = {
		{ true, "90 7 2 1 0 9 0\n", 5 * page, 2 * page, 0 },
		{ false, "90 7 2 1 0 9 0\n", 1024, 6144, 8192 },
		{ true, "0 0 0 0 0 0 0\n", 1024, 6144, 8192 },
		{ true, "90 7\n", 1024, 6144, 8192 },
	};

	boot(true);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct process_tree tree;

		host.has_free_swap = cases[i].has_free_swap;
		write_file("proc/13/statm", cases[i].statm);
		tree = read_tree(13, ALL_FIGURES);
		assert_int_equal(tree.usage.values[PROCESS_ANON_BYTES], cases[i].anon);
		assert_int_equal(tree.usage.values[PROCESS_FILE_BYTES], cases[i].file);
		assert_int_equal(tree.usage.values[PROCESS_SWAP_BYTES], cases[i].swap);
	}
}

static void test_what_is_hidden_is_not_taken_for_gone(void **state)
{
	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		host.processes[1].hidden = host.processes[13].hidden = true;
		publish(1);
		publish(13);
		expect_int("a hidden root", read_ticks(13), -EACCES);
		expect_int("a hidden member", read_ticks(10), -EACCES);
		expect_int("none that is known", read_ticks(14), lists ? 16 : -EACCES);
	}
}

static void test_unexpected_text_gives_no_value(void **state)
{
	static const char *const lines[] = { "", "13 (x", "13 (x) S 12 1 1\n" };
	struct process_tree tree;

	boot(true);
	write_file("proc/13/status", "Name:\tx\nVmRSS:\t7 kB\n");
	tree = read_tree(10, ALL_FIGURES);
	expect_int("memory", tree.usage.errors[PROCESS_RESIDENT_BYTES], -EBADMSG);
	assert_int_equal(ticks_of(&tree), 31);

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		write_file("proc/13/stat", lines[i]);
		expect_int(lines[i], read_ticks(10), -EBADMSG);
		assert_int_equal(read_ticks(14), 16);
	}
}

static void test_a_reading_can_be_abandoned_at_any_point(void **state)
{
	size_t descriptors = open_descriptors();

	for (int lists = 0; lists < 2; lists++) {
		boot(lists);
		bool done = false;

		for (uint64_t ns = 0; !done; ns += MS / 5) {
			CLEANUP(process_trees_freep) struct process_trees *trees = NULL;

			trees = process_trees_new("proc", &(uint32_t){ 1 }, 1, ALL_FIGURES);
			done = process_trees_work(trees, host.now_ns + ns);
			assert_in_range(open_descriptors(), descriptors, descriptors + 2);
		}
		assert_int_equal(open_descriptors(), descriptors);
	}
}

static void test_messages(void **state)
{
	static const uint32_t pids[] = { 13, 99, 12 };
	CLEANUP(event_list_done) struct event_list events = events_of("page-faults");
	CLEANUP(processes_freep) struct processes *processes = NULL;
	CLEANUP(arena_done) struct arena arena = {};
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Container *containers[ARRAY_SIZE(pids)];
	char *unmatched[ARRAY_SIZE(pids)];
	struct deriver deriver;

	boot(true);
	snapshot.containers = containers;
	snapshot.unmatched = unmatched;
	deriver_init(&deriver, &events, &(struct engine_info){});
	processes = processes_new(
		pids, ARRAY_SIZE(pids),
		usage_group_fields(USAGE_GROUP_TASKS) | usage_group_fields(USAGE_GROUP_IO), false);

	assert_false(processes_work(processes, &deriver, &arena, host.now_ns, &snapshot));
	assert_true(processes_work(processes, &deriver, &arena, UINT64_MAX, &snapshot));
	assert_int_equal(snapshot.n_containers, 2);
	assert_int_equal(snapshot.n_unmatched, 1);
	assert_string_equal(unmatched[0], "99");
	expect_json("the inner tree", &containers[1]->base,
		    textf("{'id':'pid:13','parent':'pid:12','since_ns':%ju,'usage':{'missing':"
			  "{'io':'NO_CGROUP','tasks_limit':'NO_CGROUP'},'tasks':1},'pid':13}",
			  (uintmax_t)(500 * SECOND + 5 * TICK_NS))
			    .text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_a_tree_has_its_members_the_reaped_and_zombies),
		scratch_test(test_nested_trees_name_the_nearest_whatever_their_order),
		scratch_test(test_only_processes_exist),
		scratch_test(test_strangers_cost_one_listing_at_most),
		scratch_test(test_a_parent_of_leaves_is_opened_once),
		scratch_test(test_a_reaped_child_counts_exactly_once),
		scratch_test(test_an_orphan_that_stays_in_the_tree_counts_exactly_once),
		scratch_test(test_a_reused_pid_is_not_taken_for_a_member),
		scratch_test(test_a_root_that_goes_is_whole_or_not_there),
		scratch_test(test_a_stream_of_children_does_not_prevent_a_reading),
		scratch_test(test_endless_reaping_gives_no_time_rather_than_a_wrong_one),
		scratch_test(test_a_reaper_that_stalls_is_not_waited_for_long),
		scratch_test(test_a_list_of_children_is_read_until_it_is_whole),
		scratch_test(test_a_long_list_of_children_is_left_to_the_listing),
		scratch_test(test_threads_have_children_and_outlive_their_leader),
		scratch_test(test_the_short_memory_file_serves_while_nothing_is_swapped),
		scratch_test(test_what_is_hidden_is_not_taken_for_gone),
		scratch_test(test_unexpected_text_gives_no_value),
		scratch_test(test_a_reading_can_be_abandoned_at_any_point),
		scratch_test(test_messages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
