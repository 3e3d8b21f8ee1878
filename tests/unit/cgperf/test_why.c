/* SPDX-License-Identifier: MIT */
/* Tests the report of cgperf why, on snapshots and incidents that are made by hand. */
#include "client/cgperf/why/report.h"
#include "lib/util/problem.h"
#include "proto/json_parse.h"
#include "tests/unit/support.h"

/* Parts of messages, in JSON with single quotes. Times are in milliseconds. */
#define MINUTE "'window_ns':6e10"
#define SHARE(cause, ms) "{'cause':'" #cause "','delta_ns':" #ms "e6}"
#define BEHIND(id, ms) "{'cause':'NEIGHBOUR','id':'" id "','delta_ns':" #ms "e6}"
#define RUNQUEUE(ran_ms, waited_ms, rest) \
	"'runqueue':{'ran_ns':" #ran_ms "e6,'delta_ns':" #waited_ms "e6," rest "}"
#define WAITER(id, ran_ms, waited_ms, shares) \
	"{'id':'" id "'," MINUTE "," RUNQUEUE(ran_ms, waited_ms, "'shares':[" shares "]") "}"
#define STALLS(io_ms, memory_ms) \
	"'usage':{'io_wait_ns':" #io_ms "e6,'memory_wait_ns':" #memory_ms "e6}"
#define HOST "{" MINUTE "," RUNQUEUE(100000, 30000, "'p99_ns':4e6") "," STALLS(5, 5) "}"

#define NO_INCIDENT "There is no incident: that takes lasting harm from one cause.\n"

/* The containers of the two snapshots, which are half a second apart, and what else is known. */
struct why_case {
	const char *earlier, *latest, *incident, *host, *reason, *second_incident;
	bool no_selector, json, is_stored;
	const char *all_earlier, *all, *host_earlier; /* for the traffic of all containers */
};

static void *parse(struct arena *arena, const ProtobufCMessageDescriptor *type, char *json)
{
	ProtobufCMessage *message;
	struct problem why = {};

	for (char *quote = json; (quote = strchr(quote, '\''));)
		*quote = '"';
	expect(json_to_message(json, type, arena, &why, &message) == 0, "%s", why.text);
	free(json);
	return message;
}

static void *parse_snapshot(struct arena *arena, int ms, const char *host, const char *containers)
{
	return parse(arena, &cgperf__v1__snapshot__descriptor,
		     xasprintf("{'time_ns':9e11,'monotonic_ns':%de6,'host':%s,'containers':[%s]}",
			       ms, host ?: HOST, containers ?: ""));
}

/* Returns the output at 80 columns, having checked that text fits one screen. */
static char *answer(struct why_case given)
{
	CLEANUP(incident_log_done) struct incident_log incidents = {};
	CLEANUP(arena_done) struct arena arena = {};
	CLEANUP(strv_done) struct strv lines = {};
	CLEANUP(report_done)
	struct report report = { .snapshot = parse_snapshot(&arena, 1500, given.host, given.latest),
				 .earlier = parse_snapshot(&arena, 1000, given.host, given.earlier),
				 .incidents = &incidents,
				 .runqueue_reason = given.reason,
				 .asked_ns = 60 * SECOND,
				 .has_selector = !given.no_selector,
				 .earlier_is_stored = given.is_stored };
	char *text;

	if (given.all) {
		report.all_earlier =
			parse_snapshot(&arena, 1000, given.host_earlier, given.all_earlier);
		report.all = parse_snapshot(&arena, 3000, given.host, given.all);
	}
	if (given.incident)
		assert_ok(incident_log_add(
			&incidents,
			parse(&arena, &cgperf__v1__incident__descriptor, xstrdup(given.incident))));
	if (given.second_incident)
		assert_ok(incident_log_add(&incidents,
					   parse(&arena, &cgperf__v1__incident__descriptor,
						 xstrdup(given.second_incident))));
	report_make(&report);
	text = given.json ? report_json(&report) : xstrdup("");
	if (!given.json)
		lines = report_text(&report, 80);
	assert_in_range(lines.n, 0, 22);
	for (size_t i = 0; i < lines.n; i++) {
		assert_in_range(strlen(lines.items[i]), 0, 80);
		free(TAKE(text, xasprintf("%s%s\n", text, lines.items[i])));
	}
	for (char *quote = text; (quote = strchr(quote, '"'));)
		*quote = '\'';
	return text;
}
#define ANSWER(name, ...) CLEANUP(freep) char *name = answer((struct why_case){ __VA_ARGS__ })

