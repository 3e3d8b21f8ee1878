/* SPDX-License-Identifier: MIT */
/* From folders and simulated counters to a snapshot. */

#include "daemon/server/http/prometheus.h"
#include "tests/unit/monitor/fake_monitor.h"

#define POD "/kubepods/pod0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"

static void test_cpi_is_summed_cycles_over_summed_instructions(void **state)
{
	make_cgroup("v2" WEB);
	start();
	kernel_run("v2" WEB, 0, 300, 100);
	kernel_run("v2" WEB, 1, 900, 900);

	const Cgperf__V1__Container *web = look_at(WEB);
	assert_string_equal(web->id, ID);
	assert_int_equal(web->cgroup_id, inode_of("v2" WEB));
	assert_true(web->has_cpi && web->cpi > 1.1999 && web->cpi < 1.2001);
	assert_false(web->counters[0]->partial);

	kernel.unreadable_cpus = BIT(1);
	assert_true(look_at(WEB)->counters[0]->partial);
}

static size_t times_said(const char *words)
{
	size_t said = 0;

	for (size_t i = 0; i < f.warnings.n; i++)
		said += strstr(f.warnings.items[i], words) != NULL;
	return said;
}

static void test_without_a_pmu_all_else_works_and_is_said_once(void **state)
{
	kernel.pmus.any = false;
	kernel.hardware_error = ENOENT;
	make_cgroup("v2" WEB);
	start();
	kernel_run("v2" WEB, 0, 7, 7);

	const Cgperf__V1__Container *web = look_at(WEB);
	assert_int_equal(web->cpi_missing, MISSING(NOT_SUPPORTED));
	assert_int_equal(web->counters[2]->total, 7);
	assert_true(web->usage->has_cpu_ns);

	monitor_check_health(f.monitor);
	monitor_check_health(f.monitor);
	assert_int_equal(times_said("no hardware counters"), 1);
}

static void test_a_snapshot_without_some_cpus_says_so(void **state)
{
	static const struct cpu_mask first = { { 1 } };

	f.options.cpus = &first;
	start();
	assert_true(snapshot()->partial);
}

static void test_outside_perf_event_there_is_only_usage(void **state)
{
	f.folders[CONTROLLER_PERF_EVENT] = "perf_event";
	make_cgroup("v2" WEB);
	make_cgroup("perf_event/docker");
	start();
	kernel_run("perf_event/docker", 0, 5, 5);

	const Cgperf__V1__Container *web = look_at(WEB);
	expect_json("cycles", &web->counters[0]->base,
		    "{'event':'cycles','missing':'NO_CGROUP','role':'CYCLES'}");
	assert_true(web->usage->has_cpu_ns);
}

static void test_those_past_the_budget_are_named(void **state)
{
	f.options.max_descriptors = 15;
	make_cgroup("v2/lxc/first");
	start();
	make_cgroup("v2/lxc/second");
	assert_int_equal(look_at("/lxc/second")->cpi_missing, MISSING(NO_DESCRIPTORS));

	Cgperf__V1__Status now = status();
	assert_int_equal(now.n_left_out, 1);
	expect_json("left out", &now.left_out[0]->base,
		    "{'id':'second','missing':'NO_DESCRIPTORS'}");
}

static bool is_counted(const char *cgroup)
{
	return look_at(cgroup)->counters[0]->has_total;
}

