/* SPDX-License-Identifier: MIT */
/* The perf engine, and what both engines share, on a simulated kernel. */
#include "lib/perf/explain.h"
#include "tests/unit/fake_kernel.h"

#include <fcntl.h>

enum {
	CYCLES,
	INSTRUCTIONS,
	CACHE_REFERENCES,
	CACHE_MISSES,
	CONTEXT_SWITCHES,
	PAGE_FAULTS,
	N_EVENTS,
	MEMORY_STALLS = N_EVENTS, /* among the default events of some CPUs */
};

static struct engine_fixture {
	struct event_list events;
	struct engine_options options;
	struct engine *engine;
	const struct engine_info *info;
	const struct engine_totals *host;
	struct engine_totals *totals[3]; /* of the cgroups "0", "1" and "2" */
	size_t descriptors;
} f;

#define engine_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static int setup(void **state)
{
	kernel_boot("0-3");
	f = (struct engine_fixture){
		.events = events_of(GENERIC_EVENTS),
		.options = { ENGINE_PERF, &f.events, .max_descriptors = 1000 },
		.descriptors = open_descriptors(),
	};
	return scratch_enter(state);
}

static void stop(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(f.totals); i++)
		engine_untrack(f.engine, TAKE_PTR(f.totals[i]));
	engine_free(TAKE_PTR(f.engine));
}

static int teardown(void **state)
{
	stop();
	event_list_done(&f.events);
	assert_int_equal(open_descriptors(), f.descriptors);
	return scratch_leave(state);
}

static int track(int cgroup)
{
	struct text folder = textf("%d", cgroup);
	CLEANUP(closep) int fd = -1;

	make_folder(folder.text);
	fd = open(folder.text, O_RDONLY | O_CLOEXEC);
	return engine_track(f.engine,
			    &(struct engine_track_request){ inode_of(folder.text), fd,
							    .flags = ENGINE_TRACK_COUNT },
			    &f.totals[cgroup]);
}

static void start(void)
{
	struct problem why;

	stop();
	expect(engine_new(&f.options, &why, &f.engine) == 0, "%s", why.text);
	f.info = engine_info(f.engine);
	f.host = engine_host(f.engine);
	assert_ok(track(0));
}

/* Lets a second pass, and reads everything. */
static int tick(void)
{
	int r;

	kernel_pass(SECOND);
	r = engine_sync(f.engine);
	for (size_t i = 0; i < ARRAY_SIZE(f.totals); i++)
		if (f.totals[i])
			engine_read(f.engine, f.totals[i]);
	return r;
}

static void run_everywhere(uint64_t n)
{
	CPU_MASK_FOREACH (cpu, &kernel.online)
		kernel_run("0", cpu, n, n);
}

/* Of the host and of cgroup "0" alike. */
#define assert_totals(event, n)                                              \
	do {                                                                 \
		assert_int_equal(f.host->counts[event].total.value, n);      \
		assert_int_equal(f.totals[0]->counts[event].total.value, n); \
	} while (0)

static const char *explanation(int event)
{
	return explain_event(&f.events.items[event], &f.info->events[event]);
}

static void test_exactly_the_online_cpus_are_counted(void **state)
{
	kernel_set_online("0-1,4,6-7");
	start();
	run_everywhere(100);
	assert_ok(tick());

	assert_int_equal(kernel_counted_cpus(), 0xd3);
	assert_false(f.info->omits_cpus);
	assert_int_equal(f.host->gaps + f.totals[0]->gaps, 0);
	for (int event = 0; event < N_EVENTS; event++) {
		assert_totals(event, 500);
		assert_null(explanation(event));
	}
}

