/* SPDX-License-Identifier: MIT */
/* Which queries share a batch, who waits for whom, and what each subscriber is sent. */
#include "tests/unit/monitor/fake_monitor.h"

#define N_CLIENTS 66

/* With this, a slice holds only a few containers. */
#define SLOW_CLOCK_STEP_NS (WORK_SLICE_NS / 8)

static struct fake_client {
	Cgperf__V1__SnapshotRequest request;
	char *selector;
	struct scheduler_query *query;
	struct snapshot_message *last;
	size_t n_snapshots;
	bool is_busy;
} clients[N_CLIENTS];

static void on_snapshot(void *context, struct snapshot_message *made)
{
	struct fake_client *client = context;

	snapshot_message_unref(TAKE(client->last, snapshot_message_ref(made)));
	client->n_snapshots++;
}

static bool is_ready(void *context)
{
	return !((struct fake_client *)context)->is_busy;
}

static void leave(struct fake_client *client)
{
	scheduler_query_free(client->query);
	snapshot_message_unref(client->last);
	free(client->selector);
	*client = (struct fake_client){};
}

static int tear_down(void **state)
{
	for (size_t i = 0; i < N_CLIENTS; i++)
		leave(&clients[i]);
	return monitor_tear_down(state);
}

/* The selector may be NULL. */
static struct fake_client *ask(size_t i, const char *selector, bool subscribes)
{
	struct fake_client *client = &clients[i];
	struct scheduler_query_options options = {
		.request = &client->request,
		.subscribes = subscribes,
		.is_ready = is_ready,
		.on_snapshot = on_snapshot,
		.context = client,
	};
	struct problem why;

	leave(client);
	cgperf__v1__snapshot_request__init(&client->request);
	client->selector = selector ? xstrdup(selector) : NULL;
	client->request.selectors = &client->selector;
	client->request.n_selectors = selector != NULL;
	assert_ok(
		scheduler_query_new(monitor_scheduler(f.monitor), &options, &why, &client->query));
	return client;
}

static const Cgperf__V1__Snapshot *last_of(const struct fake_client *client)
{
	expect(client->last, "no snapshot has come");
	return snapshot_message_get(client->last);
}

static const Cgperf__V1__Container *web_of(const struct fake_client *client)
{
	const Cgperf__V1__Container *web = find_container(last_of(client), WEB);

	expect(web, "it was not sent");
	return web;
}

/* Starts with enough containers for a large batch, on a clock that makes it take many slices. */
static void start_large(void)
{
	f.options.max_descriptors = 6;
	for (int i = 0; i < 100; i++)
		make_cgroup(textf("v2/lxc/%d", i).text);
	start();
	run_until_idle();
	kernel.clock_step_ns = SLOW_CLOCK_STEP_NS;
}

/* Returns how many turns of the loop it took. */
static size_t wait_for(const struct fake_client *client)
{
	size_t turns = 0;

	for (size_t before = client->n_snapshots; client->n_snapshots == before; run_turn())
		assert_true(++turns < 100000);
	return turns;
}

static void set_cpu_time(uint64_t user_ms, uint64_t system_ms)
{
	write_file("v2" WEB "/cpu.stat",
		   textf("usage_usec %ju\nuser_usec %ju\nsystem_usec %ju\n",
			 (uintmax_t)(user_ms + system_ms) * 1000, (uintmax_t)user_ms * 1000,
			 (uintmax_t)system_ms * 1000)
			   .text);
}

static void test_requests_that_wait_together_share_a_batch(void **state)
{
	start_large();
	for (size_t i = 0; i < 10; i++)
		ask(i, i % 2 ? "/lxc/*" : NULL, false);
	run_until_idle();

	assert_int_equal(f.n_batches, 2);
	for (size_t i = 0; i < 10; i++) {
		assert_ptr_equal(clients[i].last, clients[i % 2].last);
		assert_int_equal(last_of(&clients[i])->n_containers, 100);
	}
}

