/* SPDX-License-Identifier: MIT */
/* Whom the detector names for stalls on a disk or on memory, on a simulated host. */
#include "tests/unit/detector/fake_host.h"

/* The harm starts after this long, and must be reported within this long. */
#define UNDISTURBED_S 10
#define DEADLINE_S 30

enum view {
	AS_DAEMON,   /* every 5 s, with only the rows and fields that the detector needs */
	AS_RECORDED, /* every second, with all of them */
	AS_RELEASED, /* the same, from a daemon that gave neither devices nor ancestors */
	N_VIEWS
};

/* A database that syncs its writes to the first disk, and has just come to be watched. */
struct stage {
	struct fake_host *host;
	struct fake_container *db;
};

static void stage_done(struct stage *s)
{
	host_free(s->host);
}

static struct stage stage_new(enum view view)
{
	struct fake_host *host = host_new(view == AS_DAEMON ? 5 : 1);
	struct stage s = { host, host_add(host, "/pods/a/db", 0.2, 1) };

	host->has_stalls = true;
	host->omits_idle = host->omits_unneeded = view == AS_DAEMON;
	host->has_only_sums = view == AS_RELEASED;
	host->stall_noise = 0.2;
	host->whole.memory = 4000;
	host->whole.cache = 3000;
	host->whole.memory_limit = 16000;
	s.db->io_wait = 0.05;
	s.db->mb_per_s[0] = 5;
	s.db->ops_per_s[0] = 300;
	s.db->memory = 500;
	return s;
}

#define STAGE(name, view) CLEANUP(stage_done) struct stage name = stage_new(view)

static void run_undisturbed(struct stage *s)
{
	assert_ok(host_step(s->host));
	host_run(s->host, UNDISTURBED_S);
	host_expect(s->host, "");
}

static void expect_in_time(struct stage *s, const char *want)
{
	host_run(s->host, DEADLINE_S);
	host_expect(s->host, want);
}

static struct fake_container *add_traffic(struct stage *s, const char *id, size_t disk,
					  double mb_per_s)
{
	struct fake_container *container = host_add(s->host, id, 0.02, 1);

	container->mb_per_s[disk] = mb_per_s;
	return container;
}

static void stall_on_disk(struct fake_container *victim)
{
	victim->io_wait = 0.7;
	victim->cpus = 0.001;
	victim->mb_per_s[0] /= 4;
	victim->ops_per_s[0] /= 4;
}

static void test_a_flood_is_named_with_its_evidence(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *flood;

		add_traffic(&s, "steady", 0, 300);
		run_undisturbed(&s);
		flood = add_traffic(&s, "flood", 0, 200);
		flood->io_wait = 0.8;
		stall_on_disk(s.db);
		expect_in_time(&s, "+/pods/a/db:neighbour:flood");
		assert_int_equal(s.host->last->harm, CGPERF__V1__INCIDENT__HARM__IO_WAIT);
		assert_string_equal(s.host->last->evidence->measure, "io_wait");
		assert_float_equal(s.host->last->evidence->observed, 0.7, 0.14);
		assert_float_equal(s.host->last->evidence->norm, 0.05, 0.01);

		/* It stays named after the windows before it have left the series. */
		host_run(s.host, 2 * HOUR);
		assert_int_equal(s.host->last->n_suspects, 1);
		s.host->reported = (struct text){};
		flood->exits = true;
		s.db->io_wait = 0.05;
		host_run(s.host, MINUTE);
		host_expect(s.host, "-/pods/a/db");
	}
}

static void test_one_window_is_enough_for_a_new_container_that_hardly_runs(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *light;

		run_undisturbed(&s);
		light = add_traffic(&s, "light", 0, 0.1);
		light->cpus = 0.001;
		host_run(s.host, UNDISTURBED_S);
		add_traffic(&s, "flood", 0, 200);
		stall_on_disk(light);
		expect_in_time(&s, "+light:neighbour:flood");
	}
}

