/* SPDX-License-Identifier: MIT */
/* Tests top's model and view, the columns, and the layout of text. */
#include <locale.h>

#include "client/cgperf/common/text_layout.h"
#include "client/cgperf/recording/reader.h"
#include "client/cgperf/top/view.h"
#include "tests/unit/support.h"

/* Parts of a container, in JSON with single quotes. */
#define WINDOW "'window_ns':1000000000"
#define COUNTER(event, delta) "{'event':'" event "','delta':" #delta "}"
#define TWO(a, m, b, n) "'counters':[" COUNTER(a, m) "," COUNTER(b, n) "]"
#define THREE(a, m, b, n, c, o) "'counters':[" COUNTER(a, m) "," COUNTER(b, n) "," COUNTER(c, o) "]"
#define COUNTS(cycles, instructions) TWO("cycles", cycles, "instructions", instructions)
#define MEMORY(bytes) "'usage':{'memory_bytes':" #bytes "}"
#define WAITED(ns) "'runqueue':{'delta_ns':" #ns "}"
#define OF_JOB(id, fields) "{'id':'" id "','job':'j'," WINDOW "," fields "}"

static void add_with(struct model *model, const char *fields, const char *containers)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	struct text line = textf("{'time_ns':9000000000,'monotonic_ns':1,%s,'containers':[%s]}\n",
				 fields, containers);
	Cgperf__V1__Snapshot *snapshot;
	uint8_t bytes[sizeof(line)];
	struct problem why = {};

	for (char *quote = line.text; (quote = strchr(quote, '\''));)
		*quote = '"';
	write_file("recording", line.text);
	expect(recording_open("recording", &why, &reader) == 0 &&
		       recording_next_snapshot(reader, &why, &snapshot) == 1,
	       "%s", why.text);
	model_add(model,
		  cgperf__v1__snapshot__unpack(NULL, cgperf__v1__snapshot__pack(snapshot, bytes),
					       bytes),
		  0);
}

static void add(struct model *model, const char *containers)
{
	add_with(model, "'host':{" WINDOW "}", containers);
}

static const struct model_row *row_called(const struct model *model, const char *title)
{
	const struct model_row *row = model_next_row(model, NULL);

	while (row && !streq(row->title, title))
		row = model_next_row(model, row);
	expect(row, "no row is called %s", title);
	return row;
}

static struct text listing(struct view *view, const struct model *model)
{
	struct text titles = {};

	view_update(view, model);
	for (size_t i = 1; i < view->n_entries; i++)
		text_add(&titles,
			 textf("%s%s", view->entries[i].row->title, i == view->selected ? "*" : "")
				 .text);
	return titles;
}

/* Returns the column with a title,that the latest snapshot has. */
static struct column column_called(const struct model *model, const char *title)
{
	struct column columns[COLUMN_MAX];
	size_t n = column_list(model_summary(model)->snapshot, columns, COLUMN_MAX);

	while (n > 0 && !streq(columns[n - 1].title, title))
		n--;
	expect(n > 0, "no column is called %s", title);
	return columns[n - 1];
}

static struct text job_shows(const struct model *model, const char *title)
{
	struct column column = column_called(model, title);
	struct column_cell cell = model_cell(model, row_called(model, "j"), &column);
	struct short_text buffer;

	if (cell.missing)
		return textf("%s", protobuf_c_enum_descriptor_get_value(
					   &cgperf__v1__missing__descriptor, cell.missing)
					   ->name);
	return textf("%s", column_format(cell, &column, &buffer));
}

