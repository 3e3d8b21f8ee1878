/* SPDX-License-Identifier: MIT */
/* How pieces of waiting become the shares of a window. */
#include "daemon/discovery/name_rules.h"
#include "daemon/monitor/runqueue.h"
#include "tests/unit/support.h"

#define N_CONTAINERS 100

static struct waits_fixture {
	struct wait_history history;
	struct timeline timeline;
	uint64_t instant_ns;
	struct container *containers[N_CONTAINERS];
	struct neighbour *neighbours[N_CONTAINERS];
	struct arena arena;
} f;

/* Containers 0 to 49 have a job in common, and the others have none. */
static int setup(void **state)
{
	f = (struct waits_fixture){};
	for (int i = 0; i < N_CONTAINERS; i++) {
		struct text path = textf("/docker/%064d", i);
		struct names_builder names = {};
		struct recognition recognition;

		assert_true(recognition_from_cgroup(path.text, NULL, &recognition));
		f.containers[i] =
			container_new(&(struct container_identity){ path.text, &recognition },
				      &(struct container_data_type){});
		f.neighbours[i] = neighbour_new(f.containers[i]);

		/* As with real ones, the names come later. */
		if (i < N_CONTAINERS / 2 && name_rules_pod(&names, "ci", "runner", "build"))
			free(TAKE(f.containers[i]->names, names_new(&names)));
		f.containers[i]->revision++;
		neighbour_update(f.neighbours[i]);
	}
	return 0;
}

static void free_container(int i)
{
	if (f.containers[i])
		neighbour_detach(f.neighbours[i]);
	container_unref(TAKE_PTR(f.containers[i]));
}

static int teardown(void **state)
{
	wait_history_done(&f.history);
	for (int i = 0; i < N_CONTAINERS; i++)
		free_container(i);
	arena_done(&f.arena);
	timeline_done(&f.timeline);
	return 0;
}

#define waits_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static void add(unsigned figure, uint64_t value)
{
	wait_history_add(&f.history, &f.timeline, f.instant_ns,
			 (struct wait_item){ { NULL }, figure, value });
}

static void add_behind(int i, uint64_t ns)
{
	wait_history_add(&f.history, &f.timeline, f.instant_ns,
			 (struct wait_item){ { f.neighbours[i] }, CAUSE(NEIGHBOUR), ns });
}

static void tick(uint64_t at_ns)
{
	f.instant_ns = at_ns;
	timeline_add(&f.timeline, at_ns);
}

static Cgperf__V1__Runqueue *since_tick(uint64_t tick_ns)
{
	return runqueue_message(&f.history, tick_ns, UINT64_MAX, &f.arena);
}

static void test_every_length_falls_between_the_limits_of_its_bucket(void **state)
{
	assert_int_equal(wait_bucket_of(0), 0);
	assert_int_equal(wait_bucket_of(UINT64_MAX), WAIT_BUCKETS - 1);
	assert_int_equal(wait_bucket_limit_ns(0), 1024);
	assert_int_equal(wait_bucket_limit_ns(WAIT_BUCKETS - 2), BIT(33));
	for (unsigned i = 0; i < WAIT_BUCKETS - 1; i++) {
		assert_int_equal(wait_bucket_of(wait_bucket_limit_ns(i) - 1), i);
		assert_int_equal(wait_bucket_of(wait_bucket_limit_ns(i)), i + 1);
	}
}

static void test_a_window_has_its_own_shares_largest_first(void **state)
{
	add(CAUSE(OWN_QUOTA), 1000);
	tick(SECOND);
	add(CAUSE(IDLE_CPU), 5);
	add_behind(1, 30);
	add(CAUSE(OWN_LOAD), 50);
	add_behind(1, 40);
	free_container(1);

	expect_json(
		"window", &since_tick(SECOND)->base,
		textf("{'total_ns':1125,'delta_ns':125,'waits':0,'shares':["
		      "{'cause':'NEIGHBOUR','id':'%064d','delta_ns':70,'name':'ci/runner/build',"
		      "'job':'ci/runner/build'},{'cause':'OWN_LOAD','delta_ns':50},"
		      "{'cause':'IDLE_CPU','delta_ns':5}],'preempted_waits':0,"
		      "'low_priority_waits':0}",
		      1)
			.text);
	assert_int_equal(since_tick(0)->delta_ns, 1125);
}