/* Each container takes 7 descriptors, and the host 6. */
static void test_a_tenants_descriptors_are_evicted(void **state)
{
	static const char *const cgroups[] = {
		"/lxc/big",	  "/lxc/big/lxc/1", "/lxc/big/lxc/2",	"/lxc/big/lxc/3",
		"/lxc/big/lxc/4", "/lxc/small",	    "/lxc/small/lxc/1", "/lxc/big/lxc/5",
		"/lxc/late",	  "/lxc/last",
	};
	/* Which have counters, after each has come. */
	static const char *const counted[] = {
		"y",	  "yy",	     "yyy",	 "yyyy",      "yyyyy",
		"yyyy-y", "yyy--yy", "yyy--yy-", "yy---yy-y", "y----yy-yy",
	};

	f.options.max_descriptors = 6 + 5 * 7 + 2; /* a sixteenth is for files that stay open */
	start();
	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
		char got[ARRAY_SIZE(cgroups) + 1] = "";

		make_cgroup(textf("v2%s", cgroups[i]).text);
		snapshot();
		discovery_gc(f.discovery, WORK_SLICE_NS);
		for (size_t j = 0; j <= i; j++)
			got[j] = is_counted(cgroups[j]) ? 'y' : '-';
		expect_text(cgroups[i], got, counted[i]);
	}
	assert_int_equal(look_at("/lxc/big/lxc/1")->cpi_missing, MISSING(NO_DESCRIPTORS));
	assert_int_equal(status().n_left_out, 5);

	remove_tree("v2/lxc/small");
	remove_tree("v2/lxc/late");
	snapshot();
	discovery_gc(f.discovery, WORK_SLICE_NS);
	assert_int_equal(status().n_left_out, 2);
}

/* They need no files, since the budget has no room to count them. */
static void make_nested(const char *tenant, int from, int to)
{
	for (int i = from; i < to; i++)
		make_folder(textf("v2%s/lxc.payload.%d", tenant, i).text);
}

static void test_a_tenant_at_its_quotas_and_past_them(void **state)
{
	f.options.max_descriptors = 6;
	make_nested(WEB, 0, DISCOVERY_TENANT_MAX_CONTAINERS);
	start();
	assert_int_equal(status().containers, 1 + DISCOVERY_TENANT_MAX_CONTAINERS);
	assert_int_equal(times_said("the rest count only"), 0);

	make_nested(WEB, DISCOVERY_TENANT_MAX_CONTAINERS, DISCOVERY_TENANT_MAX_CGROUPS);
	assert_int_equal(snapshot()->n_containers, 1 + DISCOVERY_TENANT_MAX_CONTAINERS);
	uint64_t watches = status().watches;
	assert_int_equal(watches, 3 + DISCOVERY_TENANT_MAX_CGROUPS);
	assert_int_equal(times_said("more than 1024 nested containers"), 1);
	assert_int_equal(times_said("more than 2048 cgroups"), 0);

	kernel_pass(SECOND);
	make_folder("v2" WEB "/past");
	snapshot();
	assert_int_equal(status().watches, watches);
	assert_int_equal(times_said("more than 2048 cgroups"), 1);
}

static void test_each_container_of_containerds_is_a_tenant(void **state)
{
#define IN_CONTAINERD(slice) "/system.slice/containerd.service/" slice ".slice:cri-containerd:" ID
	f.options.max_descriptors = 6;
	make_nested(IN_CONTAINERD("a"), 0, DISCOVERY_TENANT_MAX_CONTAINERS + 1);
	start();
	make_folder("v2" IN_CONTAINERD("b"));
	look_at(IN_CONTAINERD("b"));
	assert_int_equal(status().containers, 2 + DISCOVERY_TENANT_MAX_CONTAINERS);
}

static void test_a_tenants_refusals_hold_up_no_neighbours(void **state)
{
	f.options.max_descriptors = 6;
	make_nested(WEB, 0, DISCOVERY_TENANT_MAX_CGROUPS);
	start();
	make_folder("v2/default/task");
	snapshot();

	make_folder("run/containerd/" RUNTIME_FOLDERS_TASKS "/default/task");
	kernel.clock_step_ns = WORK_SLICE_NS / 100;
	discovery_gc(f.discovery, WORK_SLICE_NS);
	expect_text("runtime", look_at("/default/task")->runtime, "containerd");
}

static void test_tenants_share_the_descriptors_evenly(void **state)
{
	size_t n_counted[4] = {};

	f.options.max_descriptors = 6 + 44 * 7;
	start();
	for (int i = 0; i < 200; i++) {
		make_cgroup(textf("v2/lxc/%d/lxc.payload.%d", i / 50, i).text);
		snapshot();
	}

	const Cgperf__V1__Snapshot *all = snapshot();
	for (size_t i = 0; i < all->n_containers; i++) {
		const Cgperf__V1__Container *container = all->containers[i];

		if (container->tenant && container->counters[0]->has_total)
			n_counted[container->tenant[strlen("/lxc/")] - '0']++;
		assert_true(container->tenant || container->counters[0]->has_total);
	}
	for (size_t i = 0; i < ARRAY_SIZE(n_counted); i++)
		assert_in_range(n_counted[i], 9, 10);
}