static void test_every_cause_has_its_words(void **state)
{
	ANSWER(text, .earlier = "{'id':'a'," STALLS(7, 9) "}",
	       .latest = "{'id':'a','name':'redis','cpi':1.21,'window_ns':6.04e10,"
			 "'usage':{'io_wait_ns':7e6,'memory_wait_ns':9e6},"
			 "'runqueue':{'ran_ns':14.2e9,'delta_ns':1e10,'p99_ns':5.9e6,'shares':["
			 "{'cause':'NEIGHBOUR','id':'b','name':'batch/etl','delta_ns':3e9},"
			 "{'cause':'UNKNOWN','delta_ns':2.5e9},"
			 "{'cause':'NEIGHBOUR','id':'" ID "','delta_ns':1.5e9},"
			 "{'cause':'OWN_LOAD','delta_ns':1e9},"
			 "{'cause':'OWN_QUOTA','delta_ns':8e8},"
			 "{'cause':'ANCESTOR_QUOTA','delta_ns':6e8},"
			 "{'cause':'OUTSIDE_LOAD','delta_ns':4e8},"
			 "{'cause':'IDLE_CPU','delta_ns':2e8}],"
			 "'jobs':[{'job':'ci','delta_ns':2.2e9}]}}");

	expect_text("one container", text,
		    "redis, last 60 s: ran 14.2 s, waited 10.0 s for a CPU (p99 5.9 ms a wait)\n"
		    "\n"
		    "   3.0 s  30%  behind batch/etl\n"
		    "   2.2 s  22%  behind containers of ci\n"
		    "   1.5 s  15%  behind 3f9a0b1c2d3e\n"
		    "   1.0 s  10%  behind its own tasks\n"
		    "   0.8 s   8%  on its own quota\n"
		    "   0.6 s   6%  on a pod's or parent's quota\n"
		    "   0.4 s   4%  behind load outside containers\n"
		    "   0.3 s   3%  for no known reason\n"
		    "   0.2 s   2%  for an idle CPU to wake\n"
		    "\n"
		    "Disk and memory, over 0.5 s: no stalls.\n"
		    "CPI 1.21.\n" NO_INCIDENT);
}

static void test_small_shares_are_summed(void **state)
{
	ANSWER(two, .latest = WAITER("a", 9, 500,
				     BEHIND("b", 494) "," BEHIND("c", 4) "," BEHIND("d", 2)));
	ANSWER(one, .latest = WAITER("a", 9, 500, BEHIND("b", 499) "," BEHIND("c", 1)));
	ANSWER(tiny, .latest = WAITER("a", 9, 5000, BEHIND("b", 4999) "," BEHIND("c", 1)));

	expect_contains(two,
			"\n    494 ms  99%  behind b\n    6.0 ms   1%  in 2 smaller shares\n\n");
	expect_contains(one, "\n    1.0 ms  <1%  behind c\n\n");
	expect_contains(tiny, "\n  <0.1 s  <1%  behind c\n\n");
}

static void test_many_shares_and_long_names_fit_the_screen(void **state)
{
	CLEANUP(freep) char *shares = xstrdup(SHARE(OWN_LOAD, 1000)), *container = NULL;

	for (int i = 0; i < 39; i++)
		free(TAKE(shares, xasprintf("{'cause':'NEIGHBOUR','id':'%0200d','delta_ns':1e9},%s",
					    i, shares)));
	container = xasprintf(WAITER("%0300d", 1000, 40000, "%s"), 7, shares);

	ANSWER(text, .latest = container);
	expect_contains(text, "00014\n  25.0 s  62%  in 25 smaller shares\n");

	ANSWER(ranking, .latest = container, .no_selector = true);
	expect_contains(ranking, "007    1.0 s   40.0 s    2% behind ...000");
}

