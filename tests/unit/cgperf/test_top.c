/* SPDX-License-Identifier: MIT */
#include <locale.h>

#include "client/cgperf/common/text_layout.h"
#include "client/cgperf/recording/reader.h"
#include "client/cgperf/top/view.h"
#include "tests/unit/support.h"

/* Parts of a container, in JSON with single quotes. */
#define WINDOW "'window_ns':1000000000"
#define COUNTER(event, delta) "{'event':'" event "','delta':" #delta "}"
#define COUNTS(cycles, instructions) \
	"'counters':[" COUNTER("cycles", cycles) "," COUNTER("instructions", instructions) "]"
#define MEMORY(bytes) "'usage':{'memory_bytes':" #bytes "}"
#define OF_JOB(id, fields) "{'id':'" id "','job':'j'," WINDOW "," fields "}"

static void add_with(struct model *model, const char *fields, const char *containers)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	struct text line = textf("{'time_ns':9000000000,'monotonic_ns':1,%s,'containers':[%s]}\n",
				 fields, containers);
	struct cgperf_reply *reply;
	struct problem why = {};

	for (char *quote = line.text; (quote = strchr(quote, '\''));)
		*quote = '"';
	write_file("recording", line.text);
	expect(recording_open("recording", &why, &reader) == 0 &&
		       recording_next(reader, &why, &reply) == 1,
	       "%s", why.text);
	assert_ok(model_add(model, reply));
}

static void add(struct model *model, const char *containers)
{
	add_with(model, "'host':{" WINDOW "}", containers);
}

static const struct model_row *row_called(const struct model *model, const char *title)
{
	const struct model_row *row = model->rows;

	while (row && !streq(row->title, title))
		row = row->hh.next;
	expect(row, "no row is called %s", title);
	return row;
}

static struct text listing(struct view *view, const struct model *model)
{
	struct text titles = {};

	assert_ok(view_update(view, model));
	for (size_t i = 1; i < view->n_entries; i++)
		text_add(&titles,
			 textf("%s%s", view->entries[i].row->title, i == view->selected ? "*" : "")
				 .text);
	return titles;
}

