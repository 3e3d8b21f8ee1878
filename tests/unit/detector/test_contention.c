/* SPDX-License-Identifier: MIT */
/* Whom the detector names from measured shares. Times are in hundredths of a CPU. */
#include "lib/detector/detector.h"
#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"
#include "lib/util/arena.h"
#include "tests/unit/support.h"

#define MAX_SHARES 5
#define MAX_ROWS 12
#define EPOCH_NS (1000000 * SECOND)

/* One container in one window. A share's name is a neighbour's id, or a cause. */
struct contention_row {
	const char *id;
	unsigned ran;
	enum {
		SERVER,
		BURSTS, /* is preempted ten times for each sleep */
		BOUND
	} kind;
	struct {
		const char *name;
		unsigned waited;
	} shares[MAX_SHARES];
	unsigned weight, quota;
	const char *job, *parent;
	bool exits, is_nice;
};

static struct contention_fixture {
	struct detector *detector;
	uint64_t now_ns, interval_ns;
	uint64_t cpu_ns[256], waited_ns[256];
	struct text heard;	 /* such as "10:redis<hog" for each message */
	char *summary;		 /* of the last */
	struct incident_log log; /* as the daemon keeps it */
	unsigned outside;	 /* the CPU use in no container; at 0, the host has no row */
	struct arena arena;
} f;

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct text text = textf("%d:%s", (int)(f.now_ns / SECOND), incident->victim);

	if (!incident_is_open(incident))
		text = textf("%s.", text.text);
	else if (incident->n_suspects == 0)
		text = textf("%s=%s", text.text, incident_enum_name("cause", (int)incident->cause));
	for (size_t i = 0; incident_is_open(incident) && i < incident->n_suspects; i++)
		text = textf("%s<%s", text.text,
			     incident->suspects[i]->whole_job ? incident->suspects[i]->job :
								incident->suspects[i]->id);
	text_add(&f.heard, text.text);
	free(TAKE(f.summary, summary_format(incident)));
	assert_ok(incident_log_add(&f.log, incident));
}

static void on_figures(const Cgperf__V1__Incident *incident, void *context)
{
	incident_log_refresh(&f.log, incident);
}

static const Cgperf__V1__Incident *listed(const char *victim)
{
	const struct incident_log_entry *entry = f.log.entries;

	while (entry && !streq(entry->incident->victim, victim))
		entry = entry->next;
	expect(entry, "%s has no incident", victim);
	return entry->incident;
}

static void expect_listed(const char *victim, const char *part)
{
	CLEANUP(freep) char *summary = summary_format(listed(victim));

	expect_contains(summary, part);
}

#define NEW(type, init) (memcpy(arena_alloc(&f.arena, 1, sizeof(type)), &(type)init, sizeof(type)))

static void add_share(Cgperf__V1__Runqueue *runqueue, const char *name, unsigned waited)
{
	const ProtobufCEnumValue *cause = protobuf_c_enum_descriptor_get_value_by_name(
		&cgperf__v1__incident__cause__descriptor, name);
	Cgperf__V1__Share *share = NEW(Cgperf__V1__Share, CGPERF__V1__SHARE__INIT);

	PROTO_SET(share, cause, cause ? cause->value : CAUSE(NEIGHBOUR));
	PROTO_SET(share, delta_ns, f.interval_ns / 100 * waited);
	share->id = cause ? NULL : (char *)name;
	runqueue->shares[runqueue->n_shares++] = share;
	PROTO_SET(runqueue, delta_ns, runqueue->delta_ns + share->delta_ns);
}

/* The ids of the tests that need a container's CPU time differ in their first letter. */
static uint64_t *total_of(const char *id)
{
	return &f.cpu_ns[(unsigned char)id[0]];
}