static void test_a_light_server_is_judged_by_the_time_in_which_it_is_awake(void **state)
{
	static const struct {
		double cpus, load, steady_mb_per_s, flood_mb_per_s;
		const char *want;
	} cases[] = {
		{ 0.014, 1, 0, 400, "+/pods/a/db:neighbour:flood" },
		{ 0.5, 1, 0, 400, "" },	   /* A busy one hardly feels the same stall. */
		{ 0.014, 1, 150, 60, "" }, /* The disk has little more to do than before. */
		{ 0.014, 3, 0, 400, "" },  /* It syncs three times as often, and as fast as ever. */
	};

	for (enum view view = 0; view < N_VIEWS; view++)
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			STAGE(s, view);

			s.db->cpus = cases[i].cpus;
			s.db->io_wait = 0.02;
			add_traffic(&s, "steady", 0, cases[i].steady_mb_per_s);
			run_undisturbed(&s);
			add_traffic(&s, "flood", 0, cases[i].flood_mb_per_s);
			s.db->io_wait = 0.06;
			s.db->cpus *= cases[i].load;
			s.db->mb_per_s[0] *= cases[i].load;
			s.db->ops_per_s[0] *= cases[i].load;
			expect_in_time(&s, cases[i].want);
		}
}

static void test_figures_stay_current_without_news_and_the_end_has_the_peak(void **state)
{
	STAGE(s, AS_DAEMON);
	struct fake_container *flood;

	s.host->stall_noise = 0;
	run_undisturbed(&s);
	flood = add_traffic(&s, "flood", 0, 200);
	s.db->io_wait = 0.3;
	expect_in_time(&s, "+/pods/a/db:neighbour:flood");
	assert_float_equal(s.host->last->slowdown, 2, 0.01);

	s.db->io_wait = 0.8;
	host_run(s.host, 10);
	assert_float_equal(s.host->refreshed->slowdown, 4, 0.01);
	assert_false(s.host->refreshed->eased || s.host->refreshed->suspects[0]->at_limit);

	flood->mb_per_s_limit = 200;
	flood->io_wait = 0.01;
	s.db->io_wait = 0.55;
	host_run(s.host, 10);
	assert_float_equal(s.host->refreshed->slowdown, 3, 0.01);
	assert_true(s.host->refreshed->suspects[0]->at_limit);

	flood->exits = true;
	s.db->io_wait = 0.05;
	host_run(s.host, 10);
	assert_float_equal(s.host->refreshed->slowdown, 1, 0.01);
	assert_true(s.host->refreshed->eased);
	host_expect(s.host, "");

	expect_in_time(&s, "-/pods/a/db");
	assert_float_equal(s.host->last->slowdown, 4, 0.01);
	assert_false(s.host->last->eased);
}

static void test_a_loop_of_syncs_is_judged_by_its_traffic_too(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++)
		for (int starved = 0; starved <= 1; starved++) {
			STAGE(s, view);

			s.db->io_wait = 0.5;
			s.db->ops_per_s[0] = 20000;
			run_undisturbed(&s);
			add_traffic(&s, "flood", 0, 200);
			s.db->io_wait = starved ? 0.5 : 0.005;
			s.db->mb_per_s[0] = s.db->ops_per_s[0] = 1;
			s.db->cpus = 0.001;
			expect_in_time(&s, starved ? "+/pods/a/db:neighbour:flood" : "");
		}
}

static void test_floods_of_bytes_and_of_operations_are_both_named(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);

		run_undisturbed(&s);
		add_traffic(&s, "bytes", 0, 400);
		add_traffic(&s, "ops", 0, 10)->ops_per_s[0] = 2500;
		add_traffic(&s, "slight", 0, 20);
		stall_on_disk(s.db);
		expect_in_time(&s, "+/pods/a/db:neighbour:bytes and ops");
	}
}

static void test_a_second_flood_is_added(void **state)
{
	STAGE(s, AS_DAEMON);

	run_undisturbed(&s);
	add_traffic(&s, "first", 0, 400);
	stall_on_disk(s.db);
	host_run(s.host, 5);
	add_traffic(&s, "second", 0, 300);
	expect_in_time(&s, "+/pods/a/db:neighbour:first =/pods/a/db:neighbour:first and second");
}

static void test_traffic_on_another_device_is_innocent(void **state)
{
	for (enum view view = 0; view < AS_RELEASED; view++) {
		STAGE(s, view);
		struct fake_container *other = add_traffic(&s, "other", 0, 1);

		run_undisturbed(&s);
		other->mb_per_s[1] = 900;
		add_traffic(&s, "host's", 1, 900)->outside = true;
		stall_on_disk(s.db);
		expect_in_time(&s, "+/pods/a/db:unknown");
	}
}