static void test_different_requests_that_arrive_together_share_a_sync(void **state)
{
	make_cgroup("v2" WEB);
	start();
	run_until_idle();

	/* Each sync of a CPU that cannot be read adds a gap. */
	kernel.unreadable_cpus = 1;
	const struct engine_totals *host = engine_host(f.source->engine);
	uint64_t gaps = host->gaps;

	for (size_t i = 0; i < 5; i++)
		ask(i, textf("/docker/[!x%zu]x*", i).text, false);
	run_until_idle();
	assert_int_equal(f.n_batches, 5);
	assert_int_equal(host->gaps, gaps + 1);

	wait_for(ask(0, NULL, false));
	assert_int_equal(host->gaps, gaps + 2);
}

static void test_a_request_never_joins_a_batch_that_has_begun(void **state)
{
	start_large();
	ask(0, NULL, false);
	while (f.n_batches == 0)
		run_turn();

	make_cgroup("v2/lxc/late");
	for (size_t i = 1; i < 5; i++) {
		ask(i, NULL, false);
		run_turn();
	}
	assert_int_equal(clients[0].n_snapshots, 0);
	run_until_idle();

	assert_int_equal(f.n_batches, 2);
	for (size_t i = 1; i < 5; i++)
		assert_non_null(find_container(last_of(&clients[i]), "/lxc/late"));
}

static void test_a_client_may_leave_at_any_turn_without_harm_to_others(void **state)
{
	start_large();
	size_t n_turns = wait_for(ask(0, NULL, true));

	for (size_t turns = 0; turns <= n_turns; turns++) {
		ask(0, NULL, turns % 2);
		ask(1, NULL, turns % 2);
		ask(2, "/lxc/*", false);
		ask(3, "/lxc/?*", false);
		for (size_t i = 0; i < turns; i++)
			run_turn();
		leave(&clients[0]);
		leave(&clients[2]);
		run_until_idle();
		assert_int_equal(last_of(&clients[1])->n_containers, 100);
		assert_int_equal(last_of(&clients[3])->n_containers, 100);
	}
}

static void test_subscribers_share_a_batch_but_not_their_windows(void **state)
{
	make_cgroup("v2" WEB);
	start();
	kernel_run("v2" WEB, 0, 100, 100);
	wait_for(ask(0, NULL, true));
	kernel_run("v2" WEB, 0, 20, 20);
	wait_for(ask(1, NULL, true));
	kernel_run("v2" WEB, 0, 3, 3);

	f.n_batches = 0;
	tick();
	run_until_idle();
	assert_int_equal(f.n_batches, 1);
	assert_int_equal(last_of(&clients[0])->monotonic_ns, last_of(&clients[1])->monotonic_ns);
	assert_int_equal(web_of(&clients[0])->counters[0]->delta, 23);
	assert_int_equal(web_of(&clients[1])->counters[0]->delta, 3);
}

static void test_each_subscriber_of_a_batch_is_told_of_an_exit_once(void **state)
{
	make_cgroup("v2" WEB);
	start();
	ask(0, NULL, true);
	wait_for(ask(1, NULL, true));

	kernel_run("v2" WEB, 0, 7, 7);
	remove_tree("v2" WEB);
	clients[1].is_busy = true;
	tick();
	run_until_idle();
	assert_true(web_of(&clients[0])->exited);
	assert_int_equal(clients[1].n_snapshots, 1);

	clients[1].is_busy = false;
	f.n_batches = 0;
	tick();
	run_until_idle();
	assert_int_equal(f.n_batches, 1);
	assert_int_equal(last_of(&clients[0])->n_containers, 0);
	assert_false(last_of(&clients[0])->has_dropped || last_of(&clients[0])->has_dropped_exits);
	assert_true(web_of(&clients[1])->exited);
	assert_int_equal(web_of(&clients[1])->counters[0]->delta, 7);
	assert_int_equal(last_of(&clients[1])->dropped, 1);
	assert_false(last_of(&clients[1])->has_dropped_exits);
}

static size_t n_served_twice(void)
{
	size_t n = 0;

	for (size_t i = 0; i < N_CLIENTS; i++)
		n += clients[i].n_snapshots == 2;
	return n;
}