static Cgperf__V1__Container *message_of(const struct contention_row *row)
{
	Cgperf__V1__Container *message = NEW(Cgperf__V1__Container, CGPERF__V1__CONTAINER__INIT);
	Cgperf__V1__Runqueue *runqueue = NEW(Cgperf__V1__Runqueue, CGPERF__V1__RUNQUEUE__INIT);

	message->id = message->cgroup = (char *)row->id;
	message->job = (char *)row->job;
	message->parent = (char *)row->parent;
	message->exited = row->exits;
	message->runqueue = runqueue;
	message->usage = NEW(Cgperf__V1__Usage, CGPERF__V1__USAGE__INIT);
	PROTO_SET(message, window_ns, f.interval_ns);
	PROTO_SET(message, since_ns, EPOCH_NS);
	PROTO_SET(message->usage, cpu_ns, *total_of(row->id) += f.interval_ns / 100 * row->ran);
	if (row->weight)
		PROTO_SET(message->usage, cpu_weight, row->weight);
	if (row->quota && detector_needs_field(f.detector, "cpu_quota_ns"))
		PROTO_SET(message->usage, cpu_quota_ns, row->quota * NS_PER_MS);
	if (row->quota && detector_needs_field(f.detector, "cpu_period_ns"))
		PROTO_SET(message->usage, cpu_period_ns, 100 * NS_PER_MS);

	PROTO_SET(runqueue, ran_ns, f.interval_ns / 100 * row->ran);
	PROTO_SET(runqueue, waits, row->ran ? 1000 : 0);
	PROTO_SET(runqueue, preempted_waits,
		  row->kind == SERVER ? 0 : runqueue->waits / 10 * (row->kind == BOUND ? 10 : 9));
	PROTO_SET(runqueue, low_priority_waits, row->is_nice ? runqueue->waits : 0);
	runqueue->shares = arena_alloc(&f.arena, MAX_SHARES, sizeof(Cgperf__V1__Share *));
	for (size_t i = 0; i < MAX_SHARES && row->shares[i].name; i++)
		add_share(runqueue, row->shares[i].name, row->shares[i].waited);
	PROTO_SET(runqueue, total_ns, f.waited_ns[(unsigned char)row->id[0]] += runqueue->delta_ns);
	return message;
}

static void feed(const struct contention_row *rows)
{
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Container *containers[MAX_ROWS];
	struct contention_row host = { "(host)", f.outside };

	snapshot.containers = containers;
	for (; rows->id; rows++) {
		containers[snapshot.n_containers++] = message_of(rows);
		host.ran += rows->ran;
	}
	snapshot.host = f.outside ? message_of(&host) : NULL;
	PROTO_SET(&snapshot, time_ns, EPOCH_NS + f.now_ns);
	assert_ok(detector_begin(f.detector, &snapshot));
	while (!detector_work(f.detector))
		continue;
	arena_clear(&f.arena);
}

static void run_for(unsigned seconds, const struct contention_row *rows)
{
	for (uint64_t end_ns = f.now_ns + seconds * SECOND; f.now_ns < end_ns;) {
		f.now_ns += f.interval_ns;
		feed(rows);
	}
}

#define ROWS(...) ((const struct contention_row[]){ __VA_ARGS__, {} })

static void stop(void)
{
	detector_free(f.detector);
	free(f.summary);
	incident_log_done(&f.log);
	arena_done(&f.arena);
	f = (struct contention_fixture){};
}

static void start(unsigned interval_s)
{
	stop();
	f.interval_ns = interval_s * SECOND;
	detector_new(
		&(struct detector_options){ .on_incident = on_incident, .on_figures = on_figures },
		&f.detector);
	feed((struct contention_row[]){ {} });
}

static void restart(const char *victim)
{
	Cgperf__State__Incident saved = CGPERF__STATE__INCIDENT__INIT;
	CLEANUP(detector_freep) struct detector *old = f.detector;

	saved.latest = (Cgperf__V1__Incident *)listed(victim);
	detector_save_incident(old, &f.arena, &saved);
	detector_new(
		&(struct detector_options){ .on_incident = on_incident, .on_figures = on_figures },
		&f.detector);
	detector_resume_incident(f.detector, &saved);
}

#define CALM \
	ROWS({ "redis", 25, SERVER, { { "light", 1 } } }, { "light", 5, BOUND, { { "redis", 2 } } })
#define HOG \
	ROWS({ "redis", 25, SERVER, { { "hog", 22 } } }, { "hog", 75, BOUND, { { "redis", 25 } } })

