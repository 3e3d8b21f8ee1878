/* SPDX-License-Identifier: MIT */
#include <math.h>

#include "tests/unit/detector/fake_host.h"

static const unsigned intervals_s[] = { 1, 5, 10, 60 };

/* A host that has been calm for twenty minutes, with a neighbour that has yet to run. */
struct cast {
	struct fake_host *host;
	struct actor *web, *db, *batch;
};

static void cast_done(struct cast *cast)
{
	host_free(cast->host);
}

static struct cast cast_on(struct fake_host *host)
{
	struct cast cast = { .host = host };

	cast.web = host_add(host, "web", 1, 2);
	cast.db = host_add(host, "db", 2, 20);
	cast.batch = host_add(host, "batch", 0, 20);
	host_run(host, 20 * MINUTE);
	host_expect(host, "");
	return cast;
}

#define CAST(name, interval_s) CLEANUP(cast_done) struct cast name = cast_on(host_new(interval_s))

static void thrash(struct cast *cast, bool on, unsigned seconds)
{
	cast->batch->cpus = on ? 4 : 0;
	cast->web->cpi = on ? 1.5 : 1;
	host_run(cast->host, seconds);
}

static void expect_near(const char *what, double got, double want)
{
	expect(fabs(got / want - 1) < 0.04, "%s: got %g, want about %g", what, got, want);
}

static void test_a_thrasher_is_named_at_any_interval(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(intervals_s); i++) {
		CAST(cast, intervals_s[i]);

		thrash(&cast, true, 3 * intervals_s[i] + 10);
		host_expect(cast.host, "+web:neighbour:batch");
		thrash(&cast, false, 5 * MINUTE);
		host_expect(cast.host, "-web");
	}
}

static void test_a_thrasher_may_start_at_any_point_of_a_window(void **state)
{
	for (int tenths = 1; tenths < 10; tenths++) {
		CAST(cast, 30);

		cast.batch->cpus = 0.4 * tenths;
		cast.web->cpi = 1 + 0.05 * tenths;
		assert_ok(host_step(cast.host));
		thrash(&cast, true, 2 * MINUTE);
		expect_contains(cast.host->said.text, "web:neighbour:batch");
	}
}

static void test_an_incident_gives_its_evidence(void **state)
{
	CAST(cast, 5);
	uint64_t began_ns = cast.host->wall_ns;
	const Cgperf__V1__Incident *incident;
	struct text id;

	thrash(&cast, true, MINUTE);
	incident = cast.host->last;
	expect(incident, "no incident");
	assert_int_equal(incident->harm, CGPERF__V1__INCIDENT__HARM__EFFICIENCY);
	assert_int_equal(incident->since_ns, began_ns);
	assert_int_equal(incident->n_suspects, 1);
	assert_true(incident->suspects[0]->score > 0.5 && incident->suspects[0]->score <= 1);
	assert_string_equal(incident->evidence->measure, "cycles/instructions");
	expect_near("slowdown", incident->slowdown, 1.5);
	expect_near("observed", incident->evidence->observed, 1.5);
	expect_near("norm", incident->evidence->norm, 1);
	id = textf("%s", incident->id);

	cast.web->cpi = 3;
	host_run(cast.host, 6 * MINUTE);
	host_expect(cast.host, "+web:neighbour:batch =web:neighbour:batch");
	expect_near("later slowdown", cast.host->last->slowdown, 3);
	assert_string_equal(cast.host->last->id, id.text);

	thrash(&cast, false, 5 * MINUTE);
	assert_string_equal(cast.host->last->id, id.text);
	thrash(&cast, true, MINUTE);
	host_expect(cast.host, "-web +web:neighbour:batch");
	assert_string_not_equal(cast.host->last->id, id.text);
}

static void test_a_hog_is_named_without_counters(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(intervals_s); i++) {
		CAST(cast, intervals_s[i]);

		cast.web->uncounted = cast.db->uncounted = cast.batch->uncounted = true;
		cast.batch->cpus = 4;
		cast.web->wait = 0.3;
		host_run(cast.host, 3 * intervals_s[i] + 10);
		host_expect(cast.host, "+web:neighbour:batch");
		assert_int_equal(cast.host->last->harm, CGPERF__V1__INCIDENT__HARM__CPU_WAIT);
		expect_near("slowdown", cast.host->last->slowdown, 1.3);
	}
}

static void test_other_events_can_stand_in(void **state)
{
	for (int counted = 0; counted <= 1; counted++) {
		struct fake_host *host = host_new_judging(5, "cpu-clock", "page-faults");
		CLEANUP(cast_done) struct cast cast = { 0 };

		if (counted)
			memcpy(host->events, (const char *[]){ "cpu-clock", "page-faults", "new" },
			       sizeof(host->events));
		cast = cast_on(host);
		thrash(&cast, true, MINUTE);
		host_expect(host, counted ? "+web:neighbour:batch" : "");
	}
}