static void test_a_fellow_victim_is_not_named(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *fellow = add_traffic(&s, "fellow", 0, 50);

		run_undisturbed(&s);
		add_traffic(&s, "backup", 0, 400)->outside = true;
		stall_on_disk(s.db);
		stall_on_disk(fellow);
		expect_in_time(&s, "+/pods/a/db:outside +fellow:outside");
	}
}

static void test_traffic_that_began_harmlessly_is_not_named(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);

		run_undisturbed(&s);
		add_traffic(&s, "early", 0, 300);
		host_run(s.host, UNDISTURBED_S);
		add_traffic(&s, "flood", 0, 200);
		stall_on_disk(s.db);
		expect_in_time(&s, "+/pods/a/db:neighbour:flood");
	}
}

static void test_the_victims_own_traffic_and_its_own_limit(void **state)
{
	for (enum view view = 0; view < AS_RELEASED; view++)
		for (int limited = 0; limited <= 1; limited++) {
			STAGE(s, view);

			s.db->mb_per_s_limit = limited ? 200 : 2000;
			host_run(s.host, MINUTE);
			add_traffic(&s, "bystander", 0, 50);
			s.db->mb_per_s[0] = 200;
			s.db->io_wait = 0.7;
			expect_in_time(&s,
				       limited ? "+/pods/a/db:own-quota" : "+/pods/a/db:own-load");
		}
}

static void test_a_container_that_starts_at_its_limit(void **state)
{
	for (enum view view = 0; view < AS_RELEASED; view++) {
		STAGE(s, view);
		struct fake_container *copy;

		host_run(s.host, MINUTE);
		copy = add_traffic(&s, "copy", 0, 10);
		copy->mb_per_s_limit = 10;
		copy->io_wait = 0.8;
		expect_in_time(&s, "+copy:own-quota");
	}
}

static void test_uncounted_traffic_blames_nobody(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++)
		for (int victim_too = 0; victim_too <= 1; victim_too++) {
			STAGE(s, view);

			s.db->io_uncounted = victim_too;
			run_undisturbed(&s);
			add_traffic(&s, "flood", 0, 200)->io_uncounted = true;
			stall_on_disk(s.db);
			expect_in_time(&s, "+/pods/a/db:unknown");
		}
}

static void test_noisy_syncs_and_checkpoints_raise_nothing(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *cron = add_traffic(&s, "cron", 0, 0);

		s.host->stall_noise = 0.9;
		for (unsigned t = 0; t < 2 * HOUR; t += 5) {
			bool checkpoint = t % 300 >= 290;

			s.db->io_wait = checkpoint ? 0.5 : 0.15;
			s.db->mb_per_s[0] = checkpoint ? 100 : 5;
			cron->mb_per_s[0] = t % 420 >= 380 ? 100 : 0;
			host_run(s.host, 5);
		}
		host_expect(s.host, "");
	}
}

static void run_checkpoints(struct stage *s)
{
	for (int i = 0; i < 6; i++) {
		s->db->io_wait = 0.05;
		host_run(s->host, MINUTE);
		s->db->io_wait = 0.7;
		host_run(s->host, 10);
	}
	s->db->io_wait = 0.05;
	host_run(s->host, MINUTE);
}

static void test_earlier_checkpoints_neither_hide_a_flood_nor_accuse_a_burst(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *burst;

		run_checkpoints(&s);
		burst = add_traffic(&s, "burst", 0, 200);
		s.db->io_wait = 0.7;
		host_run(s.host, 5);
		burst->cpus = 0;
		run_checkpoints(&s);

		add_traffic(&s, "flood", 0, 200);
		stall_on_disk(s.db);
		expect_in_time(&s, "+/pods/a/db:neighbour:flood");
	}
}

static struct fake_container *add_grower(struct stage *s, const char *id, double mb_per_s)
{
	struct fake_container *container = host_add(s->host, id, 0.001, 1);

	container->growth_per_s = mb_per_s;
	return container;
}

static void stall_on_memory(struct stage *s, unsigned full_ancestor)
{
	s->db->full_ancestor = full_ancestor;
	s->db->memory_wait = 0.3;
	s->db->io_wait = 0.5;
	s->db->mb_per_s[0] = 100;
}