/* The subscribers' selectors all differ, so that none can share a batch. */
static void test_subscribers_do_not_hold_up_a_large_request(void **state)
{
	start_large();
	size_t alone = wait_for(ask(64, NULL, false));

	for (size_t i = 0; i < 64; i++)
		ask(i, textf("/lxc/[0-9x%zu]*", i).text, true);
	run_until_idle();

	/* By then the others have all matched their selectors, and are queued. */
	tick();
	while (n_served_twice() < 40)
		run_turn();
	assert_in_range(wait_for(ask(64, NULL, false)), alone, 5 * alone);
	assert_in_range(wait_for(ask(65, "/lxc/7", true)), 1, 10);
	assert_in_range(n_served_twice(), 40, 50);
}

static void test_a_subscribers_cpu_time_is_that_of_its_tick(void **state)
{
	make_cgroup("v2" WEB);
	set_cpu_time(0, 0);
	start();
	wait_for(ask(0, NULL, true));
	uint64_t first_ns = last_of(&clients[0])->monotonic_ns;

	kernel_run("v2" WEB, 0, 1, 1);
	set_cpu_time(400, 100);
	tick();
	kernel_pass(300 * MS);
	set_cpu_time(640, 160);
	run_until_idle();

	const Cgperf__V1__Container *web = web_of(&clients[0]);
	double rate = (double)web->usage->cpu_ns /
		      (double)(last_of(&clients[0])->monotonic_ns - first_ns);
	assert_int_equal(web->usage->cpu_user_ns, 400 * MS);
	assert_int_equal(web->usage->cpu_system_ns, 100 * MS);
	assert_true(rate > 0.49 && rate < 0.51 && web->cpus > 0.49 && web->cpus < 0.51);
}

/* On v1, tasks can be in a container's cpuacct cgroup and not in the one that is counted. */
static void test_cpu_time_that_the_counters_miss_reaches_a_subscriber(void **state)
{
	make_cgroup("v2" WEB);
	start();
	wait_for(ask(0, NULL, true));
	set_cpu_time(400, 100);
	for (int i = 0; i < 2; i++) {
		tick();
		run_until_idle();
	}
	assert_int_equal(web_of(&clients[0])->usage->cpu_ns, 500 * MS);
}

static void test_a_late_snapshot_is_read_anew_rather_than_at_the_tick(void **state)
{
	make_cgroup("v2" WEB);
	start();
	wait_for(ask(0, NULL, true));
	clients[0].is_busy = true;
	tick();
	run_until_idle();

	kernel_pass(700 * MS);
	kernel_run("v2" WEB, 0, 9, 9);
	uint64_t woken_ns = monotonic_ns();
	clients[0].is_busy = false;
	scheduler_query_wake(clients[0].query);
	wait_for(&clients[0]);
	assert_true(last_of(&clients[0])->monotonic_ns >= woken_ns);
	assert_int_equal(web_of(&clients[0])->counters[0]->total, 9);
}

/* The container is found last, so all other usage would otherwise be read before its own. */
static void test_a_running_containers_cpu_time_is_read_first(void **state)
{
	start_large();
	make_cgroup("v2" WEB);
	for (int i = 0; i < 2; i++) {
		set_cpu_time(10 + i, 0);
		tick();
		run_until_idle();
	}

	ask(0, NULL, false);
	for (uint64_t turn = 0; clients[0].n_snapshots == 0; turn++) {
		set_cpu_time(1000 + turn, 0);
		run_turn();
	}
	assert_in_range(web_of(&clients[0])->usage->cpu_ns, 1000 * MS, 1005 * MS);
}

#define scheduler_test(test) cmocka_unit_test_setup_teardown(test, monitor_set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		scheduler_test(test_requests_that_wait_together_share_a_batch),
		scheduler_test(test_different_requests_that_arrive_together_share_a_sync),
		scheduler_test(test_a_request_never_joins_a_batch_that_has_begun),
		scheduler_test(test_a_client_may_leave_at_any_turn_without_harm_to_others),
		scheduler_test(test_subscribers_share_a_batch_but_not_their_windows),
		scheduler_test(test_each_subscriber_of_a_batch_is_told_of_an_exit_once),
		scheduler_test(test_subscribers_do_not_hold_up_a_large_request),
		scheduler_test(test_a_subscribers_cpu_time_is_that_of_its_tick),
		scheduler_test(test_cpu_time_that_the_counters_miss_reaches_a_subscriber),
		scheduler_test(test_a_late_snapshot_is_read_anew_rather_than_at_the_tick),
		scheduler_test(test_a_running_containers_cpu_time_is_read_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
