/* SPDX-License-Identifier: MIT */
/* Whom the detector names, and whom it does not, on a simulated host. */
#include <math.h>

#include "tests/unit/detector/fake_host.h"

static const unsigned intervals_s[] = { 1, 5, 10, 60 };

/* A host that has been in control for twenty minutes, with a neighbour that has yet to run. */
struct scenario {
	struct fake_host *host;
	struct fake_container *web, *db, *batch;
};

static void scenario_done(struct scenario *s)
{
	host_free(s->host);
}

static struct scenario scenario_on(struct fake_host *host)
{
	struct scenario s = { .host = host };

	s.web = host_add(host, "web", 1, 2);
	s.db = host_add(host, "db", 2, 20);
	s.batch = host_add(host, "batch", 0, 20);
	host_run(host, 20 * MINUTE);
	host_expect(host, "");
	return s;
}

#define SCENARIO(name, interval_s) \
	CLEANUP(scenario_done) struct scenario name = scenario_on(host_new(interval_s))

static void thrash(struct scenario *s, bool on, unsigned seconds)
{
	s->batch->cpus = on ? 4 : 0;
	s->web->cpi = on ? 1.5 : 1;
	host_run(s->host, seconds);
}

static void expect_near(const char *what, double got, double want)
{
	expect(fabs(got / want - 1) < 0.04, "%s: got %g, want about %g", what, got, want);
}

static void test_a_thrasher_is_named_at_any_interval(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(intervals_s); i++) {
		SCENARIO(s, intervals_s[i]);

		thrash(&s, true, 3 * intervals_s[i] + 10);
		host_expect(s.host, "+web:neighbour:batch");
		thrash(&s, false, 5 * MINUTE);
		host_expect(s.host, "-web");
	}
}

static void test_a_thrasher_may_start_at_any_point_of_a_window(void **state)
{
	for (int tenths = 1; tenths < 10; tenths++) {
		SCENARIO(s, 30);

		s.batch->cpus = 0.4 * tenths;
		s.web->cpi = 1 + 0.05 * tenths;
		assert_ok(host_step(s.host));
		thrash(&s, true, 2 * MINUTE);
		expect_contains(s.host->reported.text, "web:neighbour:batch");
	}
}

static void test_an_incident_gives_its_evidence(void **state)
{
	SCENARIO(s, 5);
	uint64_t began_ns = s.host->wall_ns;
	const Cgperf__V1__Incident *incident;
	struct text id;

	thrash(&s, true, MINUTE);
	incident = s.host->last;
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

	s.web->cpi = 3;
	host_run(s.host, 6 * MINUTE);
	host_expect(s.host, "+web:neighbour:batch =web:neighbour:batch");
	expect_near("later slowdown", s.host->last->slowdown, 3);
	assert_string_equal(s.host->last->id, id.text);

	thrash(&s, false, 5 * MINUTE);
	assert_string_equal(s.host->last->id, id.text);
	thrash(&s, true, MINUTE);
	host_expect(s.host, "-web +web:neighbour:batch");
	assert_string_not_equal(s.host->last->id, id.text);
}

static void test_an_incident_outlasts_a_restart_for_as_long_as_its_harm(void **state)
{
	for (size_t i = 0; i < 3 * ARRAY_SIZE(intervals_s); i++) {
		enum {
			GOES_ON,
			HAS_ENDED,
			VICTIM_IS_GONE
		} fate = i % 3;
		SCENARIO(s, intervals_s[i / 3]);
		struct text id;

		thrash(&s, true, 4 * MINUTE);
		host_expect(s.host, "+web:neighbour:batch");
		id = textf("%s", s.host->last->id);
		host_replace_detector(s.host);
		host_replace_detector(s.host);
		if (fate == GOES_ON) {
			thrash(&s, true, 20 * MINUTE);
			host_expect(s.host, "");
			expect_near("slowdown", s.host->refreshed->slowdown, 1.5);
		}
		s.web->gone = fate == VICTIM_IS_GONE;
		thrash(&s, false, MINUTE + 6 * intervals_s[i / 3]);
		host_expect(s.host, "-web");
		assert_string_equal(s.host->last->id, id.text);
		assert_string_equal(s.host->last->suspects[0]->id, "batch");
	}
}

