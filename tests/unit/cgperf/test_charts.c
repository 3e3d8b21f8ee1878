/* SPDX-License-Identifier: MIT */
/* Tests what is plotted for each harm, with and without a norm. */
#include <math.h>

#include "client/cgperf/analysis/charts.h"
#include "proto/json_parse.h"
#include "tests/unit/support.h"

#define SUSPECT "'suspects':[{'id':'b','score':1}]"

/* The JSON has single quotes. */
static void *parse(struct arena *arena, const ProtobufCMessageDescriptor *type, struct text json)
{
	ProtobufCMessage *message;
	struct problem why = {};

	for (char *quote = json.text; (quote = strchr(quote, '\''));)
		*quote = '"';
	expect(json_to_message(json.text, type, arena, &why, &message) == 0, "%s", why.text);
	return message;
}

/* Each total grows at a steady rate of its own. */
static struct text snapshot_at(int second, bool has_runqueue)
{
	return textf(
		"{'time_ns':%1$de9,'monotonic_ns':%1$de9,'containers':["
		"{'id':'a','%2$s':{'total_ns':%3$de8},"
		"'counters':[{'role':'CYCLES','total':%3$d},{'role':'INSTRUCTIONS','total':%1$d}],"
		"'usage':{'cpu_wait_ns':%1$de8,'io_wait_ns':%4$de8,'memory_wait_ns':%5$de8}},"
		"{'id':'b','usage':{'cpu_ns':%4$de9,'io_read_bytes':%1$de9,"
		"'io_write_bytes':%4$de9,'memory_bytes':4096}}]}",
		second, has_runqueue ? "runqueue" : "other", 15 * second, 2 * second, 3 * second);
}

static void test_each_harm_is_plotted_beside_the_load_that_may_cause_it(void **state)
{
	static const struct {
		const char *incident;
		bool has_runqueue;
		double harm, load; /* the second is NAN if no suspect is plotted */
		const char *label;
	} cases[] = {
		{ "'harm':'CPU_WAIT','evidence':{'wait_ns':1}," SUSPECT, true, 1.5, 2,
		  "the number of its tasks that waited for a CPU<" },
		{ "'harm':'CPU_WAIT','evidence':{'norm':0.01}," SUSPECT, true, 0.1, 2,
		  "time spent waiting for a CPU<" },
		{ "'harm':'CPU_WAIT'," SUSPECT, false, 0.1, 2, "CPUs used by the suspect b" },
		{ "'harm':'CPU_WAIT','suspects':[{'id':'b','job':'j','whole_job':true}]", true, 1.5,
		  NAN, "CPUs used by the whole host" },
		{ "'harm':'IO_WAIT'," SUSPECT, true, 0.2, 3, "stalled on a disk<" },
		{ "'harm':'MEMORY_WAIT'," SUSPECT, true, 0.3, 4096,
		  "MiB of memory used by the suspect b" },
		{ "'harm':'EFFICIENCY'," SUSPECT, true, 15, 2, "slowdown, as cost<" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(charts_done) struct charts charts = { tmpfile() };
		CLEANUP(freep) char *svg = NULL;
		const struct chart_series *series;
		size_t size;
		FILE *out = open_memstream(&svg, &size);

		for (int second = 1; second <= 5; second++)
			charts_add_snapshot(&charts,
					    parse(&charts.arena, &cgperf__v1__snapshot__descriptor,
						  snapshot_at(second, cases[i].has_runqueue)));
		charts_add_incident(
			&charts,
			parse(&charts.arena, &cgperf__v1__incident__descriptor,
			      textf("{'id':'1','state':'OPEN','since_ns':3e9,'victim':'a',%s}",
				    cases[i].incident)));
		assert_ok(charts_finish(&charts));
		charts_draw_svg(&charts, "title", out);
		assert_ok(fclose(out));

		series = charts.items[0].series;
		expect_text(cases[i].incident,
			    textf("%.6g %.6g", chart_series_value(&series[0], CHART_COLUMNS / 2),
				  series[1].suspect ?
					  chart_series_value(&series[1], CHART_COLUMNS / 2) :
					  NAN)
				    .text,
			    textf("%.6g %.6g", cases[i].harm, cases[i].load).text);
		expect_contains(svg, cases[i].label);
		assert_null(strstr(svg, "nan"));
		assert_int_equal(!strstr(svg, "class=\"norm\""),
				 !strstr(cases[i].incident, "norm"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_harm_is_plotted_beside_the_load_that_may_cause_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