static void its_own_load(struct cast *cast)
{
	cast->web->cpus = 3;
	cast->web->cpi = 1.5;
}

static void waiting_under_its_own_load(struct cast *cast)
{
	cast->web->cpus = 3;
	cast->web->wait = 0.3;
}

static void its_own_phase(struct cast *cast)
{
	cast->batch->cpus = 0;
	cast->web->cpi = 1.5;
}

static void its_own_quota(struct cast *cast)
{
	cast->web->own_quota = 0.3;
}

static void an_ancestors_quota(struct cast *cast)
{
	cast->web->ancestor_quota = 0.3;
}

static void a_quota_that_cannot_be_read(struct cast *cast)
{
	cast->web->own_quota = 0.3;
	cast->web->quota_unread = true;
}

static void load_outside(struct cast *cast)
{
	host_add(cast->host, "cron", 16, 20)->outside = true;
	cast->web->cpi = 1.5;
}

static void a_hog_outside(struct cast *cast)
{
	host_add(cast->host, "cron", 16, 0)->outside = true;
	cast->web->wait = 0.3;
}

static void a_lull_in_its_own_load(struct cast *cast)
{
	cast->web->cpus = 0.4;
	cast->web->cpi = 1.5;
}

static void its_own_restart(struct cast *cast)
{
	host_restart(cast->host, cast->web);
	cast->web->cpi = 1.5;
}

static void more_waiting_than_it_could_cause(struct cast *cast)
{
	cast->batch->cpus = 0.15;
	cast->web->wait = 0.6;
}

static void a_larger_one_that_grows_a_little(struct cast *cast)
{
	cast->batch->cpus = 0.3;
	cast->db->cpus = 2.8;
	cast->web->cpi = 1.5;
}

static void load_outside_with_uncounted_misses(struct cast *cast)
{
	load_outside(cast);
	cast->host->whole.uncounted = true;
}

static void low_coverage(struct cast *cast)
{
	cast->web->cpi = 1.5;
	cast->web->coverage = 0.2;
}

static void implausible_counts(struct cast *cast)
{
	cast->web->cpi = 1.5;
	cast->web->implausible = true;
}

static void little_work(struct cast *cast)
{
	cast->web->cpi = 1.5;
	cast->web->cpus = 0.01;
}

static void a_spike(struct cast *cast)
{
	cast->web->cpi = 5;
	assert_ok(host_step(cast->host));
	cast->web->cpi = 1;
}