static void test_a_hog_is_named_without_counters(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(intervals_s); i++) {
		SCENARIO(s, intervals_s[i]);

		s.web->uncounted = s.db->uncounted = s.batch->uncounted = true;
		s.batch->cpus = 4;
		s.web->wait = 0.3;
		host_run(s.host, 3 * intervals_s[i] + 10);
		host_expect(s.host, "+web:neighbour:batch");
		assert_int_equal(s.host->last->harm, CGPERF__V1__INCIDENT__HARM__CPU_WAIT);
		expect_near("slowdown", s.host->last->slowdown, 1.3);
	}
}

static void test_other_events_can_stand_in(void **state)
{
	for (int counted = 0; counted <= 1; counted++) {
		struct fake_host *host = host_new_with_events(5, "cpu-clock", "page-faults");
		CLEANUP(scenario_done) struct scenario s = { 0 };

		if (counted)
			memcpy(host->events, (const char *[]){ "cpu-clock", "page-faults", "new" },
			       sizeof(host->events));
		s = scenario_on(host);
		thrash(&s, true, MINUTE);
		host_expect(host, counted ? "+web:neighbour:batch" : "");
	}
}

static void its_own_load(struct scenario *s)
{
	s->web->cpus = 3;
	s->web->cpi = 1.5;
}

static void waiting_under_its_own_load(struct scenario *s)
{
	s->web->cpus = 3;
	s->web->wait = 0.3;
}

static void its_own_phase(struct scenario *s)
{
	s->batch->cpus = 0;
	s->web->cpi = 1.5;
}

static void its_own_quota(struct scenario *s)
{
	s->web->own_quota = 0.3;
}

static void an_ancestors_quota(struct scenario *s)
{
	s->web->ancestor_quota = 0.3;
}

static void a_quota_that_cannot_be_read(struct scenario *s)
{
	s->web->own_quota = 0.3;
	s->web->quota_unread = true;
}

static void load_outside(struct scenario *s)
{
	host_add(s->host, "cron", 16, 20)->outside = true;
	s->web->cpi = 1.5;
}

static void a_hog_outside(struct scenario *s)
{
	host_add(s->host, "cron", 16, 0)->outside = true;
	s->web->wait = 0.3;
}

static void a_lull_in_its_own_load(struct scenario *s)
{
	s->web->cpus = 0.4;
	s->web->cpi = 1.5;
}

static void its_own_restart(struct scenario *s)
{
	host_restart(s->host, s->web);
	s->web->cpi = 1.5;
}

static void more_waiting_than_it_could_cause(struct scenario *s)
{
	s->batch->cpus = 0.15;
	s->web->wait = 0.6;
}

static void a_larger_one_that_grows_a_little(struct scenario *s)
{
	s->batch->cpus = 0.3;
	s->db->cpus = 2.8;
	s->web->cpi = 1.5;
}

static void a_nested_one_beside_larger_growth_outside(struct scenario *s)
{
	struct fake_container *cron = host_add(s->host, "cron", 8, 20);

	cron->outside = true;
	s->batch->cpus = 0;
	s->batch->parent = "db";
	host_run(s->host, 2 * HOUR);
	cron->cpus = 11;
	s->batch->cpus = 1;
	s->web->cpi = 1.5;
}

static void load_outside_with_uncounted_misses(struct scenario *s)
{
	load_outside(s);
	s->host->whole.uncounted = true;
}

static void next_to_no_coverage(struct scenario *s)
{
	s->web->cpi = 1.5;
	s->web->coverage = 0.0002;
}

static void implausible_counts(struct scenario *s)
{
	s->web->cpi = 1.5;
	s->web->implausible = true;
}

static void little_work(struct scenario *s)
{
	s->web->cpi = 1.5;
	s->web->cpus = 0.01;
}

static void a_spike(struct scenario *s)
{
	s->web->cpi = 5;
	assert_ok(host_step(s->host));
	s->web->cpi = 1;
}

