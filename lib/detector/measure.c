/* SPDX-License-Identifier: MIT */
/* Finds the counters of the measure, and tells which names mean the same events. */
#include "lib/detector/measure.h"

#include <math.h>

#include "lib/detector/thresholds.h"
#include "lib/util/alloc.h"

/* Stored norms and the fleet's have only names, so these are the spellings that libpfm4 equates. */
static const char *const aliases[][2] = {
	{ "cpu-cycles", "cycles" },
	{ "PERF_COUNT_HW_CPU_CYCLES", "cycles" },
	{ "PERF_COUNT_HW_INSTRUCTIONS", "instructions" },
	{ "PERF_COUNT_HW_REF_CPU_CYCLES", "ref-cycles" },
	{ "branch-instructions", "branches" },
	{ "PERF_COUNT_SW_CPU_CLOCK", "cpu-clock" },
	{ "PERF_COUNT_SW_TASK_CLOCK", "task-clock" },
	{ "PERF_COUNT_SW_PAGE_FAULTS", "page-faults" },
	{ "faults", "page-faults" },
	{ "cs", "context-switches" },
};

struct measure_word {
	const char *text;
	size_t length;
};

/* Takes an event or a modifier from *cursor, up to the next separator, in its usual spelling. */
static struct measure_word take_word(const char **cursor)
{
	const char *text = *cursor + (strncasecmp(*cursor, "perf::", 6) == 0 ? 6 : 0);
	size_t length = strcspn(text, ":./");

	*cursor = text + length;
	if (length > 2 && strncmp(*cursor - 2, "=1", 2) == 0)
		length -= 2;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (strncasecmp(text, aliases[i][0], length) == 0 && !aliases[i][0][length])
			return (struct measure_word){ aliases[i][1], strlen(aliases[i][1]) };
	return (struct measure_word){ text, length };
}

bool measure_names_equal(const char *a, const char *b)
{
	for (;; a++, b++) {
		struct measure_word x = take_word(&a), y = take_word(&b);

		if (x.length != y.length || strncasecmp(x.text, y.text, x.length) != 0 ||
		    (*a == '/') != (*b == '/'))
			return false;
		if (!*a || !*b)
			return *a == *b;
	}
}

void measure_init(struct measure *measure, const char *cost, const char *work)
{
	const char *cost_name = cost ?: "cycles", *cursor = cost_name;
	char *pair = xasprintf("%s/%s", cost_name, work ?: "instructions");

	*measure = (struct measure){
		.cost = cost ? xstrdup(cost) : NULL,
		.work = work ? xstrdup(work) : NULL,
		.label = xstrdup(measure_names_equal(pair, MEASURE_CPI) ? MEASURE_CPI : pair),
		.cost_per_cpu_ns = strcasestr(cost_name, "cycles") ? METRICS_CYCLES_PER_NS : NAN,
		.counted = cost && work ? TAKE_PTR(pair) : NULL,
	};
	if (strcasestr(take_word(&cursor).text, "-clock"))
		measure->cost_per_cpu_ns = 1;
	free(pair);
}

void measure_done(struct measure *measure)
{
	free(measure->cost);
	free(measure->work);
	free(measure->label);
	free(measure->counted);
}

const Cgperf__V1__Counter *measure_find_counter(const Cgperf__V1__Container *container,
						const char *event, Cgperf__V1__Counter__Role role)
{
	/* The spelling is nearly always the same, and that is much the faster test. */
	for (size_t i = 0; i < container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = container->counters[i];

		if (event ? counter->event && strcasecmp(counter->event, event) == 0 :
			    counter->has_role && counter->role == role)
			return counter;
	}
	for (size_t i = 0; event && i < container->n_counters; i++)
		if (measure_names_equal(container->counters[i]->event ?: "", event))
			return container->counters[i];
	return NULL;
}

bool measure_update(struct measure *measure, const Cgperf__V1__Snapshot *snapshot)
{
	const Cgperf__V1__Container *row = snapshot->host;
	const Cgperf__V1__Counter *cost, *work;
	char pair[512];
	bool was_known = measure->counted;

	/* All rows that have counters have the same ones. */
	for (size_t i = 0; i < snapshot->n_containers && !(row && row->n_counters); i++)
		row = snapshot->containers[i];
	cost = row ? measure_find_counter(row, measure->cost, MEASURE_ROLE(CYCLES)) : NULL;
	work = row ? measure_find_counter(row, measure->work, MEASURE_ROLE(INSTRUCTIONS)) : NULL;
	if (!cost || !work || !cost->event || !work->event)
		return false;

	snprintf(pair, sizeof(pair), "%s/%s", cost->event, work->event);
	if (was_known && measure_names_equal(pair, measure->counted))
		return false;
	free(TAKE(measure->counted, xstrdup(pair)));
	return was_known;
}