static void test_a_group_shows_only_true_totals(void **state)
{
	static const struct {
		const char *what, *title, *want, *a, *b, *c;
	} cases[] = {
		{ "counts are summed first", "CPI", "1.80",
		  OF_JOB("a", "'cpi':9," COUNTS(900, 100)),
		  OF_JOB("b", "'cpi':1," COUNTS(900, 900)) },
		{ "the daemon's pair of events", "CPI", "2.50",
		  OF_JOB("a", "'cpi':3," THREE("instructions:k", 5, "CPU-CYCLES", 90,
					       "instructions", 30)),
		  OF_JOB("b", "'cpi':1," THREE("instructions:k", 500, "CPU-CYCLES", 10,
					       "instructions", 10)) },
		{ "user mode only", "CPI", "1.80",
		  OF_JOB("a", "'cpi':9," TWO("cycles:u", 900, "instructions:u", 100)),
		  OF_JOB("b", "'cpi':1," TWO("cycles:u", 900, "instructions:u", 900)) },
		{ "misses in capitals", "MISS%", "20.0",
		  OF_JOB("a", "'cache_miss_ratio':0.5," TWO("CACHE-MISSES", 50, "cache-references",
							    100)),
		  OF_JOB("b", "'cache_miss_ratio':0.1," TWO("CACHE-MISSES", 30, "cache-references",
							    300)) },
		{ "references without a role", "MISS%", "20.0",
		  OF_JOB("a",
			 "'cache_miss_ratio':0.5,'counters':[{'event':'cache-misses:u','role':'CACHE_MISSES'}," COUNTER(
				 "cache-misses", 50) "," COUNTER("cache-references", 100) "]"),
		  OF_JOB("b",
			 "'cache_miss_ratio':0.1,'counters':[{'event':'cache-misses:u','role':'CACHE_MISSES'}," COUNTER(
				 "cache-misses", 30) "," COUNTER("cache-references", 300) "]") },
		{ "a member without misses", "MPKI", "2.00",
		  OF_JOB("a", "'cache_mpki':8," TWO("CACHE-MISSES", 8, "instructions", 1000)),
		  OF_JOB("b", "'cache_mpki':0," TWO("CACHE-MISSES", 0, "instructions", 3000)) },
		{ "misses for other instructions than those of CPI", "MPKI", "5.00",
		  OF_JOB("a", "'cache_mpki':8," THREE("instructions:u", 1, "cache-misses", 8,
						      "instructions", 1000)),
		  OF_JOB("b", "'cache_mpki':2," THREE("instructions:u", 9, "cache-misses", 2,
						      "instructions", 1000)) },
		{ "waiting is summed", "WAIT", "1.75", OF_JOB("a", WAITED(250000000)),
		  OF_JOB("b", WAITED(1500000000)) },
		{ "a member whose waiting is not measured", "WAIT", "NO_ROOM",
		  OF_JOB("a", WAITED(1)), OF_JOB("b", "'runqueue_missing':'NO_ROOM'") },
		{ "an idle member", "CPI", "3.00", OF_JOB("a", "'cpi':3," COUNTS(3, 1)),
		  OF_JOB("b", "'cpi_missing':'IDLE'," COUNTS(0, 0)) },
		{ "only idle members", "CPI", "IDLE", OF_JOB("a", "'cpi_missing':'IDLE'") },
		{ "a member that was not counted", "CPI", "NO_ROOM",
		  OF_JOB("a", "'cpi':3," COUNTS(3, 1)), OF_JOB("b", "'cpi_missing':'NO_ROOM'") },
		{ "a member without the controller", "MEM", "NO_CONTROLLER", OF_JOB("a", MEMORY(5)),
		  OF_JOB("b", "'usage':{'missing':{'memory':'NO_CONTROLLER'}}") },
		{ "a member without a limit", "LIMIT", "none",
		  OF_JOB("a", "'usage':{'memory_limit_bytes':5}"),
		  OF_JOB("b", "'usage':{'missing':{'memory_limit_bytes':'UNLIMITED'}}") },
		{ "an exited member", "MEM", "5", OF_JOB("a", MEMORY(5)),
		  OF_JOB("b", "'exited':true,'usage':{'missing':{'memory':'REMOVED'}}") },
		{ "a member that lived for a moment", "CPUS", "1.20", OF_JOB("a", "'cpus':1"),
		  "{'id':'b','job':'j','exited':true,'window_ns':100000000,'cpus':2}" },
		{ "a grandchild", "CPUS", "3.00", OF_JOB("c", "'cpus':1,'parent':'b'"),
		  "{'id':'b','parent':'a','cpus':2}", OF_JOB("a", "'cpus':3") },
		{ "a grandchild whose parent is not listed", "CPUS", "7.00",
		  OF_JOB("a", "'cpus':3,'cgroup':'/a'"),
		  OF_JOB("c", "'cpus':1,'parent':'b','cgroup':'/a/b/c'"),
		  OF_JOB("d", "'cpus':4,'parent':'ab','cgroup':'/ab/d'") },
		{ "parents in a circle", "CPUS", "1.00", OF_JOB("a", "'cpus':1,'parent':'b'"),
		  "{'id':'b','parent':'c'}", "{'id':'c','parent':'b'}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(model_freep) struct model *model = model_new();

		add(model, textf("%s,%s,%s", cases[i].a, cases[i].b ?: "{'id':'y'}",
				 cases[i].c ?: "{'id':'z'}")
				   .text);
		expect_text(cases[i].what, job_shows(model, cases[i].title).text, cases[i].want);
	}
}

static void test_a_group_joins_the_shares_of_its_members(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();
	CLEANUP(shares_done) struct shares shares = {};

	add(model,
	    "{'id':'a','job':'j','runqueue':{'shares':[{'cause':'OWN_LOAD','delta_ns':5},"
	    "{'cause':'NEIGHBOUR','id':'x','delta_ns':4}]}},"
	    "{'id':'b','job':'j','runqueue':{'shares':[{'cause':'NEIGHBOUR','id':'x','delta_ns':3},"
	    "{'cause':'NEIGHBOUR','id':'y','delta_ns':1}]}},"
	    "{'id':'c','job':'j','parent':'b','runqueue':{'shares':["
	    "{'cause':'NEIGHBOUR','id':'x','delta_ns':2}]}}");
	shares = model_shares(model, row_called(model, "j"));
	assert_int_equal(shares.n, 3);
	assert_int_equal(shares.sum_ns, 13);
	expect_json("largest", &shares.items[0].base,
		    "{'cause':'NEIGHBOUR','id':'x','delta_ns':7}");
	expect_json("smallest", &shares.items[2].base,
		    "{'cause':'NEIGHBOUR','id':'y','delta_ns':1}");
}

static void test_a_tenant_cannot_join_another_pod(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();

	add(model, "{'id':'a','labels':{'pod_uid':'1'}},"
		   "{'id':'b','labels':{'pod_uid':'1','namespace':'shop','pod':'web'}},"
		   "{'id':'inside','parent':'a','labels':{'pod_uid':'1'}},"
		   "{'id':'tenant','labels':{'pod_uid':'2'}},"
		   "{'id':'/tenant/posing','parent':'tenant','labels':{'pod_uid':'1'}}");
	expect_int("members", row_called(model, "shop/web")->n_members, 3);
	expect_int("pods", model_summary(model)->n_live[MODEL_BY_POD], 3);
}

static void test_an_exited_container_stays_a_while_and_counts_once(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();
	CLEANUP(view_done) struct view view = { .settings.sort = "cpus" };
	const char *successor = OF_JOB("a", "'cgroup_id':2,'name':'new','cpus':1");

	add(model,
	    textf("%s,%s", OF_JOB("a", "'cgroup_id':1,'exited':true,'cpus':2"), successor).text);
	for (size_t i = 0; i < MODEL_EXIT_SNAPSHOTS; i++) {
		expect_text("rows", listing(&view, model).text, "a new");
		expect_int("CPUs", model_past(model, row_called(model, "j"), COLUMN_CPUS, 0),
			   i == 0 ? 3 : 1);
		add(model, successor);
	}
	expect_text("rows", listing(&view, model).text, "new");

	add(model, "");
	expect_int("rows, with the host's", model_summary(model)->n_rows, 1);
}

static void test_a_group_keeps_the_totals_of_members_that_linger(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();
	const char *live = OF_JOB("a", "'usage':{'memory_oom_kills':0,'tasks':1}");
	const char *dead = "'job':'j','exited':true,'usage':{'memory_oom_kills':2,'tasks':4}";

	add(model,
	    textf("%s,{'id':'b','cgroup':'/b',%s},{'id':'c','cgroup':'/b/c','parent':'b',%s}", live,
		  dead, dead)
		    .text);
	for (size_t i = 0; i < MODEL_EXIT_SNAPSHOTS; i++) {
		expect_text("kills", job_shows(model, "OOM").text, "2");
		expect_text("tasks", job_shows(model, "TASKS").text, "1");
		add(model, live);
	}
}

static void test_an_exit_that_is_repeated_is_news_once(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();

	for (size_t i = 0; i < 3 * MODEL_EXIT_SNAPSHOTS; i++) {
		add(model, OF_JOB("a", "'cpus':1") "," OF_JOB("b", "'exited':true,'cpus':2"));
		expect_int("CPUs", model_past(model, row_called(model, "j"), COLUMN_CPUS, 0),
			   i == 0 ? 3 : 1);
		expect_int("exited", model_summary(model)->n_exited, i < MODEL_EXIT_SNAPSHOTS);
	}
	/* An exit is forgotten once it is no longer listed. */
	add(model, "");
	add(model, OF_JOB("b", "'exited':true"));
	expect_int("exited anew", model_summary(model)->n_exited, 1);
}

static void test_history_has_only_what_was_measured_then(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();
	struct text history = {};

	for (size_t i = 0; i < 2 * MODEL_HISTORY; i++)
		add(model, OF_JOB("a", "'cpi':1"));
	add_with(model, "'host':{'since_ns':1000000000,'window_ns':8000000000}",
		 OF_JOB("a", "'cpi':2"));
	add(model, OF_JOB("a", "'cpi':3"));
	add_with(model, "'dropped':2,'host':{" WINDOW "}", OF_JOB("a", "'cpi':4"));
	add(model, "{'id':'a','cpi':5,'window_ns':60000000000}");
	add(model, OF_JOB("a", "'cpi':6") ",{'id':'young','cpi':7}");

	for (size_t age = 0; age < 8; age++)
		text_add(&history,
			 textf("%g", model_past(model, row_called(model, "a"), COLUMN_CPI, age))
				 .text);
	expect_text("newest first", history.text, "6 nan 4 nan nan 3 nan 1");
	assert_true(isnan(model_past(model, row_called(model, "young"), COLUMN_CPI, 1)));
}

static void test_the_selection_survives_groups_and_departures(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();
	CLEANUP(view_done) struct view view = {};

	add(model, "{'id':'a','job':'x'},{'id':'b','job':'x'},{'id':'c'}");
	expect_text("at first", listing(&view, model).text, "a b c");
	view_move(&view, 1);
	view.settings.grouping = MODEL_BY_JOB;
	expect_text("grouped", listing(&view, model).text, "c x*");
	view.settings.grouping = MODEL_BY_CONTAINER;
	expect_text("ungrouped", listing(&view, model).text, "a* b c");
	add(model, "{'id':'b'},{'id':'c'}");
	expect_text("after it left", listing(&view, model).text, "b* c");
}

static struct text ranks_of(const struct model *model)
{
	struct column columns[COLUMN_MAX];
	size_t n = column_list(model_summary(model)->snapshot, columns, COLUMN_MAX);
	struct text ranks = {};

	for (size_t i = 0; i < n; i++)
		text_add(&ranks, textf("%s:%u", columns[i].title, columns[i].priority).text);
	return ranks;
}

static void test_columns_rank_by_what_they_hold(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();

	add(model, "{'id':'a','name':'b','cpi_missing':'IDLE','cache_mpki_missing':'IDLE',"
		   "'usage':{'memory_oom_kills':1,'cpu_throttled_ns':0}}");
	expect_text("ranks", ranks_of(model).text,
		    "CONTAINER:0 ID:6 CPI:1 MPKI:100 OOM:2 THROTTLED:9");
}

static void test_columns_rank_by_what_tells_containers_apart(void **state)
{
	CLEANUP(model_freep) struct model *model = model_new();
	const char *host = "'host':{'cpus':1," MEMORY(5) "}";

	add_with(model, host, "");
	expect_text("the host alone", ranks_of(model).text, "CONTAINER:0 CPUS:1 MEM:2");
	add_with(model, host, "{'runtime':'x'},{'runtime':'x','cpus':1}");
	expect_text("alike", ranks_of(model).text, "CONTAINER:0 RUNTIME:6 CPUS:1 MEM:100");
	add_with(model, host, "{'runtime':'x'},{'runtime':'y'}");
	expect_text("unlike", ranks_of(model).text, "CONTAINER:0 RUNTIME:3 CPUS:100 MEM:100");
}

static void test_a_duration_has_three_true_digits(void **state)
{
	static const struct {
		double ns;
		const char *text;
	} cases[] = {
		{ 999.4e6, "999ms" },  { 999.5e6, "1s" },	 { 12345e9, "3.43h" },
		{ 0x1p64, "213504d" }, { 123456789e9, "1429d" },
	};
	struct short_text buffer;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_text("duration",
			    column_format((struct column_cell){ cases[i].ns },
					  &(struct column){ .kind = COLUMN_DURATION }, &buffer),
			    cases[i].text);
}

static void test_a_layout_breaks_lines_by_width(void **state)
{
	CLEANUP(text_layout_done) struct text_layout layout = { 9, 2 };
	struct text lines = {};

	if (!setlocale(LC_CTYPE, "C.UTF-8"))
		skip();
	text_layout_paragraph(&layout, "-", "one two 日本語日本");
	text_layout_item(&layout, "a b");
	for (size_t i = 0; i < layout.lines.n; i++)
		text_add(&lines, textf("[%s]", layout.lines.items[i]).text);
	expect_text("lines", lines.text, "[- one two] [  日本語] [  日本] [  a b]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_a_group_shows_only_true_totals),
		scratch_test(test_a_group_joins_the_shares_of_its_members),
		scratch_test(test_a_tenant_cannot_join_another_pod),
		scratch_test(test_an_exited_container_stays_a_while_and_counts_once),
		scratch_test(test_a_group_keeps_the_totals_of_members_that_linger),
		scratch_test(test_an_exit_that_is_repeated_is_news_once),
		scratch_test(test_history_has_only_what_was_measured_then),
		scratch_test(test_the_selection_survives_groups_and_departures),
		scratch_test(test_columns_rank_by_what_they_hold),
		scratch_test(test_columns_rank_by_what_tells_containers_apart),
		cmocka_unit_test(test_a_duration_has_three_true_digits),
		cmocka_unit_test(test_a_layout_breaks_lines_by_width),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