static void test_stalls_come_only_from_two_readings_of_one_cgroup(void **state)
{
	static const char *const cases[][3] = {
		{ "{'id':'a'," STALLS(100, 7) "}", "{'id':'a'," STALLS(300, 8) "}",
		  "Disk, over 0.5 s: stalled 40% of the time. Memory: stalled under 1% of the time.\n" },
		{ "{'id':'a','cgroup_id':1," STALLS(0, 0) "}",
		  "{'id':'a','cgroup_id':2," STALLS(0, 0) "}",
		  "stalls are not known: there is only one reading.\n" },
		{ "{'id':'a'," STALLS(0, 0) "}", "{'id':'a','exited':true," STALLS(0, 0) "}",
		  "stalls are not known: it has exited.\n" },
		{ "{'id':'a'}", "{'id':'a','usage':{'missing':{'pressure':'NO_CGROUP'}}}",
		  "stalls are not known: it has no cgroup that measures this.\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ANSWER(text, cases[i][0], cases[i][1]);
		expect_contains(text, cases[i][2]);
	}
}

static void test_a_short_window_is_explained(void **state)
{
	ANSWER(young, .latest = "{'id':'a','since_ns':8.88e11,'window_ns':1.2e10,'cpus':0.5}");
	ANSWER(old, .latest = "{'id':'a','since_ns':1,'window_ns':1.2e10}");

	expect_contains(young, "a, last 12 s: ran 6.0 s\n"
			       "That is less than the 60 s asked for: counting began only then.\n");
	expect_contains(old, "asked for: the daemon keeps no more history.\n");
}

#define SLOW(state)                                                                    \
	"{'id':'1','state':'" state "','victim':'a','harm':'EFFICIENCY','slowdown':2," \
	"'evidence':{'measure':'cycles/instructions','observed':2.4,'norm':1.19}}"

static void test_only_an_open_incident_of_its_own_gives_a_norm(void **state)
{
	ANSWER(open, .latest = "{'id':'a','cpi':2.5}", .incident = SLOW("OPEN"));
	ANSWER(closed, .latest = "{'id':'a','cpi':2.5}", .incident = SLOW("CLOSED"));
	ANSWER(other, .latest = "{'id':'b','cpi':2.5}", .incident = SLOW("OPEN"));

	expect_contains(open, "\nCPI 2.50, usually 1.19.\n* a is ");
	expect_text("closed", strstr(closed, "CPI"), "CPI 2.50.\n");
	expect_text("another's", strstr(other, "CPI"), "CPI 2.50.\n");
}

static void test_an_incident_that_does_not_fit_is_counted(void **state)
{
	CLEANUP(freep)
	char *incident =
		xasprintf("{'id':'1','state':'OPEN','victim':'a','victim_name':'%02000d'}", 0);
	ANSWER(text, .latest = WAITER("a", 1, 1, BEHIND("b", 1)), .incident = incident);

	expect_contains(text, "reading.\n* 1 more open incident: see cgperf incidents.\n");
}

static void test_the_ranking_goes_by_what_an_operator_would_mind(void **state)
{
	static const char *const containers[] = {
		WAITER("idle", 2, 40, BEHIND("hog", 40)),
		WAITER("sleeper", 3000, 9000, SHARE(IDLE_CPU, 9000)),
		WAITER("hog", 45000, 195000, SHARE(OWN_LOAD, 135000) "," BEHIND("redis", 60000)),
		WAITER("redis", 15000, 15000, BEHIND("hog", 15000)),
		"{'id':'nice'," RUNQUEUE(
			1000, 59000,
			"'waits':9,'low_priority_waits':9,'shares':[" BEHIND("hog", 59000) "]") "}",
	};
	CLEANUP(freep)
	char *all = xasprintf("%s,%s,%s,%s,%s", containers[0], containers[1], containers[2],
			      containers[3], containers[4]);
	ANSWER(host, .latest = all, .no_selector = true);
	ANSWER(selected, .latest = all);
	ANSWER(victim, .latest = all, .incident = "{'id':'1','state':'OPEN','victim':'sleeper'}");
	ANSWER(calm, .latest = containers[0], .no_selector = true);

	expect_text("ranking", host,
		    "The host, last 60 s: ran 100 s, waited 30.0 s for a CPU (p99 4.0 ms a wait)\n"
		    "\n"
		    "CONTAINER      RAN   WAITED  MAIN CAUSE\n"
		    "redis       15.0 s   15.0 s  100% behind hog\n"
		    "hog         45.0 s    195 s   69% behind its own tasks\n"
		    "nice         1.0 s   59.0 s  100% behind hog\n"
		    "and 2 more, which --json lists\n"
		    "\n"
		    "Disk and memory, over 0.5 s: no stalls.\n" NO_INCIDENT);
	expect_contains(selected, "\nidle        2.0 ms  40.0 ms  100% behind hog\nsleeper ");
	expect_contains(victim, "MAIN CAUSE\nsleeper ");
	expect_contains(calm, "\nNo container waited for a CPU long enough to matter.\n");
}

#define STALLED(id, io_ms, memory_ms)                            \
	"{'id':'" id "'," STALLS(io_ms, memory_ms) "," RUNQUEUE( \
		1000, 3, "'shares':[" BEHIND("innocent", 3) "]") "}"
#define OPEN(victim, harm, rest) \
	"{'id':'" victim "','state':'OPEN','victim':'" victim "','harm':'" #harm "'," rest "}"
#define SUSPECT(id) "'cause':'NEIGHBOUR','suspects':[{'id':'" id "'}]"

static void test_a_stall_ranks_a_container_without_an_incident(void **state)
{
	ANSWER(text, STALLED("a", 0, 0) "," STALLED("b", 0, 0) "," STALLED("calm", 0, 0),
	       STALLED("a", 50, 100) "," STALLED("b", 400, 100) "," STALLED(
		       "calm", 5, 0) "," WAITER("c", 15000, 15000, BEHIND("d", 15000)),
	       .no_selector = true);

	expect_contains(
		text, "CAUSE\nb            1.0 s   3.0 ms   80% of the time in disk stalls\n"
		      "c           15.0 s   15.0 s  100% behind d\n"
		      "a            1.0 s   3.0 ms   20% of the time in memory stalls\nand 1 more");
}

static void test_a_victim_is_ranked_with_the_cause_of_its_incident(void **state)
{
	static const char *const cases[][2] = {
		{ OPEN("a", IO_WAIT, SUSPECT("its own traffic")),
		  "ms  disk stalls because of its%20own%20traffic\n" },
		{ OPEN("a", MEMORY_WAIT, "'cause':'OWN_QUOTA'"),
		  "ms  memory stalls because of its own memory limit\n" },
		{ OPEN("a", MEMORY_WAIT, "'cause':'ANCESTOR_QUOTA'"),
		  "ms  memory stalls because of the memory limit of a c...\n" },
		{ OPEN("a", EFFICIENCY, "'suspects':[{'job':'ci','whole_job':true}]"),
		  "ms  slowed because of containers of ci\n" },
		{ OPEN("a", CPU_WAIT, SUSPECT("b")), "ms  100% behind innocent\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ANSWER(text, .latest = STALLED("a", 0, 0), .incident = cases[i][0],
		       .no_selector = true);
		expect_contains(text, cases[i][1]);
	}
}

static void test_a_suspect_ranks_below_its_victim(void **state)
{
	const char *both = WAITER("a", 9000, 1000, BEHIND("hog", 1000)) "," WAITER(
		"hog", 9000, 9000, BEHIND("a", 9000));
	ANSWER(one_way, .latest = both, .incident = OPEN("a", CPU_WAIT, SUSPECT("hog")),
	       .second_incident = OPEN("hog", CPU_WAIT, "'cause':'OWN_LOAD'"));
	ANSWER(mutual, .latest = both, .incident = OPEN("a", CPU_WAIT, SUSPECT("hog")),
	       .second_incident = OPEN("hog", CPU_WAIT, SUSPECT("a")));

	expect_contains(one_way,
			"behind hog\nhog          9.0 s    9.0 s  suspect; 100% behind a\n");
	expect_contains(mutual, "suspect; 100% behind a\na   ");
}

static void test_it_says_when_all_is_well_and_who_is_busiest(void **state)
{
	const char *both =
		WAITER("client", 428, 2000, BEHIND("web", 2000)) ",{'id':'busy','cpus':0.98}";
	ANSWER(calm, .latest = both, .no_selector = true);
	ANSWER(harmed, .latest = both, .incident = OPEN("client", CPU_WAIT, SUSPECT("busy")));
	ANSWER(suspect, .latest = WAITER("busy", 59000, 1, BEHIND("client", 1)),
	       .incident = OPEN("client", CPU_WAIT, SUSPECT("busy")));

	expect_contains(calm,
			"\nand 1 more, which --json lists; the busiest is busy, at 0.98 CPUs\n");
	expect_contains(calm, "\nAll is well: there is no incident,");
	assert_null(strstr(harmed, "no incident"));
	expect_contains(suspect, "\nA suspect here is slowing another container");
}

#define DISK(minor, bytes, ops) \
	"{'major':8,'minor':" #minor ",'write_bytes':" #bytes ",'read_ops':" #ops "}"
#define USER(id, disks) "{'id':'" id "','usage':{'io_devices':[" disks "]}}"
#define SYNCER(io_ms)                             \
	"{'id':'a','usage':{'io_wait_ns':" #io_ms \
	"e6,'io_devices':[" DISK(32, 1, 1) "," DISK(0, 1, 1) "]}}"

static void test_a_stall_on_a_disk_comes_with_who_has_the_traffic(void **state)
{
	struct why_case given = {
		SYNCER(0),
		SYNCER(30),
		.host_earlier = USER("", DISK(0, 5000, 500) "," DISK(16, 0, 0)),
		.host = USER("", DISK(0, 13000, 1300) "," DISK(16, 9e9, 9e9) "," DISK(32, 1, 1)),
		.all_earlier = USER("idle", DISK(0, 4000, 400)) "," USER("a", DISK(0, 1000, 100)),
		.all = USER("a", DISK(0, 1600, 160)) "," USER("idle", DISK(0, 4000, 400)) "," USER(
			"other",
			DISK(16, 9e9,
			     9e9)) "," USER("backup",
					    DISK(0, 6000,
						 600)) ","
						       "{'id':'inner','parent':'backup','usage':{'io_devices':[" DISK(
							       0, 6000, 600) "]}}",
	};
	CLEANUP(freep) char *text = answer(given), *json = NULL, *calm = NULL;

	expect_contains(
		text,
		"\nEach second on disk 8:0: backup 2.93KiB in 300 operations; outside containers\n"
		"700B in 70 operations; a 300B in 30 operations.\n");
	given.json = true;
	json = answer(given);
	expect_contains(json,
			"'disk_traffic':{'major':8,'minor':0,'users':[{'id':'backup',"
			"'bytes_per_second':3000,'ops_per_second':300},{'bytes_per_second':700,");
	given.latest = SYNCER(1);
	calm = answer(given);
	assert_null(strstr(calm, "disk_traffic"));
}

static void test_a_name_cannot_pass_for_a_cause(void **state)
{
	ANSWER(text, .latest = "{'id':'a'," RUNQUEUE(
			     1, 3,
			     "'jobs':[{'job':'its own tasks','delta_ns':1e6}],"
			     "'shares':[" BEHIND("load outside containers",
						 2) "," SHARE(UNKNOWN, 1) "]") "}");

	expect_contains(text, "%  behind load%20outside%20containers\n");
	expect_contains(text, "%  behind containers of its%20own%20tasks\n");
}

#define PRESSED(id, wait_ms, throttled_ms)                                         \
	"{'id':'" id "'," MINUTE ",'cpus':0.5,'runqueue_missing':'NOT_SUPPORTED'," \
	"'usage':{'cpu_wait_ns':" #wait_ms "e6,'cpu_throttled_ns':" #throttled_ms "e6}}"

static void test_pressure_and_throttling_stand_in_for_waiting(void **state)
{
	ANSWER(one, PRESSED("a", 50, 10), PRESSED("a", 250, 130), .reason = "no bpf");
	ANSWER(all, PRESSED("a", 0, 0) "," PRESSED("b", 0, 0),
	       PRESSED("a", 50, 0) "," PRESSED("b", 250, 9), .host = "{" MINUTE "}");

	expect_contains(
		one, "a, last 60 s: ran 30.0 s\n\n"
		     "Waiting for a CPU is not measured: no bpf.\n"
		     "CPU, over 0.5 s: some task waited or was throttled 40% of the time; its own\n"
		     "quota throttled it for 120 ms.\n");
	expect_contains(all, "\nb           30.0 s        -   50% CPU pressure, throttled\n"
			     "a           30.0 s        -   10% CPU pressure\n");
}

static void test_json(void **state)
{
	ANSWER(text, "{'id':'a'," STALLS(1, 2) "}",
	       "{'id':'a','counters':[{'event':'cycles'}]," STALLS(4, 2) "," RUNQUEUE(
		       1000, 1000, "'shares':[" BEHIND("b", 1000) "]") "}",
	       "{'id':'1','state':'OPEN','victim':'a'}", "{" MINUTE "}", .json = true);

	expect_text(
		"json", text,
		"{'time_ns':900000000000,'asked_window_ns':60000000000,'sample_ns':500000000,"
		"'host':{'window_ns':60000000000,'sample':{},'incidents':[]},"
		"'containers':[{'id':'a','runqueue':{'delta_ns':1000000000,"
		"'shares':[{'cause':'NEIGHBOUR','id':'b','delta_ns':1000000000}],'ran_ns':1000000000},"
		"'sample':{'window_ns':500000000,'memory_wait_ns':0,'io_wait_ns':3000000},"
		"'loss':0.125,"
		"'incidents':[{'id':'1','state':'OPEN','victim':'a'}]}]}");
}

/* The history seldom reads an idle container, while its pod's throttling goes on. */
static void test_no_throttling_is_taken_from_a_stale_total(void **state)
{
	const char *idle = "{'id':'a','cpus':0,'usage':{'cpu_throttled_above_ns':1}}";
	const char *later = "{'id':'a','cpus':0,'usage':{'cpu_throttled_above_ns':8}}";
	ANSWER(live, idle, later, .json = true);
	ANSWER(stored, idle, later, .json = true, .is_stored = true);

	expect_contains(live, "'sample':{'window_ns':500000000,'cpu_throttled_above_ns':7}");
	expect_contains(stored, "'sample':{'window_ns':500000000,'missing':'NOT_STORED'}");
}

#define IN_POD(name, cpus, ran_ms, waited_ms, shares)                           \
	"{'id':'" name "','name':'shop/db-0/" name "','cpus':" #cpus "," MINUTE \
	"," RUNQUEUE(ran_ms, waited_ms, "'shares':[" shares "]") "}"
#define SANDBOX IN_POD("POD", 0, 0, 0, "")
#define CALM(name) IN_POD(name, 0.5, 30000, 10, SHARE(IDLE_CPU, 10))
#define DELAYED IN_POD("db", 0.1, 6000, 9000, BEHIND("hog", 9000))

static void test_a_pod_is_explained_by_its_container_that_is_worst_off(void **state)
{
	ANSWER(two, .latest = SANDBOX "," CALM("exporter") "," DELAYED);
	ANSWER(many, .latest = CALM("a") "," CALM("b") "," CALM("c") "," CALM("d") "," DELAYED);
	ANSWER(calm, .latest = SANDBOX "," CALM("web"));
	ANSWER(idle, .latest = SANDBOX "," IN_POD("web", 0, 0, 0, ""));
	ANSWER(machine, .latest = IN_POD("a", 0, 0, 0, "") "," CALM("POD"));
	ANSWER(two_pods, .latest = DELAYED ",{'id':'x','name':'shop/db-01/db'}");

	expect_contains(two, "CONTAINER      RAN   WAITED  MAIN CAUSE\n"
			     "db           6.0 s    9.0 s  100% behind hog\n"
			     "exporter    30.0 s  10.0 ms  100% ");
	expect_contains(two, "\n\nshop/db-0/db, last 60 s: ran 6.0 s, waited 9.0 s for a CPU\n\n"
			     "   9.0 s 100%  behind hog\n");
	assert_null(strstr(two, "POD"));
	expect_contains(many, "\nand 2 more, which --json lists\n\nshop/db-0/db, last");
	assert_non_null(skip_prefix(calm, "shop/db-0/web, last 60 s: ran 30.0 s"));
	assert_non_null(skip_prefix(idle, "shop/db-0/web, last 60 s"));
	expect_contains(machine, "\nshop/db-0/POD, last 60 s: ran 30.0 s");
	assert_non_null(skip_prefix(two_pods, "The host, last"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_cause_has_its_words),
		cmocka_unit_test(test_small_shares_are_summed),
		cmocka_unit_test(test_many_shares_and_long_names_fit_the_screen),
		cmocka_unit_test(test_stalls_come_only_from_two_readings_of_one_cgroup),
		cmocka_unit_test(test_a_short_window_is_explained),
		cmocka_unit_test(test_only_an_open_incident_of_its_own_gives_a_norm),
		cmocka_unit_test(test_an_incident_that_does_not_fit_is_counted),
		cmocka_unit_test(test_the_ranking_goes_by_what_an_operator_would_mind),
		cmocka_unit_test(test_pressure_and_throttling_stand_in_for_waiting),
		cmocka_unit_test(test_a_stall_ranks_a_container_without_an_incident),
		cmocka_unit_test(test_a_victim_is_ranked_with_the_cause_of_its_incident),
		cmocka_unit_test(test_a_suspect_ranks_below_its_victim),
		cmocka_unit_test(test_a_name_cannot_pass_for_a_cause),
		cmocka_unit_test(test_it_says_when_all_is_well_and_who_is_busiest),
		cmocka_unit_test(test_a_stall_on_a_disk_comes_with_who_has_the_traffic),
		cmocka_unit_test(test_a_pod_is_explained_by_its_container_that_is_worst_off),
		cmocka_unit_test(test_json),
		cmocka_unit_test(test_no_throttling_is_taken_from_a_stale_total),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