static void test_a_grower_under_the_same_limit_is_named_although_it_sleeps(void **state)
{
	static const struct {
		double mb_per_s;
		unsigned seconds, pause_s;
	} spells[] = { { 200, 5, 0 }, { 200, 5, 20 }, { 0.5, 20 * MINUTE, 0 } };

	for (enum view view = 0; view < N_VIEWS; view++)
		for (size_t i = 0; i < ARRAY_SIZE(spells); i++) {
			STAGE(s, view);
			struct fake_container *grower;

			s.host->whole.memory_limit = 1e7;
			run_undisturbed(&s);
			grower = add_grower(&s, "/pods/a/grower", spells[i].mb_per_s);
			add_grower(&s, "/pods/ab/other", spells[i].mb_per_s);
			host_run(s.host, spells[i].seconds);
			grower->cpus = 0;
			host_run(s.host, spells[i].pause_s);
			stall_on_memory(&s, 1);
			expect_in_time(&s, "+/pods/a/db:neighbour:/pods/a/grower");
			assert_int_equal(s.host->last->harm,
					 CGPERF__V1__INCIDENT__HARM__MEMORY_WAIT);
			assert_string_equal(s.host->last->evidence->measure, "memory_wait");

			host_run(s.host, 2 * HOUR);
			assert_int_equal(s.host->last->n_suspects, 1);
			assert_int_equal(s.host->n_opened, 1);
		}
}

static void test_the_last_to_grow_is_named(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *service;

		run_undisturbed(&s);
		service = add_grower(&s, "/pods/a/service", 200);
		host_run(s.host, 5);
		service->growth_per_s = 0;
		host_run(s.host, UNDISTURBED_S);
		add_grower(&s, "/pods/a/grower", 40);
		stall_on_memory(&s, 1);
		expect_in_time(&s, "+/pods/a/db:neighbour:/pods/a/grower");
	}
}

static void test_who_shares_depends_on_what_is_full(void **state)
{
	static const struct {
		enum view view;
		unsigned full_ancestor;
		bool host_is_full, outside;
		const char *want;
	} cases[] = {
		{ AS_DAEMON, 2, false, false, "+/pods/a/db:neighbour:/pods/b/grower" },
		{ AS_DAEMON, 1, true, false, "+/pods/a/db:ancestor-quota" },
		{ AS_DAEMON, 0, true, false, "+/pods/a/db:neighbour:/pods/b/grower" },
		{ AS_DAEMON, 0, true, true, "+/pods/a/db:outside" },
		{ AS_DAEMON, 0, false, false, "+/pods/a/db:unknown" },
		{ AS_RELEASED, 0, true, false, "+/pods/a/db:neighbour:/pods/b/grower" },
		{ AS_RELEASED, 0, false, false, "+/pods/a/db:unknown" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		STAGE(s, cases[i].view);
		struct fake_container *grower;

		s.host->whole.memory_limit = cases[i].host_is_full ? 5000 : 16000;
		host_run(s.host, MINUTE);
		grower = add_grower(&s, "/pods/b/grower", 100);
		grower->outside = cases[i].outside;
		host_run(s.host, 10);
		grower->growth_per_s = 0;
		stall_on_memory(&s, cases[i].full_ancestor);
		expect_in_time(&s, cases[i].want);
	}
}

static void test_an_inherited_limit_on_memory_is_not_the_victims_own(void **state)
{
	STAGE(s, AS_DAEMON);

	s.db->memory_limit = s.db->memory;
	s.db->inherited = "memory_limit_bytes";
	run_undisturbed(&s);
	stall_on_memory(&s, 1);
	expect_in_time(&s, "+/pods/a/db:ancestor-quota");
}

static void test_an_inherited_limit_on_io_is_not_the_victims_own(void **state)
{
	STAGE(s, AS_DAEMON);

	s.db->mb_per_s_limit = 100;
	s.db->inherited = "io_limits";
	run_undisturbed(&s);
	s.db->mb_per_s[0] = 100;
	s.db->io_wait = 0.5;
	expect_in_time(&s, "+/pods/a/db:ancestor-quota");
}

static void test_slight_growth_on_a_large_host_is_not_named(void **state)
{
	STAGE(s, AS_DAEMON);

	s.host->whole.memory = s.host->whole.memory_limit = 256000;
	run_undisturbed(&s);
	add_grower(&s, "/pods/b/service", 20);
	stall_on_memory(&s, 0);
	expect_in_time(&s, "+/pods/a/db:unknown");
}

static void test_the_victims_own_growth_and_its_own_limits(void **state)
{
	static const struct {
		double limit, high;
		const char *want;
	} cases[] = {
		{ 1500, 0, "+/pods/a/db:own-quota" },
		{ 3000, 1500, "+/pods/a/db:own-quota" },
		{ 3000, 0, "+/pods/a/db:own-load" },
	};

	for (enum view view = 0; view < N_VIEWS; view++)
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			STAGE(s, view);

			s.host->whole.memory_limit = 5000;
			s.db->memory_limit = cases[i].limit;
			s.db->memory_high = cases[i].high;
			host_run(s.host, MINUTE);
			s.db->growth_per_s = 100;
			add_grower(&s, "/pods/a/bystander", 10);
			host_run(s.host, 10);
			s.db->growth_per_s = 0;
			stall_on_memory(&s, 0);
			expect_in_time(&s, cases[i].want);
		}
}