static void test_steady_loads(void **state)
{
	const struct {
		const char *name, *want;
		const struct contention_row *rows;
	} cases[] = {
		{ "light neighbours", "", CALM },
		{ "a hog", "10:redis<hog", HOG },
		{ "two hogs", "10:redis<a<b 10:a<b 10:b<a",
		  ROWS({ "redis", 28, SERVER, { { "a", 18 }, { "b", 17 } } },
		       { "a", 36, BOUND, { { "b", 36 }, { "redis", 28 } } },
		       { "b", 36, BOUND, { { "a", 36 }, { "redis", 28 } } }) },
		{ "a fellow victim", "10:nginx<hog 10:db<hog",
		  ROWS({ "nginx", 5, SERVER, { { "hog", 10 }, { "db", 6 } } },
		       { "db", 42, SERVER, { { "hog", 45 } } },
		       { "hog", 53, BOUND, { { "db", 42 }, { "nginx", 5 } } }) },
		{ "servers that get in each other's way", "",
		  ROWS({ "redis", 25, SERVER, { { "nginx", 8 } } },
		       { "nginx", 25, SERVER, { { "redis", 8 } } }) },
		{ "a neighbour that sleeps often, but is heavy", "10:nginx<build",
		  ROWS({ "nginx", 10, SERVER, { { "build", 9 } } },
		       { "build", 70, SERVER, { { "nginx", 10 } } }) },
		{ "one that hardly runs", "",
		  ROWS({ "cron", 0, SERVER, { { "hog", 4 } } }, { "hog", 99, BOUND }) },
		{ "one that never runs", "10:starved<hog",
		  ROWS({ "starved", 0, BOUND, { { "hog", 100 } } }, { "hog", 100, BOUND }) },
		{ "best-effort work", "",
		  ROWS({ "batch", 1, BOUND, { { "main", 99 } }, .weight = 1 },
		       { "main", 99, BOUND, { { "batch", 1 } }, .weight = 100 }) },
		{ "best-effort work by its nice value", "",
		  ROWS({ "batch", 1, BOUND, { { "main", 99 } }, .is_nice = true },
		       { "main", 99, BOUND, { { "batch", 1 } } }) },
		{ "a hog in pulses, beside one that was there as long", "10:batch<hog 10:hog<batch",
		  ROWS({ "batch", 70, BOUND, { { "hog", 30 } } },
		       { "hog", 30, BOUND, { { "batch", 30 } } }) },
		{ "a little, in many short bursts", "10:bursts<batch",
		  ROWS({ "batch", 70, BOUND, { { "bursts", 30 } } },
		       { "bursts", 30, BURSTS, { { "batch", 30 } } }) },
		{ "a best-effort container beside a heavy one", "10:nginx<build",
		  ROWS({ "nginx", 10, SERVER, { { "build", 9 }, { "batch", 1 } } },
		       { "build", 70, SERVER }, { "batch", 5, BOUND, .weight = 1 }) },
		{ "a large server beside a larger hog", "10:web<hog",
		  ROWS({ "web", 25, SERVER, { { "hog", 15 }, { "db", 5 } }, .weight = 39 },
		       { "hog", 1200, BOUND, .weight = 79 },
		       { "db", 400, SERVER, .weight = 157 }) },
		{ "a small pod beside a hog that takes far more than it requests", "10:redis<hog",
		  ROWS({ "redis", 10, SERVER, { { "hog", 10 } }, .weight = 4 },
		       { "hog", 800, BOUND, .weight = 79 }) },
		{ "a small pod beside one that gets what it requests", "",
		  ROWS({ "redis", 5, SERVER, { { "main", 10 } }, .weight = 4 },
		       { "main", 95, BOUND, .weight = 79 }) },
		{ "many light replicas", "10:web<api",
		  ROWS({ "web", 10, SERVER, { { "a", 3 }, { "b", 3 } } },
		       { "a", 12, SERVER, .job = "api" }, { "b", 12, SERVER, .job = "api" },
		       { "rest", 60, SERVER, .job = "api" }) },
		{ "little for its weight", "",
		  ROWS({ "web", 30, SERVER, { { "main", 20 } }, .weight = 20 },
		       { "main", 70, BOUND, { { "web", 10 } }, .weight = 400 }) },
		{ "its quota", "10:web=OWN_QUOTA",
		  ROWS({ "web", 10, BOUND, { { "OWN_QUOTA", 80 }, { "hog", 10 } } },
		       { "hog", 90, BOUND, { { "web", 10 } } }) },
		{ "its pod's quota", "10:web=ANCESTOR_QUOTA",
		  ROWS({ "web", 20, SERVER, { { "ANCESTOR_QUOTA", 30 } } }) },
		{ "its threads", "10:web=OWN_LOAD",
		  ROWS({ "web", 95, BOUND, { { "OWN_LOAD", 665 }, { "light", 40 } } },
		       { "light", 5, BOUND, { { "web", 1 } } }) },
		{ "its threads, and a hog", "10:web<hog",
		  ROWS({ "web", 60, SERVER, { { "OWN_LOAD", 420 }, { "hog", 320 } } },
		       { "hog", 40, BOUND, { { "web", 5 } } }) },
		{ "load in no container", "10:redis=OUTSIDE_LOAD",
		  ROWS({ "redis", 25, SERVER, { { "OUTSIDE_LOAD", 22 } } }) },
		{ "load in no container, and more behind its server", "",
		  ROWS({ "client", 2, SERVER, { { "web", 14 }, { "OUTSIDE_LOAD", 4 } } },
		       { "web", 18, SERVER }) },
		{ "a hog, and more load in no container", "10:web<hog 10:hog=OUTSIDE_LOAD",
		  ROWS({ "web", 18, SERVER, { { "OUTSIDE_LOAD", 30 }, { "hog", 9 } } },
		       { "hog", 40, BOUND, { { "OUTSIDE_LOAD", 50 }, { "web", 10 } } }) },
		{ "a fellow victim of load in no container",
		  "10:nginx=OUTSIDE_LOAD 10:db=OUTSIDE_LOAD",
		  ROWS({ "nginx", 5, SERVER, { { "OUTSIDE_LOAD", 10 }, { "db", 6 } } },
		       { "db", 42, SERVER, { { "OUTSIDE_LOAD", 45 } } }) },
		{ "the container that it is in", "",
		  ROWS({ "inner", 25, SERVER, { { "outer", 22 } }, .parent = "outer" },
		       { "outer", 100, BOUND, { { "OWN_LOAD", 47 } } }) },
		{ "a neighbour without a row", "10:batch<hog",
		  ROWS({ "batch", 25, BOUND, { { "hog", 75 } } }) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (unsigned interval_s = 1; interval_s <= 5; interval_s += 4) {
			start(interval_s);
			run_for(60, cases[i].rows);
			expect_text(cases[i].name, f.heard.text, cases[i].want);
		}
}

static void test_an_incident_opens_with_its_evidence_and_closes_after_the_harm(void **state)
{
	start(5);
	run_for(10, HOG);
	expect_text(
		"summary", f.summary,
		"redis is 88% slower (in 10 s it ran 2500 ms, and lost 2200 ms of the 2200 ms that it "
		"waited for a CPU) because of hog (2200 ms). Lower the CPU weight or cap the CPU of hog, or move one of the two.");
	run_for(10, HOG);
	run_for(60, CALM);
	expect_text("messages", f.heard.text, "10:redis<hog 50:redis.");
}

static void test_figures_stay_current_without_news_and_the_end_has_the_peak(void **state)
{
	start(5);
	run_for(10, HOG);
	run_for(15, ROWS({ "redis", 10, SERVER, { { "hog", 40 }, { "IDLE_CPU", 5 } } },
			 { "hog", 90, BOUND }));
	expect_listed(
		"redis",
		"is 5.0 times slower (in 15 s it ran 1500 ms, and lost 6000 ms of the 6750 ms");
	assert_int_equal(listed("redis")->time_ns, EPOCH_NS + 10 * SECOND);
	run_for(15, HOG);
	expect_listed("redis", "is 88% slower");

	run_for(10, ROWS({ "hog", 100, BOUND }));
	expect_listed("redis", "redis was slowed because of hog. That has eased,");
	assert_false(listed("redis")->has_slowdown);
	run_for(5, CALM);
	assert_true(listed("redis")->eased);
	assert_float_equal(listed("redis")->slowdown, 1, 0);
	run_for(10, HOG);
	expect_listed("redis", "is 88% slower");
	assert_int_equal(f.log.serial, 1);

	run_for(30, CALM);
	expect_listed("redis", "was up to 5.0 times slower (in 15 s it ran 1500 ms");
	expect_text("messages", f.heard.text, "10:redis<hog 95:redis.");
}

static void test_load_in_no_container_is_held_to_a_neighbours_tests(void **state)
{
	for (unsigned outside = 5; outside <= 50; outside += 45) {
		start(5);
		f.outside = outside;
		run_for(60, ROWS({ "backup", 15, SERVER, { { "OUTSIDE_LOAD", 4 } } }));
		expect_text("light or heavy", f.heard.text,
			    outside == 5 ? "" : "10:backup=OUTSIDE_LOAD");
	}

	start(5);
	f.outside = 20;
	run_for(60, ROWS({ "web", 10, SERVER, { { "OUTSIDE_LOAD", 9 }, { "build", 8 } } },
			 { "build", 70, SERVER }));
	expect_text("a heavier neighbour", f.heard.text, "10:web<build");
}

static void test_a_server_that_falls_behind_for_a_moment_is_no_suspect(void **state)
{
	start(5);
	for (int i = 0; i < 12; i++)
		run_for(5,
			ROWS({ "cache", 2, SERVER, { { "OUTSIDE_LOAD", 40 }, { "web", 3 } } },
			     { "web", 29, i % 3 ? SERVER : BURSTS, { { "OUTSIDE_LOAD", 65 } } }));
	expect_text("messages", f.heard.text, "10:cache=OUTSIDE_LOAD 10:web=OUTSIDE_LOAD");
}

static void test_advice_holds_once_it_is_followed(void **state)
{
	const char *const no_more = "It has been named for slowing others, so give it more only on";

	start(5);
	run_for(10, ROWS({ "hog", 150, BOUND, { { "OWN_LOAD", 200 } } },
			 { "web", 20, SERVER, { { "hog", 10 } } }));
	expect_listed("hog", no_more);
	run_for(30, ROWS({ "hog", 100, BOUND, { { "OWN_QUOTA", 300 } } },
			 { "web", 20, SERVER, { { "hog", 5 } } }));
	expect_listed("web", "If its cap does not end this, lower the CPU weight of hog,");
	run_for(600, ROWS({ "hog", 10, BOUND, { { "OWN_QUOTA", 390 } } }, { "web", 20, SERVER },
			  { "other", 10, BOUND, { { "OWN_QUOTA", 80 } } }));
	assert_false(incident_is_open(listed("web")));
	expect_listed("hog", no_more);
	expect_listed("other", "Raise the quota");

	restart("hog");
	run_for(30, ROWS({ "hog", 10, BOUND, { { "OWN_QUOTA", 390 } } }));
	expect_listed("hog", no_more);
}

static void test_one_that_gets_all_of_its_quota_loses_nothing_to_others(void **state)
{
	const char *const others[] = { "OUTSIDE_LOAD", "hog" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		start(5);
		run_for(60, CALM);
		assert_false(detector_needs_field(f.detector, "cpu_quota_ns"));
		for (unsigned n = 0, behind = 70; n < 4; n++, behind = 95 - behind)
			run_for(30, ROWS({ "xz",
					   5,
					   BOUND,
					   { { others[i], behind }, { "OWN_QUOTA", 95 - behind } },
					   .quota = 5 }));
		expect_text(others[i], f.heard.text, "70:xz=OWN_QUOTA");
		expect_listed("xz", "is 20.0 times slower");

		run_for(30, ROWS({ "xz",
				   3,
				   BOUND,
				   { { others[i], 90 }, { "OWN_QUOTA", 7 } },
				   .quota = 5 }));
		assert_int_equal(listed("xz")->cause, i ? CAUSE(NEIGHBOUR) : CAUSE(OUTSIDE_LOAD));
	}
}

static void test_one_burst_is_no_incident_but_pulses_are_one(void **state)
{
	start(1);
	run_for(4, HOG);
	run_for(26, CALM);
	expect_text("burst", f.heard.text, "");
	for (int i = 0; i < 10; i++) {
		run_for(3, HOG);
		run_for(5, CALM);
	}
	expect_text("pulses", f.heard.text, "40:redis<hog");
}

static void test_brief_containers_are_named_once_by_their_job(void **state)
{
	start(1);
	for (int i = 0; i < 60; i++) {
		struct text a = textf("a%d", i), b = textf("b%d", i);

		run_for(1, ROWS({ "redis", 25, SERVER, { { a.text, 10 }, { b.text, 10 } } },
				{ a.text, 35, BOUND, .job = "ci", .exits = true },
				{ b.text, 35, BOUND, .job = "ci", .exits = true }));
	}
	expect_text("messages", f.heard.text, "10:redis<ci");
	expect_contains(f.summary, "because of containers of ci (2000 ms)");
}

static void test_another_suspect_is_news_and_the_victims_exit_is_the_end(void **state)
{
	start(5);
	run_for(20, HOG);
	run_for(20, ROWS({ "redis", 25, SERVER, { { "next", 22 } } }, { "next", 75, BOUND }));
	run_for(5, ROWS({ "redis", 1, SERVER, .exits = true }));
	expect_text("messages", f.heard.text,
		    "10:redis<hog 25:redis<hog<next 35:redis<next 45:redis.");
}

static void test_an_incident_outlasts_a_restart_for_as_long_as_its_harm(void **state)
{
	for (unsigned lasts_s = 0; lasts_s <= 100; lasts_s += 100) {
		start(5);
		run_for(20, HOG);
		restart("redis");
		for (unsigned s = 0; s < lasts_s; s += 5) {
			run_for(5, HOG);
			expect_listed("redis", "is 88% slower");
		}
		expect_listed("redis", "hog");
		run_for(60, CALM);
		expect_text("messages", f.heard.text,
			    lasts_s ? "10:redis<hog 150:redis." : "10:redis<hog 50:redis.");
		assert_int_equal(f.log.n_closed, 1);
		assert_int_equal(f.log.n_open, 0);
	}
}

static void test_of_two_equals_the_one_that_came_later_is_to_blame(void **state)
{
	start(5);
	run_for(20, ROWS({ "first", 100, BOUND }));
	run_for(60, ROWS({ "first", 50, BOUND, { { "second", 50 } } },
			 { "second", 50, BOUND, { { "first", 50 } } }));
	expect_text("messages", f.heard.text, "30:first<second");
}

static void test_one_that_was_held_back_did_not_come_later(void **state)
{
	start(5);
	run_for(20, ROWS({ "first", 15, BOUND, { { "OUTSIDE_LOAD", 85 } } }));
	run_for(60, ROWS({ "first", 50, BOUND, { { "second", 50 } } },
			 { "second", 50, BOUND, { { "first", 50 } } }));
	expect_text("messages", f.heard.text, "10:first=OUTSIDE_LOAD 30:first<second");
}

static void test_a_long_window_is_enough_by_itself(void **state)
{
	start(60);
	run_for(60, HOG);
	run_for(60, CALM);
	run_for(120, CALM);
	expect_text("messages", f.heard.text, "60:redis<hog 120:redis.");
}

static void test_a_victim_is_reported_before_its_aggressor(void **state)
{
	start(10);
	run_for(10, ROWS({ "hog", 10, BOUND, { { "OWN_LOAD", 30 } } }, { "web", 20, SERVER }));
	run_for(10, ROWS({ "hog", 90, BOUND, { { "OWN_LOAD", 270 } } },
			 { "web", 20, SERVER, { { "hog", 10 } } }));
	expect_text("messages", f.heard.text, "20:web<hog 20:hog=OWN_LOAD");
	expect_contains(f.summary, "It has been named for slowing others");
}

static int teardown(void **state)
{
	stop();
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_steady_loads),
		cmocka_unit_test(
			test_an_incident_opens_with_its_evidence_and_closes_after_the_harm),
		cmocka_unit_test(test_figures_stay_current_without_news_and_the_end_has_the_peak),
		cmocka_unit_test(test_load_in_no_container_is_held_to_a_neighbours_tests),
		cmocka_unit_test(test_a_server_that_falls_behind_for_a_moment_is_no_suspect),
		cmocka_unit_test(test_advice_holds_once_it_is_followed),
		cmocka_unit_test(test_one_that_gets_all_of_its_quota_loses_nothing_to_others),
		cmocka_unit_test(test_one_burst_is_no_incident_but_pulses_are_one),
		cmocka_unit_test(test_brief_containers_are_named_once_by_their_job),
		cmocka_unit_test(test_another_suspect_is_news_and_the_victims_exit_is_the_end),
		cmocka_unit_test(test_of_two_equals_the_one_that_came_later_is_to_blame),
		cmocka_unit_test(test_one_that_was_held_back_did_not_come_later),
		cmocka_unit_test(test_a_long_window_is_enough_by_itself),
		cmocka_unit_test(test_a_victim_is_reported_before_its_aggressor),
		cmocka_unit_test(test_an_incident_outlasts_a_restart_for_as_long_as_its_harm),
	};

	return cmocka_run_group_tests(tests, NULL, teardown);
}
