/* SPDX-License-Identifier: MIT */
#include "client/cgperf/analysis/charts.h"

#include <math.h>

#include "client/cgperf/common/tempfile.h"
#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"

/* The least that is shown around an incident, in the recording's mean interval. */
#define LEAD_WINDOWS 60
#define TAIL_WINDOWS 20

#define MAX_TRACKS (CHART_MAX_SUSPECTS + 2)

int charts_new(const char *cost, const char *work, struct charts **ret)
{
	CLEANUP(charts_freep) struct charts *charts = calloc(1, sizeof(*charts));
	CLEANUP(closep) int fd = -1;
	int r = charts ? tempfile_open(&fd) : -ENOMEM;

	if (r < 0)
		return r;
	charts->samples = fdopen(fd, "w+");
	if (!charts->samples)
		return last_error();
	TAKE_FD(fd);

	charts->cost = cost;
	charts->work = work;
	charts->first_ns = UINT64_MAX;
	*ret = TAKE_PTR(charts);
	return 0;
}

void charts_free(struct charts *charts)
{
	if (!charts)
		return;
	for (struct chart *chart = charts->items; chart < charts->items + charts->n; chart++) {
		for (size_t i = 0; i < chart->n_suspects; i++) {
			free(chart->suspects[i].id);
			free(chart->suspects[i].name);
		}
		incident_message_free(chart->incident);
		free(chart->series);
	}
	fclosep(&charts->samples);
	free(charts);
}

int charts_add_snapshot(struct charts *charts, const Cgperf__V1__Snapshot *snapshot)
{
	charts->n_snapshots++;
	charts->first_ns = min_u64(charts->first_ns, snapshot->time_ns);
	charts->last_ns = max_u64(charts->last_ns, snapshot->time_ns);
	return samples_write(charts->samples, snapshot, charts->cost, charts->work);
}

static struct chart *find_chart(struct charts *charts, const char *id)
{
	for (size_t i = charts->n; i-- > 0;)
		if (streq(charts->items[i].incident->id, id))
			return &charts->items[i];
	return NULL;
}

static int add_suspect(struct chart *chart, const Cgperf__V1__Suspect *suspect)
{
	struct chart_suspect *named = chart->suspects;

	for (; named < chart->suspects + chart->n_suspects; named++)
		if (named->id && streq(named->id, suspect->id)) {
			named->score = fmax(named->score, suspect->score);
			return 0;
		}
	if (chart->n_suspects == CHART_MAX_SUSPECTS)
		return 0;

	chart->n_suspects++;
	*named = (struct chart_suspect){ strdup(suspect->id),
					 strdup(summary_container_name(suspect->name, suspect->id)),
					 suspect->score };
	return named->id && named->name ? 0 : -ENOMEM;
}

int charts_add_incident(struct charts *charts, const Cgperf__V1__Incident *incident)
{
	bool opens = incident->state == INCIDENT_STATE(OPEN);
	struct chart *chart = opens ? NULL : find_chart(charts, incident->id);
	Cgperf__V1__Incident *copy;

	if (!chart && charts->n == CHARTS_MAX) {
		charts->n_left_out += opens;
		return 0;
	}
	copy = incident_message_copy(incident);
	if (!copy)
		return -ENOMEM;

	if (chart)
		incident_message_free(chart->incident);
	else
		chart = &charts->items[charts->n++];
	chart->incident = copy;
	return incident->n_suspects > 0 ? add_suspect(chart, incident->suspects[0]) : 0;
}

static void choose_times(const struct charts *charts, struct chart *chart)
{
	const Cgperf__V1__Incident *incident = chart->incident;
	bool closed = !incident_is_open(incident);
	uint64_t window_ns = (charts->last_ns - charts->first_ns) / charts->n_snapshots;
	uint64_t length_ns, tail_ns;

	chart->harm_to_ns = closed ? incident->time_ns : charts->last_ns;
	chart->harm_from_ns = min_u64(incident->since_ns, chart->harm_to_ns);
	length_ns = chart->harm_to_ns - chart->harm_from_ns;

	chart->from_ns = max_u64(saturating_sub(chart->harm_from_ns,
						max_u64(length_ns / 2, LEAD_WINDOWS * window_ns)),
				 charts->first_ns);
	tail_ns = max_u64(length_ns / 4, TAIL_WINDOWS * window_ns);
	chart->to_ns = chart->harm_to_ns +
		       min_u64(tail_ns, saturating_sub(charts->last_ns, chart->harm_to_ns));
	chart->to_ns = max_u64(chart->to_ns, chart->from_ns + 1);
}

static struct chart_series *add_track(struct chart *chart, const char *id, const char *name,
				      enum chart_quantity quantity)
{
	struct chart_series *series = &chart->series[chart->n_series++];