static void test_a_warning_that_comes_and_goes_is_seldom_logged(void **state)
{
	f.options.max_descriptors = 6;
	start();
	for (int minute = 0; minute < 15; minute++) {
		make_cgroup("v2" WEB);
		snapshot();
		size_t standing = status().n_warnings;

		remove_tree("v2" WEB);
		snapshot();
		assert_int_equal(status().n_warnings, standing - 1);
		kernel_pass(60 * SECOND);
	}
	assert_int_equal(times_said("some containers have no counters"), 2);
}

static void test_a_name_that_is_used_again_starts_over(void **state)
{
	make_cgroup("v2" WEB);
	start();
	kernel_run("v2" WEB, 0, 900, 900);
	uint64_t since_ns = look_at(WEB)->since_ns;

	assert_ok(rename("v2" WEB, "away"));
	make_cgroup("v2" WEB);
	assert_int_not_equal(look_at(WEB)->since_ns, since_ns);
	kernel_run("v2" WEB, 0, 5, 5);
	expect_json("cycles", &look_at(WEB)->counters[0]->base,
		    "{'event':'cycles','total':5,'delta':5,'coverage':1.0,'role':'CYCLES'}");
}

static void test_the_last_record_has_the_kill_and_no_gauges(void **state)
{
	make_cgroup("v2" WEB);
	write_file("v2" WEB "/memory.current", "4096\n");
	start();
	kernel_run("v2" WEB, 0, 900, 900);
	write_file("v2" WEB "/memory.events", "oom_kill 1\n");
	write_file("v2" WEB "/cgroup.events", "populated 0\n");
	run_until_idle();

	size_t warnings = f.warnings.n;
	remove_tree("v2" WEB);
	assert_int_equal(snapshot()->n_containers, 0);
	PROTO_SET(&f.request, exited, true);

	const Cgperf__V1__Container *web = look_at(WEB);
	assert_true(web->exited);
	assert_int_equal(web->counters[0]->total, 900);
	assert_int_equal(web->usage->memory_oom_kills, 1);
	assert_false(web->usage->has_memory_bytes);
	assert_int_equal(f.warnings.n, warnings);
}

static void test_throttling_above_sums_the_ancestors(void **state)
{
	write_file("v2/kubepods/cpu.stat", "throttled_usec 100\n");
	write_file("v2" POD "/cpu.stat", "throttled_usec 20\n");
	write_file("v2" POD "/" ID "/cpu.stat", "throttled_usec 3\n");
	write_file("v2/cgroup.procs", "");
	start();

	const Cgperf__V1__Usage *usage = look_at(POD "/" ID)->usage;
	assert_int_equal(usage->cpu_throttled_ns, 3000);
	assert_int_equal(usage->cpu_throttled_above_ns, 120000);
}

static void test_tenants_cannot_choose_ids_or_labels(void **state)
{
	static const struct {
		const char *cgroup;
		const char *id; /* if not the cgroup */
		const char *parent;
		size_t n_labels;
		const char *tenant;
	} cases[] = {
		{ "/user.slice/user-1.slice" POD "/" ID, .tenant = "/user.slice/user-1.slice" },
		{ "/lxc/box", "box" },
		{ "/lxc/box" POD "/" ID, .parent = "box", .tenant = "/lxc/box" },
		{ POD "/" ID, ID, .n_labels = 2 },
		{ WEB }, /* its id is taken */
		{ "/batch/job" },
	};

	strv_add(&f.match, "/batch/*");
	start();
	make_cgroup("v2/batch/job/step");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		make_cgroup(textf("v2%s", cases[i].cgroup).text);
		const Cgperf__V1__Container *found = look_at(cases[i].cgroup);

		expect_text("id", found->id, cases[i].id ?: cases[i].cgroup);
		expect_text(cases[i].cgroup, found->parent, cases[i].parent);
		expect_text("tenant", found->tenant, cases[i].tenant);
		assert_int_equal(found->n_labels, cases[i].n_labels);
	}
	assert_int_equal(snapshot()->n_containers, ARRAY_SIZE(cases));
}