static void test_refaults_that_show_mostly_as_io_are_a_harm_to_memory(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *grower;

		run_undisturbed(&s);
		grower = add_grower(&s, "/pods/a/grower", 100);
		host_run(s.host, 5);
		grower->cpus = 0;
		stall_on_memory(&s, 1);
		s.db->memory = 250;
		s.db->memory_wait = 0.01;
		expect_in_time(&s, "+/pods/a/db:neighbour:/pods/a/grower");
		assert_int_equal(s.host->last->harm, CGPERF__V1__INCIDENT__HARM__MEMORY_WAIT);
		assert_string_equal(s.host->last->evidence->measure, "refault_wait");
	}
}

static void test_refaults_that_a_flood_slows_are_a_harm_of_the_disk(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++)
		for (int outside = 0; outside <= 1; outside++) {
			STAGE(s, view);

			s.db->memory_limit = s.db->memory;
			s.db->memory_wait = 0.01;
			host_run(s.host, MINUTE);
			add_traffic(&s, "flood", 0, 200)->outside = outside;
			stall_on_disk(s.db);
			s.db->memory_wait = 0.4;
			expect_in_time(&s, outside ? "+/pods/a/db:outside" :
						     "+/pods/a/db:neighbour:flood");
			assert_int_equal(s.host->last->harm, CGPERF__V1__INCIDENT__HARM__IO_WAIT);
		}
}

static void test_refaults_with_uncounted_traffic_are_one_incident(void **state)
{
	STAGE(s, AS_DAEMON);

	s.db->io_uncounted = true;
	s.db->memory_limit = s.db->memory;
	run_undisturbed(&s);
	stall_on_memory(&s, 0);
	expect_in_time(&s, "+/pods/a/db:own-quota");
	assert_int_equal(s.host->last->harm, CGPERF__V1__INCIDENT__HARM__MEMORY_WAIT);
}

static void test_steady_growth_of_page_cache_is_not_named(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *logger = add_grower(&s, "/pods/a/logger", 1), *hog;

		host_run(s.host, HOUR);
		hog = add_grower(&s, "/pods/a/hog", 400);
		host_run(s.host, 5);
		hog->cpus = 0;
		host_run(s.host, 10);
		logger->cache = logger->memory;
		stall_on_memory(&s, 1);
		expect_in_time(&s, "+/pods/a/db:neighbour:/pods/a/hog");
	}
}

static void test_limits_that_are_or_were_full_do_not_hide_the_hosts_shortage(void **state)
{
	for (int still_full = 0; still_full <= 1; still_full++) {
		STAGE(s, AS_DAEMON);
		struct fake_container *hog;

		s.db->full_ancestor = 1;
		host_run(s.host, HOUR);
		hog = add_grower(&s, "/pods/b/hog", 1150);
		host_run(s.host, 10);
		hog->cpus = 0;
		if (still_full) {
			s.host->whole.cache = 500;
			s.db->memory_limit = s.db->memory / 0.93;
		} else {
			s.host->whole.cache = 4000;
		}
		stall_on_memory(&s, (unsigned)still_full);
		expect_in_time(&s, "+/pods/a/db:neighbour:/pods/b/hog");
	}
}