static void test_percentiles_are_within_a_bucket_of_the_truth(void **state)
{
	Cgperf__V1__Runqueue *message;

	for (uint64_t i = 1; i <= 1000; i++)
		add(WAIT_FIGURE_BUCKETS + wait_bucket_of(i * 10 * NS_PER_US), 1);
	add(WAIT_FIGURE_BUCKETS + WAIT_BUCKET_UNKNOWN, 7);
	message = since_tick(0);
	assert_int_equal(message->waits, 1007);
	assert_in_range(message->p50_ns, 4950 * NS_PER_US, 5050 * NS_PER_US);
	assert_in_range(message->p99_ns, 9900 * NS_PER_US, 10500 * NS_PER_US);

	runqueue_add_totals(wait_history_totals(&f.history), &f.arena, message);
	for (size_t i = 0; i + 1 < message->n_buckets; i++)
		assert_int_equal(message->buckets[i]->waits,
				 min_u64(message->buckets[i]->limit_ns / (10 * NS_PER_US), 1000));
	assert_int_equal(message->buckets[message->n_buckets - 1]->waits, 1007);
	assert_false(message->buckets[message->n_buckets - 1]->has_limit_ns);
}

static void test_neighbours_that_do_not_fit_count_for_their_job_and_as_unknown(void **state)
{
	Cgperf__V1__Runqueue *message;

	for (int i = 0; i < N_CONTAINERS; i++)
		add_behind(i, i < N_CONTAINERS - WAIT_SUM_NEIGHBOURS ? 1 : 1000);
	message = since_tick(0);

	assert_int_equal(message->delta_ns, 32068);
	assert_int_equal(message->n_shares, WAIT_SUM_NEIGHBOURS + 1);
	expect_json("rest", &message->shares[WAIT_SUM_NEIGHBOURS]->base,
		    "{'cause':'UNKNOWN','delta_ns':68}");
	assert_int_equal(message->n_jobs, 2);
	expect_json("job", &message->jobs[0]->base,
		    "{'cause':'UNKNOWN','delta_ns':50,'job':'ci/runner/build'}");
	expect_json("jobless", &message->jobs[1]->base, "{'cause':'UNKNOWN','delta_ns':18}");
}

static void test_a_hog_keeps_its_total_among_many_small_neighbours(void **state)
{
	Cgperf__V1__Runqueue *message;
	uint64_t hog_ns = 0;

	for (uint64_t second = 1; second <= 100; second++) {
		for (int i = 0; i < N_CONTAINERS; i++)
			add_behind(i, i == 60 ? 500 : 10);
		tick(second * SECOND);
	}
	message = since_tick(0);
	runqueue_add_totals(wait_history_totals(&f.history), &f.arena, message);
	assert_int_equal(message->total_ns, 100 * 1490);
	assert_int_equal(message->n_totals, WAIT_FIGURE_CAUSES - 1 + WAIT_TOTALS_NEIGHBOURS);
	for (size_t i = 0; i < message->n_totals; i++)
		if (streq(message->totals[i]->id ?: "", f.containers[60]->id))
			hog_ns += message->totals[i]->total_ns;
	assert_int_equal(hog_ns, 100 * 500);
}

static void test_a_restarted_neighbour_goes_on_with_its_total(void **state)
{
	Cgperf__V1__Runqueue *message = since_tick(0);

	free(TAKE(f.containers[2]->id, xstrdup(f.containers[1]->id)));
	add_behind(1, 100);
	tick(SECOND);
	wait_history_totals(&f.history);
	add_behind(2, 20);
	tick(2 * SECOND);
	wait_history_totals(&f.history);
	free_container(1);
	add_behind(2, 3);
	tick(3 * SECOND);

	runqueue_add_totals(wait_history_totals(&f.history), &f.arena, message);
	assert_int_equal(message->n_totals, WAIT_FIGURE_CAUSES);
	assert_int_equal(message->totals[message->n_totals - 1]->total_ns, 123);
}

/* The total is 1 ns for each second that has passed, but in every third minute. */
static uint64_t total_at(uint64_t second)
{
	return second / 180 * 120 + min_u64(second % 180, 120);
}