static void churn(int rounds)
{
	while (rounds-- > 0) {
		for (int i = 0; i < 25; i++) {
			make_cgroup(textf("v2/lxc/%d", i).text);
			make_cgroup(textf("v2/lxc/%d/lxc.payload.nested", i).text);
		}
		assert_int_equal(snapshot()->n_containers, 50);
		for (int i = 0; i < 25; i++)
			remove_tree(textf("v2/lxc/%d", i).text);
		assert_int_equal(snapshot()->n_containers, 0);
		container_table_expire(discovery_table(f.discovery),
				       monotonic_ns() + DISCOVERY_EXITED_KEPT_NS);
	}
}

/*
 * The heap's figure includes a few cached blocks. A leak takes at least twice the room for those.
 */
static void test_descriptors_watches_and_memory_return_after_churn(void **state)
{
	make_folder("v2/lxc");
	start();
	size_t descriptors = open_descriptors();
	uint64_t watches = status().watches;

	churn(5);
	size_t before = heap_bytes();
	churn(40);
	assert_in_range(heap_bytes(), 0, before + 16384);
	assert_int_equal(open_descriptors(), descriptors);
	assert_int_equal(status().watches, watches);
}

static Cgperf__V1__Status status_after_tick(void)
{
	tick();
	run_until_idle();
	return status();
}

static void test_ticks_that_keep_failing_fail_the_health_check(void **state)
{
	start();
	kernel.unreadable_cpus = BIT(1);
	for (int i = 0; i < 4; i++)
		status_after_tick();
	assert_null(monitor_check_health(f.monitor));

	status_after_tick();
	Cgperf__V1__Status now = status_after_tick();
	expect_text("why", monitor_check_health(f.monitor),
		    "no tick has read every CPU for 6s; 6 of 7 have failed");
	assert_string_equal(now.warnings[0], monitor_check_health(f.monitor));

	kernel.unreadable_cpus = 0;
	status_after_tick();
	assert_null(monitor_check_health(f.monitor));
}

static void test_a_past_event_is_a_warning_for_ten_minutes(void **state)
{
	f.options.interval_ns = 600 * SECOND;
	start();
	size_t standing = status().n_warnings;

	health_raise(monitor_health(f.monitor), HEALTH_NORMS_DAMAGED, "bad\nfile");
	kernel_pass(599 * SECOND);
	assert_string_equal(status().warnings[standing], "bad%0Afile");
	assert_null(monitor_check_health(f.monitor));
	kernel_pass(SECOND);
	assert_int_equal(status().n_warnings, standing);
	assert_int_equal(times_said("bad%0Afile"), 1);
}

static void test_after_a_tick_that_fails_the_next_runs(void **state)
{
	make_cgroup("v2" WEB);
	start();
	Cgperf__V1__Status good = status_after_tick();

	kernel.unreadable_cpus = BIT(1);
	Cgperf__V1__Status bad = status_after_tick();
	assert_int_equal(bad.ticks, good.ticks + 1);
	assert_int_equal(bad.failed_ticks, 1);
	assert_in_range(bad.last_success_ns, good.last_success_ns - MS, good.last_success_ns + MS);

	kernel.unreadable_cpus = 0;
	Cgperf__V1__Status next = status_after_tick();
	assert_int_equal(next.ticks, good.ticks + 2);
	assert_int_equal(next.failed_ticks, 1);
	assert_true(next.last_success_ns > good.last_success_ns + SECOND);
}