static void test_a_neighbour_that_starts_just_then_is_not_blamed_for(void **state)
{
	static const struct {
		void (*happen)(struct scenario *s);
		const char *reported;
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
		{ a_nested_one_beside_larger_growth_outside, "+web:unknown" },
		{ next_to_no_coverage, "" },
		{ implausible_counts, "" },
		{ little_work, "" },
		{ a_spike, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (size_t j = 0; j < ARRAY_SIZE(intervals_s); j++) {
			SCENARIO(s, intervals_s[j]);

			s.batch->cpus = 4;
			cases[i].happen(&s);
			host_run(s.host, 10 * MINUTE);
			expect_text(textf("case %zu, every %u s", i, intervals_s[j]).text,
				    s.host->reported.text, cases[i].reported);
		}
}

static void test_of_two_that_start_together_the_one_that_stays_is_named(void **state)
{
	SCENARIO(s, 5);
	struct fake_container *twin = host_add(s.host, "twin", 5, 20);

	thrash(&s, true, 3 * MINUTE);
	host_expect(s.host, "+web:unknown");
	twin->cpus = 0;
	host_run(s.host, 2 * MINUTE);
	host_expect(s.host, "=web:neighbour:batch");
}

static void test_a_thrasher_is_named_on_counts_that_were_sampled(void **state)
{
	SCENARIO(s, 5);

	s.web->coverage = s.batch->coverage = 0.03;
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch");
}

static void test_an_error_in_sampled_counts_gets_nobody_blamed_and_is_no_phase(void **state)
{
	SCENARIO(s, 5);

	s.batch->mpki = 5;
	s.web->coverage = 0.1;
	thrash(&s, true, MINUTE);
	s.web->coverage = s.web->cpi = 1;
	host_run(s.host, 20 * MINUTE);
	host_expect(s.host, "+web:unknown -web");

	host_add(s.host, "thrasher", 4, 5);
	s.web->cpi = 2.5;
	s.batch->cpus = 0;
	host_run(s.host, MINUTE);
	host_expect(s.host, "+web:neighbour:thrasher");
}

static void test_a_thrasher_whose_misses_are_not_seen_is_named(void **state)
{
	SCENARIO(s, 5);

	s.batch->mpki = 0.001;
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch");
}

static void test_one_that_shows_its_misses_is_not_blamed_for_one_that_does_not(void **state)
{
	SCENARIO(s, 5);
	struct fake_container *bystander = host_add(s.host, "bystander", 1, 20);

	s.batch->mpki = 0.001;
	thrash(&s, true, MINUTE);
	bystander->cpus = 0;
	thrash(&s, true, 2 * MINUTE);
	host_expect(s.host, "+web:unknown =web:neighbour:batch");
}

static void test_only_a_neighbour_that_shares_hardware_is_a_suspect(void **state)
{
	static const struct {
		Cgperf__V1__Placement placement;
		double stall_cpi; /* while it is slowed */
		const char *reported;
	} cases[] = {
		{ { .cores = 2, .caches = 2, .nodes = 2 }, 0.6, "+web:unknown" },
		{ { .cores = 2, .caches = 2, .nodes = 1 }, 0.6, "+web:neighbour:batch" },
		{ { .cores = 2, .caches = 1, .nodes = 2 }, 0.6, "+web:neighbour:batch" },
		{ {}, 0.6, "+web:neighbour:batch" },

		/* One that stalls on memory no more than before can have lost only its core. */
		{ { .cores = 2, .caches = 1, .nodes = 1 }, 0.2, "+web:unknown" },
		{ { .cores = 1, .caches = 1, .nodes = 1 }, 0.2, "+web:neighbour:batch" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCENARIO(s, 5);

		s.web->placement = (Cgperf__V1__Placement){ .cores = 1, .caches = 1, .nodes = 1 };
		s.web->stall_cpi = 0.2;
		s.batch->placement = cases[i].placement;
		host_run(s.host, MINUTE);
		s.web->stall_cpi = cases[i].stall_cpi;
		thrash(&s, true, 5 * MINUTE);
		expect_text(textf("case %zu", i).text, s.host->reported.text, cases[i].reported);
	}
}

static void test_a_faint_slowdown_is_attributed_at_once_if_several_jobs_share_it(void **state)
{
	for (int n_others = 0; n_others <= 2; n_others += 2) {
		SCENARIO(s, 5);
		struct fake_container *others[] = { host_add(s.host, "a", 1, 2),
						    host_add(s.host, "b", 1, 2) };

		host_run(s.host, 20 * MINUTE);
		s.batch->cpus = 4;
		s.web->cpi = 1.12;
		for (int i = 0; i < n_others; i++)
			others[i]->cpi = 1.12;
		host_run(s.host, 2 * MINUTE);
		assert_int_equal(strstr(s.host->reported.text, "web:neighbour:batch") != NULL,
				 n_others > 0);
	}
}

static void run_phase(struct scenario *s, double cpi, unsigned seconds)
{
	s->web->cpi = cpi;
	host_run(s->host, seconds);
	s->web->cpi = 1;
	host_run(s->host, 3 * MINUTE);
}

static void test_a_phase_is_reported_once_and_then_gets_nobody_blamed(void **state)
{
	SCENARIO(s, 5);

	run_phase(&s, 2, 2 * MINUTE);
	host_expect(s.host, "+web:unknown -web");
	for (int i = 0; i < 10; i++) {
		s.batch->cpus = i % 3 ? 4 : 0;
		s.web->cpi = 2;
		host_run(s.host, 2 * MINUTE);
		thrash(&s, false, 3 * MINUTE);
	}
	host_expect(s.host, "");

	run_phase(&s, 2, 10 * MINUTE);
	host_expect(s.host, "+web:unknown -web");
}

static void test_harm_that_looks_like_a_known_phase_is_found_once_it_lasts_or_recurs(void **state)
{
	static const struct {
		unsigned phase_s, harm_s, times;
		double swing; /* in CPI, every ten seconds */
	} cases[] = {
		{ MINUTE, 2 * MINUTE, 1 },
		{ MINUTE, 2 * MINUTE, 1, 0.2 },
		{ 5 * MINUTE, 9 * MINUTE, 1 },
		{ HOUR, 11 * MINUTE, 1 },
		{ MINUTE, 80, 5 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCENARIO(s, 5);

		for (unsigned round = 0; round <= cases[i].times; round++) {
			s.batch->cpus = round ? 4 : 0;
			for (unsigned t = 0; t < (round ? cases[i].harm_s : cases[i].phase_s);
			     t += 10) {
				s.web->cpi = 1.5 + (t % 20 ? cases[i].swing : 0);
				host_run(s.host, 10);
			}
			thrash(&s, false, 5 * MINUTE);
		}
		expect_contains(s.host->reported.text,
				"+web:unknown -web +web:neighbour:batch -web");
	}
}

static void test_a_phase_that_does_not_recur_is_forgotten(void **state)
{
	CLEANUP(scenario_done) struct scenario s = scenario_on(host_new(60));

	host_run(s.host, HOUR);
	for (int days = 0; days <= 7; days += 7) {
		host_run(s.host, days * 24 * HOUR);
		run_phase(&s, 2, HOUR);
		host_expect(s.host, "+web:unknown -web");
		host_run(s.host, 24 * HOUR);
		run_phase(&s, 2, HOUR);
		host_expect(s.host, "");
	}
}

static void test_a_phase_is_learned_though_the_program_is_seldom_at_its_norm(void **state)
{
	SCENARIO(s, 5);

	for (int i = 0; i < 20; i++) {
		s.web->cpi = 2;
		host_run(s.host, 3 * MINUTE);
		s.web->cpi = 1;
		host_run(s.host, 20);
	}
	host_expect(s.host, "+web:unknown -web");
}

static void test_harm_below_the_worst_phase_is_found(void **state)
{
	SCENARIO(s, 5);

	for (int i = 0; i < 4; i++)
		run_phase(&s, 2, 2 * MINUTE);
	host_expect(s.host, "+web:unknown -web");

	/* At first this may be another phase, which happens to begin as the neighbour does. */
	s.batch->mpki = 2;
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:unknown");
	thrash(&s, true, 90);
	host_expect(s.host, "=web:neighbour:batch");
}

static void test_harm_by_a_neighbour_never_becomes_a_phase(void **state)
{
	SCENARIO(s, 5);

	for (int i = 0; i < 5; i++) {
		thrash(&s, true, 2 * MINUTE);
		thrash(&s, false, 3 * MINUTE);
		host_expect(s.host, "+web:neighbour:batch -web");
	}
}

static void test_phases_outlast_the_container_and_the_daemon(void **state)
{
	SCENARIO(s, 5);
	CLEANUP(scenario_done) struct scenario next = { host_new(5) };
	CLEANUP(freep) char *norms = NULL;
	struct problem why;

	run_phase(&s, 2, 2 * MINUTE);
	detector_save(s.host->detector, &norms);
	assert_ok(detector_load(next.host->detector, norms, strlen(norms), &why));
	next.web = host_add(next.host, "web-2", 1, 2);
	next.web->job = "web";
	host_run(next.host, MINUTE);
	run_phase(&next, 2, 2 * MINUTE);
	host_expect(next.host, "");
}

static void test_in_a_full_table_the_thrasher_is_named_and_not_the_bystander(void **state)
{
	for (int has_room = 0; has_room < 2; has_room++) {
		CLEANUP(scenario_done) struct scenario s = { host_new(10) };

		/* Where the others are nearly as busy as the thrasher, it replaces none of them. */
		s.web = host_add(s.host, "web", 1.5, 2);
		s.db = host_add(s.host, "bystander", 1.5, 5);
		for (int i = 0; i < 2100; i++)
			host_add(s.host, textf("c%d", i).text, has_room ? 0.05 : 1.5, 0.001);
		host_run(s.host, 30);
		s.db->cpus = has_room ? 0.05 : 1.1;
		host_run(s.host, 6 * MINUTE);
		expect_contains(detector_shortfall(s.host->detector), "is full");

		host_add(s.host, "thrasher", 2, 60);
		s.db->cpus = has_room ? 0.5 : 3;
		s.web->cpi = 1.8;
		host_run(s.host, 3 * MINUTE);
		host_expect(s.host, has_room ? "+web:neighbour:thrasher" : "+web:unknown");
	}
}

static void test_nobody_is_blamed_for_a_thrasher_that_found_no_room(void **state)
{
	CLEANUP(scenario_done) struct scenario s = { host_new(60) };

	s.web = host_add(s.host, "web", 1, 2);
	s.db = host_add(s.host, "bystander", 0.06, 5);
	for (int i = 0; i < 2400; i++)
		host_add(s.host, textf("c%d", i).text, 0.06, 20);
	host_run(s.host, 30 * MINUTE);
	host_add(s.host, "thrasher", 0.11, 300);
	s.db->cpus = 0.5;
	s.web->cpi = 1.8;
	host_run(s.host, 5 * MINUTE);
	host_expect(s.host, "+web:unknown");
}

static void test_two_that_change_within_one_gap_did_not_start_together(void **state)
{
	SCENARIO(s, 5);

	host_run(s.host, HOUR);
	s.host->interval_ns = 160 * SECOND;
	thrash(&s, true, 160);
	s.host->interval_ns = 5 * SECOND;
	host_run(s.host, 5 * MINUTE);
	host_expect(s.host, "+web:unknown");
}

static void test_long_windows_are_judged_but_a_gap_is_not(void **state)
{
	CLEANUP(scenario_done) struct scenario s = scenario_on(host_new(200));

	host_run(s.host, HOUR);
	assert_null(detector_shortfall(s.host->detector));
	thrash(&s, true, 20 * MINUTE);
	host_expect(s.host, "+web:neighbour:batch");

	s.host->interval_ns *= 3;
	assert_ok(host_step(s.host));
	expect_contains(detector_shortfall(s.host->detector), "not judged");
}

static void test_a_fellow_victim_is_not_named(void **state)
{
	SCENARIO(s, 5);

	s.web->cpi = s.web->cpus = 2;
	s.db->cpi = 2;
	s.db->cpus = 4;
	s.db->mpki = 40;
	host_run(s.host, 10 * MINUTE);
	host_expect(s.host, "+web:unknown +db:unknown");
}

static void test_a_victim_that_is_pushed_off_its_cpu_is_in_no_lull(void **state)
{
	SCENARIO(s, 5);

	s.web->cpus = 0.4;
	s.web->wait = 0.6;
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch +web:neighbour:batch");
}

static void test_a_suspect_is_cleared_if_a_cap_does_not_help(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(intervals_s); i++)
		for (int helps = 0; helps <= 1; helps++) {
			SCENARIO(s, intervals_s[i]);

			thrash(&s, true, 5 * MINUTE);
			host_expect(s.host, "+web:neighbour:batch");
			s.batch->cpus = 0.02;
			s.batch->own_quota = 0.9;
			s.web->cpi = helps ? 1.28 : 1.5;
			host_run(s.host, 4 * MINUTE);
			assert_int_equal(strstr(s.host->reported.text, "=web:unknown") == NULL,
					 helps);
		}
}

static void test_a_container_is_not_blamed_for_one_inside_it(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(5);
	struct fake_container *web = host_add(host, "web", 1, 2),
			      *batch = host_add(host, "batch", 0, 20);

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
	SCENARIO(s, 30);

	thrash(&s, true, 48 * HOUR);
	host_expect(s.host, "+web:neighbour:batch");
	thrash(&s, false, 10 * MINUTE);
	host_expect(s.host, "-web");
	expect_near("norm", s.host->last->evidence->norm, 1);
}

static void test_a_lasting_change_with_no_cause_is_normal_after_a_day(void **state)
{
	SCENARIO(s, 30);

	s.web->cpi = 1.5;
	host_run(s.host, 23 * HOUR);
	host_expect(s.host, "+web:unknown");
	host_run(s.host, 3 * HOUR);
	host_expect(s.host, "-web");
}

static void test_a_norm_learned_while_degraded_is_corrected(void **state)
{
	CLEANUP(scenario_done) struct scenario s = { .host = host_new(5) };

	s.web = host_add(s.host, "web", 1, 2);
	s.batch = host_add(s.host, "batch", 0, 20);
	thrash(&s, true, 10 * MINUTE);
	thrash(&s, false, 5 * MINUTE);
	host_expect(s.host, "");
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch");
}

static void test_an_incident_closes_when_its_victim_exits_or_sleeps(void **state)
{
	for (int exits = 0; exits <= 1; exits++) {
		SCENARIO(s, 5);

		thrash(&s, true, MINUTE);
		s.web->exits = exits;
		s.web->cpus = 0;
		host_run(s.host, exits ? 5 : 4 * MINUTE);
		host_expect(s.host, "+web:neighbour:batch -web");
	}
}

static void test_restarts_gaps_and_a_set_clock_open_no_incident(void **state)
{
	SCENARIO(s, 5);

	host_restart(s.host, s.web);
	host_restart(s.host, s.db);
	host_run(s.host, MINUTE);
	s.host->interval_ns = 600 * SECOND;
	host_run(s.host, 600);
	s.host->interval_ns = 5 * SECOND;
	s.host->wall_ns -= HOUR * SECOND;
	host_run(s.host, MINUTE);
	host_expect(s.host, "");
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch");
}

static void test_a_reboot_closes_incidents_and_keeps_norms(void **state)
{
	SCENARIO(s, 5);

	thrash(&s, true, MINUTE);
	s.host->monotonic_ns = 0;
	host_restart(s.host, &s.host->whole);
	for (size_t i = 0; i < s.host->n_containers; i++)
		host_restart(s.host, &s.host->containers[i]);
	host_run(s.host, 2 * MINUTE);
	host_expect(s.host, "+web:neighbour:batch -web +web:unknown");
}

static void test_a_snapshot_out_of_order_or_with_no_time_is_refused(void **state)
{
	SCENARIO(s, 5);
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;

	assert_int_equal(detector_begin(s.host->detector, &snapshot), -ENODATA);
	snapshot.has_time_ns = snapshot.has_monotonic_ns = true;
	for (uint64_t early_ns = 0; early_ns <= SECOND; early_ns += SECOND) {
		snapshot.time_ns = s.host->wall_ns - early_ns;
		snapshot.monotonic_ns = s.host->monotonic_ns - early_ns;
		assert_int_equal(detector_begin(s.host->detector, &snapshot), -EINVAL);
	}
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch");
}

static unsigned long run_with_idle_periods(bool omits_idle)
{
	SCENARIO(s, 5);

	s.host->omits_idle = omits_idle;
	for (unsigned round = 1; round <= 12; round++) {
		s.db->cpus = round % 3 ? 2 : 0;
		s.db->wait = 0.2;
		thrash(&s, true, 20 * round);
		s.db->wait = 0;
		s.web->cpus = round % 4 ? 1 : 0;
		thrash(&s, false, 50 * round);
	}
	assert_true(s.host->n_opened >= 12);
	return s.host->checksum;
}

static void test_leaving_out_idle_containers_changes_nothing(void **state)
{
	assert_int_equal(run_with_idle_periods(true), run_with_idle_periods(false));
}

static void test_a_whole_host_of_victims_is_served_in_small_pieces(void **state)
{
	SCENARIO(s, 5);
	const size_t n_victims = 200;
	size_t n_calls;

	for (size_t i = 0; i < n_victims; i++)
		host_add(s.host, textf("v%zu", i).text, 0.1, 1);
	host_run(s.host, 30 * MINUTE);
	for (size_t i = 0; i < n_victims; i++)
		s.batch[1 + i].cpi = 1.5;
	n_calls = s.host->n_calls;
	thrash(&s, true, MINUTE);
	assert_int_equal(s.host->n_opened, n_victims + 1);
	assert_true(s.host->n_calls - n_calls > n_victims);
}

static void test_absurd_totals_do_no_damage(void **state)
{
	static const uint64_t totals[] = { 0, 1, INT64_MAX, UINT64_MAX - 1, 0, UINT64_MAX / 3 };
	SCENARIO(s, 5);

	s.db->parent = "db";
	s.db->coverage = NAN;
	for (size_t i = 0; i < 600; i++) {
		s.db->usage.cpu_ns = totals[i % 6];
		s.db->usage.cpu_wait_ns = totals[i / 2 % 6];
		s.db->counters[i % 3].total = totals[i / 5 % 6];
		s.db->coverage = i % 7 ? 1 : NAN;
		assert_ok(host_step(s.host));
	}
	s.db->exits = true;
	host_run(s.host, 2 * HOUR);
	assert_int_equal(s.host->n_opened, s.host->n_closed);
	s.host->reported = (struct text){ "" };
	thrash(&s, true, MINUTE);
	host_expect(s.host, "+web:neighbour:batch");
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
		cmocka_unit_test(test_a_thrasher_is_named_on_counts_that_were_sampled),
		cmocka_unit_test(
			test_an_error_in_sampled_counts_gets_nobody_blamed_and_is_no_phase),
		cmocka_unit_test(test_a_thrasher_whose_misses_are_not_seen_is_named),
		cmocka_unit_test(
			test_one_that_shows_its_misses_is_not_blamed_for_one_that_does_not),
		cmocka_unit_test(test_only_a_neighbour_that_shares_hardware_is_a_suspect),
		cmocka_unit_test(
			test_a_faint_slowdown_is_attributed_at_once_if_several_jobs_share_it),
		cmocka_unit_test(test_a_phase_is_reported_once_and_then_gets_nobody_blamed),
		cmocka_unit_test(test_a_phase_is_learned_though_the_program_is_seldom_at_its_norm),
		cmocka_unit_test(
			test_harm_that_looks_like_a_known_phase_is_found_once_it_lasts_or_recurs),
		cmocka_unit_test(test_a_phase_that_does_not_recur_is_forgotten),
		cmocka_unit_test(test_harm_below_the_worst_phase_is_found),
		cmocka_unit_test(test_harm_by_a_neighbour_never_becomes_a_phase),
		cmocka_unit_test(test_phases_outlast_the_container_and_the_daemon),
		cmocka_unit_test(test_in_a_full_table_the_thrasher_is_named_and_not_the_bystander),
		cmocka_unit_test(test_nobody_is_blamed_for_a_thrasher_that_found_no_room),
		cmocka_unit_test(test_two_that_change_within_one_gap_did_not_start_together),
		cmocka_unit_test(test_long_windows_are_judged_but_a_gap_is_not),
		cmocka_unit_test(test_a_fellow_victim_is_not_named),
		cmocka_unit_test(test_a_victim_that_is_pushed_off_its_cpu_is_in_no_lull),
		cmocka_unit_test(test_a_suspect_is_cleared_if_a_cap_does_not_help),
		cmocka_unit_test(test_a_container_is_not_blamed_for_one_inside_it),
		cmocka_unit_test(test_a_long_incident_does_not_become_normal),
		cmocka_unit_test(test_a_lasting_change_with_no_cause_is_normal_after_a_day),
		cmocka_unit_test(test_a_norm_learned_while_degraded_is_corrected),
		cmocka_unit_test(test_an_incident_closes_when_its_victim_exits_or_sleeps),
		cmocka_unit_test(test_restarts_gaps_and_a_set_clock_open_no_incident),
		cmocka_unit_test(test_a_reboot_closes_incidents_and_keeps_norms),
		cmocka_unit_test(test_a_snapshot_out_of_order_or_with_no_time_is_refused),
		cmocka_unit_test(test_leaving_out_idle_containers_changes_nothing),
		cmocka_unit_test(test_a_whole_host_of_victims_is_served_in_small_pieces),
		cmocka_unit_test(test_absurd_totals_do_no_damage),
		cmocka_unit_test(test_an_incident_outlasts_a_restart_for_as_long_as_its_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