static void test_a_group_shows_only_true_totals(void **state)
{
	static const struct {
		const char *what, *field, *want, *a, *b, *c;
	} cases[] = {
		{ "counts are summed first", "cpi", "1.80",
		  OF_JOB("a", "'cpi':9," COUNTS(900, 100)),
		  OF_JOB("b", "'cpi':1," COUNTS(900, 900)) },
		{ "the daemon's pair of events", "cpi", "2.00",
		  OF_JOB("a", "'cpi':3,'counters':[" COUNTER("cycles:k", 5) "," COUNTER(
				      "instructions:k",
				      5) "," COUNTER("CPU-CYCLES", 30) "," COUNTER("instructions",
										   10) "]"),
		  OF_JOB("b", "'cpi':1," COUNTS(10, 10)) },
		{ "an idle member", "cpi", "3.00", OF_JOB("a", "'cpi':3," COUNTS(3, 1)),
		  OF_JOB("b", "'cpi_missing':'IDLE'," COUNTS(0, 0)) },
		{ "only idle members", "cpi", "IDLE", OF_JOB("a", "'cpi_missing':'IDLE'") },
		{ "a member that was not counted", "cpi", "NO_ROOM",
		  OF_JOB("a", "'cpi':3," COUNTS(3, 1)), OF_JOB("b", "'cpi_missing':'NO_ROOM'") },
		{ "a member without the controller", "usage.memory_bytes", "NO_CONTROLLER",
		  OF_JOB("a", MEMORY(5)),
		  OF_JOB("b", "'usage':{'missing':{'memory':'NO_CONTROLLER'}}") },
		{ "a member without a limit", "usage.memory_limit_bytes", "none",
		  OF_JOB("a", "'usage':{'memory_limit_bytes':5}"),
		  OF_JOB("b", "'usage':{'missing':{'memory_limit_bytes':'UNLIMITED'}}") },
		{ "an exited member", "usage.memory_bytes", "5", OF_JOB("a", MEMORY(5)),
		  OF_JOB("b", "'exited':true,'usage':{'missing':{'memory':'REMOVED'}}") },
		{ "a member that lived for a moment", "cpus", "1.20", OF_JOB("a", "'cpus':1"),
		  "{'id':'b','job':'j','exited':true,'window_ns':100000000,'cpus':2}" },
		{ "a grandchild", "cpus", "3.00", OF_JOB("c", "'cpus':1,'parent':'b'"),
		  "{'id':'b','parent':'a','cpus':2}", OF_JOB("a", "'cpus':3") },
		{ "a grandchild whose parent is not listed", "cpus", "7.00",
		  OF_JOB("a", "'cpus':3,'cgroup':'/a'"),
		  OF_JOB("c", "'cpus':1,'parent':'b','cgroup':'/a/b/c'"),
		  OF_JOB("d", "'cpus':4,'parent':'ab','cgroup':'/ab/d'") },
		{ "parents in a circle", "cpus", "1.00", OF_JOB("a", "'cpus':1,'parent':'b'"),
		  "{'id':'b','parent':'c'}", "{'id':'c','parent':'b'}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct column *column = column_of_field(cases[i].field);
		CLEANUP(model_done) struct model model = {};
		struct short_text buffer;

		add(&model, textf("%s,%s,%s", cases[i].a, cases[i].b ?: "{'id':'y'}",
				  cases[i].c ?: "{'id':'z'}")
				    .text);
		struct column_cell cell = model_cell(&model, row_called(&model, "j"), column);
		expect_text(cases[i].what,
			    cell.missing ?: column_format(cell, column->form, &buffer),
			    cases[i].want);
	}
}

static void test_a_tenant_cannot_join_another_pod(void **state)
{
	CLEANUP(model_done) struct model model = {};

	add(&model, "{'id':'a','labels':{'pod_uid':'1'}},"
		    "{'id':'b','labels':{'pod_uid':'1','namespace':'shop','pod':'web'}},"
		    "{'id':'inside','parent':'a','labels':{'pod_uid':'1'}},"
		    "{'id':'tenant','labels':{'pod_uid':'2'}},"
		    "{'id':'posing','parent':'tenant','labels':{'pod_uid':'1'}}");
	expect_int("members", row_called(&model, "shop/web")->n_members, 3);
	expect_int("pods", model.counts[MODEL_BY_POD], 3);
}

static void test_an_exited_container_stays_a_while_and_counts_once(void **state)
{
	CLEANUP(model_done) struct model model = {};
	CLEANUP(view_done) struct view view = { .sort = "cpus" };
	const char *successor = OF_JOB("a", "'cgroup_id':2,'name':'new','cpus':1");

	add(&model,
	    textf("%s,%s", OF_JOB("a", "'cgroup_id':1,'exited':true,'cpus':2"), successor).text);
	for (size_t i = 0; i < MODEL_EXIT_SNAPSHOTS; i++) {
		expect_text("rows", listing(&view, &model).text, "a new");
		expect_int("CPUs", model_past(&model, row_called(&model, "j"), MODEL_CPUS, 0),
			   i == 0 ? 3 : 1);
		add(&model, successor);
	}
	expect_text("rows", listing(&view, &model).text, "new");

	add(&model, "");
	expect_int("rows, with the host's", HASH_COUNT(model.rows), 1);
}

static void test_a_group_keeps_the_totals_of_members_that_linger(void **state)
{
	CLEANUP(model_done) struct model model = {};
	const char *live = OF_JOB("a", "'usage':{'memory_oom_kills':0,'tasks':1}");
	const char *dead = "'job':'j','exited':true,'usage':{'memory_oom_kills':2,'tasks':4}";

	add(&model,
	    textf("%s,{'id':'b','cgroup':'/b',%s},{'id':'c','cgroup':'/b/c','parent':'b',%s}", live,
		  dead, dead)
		    .text);
	for (size_t i = 0; i < MODEL_EXIT_SNAPSHOTS; i++) {
		const struct model_row *job = row_called(&model, "j");

		expect_int(
			"kills",
			model_cell(&model, job, column_of_field("usage.memory_oom_kills")).number,
			2);
		expect_int("tasks", model_cell(&model, job, column_of_field("usage.tasks")).number,
			   1);
		add(&model, live);
	}
}

static void test_an_exit_that_is_repeated_is_news_once(void **state)
{
	CLEANUP(model_done) struct model model = {};

	for (size_t i = 0; i < 3 * MODEL_EXIT_SNAPSHOTS; i++) {
		add(&model, OF_JOB("a", "'cpus':1") "," OF_JOB("b", "'exited':true,'cpus':2"));
		expect_int("CPUs", model_past(&model, row_called(&model, "j"), MODEL_CPUS, 0),
			   i == 0 ? 3 : 1);
		expect_int("exited", model.n_exited, i < MODEL_EXIT_SNAPSHOTS);
	}
	add(&model, "");
	assert_null(model.exits);
}

static void test_history_has_only_what_was_measured_then(void **state)
{
	CLEANUP(model_done) struct model model = {};
	struct text history = {};

	for (size_t i = 0; i < 2 * MODEL_HISTORY; i++)
		add(&model, OF_JOB("a", "'cpi':1"));
	add_with(&model, "'host':{'since_ns':1000000000,'window_ns':8000000000}",
		 OF_JOB("a", "'cpi':2"));
	add(&model, OF_JOB("a", "'cpi':3"));
	add_with(&model, "'dropped':2,'host':{" WINDOW "}", OF_JOB("a", "'cpi':4"));
	add(&model, "{'id':'a','cpi':5,'window_ns':60000000000}");
	add(&model, OF_JOB("a", "'cpi':6") ",{'id':'young','cpi':7}");

	for (size_t age = 0; age < 8; age++)
		text_add(&history,
			 textf("%g", model_past(&model, row_called(&model, "a"), MODEL_CPI, age))
				 .text);
	expect_text("newest first", history.text, "6 nan 4 nan nan 3 nan 1");
	assert_true(isnan(model_past(&model, row_called(&model, "young"), MODEL_CPI, 1)));
}

static void test_the_selection_survives_groups_and_departures(void **state)
{
	CLEANUP(model_done) struct model model = {};
	CLEANUP(view_done) struct view view = {};

	add(&model, "{'id':'a','job':'x'},{'id':'b','job':'x'},{'id':'c'}");
	expect_text("at first", listing(&view, &model).text, "a b c");
	assert_ok(view_move(&view, 1));
	view.grouping = MODEL_BY_JOB;
	expect_text("grouped", listing(&view, &model).text, "c x*");
	view.grouping = MODEL_BY_CONTAINER;
	expect_text("ungrouped", listing(&view, &model).text, "a* b c");
	add(&model, "{'id':'b'},{'id':'c'}");
	expect_text("after it left", listing(&view, &model).text, "b* c");
}

static struct text ranks_of(const struct model *model)
{
	struct column columns[GRID_MAX_COLUMNS];
	size_t n = column_list(model->snapshot, columns, GRID_MAX_COLUMNS);
	struct text ranks = {};

	for (size_t i = 0; i < n; i++)
		text_add(&ranks, textf("%s:%u", columns[i].title, columns[i].priority).text);
	return ranks;
}

static void test_columns_rank_by_what_they_hold(void **state)
{
	CLEANUP(model_done) struct model model = {};

	add(&model, "{'id':'a','name':'b','cpi_missing':'IDLE','cache_mpki_missing':'IDLE',"
		    "'usage':{'memory_oom_kills':1,'cpu_throttled_ns':0}}");
	expect_text("ranks", ranks_of(&model).text,
		    "CONTAINER:0 ID:6 CPI:1 MPKI:100 OOM:2 THROTTLED:9");
}

static void test_columns_rank_by_what_tells_containers_apart(void **state)
{
	CLEANUP(model_done) struct model model = {};
	const char *host = "'host':{'cpus':1," MEMORY(5) "}";

	add_with(&model, host, "");
	expect_text("the host alone", ranks_of(&model).text, "CONTAINER:0 CPUS:1 MEM:2");
	add_with(&model, host, "{'runtime':'x'},{'runtime':'x','cpus':1}");
	expect_text("alike", ranks_of(&model).text, "CONTAINER:0 RUNTIME:6 CPUS:1 MEM:100");
	add_with(&model, host, "{'runtime':'x'},{'runtime':'y'}");
	expect_text("unlike", ranks_of(&model).text, "CONTAINER:0 RUNTIME:3 CPUS:100 MEM:100");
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
		expect_text(
			"duration",
			column_format((struct column_cell){ cases[i].ns }, FORM_DURATION, &buffer),
			cases[i].text);
}

static void test_a_sheet_breaks_lines_by_width(void **state)
{
	CLEANUP(text_layout_done) struct text_layout layout = { 9, 2 };
	struct text lines = {};

	if (!setlocale(LC_CTYPE, "C.UTF-8"))
		skip();
	text_layout_paragraph(&layout, "-", "one two 日本語日本");
	text_layout_item(&layout, "a b");
	assert_ok(layout.error);
	for (size_t i = 0; i < layout.lines.n; i++)
		text_add(&lines, textf("[%s]", layout.lines.items[i]).text);
	expect_text("lines", lines.text, "[- one two] [  日本語] [  日本] [  a b]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_a_group_shows_only_true_totals),
		scratch_test(test_a_tenant_cannot_join_another_pod),
		scratch_test(test_an_exited_container_stays_a_while_and_counts_once),
		scratch_test(test_a_group_keeps_the_totals_of_members_that_linger),
		scratch_test(test_an_exit_that_is_repeated_is_news_once),
		scratch_test(test_history_has_only_what_was_measured_then),
		scratch_test(test_the_selection_survives_groups_and_departures),
		scratch_test(test_columns_rank_by_what_they_hold),
		scratch_test(test_columns_rank_by_what_tells_containers_apart),
		cmocka_unit_test(test_a_duration_has_three_true_digits),
		cmocka_unit_test(test_a_sheet_breaks_lines_by_width),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