static void test_a_neighbour_that_starts_just_then_is_not_blamed_for(void **state)
{
	static const struct {
		void (*happen)(struct cast *cast);
		const char *said;
	} cases[] = {
		{ its_own_load, "+web:own-load" },
		{ waiting_under_its_own_load, "+web:own-load" },
		{ its_own_phase, "+web:unknown" },
		{ its_own_quota, "+web:own-quota" },
		{ an_ancestors_quota, "+web:ancestor-quota" },
		{ a_quota_that_cannot_be_read, "" },
		{ load_outside, "+web:outside" },
		{ a_hog_outside, "+web:outside" },
		{ load_outside_with_uncounted_misses, "+web:outside" },
		{ a_lull_in_its_own_load, "+web:unknown" },
		{ its_own_restart, "+web:unknown" },
		{ more_waiting_than_it_could_cause, "+web:unknown" },
		{ a_larger_one_that_grows_a_little, "+web:unknown" },
		{ low_coverage, "" },
		{ implausible_counts, "" },
		{ little_work, "" },
		{ a_spike, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (size_t j = 0; j < ARRAY_SIZE(intervals_s); j++) {
			CAST(cast, intervals_s[j]);

			cast.batch->cpus = 4;
			cases[i].happen(&cast);
			host_run(cast.host, 10 * MINUTE);
			expect_text(textf("case %zu, every %u s", i, intervals_s[j]).text,
				    cast.host->said.text, cases[i].said);
		}
}

static void test_of_two_that_start_together_the_one_that_stays_is_named(void **state)
{
	CAST(cast, 5);
	struct actor *twin = host_add(cast.host, "twin", 5, 20);

	thrash(&cast, true, 3 * MINUTE);
	host_expect(cast.host, "+web:unknown");
	twin->cpus = 0;
	host_run(cast.host, 2 * MINUTE);
	host_expect(cast.host, "=web:neighbour:batch");
}

static void test_a_fellow_victim_is_not_named(void **state)
{
	CAST(cast, 5);

	cast.web->cpi = cast.web->cpus = 2;
	cast.db->cpi = 2;
	cast.db->cpus = 4;
	cast.db->mpki = 40;
	host_run(cast.host, 10 * MINUTE);
	host_expect(cast.host, "+web:unknown +db:unknown");
}

static void test_a_victim_that_is_pushed_off_its_cpu_is_in_no_lull(void **state)
{
	CAST(cast, 5);

	cast.web->cpus = 0.4;
	cast.web->wait = 0.6;
	thrash(&cast, true, MINUTE);
	host_expect(cast.host, "+web:neighbour:batch +web:neighbour:batch");
}

static void test_an_accusation_is_withdrawn_if_a_cap_does_not_help(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(intervals_s); i++)
		for (int helps = 0; helps <= 1; helps++) {
			CAST(cast, intervals_s[i]);

			thrash(&cast, true, 5 * MINUTE);
			host_expect(cast.host, "+web:neighbour:batch");
			cast.batch->cpus = 0.02;
			cast.batch->own_quota = 0.9;
			cast.web->cpi = helps ? 1.28 : 1.5;
			host_run(cast.host, 4 * MINUTE);
			assert_int_equal(strstr(cast.host->said.text, "=web:unknown") == NULL,
					 helps);
		}
}

static void test_a_container_is_not_blamed_for_one_inside_it(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(5);
	struct actor *web = host_add(host, "web", 1, 2), *batch = host_add(host, "batch", 0, 20);

	host_add(host, "pod", 0.1, 1);
	batch->parent = "pod";
	host_run(host, 20 * MINUTE);
	batch->cpus = 4;
	web->cpi = 1.5;
	host_run(host, MINUTE);
	host_expect(host, "+web:neighbour:batch");
	assert_int_equal(host->last->n_suspects, 1);
}

static void test_a_long_incident_does_not_become_normal(void **state)
{
	CAST(cast, 30);

	thrash(&cast, true, 48 * HOUR);
	host_expect(cast.host, "+web:neighbour:batch");
	thrash(&cast, false, 10 * MINUTE);
	host_expect(cast.host, "-web");
	expect_near("norm", cast.host->last->evidence->norm, 1);
}

static void test_a_lasting_change_with_no_cause_is_normal_after_a_day(void **state)
{
	CAST(cast, 30);

	cast.web->cpi = 1.5;
	host_run(cast.host, 23 * HOUR);
	host_expect(cast.host, "+web:unknown");
	host_run(cast.host, 3 * HOUR);
	host_expect(cast.host, "-web");
}

static void test_a_norm_learned_under_harm_is_put_right(void **state)
{
	CLEANUP(cast_done) struct cast cast = { .host = host_new(5) };

	cast.web = host_add(cast.host, "web", 1, 2);
	cast.batch = host_add(cast.host, "batch", 0, 20);
	thrash(&cast, true, 10 * MINUTE);
	thrash(&cast, false, 5 * MINUTE);
	host_expect(cast.host, "");
	thrash(&cast, true, MINUTE);
	host_expect(cast.host, "+web:neighbour:batch");
}

static void test_an_incident_closes_when_its_victim_exits_or_sleeps(void **state)
{
	for (int exits = 0; exits <= 1; exits++) {
		CAST(cast, 5);

		thrash(&cast, true, MINUTE);
		cast.web->exits = exits;
		cast.web->cpus = 0;
		host_run(cast.host, exits ? 5 : 4 * MINUTE);
		host_expect(cast.host, "+web:neighbour:batch -web");
	}
}

static void test_restarts_gaps_and_a_set_clock_are_no_harm(void **state)
{
	CAST(cast, 5);

	host_restart(cast.host, cast.web);
	host_restart(cast.host, cast.db);
	host_run(cast.host, MINUTE);
	cast.host->interval_ns = 600 * SECOND;
	host_run(cast.host, 600);
	cast.host->interval_ns = 5 * SECOND;
	cast.host->wall_ns -= HOUR * SECOND;
	host_run(cast.host, MINUTE);
	host_expect(cast.host, "");
	thrash(&cast, true, MINUTE);
	host_expect(cast.host, "+web:neighbour:batch");
}

static void test_a_reboot_closes_incidents_and_keeps_norms(void **state)
{
	CAST(cast, 5);

	thrash(&cast, true, MINUTE);
	cast.host->monotonic_ns = 0;
	host_restart(cast.host, &cast.host->whole);
	for (size_t i = 0; i < cast.host->n_actors; i++)
		host_restart(cast.host, &cast.host->actors[i]);
	host_run(cast.host, 2 * MINUTE);
	host_expect(cast.host, "+web:neighbour:batch -web +web:unknown");
}

static void test_a_snapshot_out_of_order_or_with_no_time_is_refused(void **state)
{
	CAST(cast, 5);
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;

	assert_int_equal(detector_begin(cast.host->detector, &snapshot), -ENODATA);
	snapshot.has_time_ns = snapshot.has_monotonic_ns = true;
	for (uint64_t early_ns = 0; early_ns <= SECOND; early_ns += SECOND) {
		snapshot.time_ns = cast.host->wall_ns - early_ns;
		snapshot.monotonic_ns = cast.host->monotonic_ns - early_ns;
		assert_int_equal(detector_begin(cast.host->detector, &snapshot), -EINVAL);
	}
	thrash(&cast, true, MINUTE);
	host_expect(cast.host, "+web:neighbour:batch");
}

static unsigned long play_with_sleepers(bool omits_idle)
{
	CAST(cast, 5);

	cast.host->omits_idle = omits_idle;
	for (unsigned round = 1; round <= 12; round++) {
		cast.db->cpus = round % 3 ? 2 : 0;
		cast.db->wait = 0.2;
		thrash(&cast, true, 20 * round);
		cast.db->wait = 0;
		cast.web->cpus = round % 4 ? 1 : 0;
		thrash(&cast, false, 50 * round);
	}
	assert_true(cast.host->n_opened >= 12);
	return cast.host->checksum;
}

static void test_leaving_out_idle_containers_changes_nothing(void **state)
{
	assert_int_equal(play_with_sleepers(true), play_with_sleepers(false));
}

static void test_a_whole_host_of_victims_is_served_in_small_pieces(void **state)
{
	CAST(cast, 5);
	const size_t n_victims = 200;
	size_t n_calls;

	for (size_t i = 0; i < n_victims; i++)
		host_add(cast.host, textf("v%zu", i).text, 0.1, 1);
	host_run(cast.host, 30 * MINUTE);
	for (size_t i = 0; i < n_victims; i++)
		cast.batch[1 + i].cpi = 1.5;
	n_calls = cast.host->n_calls;
	thrash(&cast, true, MINUTE);
	assert_int_equal(cast.host->n_opened, n_victims + 1);
	assert_true(cast.host->n_calls - n_calls > n_victims);
}

static void test_hostile_totals_do_no_damage(void **state)
{
	static const uint64_t totals[] = { 0, 1, INT64_MAX, UINT64_MAX - 1, 0, UINT64_MAX / 3 };
	CAST(cast, 5);

	cast.db->parent = "db";
	cast.db->coverage = NAN;
	for (size_t i = 0; i < 600; i++) {
		cast.db->usage.cpu_ns = totals[i % 6];
		cast.db->usage.cpu_wait_ns = totals[i / 2 % 6];
		cast.db->counters[i % 3].total = totals[i / 5 % 6];
		cast.db->coverage = i % 7 ? 1 : NAN;
		assert_ok(host_step(cast.host));
	}
	cast.db->exits = true;
	host_run(cast.host, 2 * HOUR);
	assert_int_equal(cast.host->n_opened, cast.host->n_closed);
	cast.host->said = (struct text){ "" };
	thrash(&cast, true, MINUTE);
	host_expect(cast.host, "+web:neighbour:batch");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_thrasher_is_named_at_any_interval),
		cmocka_unit_test(test_a_thrasher_may_start_at_any_point_of_a_window),
		cmocka_unit_test(test_an_incident_gives_its_evidence),
		cmocka_unit_test(test_a_hog_is_named_without_counters),
		cmocka_unit_test(test_other_events_can_stand_in),
		cmocka_unit_test(test_a_neighbour_that_starts_just_then_is_not_blamed_for),
		cmocka_unit_test(test_of_two_that_start_together_the_one_that_stays_is_named),
		cmocka_unit_test(test_a_fellow_victim_is_not_named),
		cmocka_unit_test(test_a_victim_that_is_pushed_off_its_cpu_is_in_no_lull),
		cmocka_unit_test(test_an_accusation_is_withdrawn_if_a_cap_does_not_help),
		cmocka_unit_test(test_a_container_is_not_blamed_for_one_inside_it),
		cmocka_unit_test(test_a_long_incident_does_not_become_normal),
		cmocka_unit_test(test_a_lasting_change_with_no_cause_is_normal_after_a_day),
		cmocka_unit_test(test_a_norm_learned_under_harm_is_put_right),
		cmocka_unit_test(test_an_incident_closes_when_its_victim_exits_or_sleeps),
		cmocka_unit_test(test_restarts_gaps_and_a_set_clock_are_no_harm),
		cmocka_unit_test(test_a_reboot_closes_incidents_and_keeps_norms),
		cmocka_unit_test(test_a_snapshot_out_of_order_or_with_no_time_is_refused),
		cmocka_unit_test(test_leaving_out_idle_containers_changes_nothing),
		cmocka_unit_test(test_a_whole_host_of_victims_is_served_in_small_pieces),
		cmocka_unit_test(test_hostile_totals_do_no_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