static void test_nothing_from_before_the_start_is_counted(void **state)
{
	make_folder("0");
	kernel.busy = "0";
	start();
	run_everywhere(100);
	assert_ok(tick());

	/* The host's start came first, and since then the cgroup's counters have been opened. */
	for (int event = 0; event < N_EVENTS; event++) {
		assert_int_equal(f.totals[0]->counts[event].total.value, 400);
		assert_int_equal(f.host->counts[event].total.value, 400 + 4 * N_EVENTS * 7);
	}
	assert_int_equal(f.host->gaps + f.totals[0]->gaps, 0);
}

static void test_isolated_cpus_are_left_alone(void **state)
{
	static const struct cpu_mask allowed = { { 0x05 } };

	f.options.cpus = &allowed;
	start();
	run_everywhere(100);
	assert_ok(tick());

	assert_int_equal(kernel_counted_cpus(), 0x05);
	assert_true(f.info->omits_cpus);
	assert_totals(CYCLES, 200);
}

static void test_cpus_are_summed_and_neighbours_get_nothing(void **state)
{
	start();
	assert_ok(track(1));
	kernel_run("0", 0, 300, 100);
	kernel_run("0", 1, 900, 900);

	for (int i = 0; i < 2; i++) {
		assert_ok(tick());
		assert_totals(CYCLES, 1200);
		assert_totals(INSTRUCTIONS, 1000);
		assert_memory_equal(&f.totals[1]->counts[CYCLES].total, &(struct counter_reading){},
				    sizeof(struct counter_reading));
	}
}

static void test_a_failed_read_is_a_gap_and_loses_nothing(void **state)
{
	start();
	run_everywhere(100);
	kernel.unreadable_cpus = BIT(2);
	assert_int_equal(tick(), -EIO);
	assert_int_not_equal(f.host->gaps, 0);
	assert_int_not_equal(f.totals[0]->gaps, 0);
	assert_totals(CYCLES, 300);

	kernel.unreadable_cpus = 0;
	assert_ok(tick());
	assert_totals(CYCLES, 400);
}

static void test_a_starved_group_holds_up_no_other(void **state)
{
	kernel.starved_events = BIT(PERF_COUNT_HW_CPU_CYCLES);
	start();
	run_everywhere(100);
	assert_ok(tick());

	for (int event = 0; event < N_EVENTS; event++) {
		assert_int_equal(f.info->events[event].starved, event <= INSTRUCTIONS);
		assert_totals(event, event <= INSTRUCTIONS ? 0 : 400);
	}
	expect_contains(explanation(CYCLES), "nmi_watchdog");

	kernel.starved_events = 0;
	run_everywhere(100);
	assert_ok(tick());
	assert_null(explanation(CYCLES));
	/* The cgroup's few milliseconds without a counter are estimated, and the host includes
	 * them. */
	assert_totals(CYCLES, 800);
}