static void test_windows_are_exact_while_ticks_are_thinned_out_and_others_come_and_go(void **state)
{
	uint64_t sent_ns = 0, subscriber_ns = 0;

	for (uint64_t second = 1; second <= 1500; second++) {
		if (total_at(second) > total_at(second - 1))
			add_behind((int)(second % 7), 1);
		f.instant_ns = second * SECOND - MS;
		if (second % 97 == 0) {
			sent_ns +=
				runqueue_message(&f.history, subscriber_ns, f.instant_ns, &f.arena)
					->delta_ns;
			assert_int_equal(sent_ns, total_at(second));
			timeline_hold(&f.timeline, f.instant_ns);
			timeline_release(&f.timeline, TAKE(subscriber_ns, f.instant_ns));
		}
		tick(second * SECOND);
		for (size_t i = 0; second % 10 == 0 && i < f.timeline.n; i++)
			assert_int_equal(since_tick(f.timeline.ticks_ns[i])->delta_ns,
					 total_at(second) -
						 total_at(f.timeline.ticks_ns[i] / SECOND));
		arena_clear(&f.arena);
	}

	/* A tick that the timeline has dropped has been dropped here too. */
	wait_history_trim(&f.history, &f.timeline);
	assert_int_equal(since_tick(100 * SECOND)->delta_ns,
			 since_tick(f.timeline.ticks_ns[0])->delta_ns);
	assert_int_equal(since_tick(0)->delta_ns, total_at(1500));
	assert_in_range(f.history.n, 1, 8 * (f.timeline.n + 2));
}

static void test_a_window_leaves_out_what_came_after_its_end(void **state)
{
	add_behind(1, 10);
	tick(SECOND);
	for (int i = 0; i < 1000; i++)
		add_behind(i % 3, 100);

	assert_int_equal(runqueue_message(&f.history, 0, SECOND, &f.arena)->delta_ns, 10);
	assert_int_equal(runqueue_message(&f.history, 0, SECOND, &f.arena)->total_ns, 10);
	assert_int_equal(since_tick(SECOND)->delta_ns, 100000);
	assert_int_equal(since_tick(SECOND)->total_ns, 100010);
}

static void test_the_totals_by_cause_are_exact_when_first_asked_for_late(void **state)
{
	const uint64_t *figures;

	for (int t = 1; t <= 20; t++) {
		for (int i = 0; i < N_CONTAINERS; i++)
			add_behind(i, 1000);
		add(CAUSE(UNKNOWN), 1);
		tick(t * SECOND);
		wait_history_trim(&f.history, &f.timeline);
	}
	figures = wait_history_totals(&f.history)->figures;
	assert_int_equal(figures[CAUSE(NEIGHBOUR)], 20 * N_CONTAINERS * 1000);
	assert_int_equal(figures[CAUSE(UNKNOWN)], 20);
}

static void test_a_hundred_tasks_can_wait_for_a_year(void **state)
{
	const uint64_t day_ns = 86400 * SECOND;

	for (int day = 1; day <= 365; day++) {
		add(CAUSE(OWN_QUOTA), 100 * day_ns);
		tick(day * day_ns);
	}
	assert_int_equal(since_tick(0)->delta_ns, 36500 * day_ns);
	assert_int_equal(wait_history_totals(&f.history)->figures[CAUSE(OWN_QUOTA)],
			 36500 * day_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_length_falls_between_the_limits_of_its_bucket),
		waits_test(test_a_window_has_its_own_shares_largest_first),
		waits_test(test_percentiles_are_within_a_bucket_of_the_truth),
		waits_test(test_neighbours_that_do_not_fit_count_for_their_job_and_as_unknown),
		waits_test(test_a_hog_keeps_its_total_among_many_small_neighbours),
		waits_test(
			test_windows_are_exact_while_ticks_are_thinned_out_and_others_come_and_go),
		waits_test(test_a_restarted_neighbour_goes_on_with_its_total),
		waits_test(test_a_window_leaves_out_what_came_after_its_end),
		waits_test(test_the_totals_by_cause_are_exact_when_first_asked_for_late),
		waits_test(test_a_hundred_tasks_can_wait_for_a_year),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
