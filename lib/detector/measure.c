/* SPDX-License-Identifier: MIT */
/* Finds the counters of the measure, and tells which names mean the same events. */
#include "lib/detector/measure.h"

#include <math.h>

#include "lib/detector/thresholds.h"
#include "lib/util/alloc.h"
#include "lib/util/event_name.h"

bool measure_names_equal(const char *a, const char *b)
{
	for (;; a++, b++) {
		struct event_name x = event_name_take(&a), y = event_name_take(&b);

		if (!streq(x.text, y.text) || (*a == '/') != (*b == '/'))
			return false;
		if (!*a || !*b)
			return *a == *b;
	}
}

void measure_init(struct measure *measure, const char *cost, const char *work)
{
	const char *cost_name = cost ?: "cycles", *cursor = cost_name;
	struct event_name event = event_name_take(&cursor);
	char *pair = xasprintf("%s/%s", cost_name, work ?: "instructions");

	*measure = (struct measure){
		.cost = cost ? xstrdup(cost) : NULL,
		.work = work ? xstrdup(work) : NULL,
		.label = xstrdup(measure_names_equal(pair, MEASURE_CPI) ? MEASURE_CPI : pair),
		.cost_per_cpu_ns = strcasestr(cost_name, "cycles") ? METRICS_CYCLES_PER_NS : NAN,
		.counted = cost && work ? TAKE_PTR(pair) : NULL,
	};
	if (streq(event.text, "cpu_clock") || streq(event.text, "task_clock"))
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
	cost = row ? measure_find_counter(row, measure->cost, ROLE(CYCLES)) : NULL;
	work = row ? measure_find_counter(row, measure->work, ROLE(INSTRUCTIONS)) : NULL;
	if (!cost || !work || !cost->event || !work->event)
		return false;

	snprintf(pair, sizeof(pair), "%s/%s", cost->event, work->event);
	if (was_known && measure_names_equal(pair, measure->counted))
		return false;
	free(TAKE(measure->counted, xstrdup(pair)));
	return was_known;
}