static void test_only_what_cannot_be_opened_is_missing(void **state)
{
	static const struct {
		int open_error, hardware_error;
		uint64_t unsupported;
		event_mask missing;
		const char *remedy;
	} cases[] = {
		{ .unsupported = BIT(PERF_COUNT_HW_CPU_CYCLES), BIT(CYCLES), "not offered" },
		{ .unsupported = BIT(PERF_COUNT_HW_CACHE_MISSES),
		  BIT(CACHE_MISSES),
		  "not offered" },
		{ .hardware_error = ENOENT, .missing = 0x0f, "no hardware counters" },
		{ .hardware_error = EOPNOTSUPP, .missing = 0x0f, "no hardware counters" },
		{ .open_error = EACCES, .missing = 0x3f, "CAP_" },
		{ .open_error = ENOSYS, .missing = 0x3f, "CONFIG_PERF_EVENTS" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		kernel.open_error = cases[i].open_error;
		kernel.hardware_error = cases[i].hardware_error;
		kernel.unsupported_events = cases[i].unsupported;
		kernel.pmus.any = !cases[i].hardware_error;
		start();
		run_everywhere(100);
		assert_ok(tick());

		for (int event = 0; event < N_EVENTS; event++) {
			bool missing = cases[i].missing & BIT(event);

			expect_int(cases[i].remedy, f.info->events[event].error < 0, missing);
			assert_totals(event, missing ? 0 : 400);
			if (missing)
				expect_contains(explanation(event), cases[i].remedy);
		}
	}
}

static void test_a_small_pmu_counts_without_groups(void **state)
{
	kernel.refuses_groups = true;
	start();
	kernel_run("0", 0, 300, 100);
	assert_ok(tick());
	assert_totals(CYCLES, 300);
	assert_totals(INSTRUCTIONS, 100);
}

static void test_hybrid_cores_count_on_old_kernels_and_new(void **state)
{
	kernel.pmus = (struct cpu_pmus){ { { 4, { { 0x3 } } }, { 10, { { 0xc } } } }, 2, true };
	for (int old = 0; old < 2; old++) {
		kernel.refuses_pmu_names = old;
		start();
		run_everywhere(100);
		assert_ok(tick());
		assert_totals(CYCLES, 400);
		assert_null(explanation(CYCLES));
	}
}

static void test_totals_survive_a_cpu_that_leaves_and_returns(void **state)
{
	for (int seen_offline = 0; seen_offline < 2; seen_offline++) {
		start();
		run_everywhere(100);
		kernel_set_online("0-2");
		if (seen_offline) {
			assert_ok(tick());
			assert_int_equal(kernel_counted_cpus(), 0x7);
		}
		kernel_set_online("0-3");
		assert_ok(tick());
		assert_int_not_equal(f.host->gaps, 0);

		run_everywhere(10);
		assert_ok(tick());
		for (int event = 0; event < N_EVENTS; event++)
			assert_totals(event, 440);
		assert_int_equal(f.info->descriptors, open_descriptors() - f.descriptors);
	}
}

static void test_a_member_is_never_given_its_leaders_count(void **state)
{
	kernel.keeps_leaders = true;
	start();
	kernel_run("0", 3, 200, 100);
	assert_ok(tick());
	kernel_set_online("0-2");
	assert_ok(tick());

	assert_totals(INSTRUCTIONS, 100);
	assert_int_not_equal(f.host->gaps, 0);
}

/* Time enabled lags the clock by too little to show. */
static void test_a_hotplug_event_finds_a_cpu_that_just_froze(void **state)
{
	start();
	kernel_pass(SECOND);
	kernel_set_online("0-2");
	kernel_set_online("0-3");
	assert_ok(engine_sync_after_hotplug(f.engine));

	kernel_run("0", 3, 100, 100);
	assert_ok(tick());
	assert_totals(CYCLES, 100);
}

static void test_a_cgroup_is_admitted_while_a_cpu_leaves(void **state)
{
	start();
	kernel_set_online("0-2");
	assert_ok(track(1));
	kernel_run("1", 0, 100, 100);
	assert_ok(tick());
	assert_int_equal(f.totals[1]->counts[CYCLES].total.value, 100);
}

static void test_a_cpu_that_was_away_just_as_it_was_opened(void **state)
{
	start();
	kernel_set_online("0-4");
	kernel.open_error = ENODEV;
	assert_ok(tick());
	kernel.open_error = 0;
	assert_ok(engine_sync_after_hotplug(f.engine));

	kernel_run("0", 4, 100, 100);
	assert_ok(tick());
	assert_totals(CYCLES, 100);
}

static void test_budget_admits_whole_containers(void **state)
{
	const size_t host = (size_t)4 * N_EVENTS, container = host + 1;

	f.options.max_descriptors = host + 3 * container - 1;
	start();
	assert_ok(track(1));
	assert_int_equal(track(2), -EMFILE);
	expect_contains(explain_untracked(-EMFILE), "LimitNOFILE");
	assert_int_equal(open_descriptors() - f.descriptors, host + 2 * container);
	assert_int_equal(f.info->descriptors, host + 2 * container);

	engine_untrack(f.engine, TAKE_PTR(f.totals[1]));
	assert_ok(track(2));
}

static void test_a_new_cpu_past_the_budget_is_a_gap(void **state)
{
	f.options.max_descriptors = 9 * N_EVENTS + 1;
	start();
	kernel_set_online("0-4");
	assert_ok(tick());

	uint64_t gaps = f.totals[0]->gaps;
	assert_ok(tick());
	assert_true(f.totals[0]->gaps > gaps);
	assert_true(f.info->descriptors <= f.options.max_descriptors);
}

static void test_a_cgroup_without_the_controller_is_refused(void **state)
{
	start();
	size_t descriptors = f.info->descriptors;

	kernel.cgroup_error = ENOENT;
	assert_int_equal(track(1), -ENOENT);
	assert_int_equal(f.info->descriptors, descriptors);
	expect_contains(explain_untracked(-ENOENT), "cgroup.subtree_control");
}

static void test_only_auto_falls_back_from_bpf(void **state)
{
	struct problem why;

	f.options.kind = ENGINE_BPF;
	assert_true(engine_new(&f.options, &why, &f.engine) < 0);
	expect_contains(why.text, "bpf engine cannot start");

	f.options.kind = ENGINE_AUTO;
	start();
	assert_string_equal(f.info->name, "perf");
	expect_contains(f.info->no_bpf.text, "bpf");
	run_everywhere(100);
	assert_ok(tick());
	assert_totals(CYCLES, 400);
}

static void use_events(const char *list)
{
	stop();
	event_list_done(&f.events);
	f.events = events_of(list);
}

static void use_zen_4(const char *list)
{
	write_file("proc/cpuinfo", "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 17\n");
	use_events(list);
}

static event_mask events_with_error(int error)
{
	event_mask mask = 0;

	for (size_t i = 0; i < f.events.n; i++)
		mask |= f.info->events[i].error == error ? BIT(i) : 0;
	return mask;
}

static void test_default_events_are_left_out_until_the_rest_fit(void **state)
{
	static const struct {
		const char *list;
		int counters;
		bool watchdog;
		event_mask left_out;
	} cases[] = {
		{ "default", 6, true, 0 },
		{ "default", 5, false, 0 },
		{ "default", 5, true, BIT(MEMORY_STALLS) },
		{ "default", 4, false, BIT(MEMORY_STALLS) },
		{ "default", 4, true, BIT(MEMORY_STALLS) | BIT(CACHE_REFERENCES) },
		{ "default,branches", 6, true, BIT(MEMORY_STALLS) },
		/* These take turns: the first in any case, and the second as it was asked to. */
		{ "default", 2, false, 0 },
		{ GENERIC_EVENTS ",memory-stalls", 4, true, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct text what = textf("case %zu", i);

		use_zen_4(cases[i].list);
		kernel.n_counters = cases[i].counters;
		kernel.pmus.has_watchdog = cases[i].watchdog;
		start();
		run_everywhere(100);
		assert_ok(tick());

		expect_int(what.text, events_with_error(-ENOSPC), cases[i].left_out);
		/* The host and the cgroup each have them on four CPUs. */
		expect_int(what.text, kernel_hardware_counters() / 8,
			   __builtin_popcount(event_list_hardware(&f.events) & ~cases[i].left_out));
		assert_totals(CACHE_MISSES, 400);
		if (cases[i].left_out)
			expect_contains(explanation(MEMORY_STALLS), "too few counters");
	}
}

static void test_an_unsupported_event_takes_no_counter(void **state)
{
	use_zen_4("default");
	kernel.n_counters = 4;
	kernel.unsupported_events = BIT(PERF_COUNT_HW_CPU_CYCLES);
	start();
	assert_int_equal(events_with_error(0), 0x7f & ~BIT(CYCLES));
}

/* Keeps the host busy for some milliseconds, and then ticks. */
static void work_for(int ms)
{
	while (ms-- > 0)
		kernel_run("0", 0, 1000, 1000);
	assert_ok(tick());
}

static void test_a_filtered_event_is_missing_until_it_counts(void **state)
{
	kernel.filtered_events = BIT(PERF_COUNT_HW_CACHE_MISSES);
	start();
	work_for(0);
	assert_int_equal(events_with_error(0), 0x3f);

	work_for(99);
	assert_int_equal(events_with_error(-EAGAIN), BIT(CACHE_MISSES));
	work_for(2);
	assert_int_equal(events_with_error(-ENODATA), BIT(CACHE_MISSES));
	expect_contains(explanation(CACHE_MISSES), "hypervisor");

	kernel_set_online("0-4");
	work_for(0);
	assert_int_equal(events_with_error(-ENODATA), BIT(CACHE_MISSES));

	kernel.filtered_events = 0;
	work_for(1);
	assert_int_equal(events_with_error(0), 0x3f);

	/* An event that has counted once is believed from then on. */
	kernel.filtered_events = BIT(PERF_COUNT_HW_CACHE_MISSES);
	work_for(200);
	assert_int_equal(events_with_error(0), 0x3f);
}

static void test_all_hardware_events_can_be_filtered(void **state)
{
	use_zen_4("default");
	kernel.filtered_events = UINT64_MAX;
	start();
	work_for(101);
	assert_int_equal(events_with_error(-ENODATA), 0x4f);
}

static void test_an_event_that_may_be_rare_is_not_called_filtered(void **state)
{
	use_events("r1c3,node-load-misses,cycles:k,cycles:G,major-faults,branch-misses");
	kernel.filtered_events = UINT64_MAX;
	start();
	work_for(1000);

	assert_int_equal(events_with_error(0), 0x1f);
	assert_int_equal(events_with_error(-ENODATA), 0x20);
	for (size_t i = 0; i < f.events.n; i++)
		expect_int(f.events.items[i].name, f.info->events[i].silent, i < 2);
}

static void test_the_pmu_is_yielded_and_taken_back(void **state)
{
	start();
	run_everywhere(100);
	engine_yield(f.engine, true);
	assert_int_equal(kernel_hardware_counters(), 0);
	assert_int_equal(events_with_error(-ECANCELED), 0x0f);
	expect_contains(explanation(CYCLES), "SIGUSR2");

	kernel_set_online("0-4");
	assert_ok(track(1));
	assert_ok(tick());
	assert_int_equal(kernel_hardware_counters(), 0);

	run_everywhere(10);
	uint64_t gaps = f.host->gaps;
	engine_yield(f.engine, false);
	assert_true(f.host->gaps > gaps);
	run_everywhere(1);
	assert_ok(tick());
	assert_int_equal(events_with_error(0), 0x3f);
	assert_totals(CYCLES, 405);
	assert_totals(PAGE_FAULTS, 455);
}

static void test_guests_are_left_out_once_kvm_mediates_the_pmu(void **state)
{
	use_events(GENERIC_EVENTS ",cycles:G");
	start();
	run_everywhere(100);
	assert_false(f.info->omits_guests);

	kernel.pmus.mediated = kernel.has_mediated_guest = true;
	assert_ok(engine_sync_after_hotplug(f.engine));
	run_everywhere(10);
	assert_ok(tick());
	assert_true(f.info->omits_guests);
	assert_int_equal(events_with_error(-EOPNOTSUPP), BIT(N_EVENTS));
	assert_totals(CYCLES, 440);
}

/* In each of 50 rounds, cgroup "0" and then a task in no cgroup run for 1 ms. */
static void share_the_pmu(void)
{
	make_folder("outside");
	kernel.takes_turns = true;
	kernel_pass(SECOND);
	for (int i = 0; i < 50; i++) {
		kernel_run("0", 0, 2000, 2000);
		kernel_run("outside", 0, 200, 200);
	}
	assert_ok(tick());
}

static void test_the_hosts_lost_turns_are_filled_in_at_the_cgroups_rate(void **state)
{
	start();
	for (uint64_t round = 1; round <= 3; round++) {
		share_the_pmu();
		assert_int_equal(f.totals[0]->counts[CYCLES].total.value, round * 100000);
		assert_int_equal(f.host->counts[CYCLES].total.value, round * 110000);
		assert_int_equal(f.host->counts[PAGE_FAULTS].total.value, round * 110000);
		assert_false(f.info->host_is_biased);
		kernel_pass(round * 40 * SECOND);
		assert_ok(tick());
	}
}

static void test_nested_and_exited_cgroups_count_once_for_the_host(void **state)
{
	CLEANUP(closep) int fd = -1;

	start();
	share_the_pmu();
	make_folder("0/in");
	fd = open("0/in", O_RDONLY | O_CLOEXEC);
	assert_ok(engine_track(f.engine,
			       &(struct engine_track_request){ inode_of("0/in"), fd, f.totals[0],
							       (uint64_t[]){ inode_of("0"), 0 },
							       ENGINE_TRACK_COUNT },
			       &f.totals[1]));
	assert_ok(track(2));

	kernel_run("0/in", 0, 4000, 4000);
	kernel_run("2", 0, 600, 600);
	engine_read(f.engine, f.totals[1]);
	engine_read(f.engine, f.totals[2]);
	engine_untrack(f.engine, TAKE_PTR(f.totals[2]));
	assert_ok(tick());
	assert_int_equal(f.host->counts[CYCLES].total.value, 110000 + 4600);
}

static void test_a_host_whose_own_events_take_turns_is_marked_and_not_below_the_sum(void **state)
{
	kernel.n_counters = 2;
	start();
	share_the_pmu();
	assert_totals(CYCLES, 100000);
	assert_true(f.info->host_is_biased);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(test_exactly_the_online_cpus_are_counted),
		engine_test(test_nothing_from_before_the_start_is_counted),
		engine_test(test_isolated_cpus_are_left_alone),
		engine_test(test_cpus_are_summed_and_neighbours_get_nothing),
		engine_test(test_a_failed_read_is_a_gap_and_loses_nothing),
		engine_test(test_a_starved_group_holds_up_no_other),
		engine_test(test_only_what_cannot_be_opened_is_missing),
		engine_test(test_a_small_pmu_counts_without_groups),
		engine_test(test_hybrid_cores_count_on_old_kernels_and_new),
		engine_test(test_totals_survive_a_cpu_that_leaves_and_returns),
		engine_test(test_a_member_is_never_given_its_leaders_count),
		engine_test(test_a_hotplug_event_finds_a_cpu_that_just_froze),
		engine_test(test_a_cgroup_is_admitted_while_a_cpu_leaves),
		engine_test(test_a_cpu_that_was_away_just_as_it_was_opened),
		engine_test(test_budget_admits_whole_containers),
		engine_test(test_a_new_cpu_past_the_budget_is_a_gap),
		engine_test(test_a_cgroup_without_the_controller_is_refused),
		engine_test(test_default_events_are_left_out_until_the_rest_fit),
		engine_test(test_an_unsupported_event_takes_no_counter),
		engine_test(test_a_filtered_event_is_missing_until_it_counts),
		engine_test(test_all_hardware_events_can_be_filtered),
		engine_test(test_an_event_that_may_be_rare_is_not_called_filtered),
		engine_test(test_the_pmu_is_yielded_and_taken_back),
		engine_test(test_guests_are_left_out_once_kvm_mediates_the_pmu),
		engine_test(test_the_hosts_lost_turns_are_filled_in_at_the_cgroups_rate),
		engine_test(test_nested_and_exited_cgroups_count_once_for_the_host),
		engine_test(
			test_a_host_whose_own_events_take_turns_is_marked_and_not_below_the_sum),
		engine_test(test_only_auto_falls_back_from_bpf),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