	series->chart = chart;
	series->name = summary_container_name(name, id);
	series->quantity = quantity;
	series->last.key = sample_key(id);
	return series;
}

static int choose_tracks(struct chart *chart)
{
	const Cgperf__V1__Incident *incident = chart->incident;
	bool waits = incident->harm == CGPERF__V1__INCIDENT__HARM__CPU_WAIT;

	for (size_t i = 0; i < incident->n_suspects; i++)
		if (add_suspect(chart, incident->suspects[i]) < 0)
			return -ENOMEM;
	chart->series = calloc(MAX_TRACKS, sizeof(*chart->series));
	if (!chart->series)
		return -ENOMEM;

	add_track(chart, incident->victim, incident->victim_name,
		  waits ? CHART_WAIT : CHART_EFFICIENCY);
	for (size_t i = 0; i < chart->n_suspects; i++) {
		const struct chart_suspect *suspect = &chart->suspects[i];

		add_track(chart, suspect->id, suspect->name, CHART_CPUS)->suspect = suspect;
	}
	add_track(chart, incident->victim, "the victim itself", CHART_CPUS);
	if (chart->n_suspects == 0)
		add_track(chart, NULL, "the whole host", CHART_CPUS);
	return 0;
}

/* NAN if either end lacks the total, or it has started over. */
static double growth(const struct sample *from, const struct sample *to, enum total total)
{
	if (to->totals[total] == SAMPLE_ABSENT || to->totals[total] < from->totals[total])
		return NAN;
	return (double)(to->totals[total] - from->totals[total]);
}

static double column_at(const struct chart *chart, uint64_t time_ns)
{
	return (double)saturating_sub(min_u64(time_ns, chart->to_ns), chart->from_ns) *
	       CHART_COLUMNS / (double)(chart->to_ns - chart->from_ns);
}

/* Shares the window that ends with this sample among the columns that it overlaps. */
static void track_add(struct chart_series *series, const struct sample *sample)
{
	static const enum total dividends[] = { [CHART_EFFICIENCY] = TOTAL_COST,
						[CHART_WAIT] = TOTAL_WAIT_NS,
						[CHART_CPUS] = TOTAL_CPU_NS };
	struct sample last = TAKE(series->last, *sample);
	uint64_t window_ns = saturating_sub(sample->instant_ns, last.instant_ns);
	double left = column_at(series->chart, saturating_sub(sample->time_ns, window_ns));
	double right = column_at(series->chart, sample->time_ns);
	double above = growth(&last, sample, dividends[series->quantity]);
	double below = series->quantity == CHART_EFFICIENCY ? growth(&last, sample, TOTAL_WORK) :
							      (double)window_ns;

	if (last.time_ns == 0 || last.since_ns != sample->since_ns || isnan(above + below))
		return;
	for (size_t i = (size_t)left; i < CHART_COLUMNS && (double)i < right; i++) {
		double share = (fmin(right, (double)i + 1) - fmax(left, (double)i)) /
			       (double)max_u64(window_ns, 1);

		series->columns[i].above += share * above;
		series->columns[i].below += share * below;
	}
}

double chart_series_value(const struct chart_series *series, size_t column)
{
	double below = series->columns[column].below;

	return below > 0 ? series->columns[column].above / below : NAN;
}

static int compare_tracks(const void *left, const void *right)
{
	const struct chart_series *const *a = left, *const *b = right;

	return ((*a)->last.key > (*b)->last.key) - ((*a)->last.key < (*b)->last.key);
}

/* Of sorted tracks, the first whose key is not less. */
static size_t first_track(struct chart_series *const *series, size_t n, uint64_t key)
{
	size_t low = 0;

	while (low < n) {
		size_t middle = (low + n) / 2;

		if (series[middle]->last.key < key)
			low = middle + 1;
		else
			n = middle;
	}
	return low;
}

int charts_finish(struct charts *charts)
{
	struct chart_series *series[CHARTS_MAX * MAX_TRACKS];
	struct sample sample;
	size_t n = 0;

	for (struct chart *chart = charts->items; chart < charts->items + charts->n; chart++) {
		choose_times(charts, chart);
		if (choose_tracks(chart) < 0)
			return -ENOMEM;
		for (size_t i = 0; i < chart->n_series; i++)
			series[n++] = &chart->series[i];
	}
	qsort(series, n, sizeof(struct chart_series *), compare_tracks);

	if (fseek(charts->samples, 0, SEEK_SET) < 0)
		return last_error();
	while (n > 0 && fread(&sample, sizeof(sample), 1, charts->samples) == 1)
		for (size_t i = first_track(series, n, sample.key);
		     i < n && series[i]->last.key == sample.key; i++)
			track_add(series[i], &sample);
	return ferror(charts->samples) ? last_error() : 0;
}