static void test_ticks_keep_the_last_usage_where_a_watch_was_lost(void **state)
{
#define NESTED WEB "/lxc.payload.nested"
	make_cgroup("v2" WEB);
	make_cgroup("v2" NESTED);
	start();
	for (int i = 0; i < TREE_TENANT_MAX_CHANGES_PER_S; i++) {
		make_folder("v2" WEB "/flood");
		assert_ok(rmdir("v2" WEB "/flood"));
	}
	kernel_run("v2" NESTED, 0, 900, 900);
	write_file("v2" NESTED "/cpu.stat", "usage_usec 7\nuser_usec 7\n");
	write_file("v2" NESTED "/cgroup.events", "populated 0\n");
	snapshot();
	status_after_tick();

	remove_tree("v2" NESTED);
	for (int second = 0; second < 5; second++)
		discovery_gc(f.discovery, WORK_SLICE_NS);
	assert_true(discovery_work(f.discovery, TREE_ALL_WORK, UINT64_MAX));
	PROTO_SET(&f.request, exited, true);

	const Cgperf__V1__Container *nested = look_at(NESTED);
	assert_true(nested->exited);
	assert_int_equal(nested->usage->cpu_ns, 7000);
}

/* The bytes of a snapshot in protobuf and in Prometheus's text, on a host with those CPUs. */
static struct text output_with(const char *online)
{
	struct prometheus_cursor cursor = {};
	CLEANUP(freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	snapshot_message_unref(TAKE_PTR(f.snapshot));
	monitor_free(TAKE_PTR(f.monitor));
	kernel_boot(online);
	start();
	kernel_run("v2" WEB, 1, 300, 100);

	Cgperf__V1__Snapshot all = *snapshot();
	assert_int_equal(all.containers[0]->n_counters, 10);
	assert_int_equal(all.containers[0]->counters[9]->total, 100);
	expect(out, "out of memory");
	while (!prometheus_write_snapshot(&all, &cursor, out))
		continue;
	assert_ok(fclose(out));
	return textf("%zu and %zu", cgperf__v1__snapshot__get_packed_size(&all), size);
}

static void test_output_does_not_grow_with_cpus(void **state)
{
	static Cgperf__V1__SnapshotRequest__Field counters = FIELD(COUNTERS);

	strv_done(&f.events);
	f.events = split("cycles,instructions,cache-references,cache-misses,branches,branch-misses,"
			 "context-switches,cpu-migrations,minor-faults,page-faults",
			 ",");
	f.options.max_descriptors = 1000;
	f.request.fields = &counters;
	f.request.n_fields = 1;
	make_cgroup("v2" WEB);

	struct text few = output_with("0-1");
	expect_text("bytes", output_with("0-39").text, few.text);
	assert_int_equal(kernel_counted_cpus(), BIT(40) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		monitor_test(test_cpi_is_summed_cycles_over_summed_instructions),
		monitor_test(test_without_a_pmu_all_else_works_and_is_said_once),
		monitor_test(test_a_snapshot_without_some_cpus_says_so),
		monitor_test(test_outside_perf_event_there_is_only_usage),
		monitor_test(test_those_past_the_budget_are_named),
		monitor_test(test_a_tenants_descriptors_are_evicted),
		monitor_test(test_a_tenant_at_its_quotas_and_past_them),
		monitor_test(test_each_container_of_containerds_is_a_tenant),
		monitor_test(test_a_tenants_refusals_hold_up_no_neighbours),
		monitor_test(test_tenants_share_the_descriptors_evenly),
		monitor_test(test_a_warning_that_comes_and_goes_is_seldom_logged),
		monitor_test(test_a_name_that_is_used_again_starts_over),
		monitor_test(test_the_last_record_has_the_kill_and_no_gauges),
		monitor_test(test_throttling_above_sums_the_ancestors),
		monitor_test(test_tenants_cannot_choose_ids_or_labels),
		monitor_test(test_after_a_tick_that_fails_the_next_runs),
		monitor_test(test_ticks_that_keep_failing_fail_the_health_check),
		monitor_test(test_a_past_event_is_a_warning_for_ten_minutes),
		monitor_test(test_ticks_keep_the_last_usage_where_a_watch_was_lost),
		monitor_test(test_output_does_not_grow_with_cpus),
		monitor_test(test_descriptors_watches_and_memory_return_after_churn),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