static void test_writeback_for_a_sleeping_container_is_not_outside_load(void **state)
{
	STAGE(s, AS_DAEMON);
	struct fake_container *writer;

	run_undisturbed(&s);
	writer = add_grower(&s, "writer", 1000);
	host_run(s.host, 5);
	writer->cpus = 0;
	add_traffic(&s, "writeback", 0, 200)->outside = true;
	stall_on_disk(s.db);
	expect_in_time(&s, "+/pods/a/db:unknown");
}

static void test_limits_are_asked_for_only_around_a_stall(void **state)
{
	STAGE(s, AS_DAEMON);

	host_run(s.host, MINUTE);
	assert_true(detector_needs_field(s.host->detector, "io_devices"));
	assert_false(detector_needs_field(s.host->detector, "io_limits"));
	s.db->io_wait = 0.5;
	assert_ok(host_step(s.host));
	assert_true(detector_needs_field(s.host->detector, "io_limits"));
	s.db->io_wait = 0.05;
	host_run(s.host, MINUTE);
	assert_false(detector_needs_field(s.host->detector, "io_limits"));
}

static void test_a_stall_outlasts_a_restart(void **state)
{
	for (enum view view = 0; view < N_VIEWS; view++) {
		STAGE(s, view);
		struct fake_container *flood;

		run_undisturbed(&s);
		flood = add_traffic(&s, "flood", 0, 200);
		stall_on_disk(s.db);
		expect_in_time(&s, "+/pods/a/db:neighbour:flood");
		host_replace_detector(s.host);
		host_run(s.host, 10 * MINUTE);
		host_expect(s.host, "");

		flood->mb_per_s[0] = 0;
		s.db->io_wait = 0.05;
		s.db->cpus = 0.2;
		host_run(s.host, 2 * MINUTE);
		host_expect(s.host, "-/pods/a/db");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_flood_is_named_with_its_evidence),
		cmocka_unit_test(test_one_window_is_enough_for_a_new_container_that_hardly_runs),
		cmocka_unit_test(test_a_light_server_is_judged_by_the_time_in_which_it_is_awake),
		cmocka_unit_test(test_figures_stay_current_without_news_and_the_end_has_the_peak),
		cmocka_unit_test(test_a_loop_of_syncs_is_judged_by_its_traffic_too),
		cmocka_unit_test(test_floods_of_bytes_and_of_operations_are_both_named),
		cmocka_unit_test(test_a_second_flood_is_added),
		cmocka_unit_test(test_traffic_on_another_device_is_innocent),
		cmocka_unit_test(test_a_fellow_victim_is_not_named),
		cmocka_unit_test(test_traffic_that_began_harmlessly_is_not_named),
		cmocka_unit_test(test_the_victims_own_traffic_and_its_own_limit),
		cmocka_unit_test(test_a_container_that_starts_at_its_limit),
		cmocka_unit_test(test_uncounted_traffic_blames_nobody),
		cmocka_unit_test(test_noisy_syncs_and_checkpoints_raise_nothing),
		cmocka_unit_test(test_earlier_checkpoints_neither_hide_a_flood_nor_accuse_a_burst),
		cmocka_unit_test(test_a_grower_under_the_same_limit_is_named_although_it_sleeps),
		cmocka_unit_test(test_the_last_to_grow_is_named),
		cmocka_unit_test(test_who_shares_depends_on_what_is_full),
		cmocka_unit_test(test_an_inherited_limit_on_memory_is_not_the_victims_own),
		cmocka_unit_test(test_an_inherited_limit_on_io_is_not_the_victims_own),
		cmocka_unit_test(test_slight_growth_on_a_large_host_is_not_named),
		cmocka_unit_test(test_the_victims_own_growth_and_its_own_limits),
		cmocka_unit_test(test_refaults_that_show_mostly_as_io_are_a_harm_to_memory),
		cmocka_unit_test(test_refaults_that_a_flood_slows_are_a_harm_of_the_disk),
		cmocka_unit_test(test_refaults_with_uncounted_traffic_are_one_incident),
		cmocka_unit_test(test_steady_growth_of_page_cache_is_not_named),
		cmocka_unit_test(test_limits_that_are_or_were_full_do_not_hide_the_hosts_shortage),
		cmocka_unit_test(test_writeback_for_a_sleeping_container_is_not_outside_load),
		cmocka_unit_test(test_limits_are_asked_for_only_around_a_stall),
		cmocka_unit_test(test_a_stall_outlasts_a_restart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
