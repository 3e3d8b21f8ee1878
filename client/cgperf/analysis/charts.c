/* SPDX-License-Identifier: MIT */
/*
 * Writes a few totals of every container to a temporary file, and reads them back into series at
 * the end, since the suspects are not known until then and a pipe cannot be read twice.
 */
#include "client/cgperf/analysis/charts.h"

#include <math.h>
#include <sodium.h>

#include "client/cgperf/common/snapshot.h"
#include "lib/detector/incident_log.h"
#include "lib/detector/measure.h"
#include "lib/detector/summary.h"

/* At least so many intervals show the norm before an incident, and the recovery after it. */
#define LEAD_WINDOWS 60
#define TAIL_WINDOWS 20

#define MAX_SERIES (CHART_MAX_SUSPECTS + 2)
#define ABSENT UINT64_MAX

/* One container in one snapshot, as the file holds it. */
struct chart_sample {
	uint64_t key; /* from key_of() */
	uint64_t time_ns, instant_ns, since_ns;
	uint64_t dividends[CHART_N_QUANTITIES], work; /* totals, the first by quantity; or ABSENT */
};

void charts_done(struct charts *charts)
{
	for (size_t i = 0; i < charts->n; i++)
		incident_message_free(charts->items[i].incident);
	fclosep(&charts->samples);
	arena_done(&charts->arena);
}

/* Returns a hash that stands for a container's id, or 0 for the host. */
static uint64_t key_of(const char *id)
{
	static const unsigned char zeros[crypto_shorthash_KEYBYTES];
	uint64_t key = 0;

	if (id)
		crypto_shorthash((unsigned char *)&key, (const unsigned char *)id, strlen(id),
				 zeros);
	return key;
}

static uint64_t total_of(const Cgperf__V1__Counter *counter)
{
	return counter && counter->has_total ? counter->total : ABSENT;
}

#define VALUE_OF(message, field) ((message) && (message)->has_##field ? (message)->field : ABSENT)

static uint64_t traffic_of(const Cgperf__V1__Usage *usage)
{
	return usage && usage->has_io_read_bytes ? usage->io_read_bytes + usage->io_write_bytes :
						   ABSENT;
}

static void write_sample(struct charts *charts, const Cgperf__V1__Snapshot *snapshot,
			 const Cgperf__V1__Container *container, const char *id)
{
	const Cgperf__V1__Usage *usage = container->usage;
	struct chart_sample sample = {
		.key = key_of(id),
		.time_ns = snapshot->has_time_ns ? snapshot->time_ns : snapshot->monotonic_ns,
		.instant_ns = snapshot_instant_ns(snapshot),
		.since_ns = container->since_ns,
		.dividends = {
			[CHART_EFFICIENCY] = total_of(measure_find_counter(container, charts->cost, ROLE(CYCLES))),
			[CHART_RUNQUEUE] = VALUE_OF(container->runqueue, total_ns),
			[CHART_CPU_WAIT] = VALUE_OF(usage, cpu_wait_ns),
			[CHART_IO_WAIT] = VALUE_OF(usage, io_wait_ns),
			[CHART_MEMORY_WAIT] = VALUE_OF(usage, memory_wait_ns),
			[CHART_CPUS] = VALUE_OF(usage, cpu_ns),
			[CHART_TRAFFIC] = traffic_of(usage),
			[CHART_MEMORY] = VALUE_OF(usage, memory_bytes),
		},
		.work = total_of(measure_find_counter(container, charts->work, ROLE(INSTRUCTIONS))),
	};

	charts->has_runqueue |= container->runqueue != NULL;
	if (!charts->error && fwrite(&sample, sizeof(sample), 1, charts->samples) != 1)
		charts->error = last_error();
}

void charts_add_snapshot(struct charts *charts, const Cgperf__V1__Snapshot *snapshot)
{
	if (charts->n_snapshots++ == 0)
		charts->first_ns = snapshot->time_ns;
	charts->first_ns = min_u64(charts->first_ns, snapshot->time_ns);
	charts->last_ns = max_u64(charts->last_ns, snapshot->time_ns);
	if (snapshot->host)
		write_sample(charts, snapshot, snapshot->host, NULL);
	for (size_t i = 0; i < snapshot->n_containers; i++)
		if (snapshot->containers[i]->id)
			write_sample(charts, snapshot, snapshot->containers[i],
				     snapshot->containers[i]->id);
}

static void add_suspect(struct arena *arena, struct chart *chart,
			const Cgperf__V1__Suspect *suspect)
{
	/* No one container's load stands for a whole job's. */
	if (!suspect->id || suspect->whole_job)
		return;
	for (size_t i = 0; i < chart->n_suspects; i++)
		if (streq(chart->suspects[i].id, suspect->id)) {
			chart->suspects[i].score = fmax(chart->suspects[i].score, suspect->score);
			return;
		}
	if (chart->n_suspects < CHART_MAX_SUSPECTS)
		chart->suspects[chart->n_suspects++] = (struct chart_suspect){
			arena_strdup(arena, suspect->id),
			arena_strdup(arena, summary_container_name(suspect->name, suspect->id)),
			suspect->score
		};
}

void charts_add_incident(struct charts *charts, const Cgperf__V1__Incident *incident)
{
	bool opens = incident->state == INCIDENT_STATE(OPEN);
	struct chart *chart = NULL;

	for (size_t i = 0; !opens && i < charts->n; i++)
		if (streq(charts->items[i].incident->id, incident->id))
			chart = &charts->items[i];
	if (!chart && charts->n == CHARTS_MAX) {
		charts->n_left_out += opens;
		return;
	}
	if (chart)
		incident_message_free(chart->incident);
	else
		chart = &charts->items[charts->n++];
	chart->incident = incident_message_copy(incident);
	if (incident->n_suspects > 0)
		add_suspect(&charts->arena, chart, incident->suspects[0]);
}

static void choose_times(const struct charts *charts, struct chart *chart)
{
	uint64_t window_ns = (charts->last_ns - charts->first_ns) / charts->n_snapshots;
	uint64_t length_ns, lead_ns, tail_ns;

	chart->harm_to_ns =
		incident_is_open(chart->incident) ? charts->last_ns : chart->incident->time_ns;
	chart->harm_from_ns = min_u64(chart->incident->since_ns, chart->harm_to_ns);
	length_ns = chart->harm_to_ns - chart->harm_from_ns;
	lead_ns = max_u64(length_ns / 2, LEAD_WINDOWS * window_ns);
	tail_ns = max_u64(length_ns / 4, TAIL_WINDOWS * window_ns);

	chart->from_ns = max_u64(saturating_sub(chart->harm_from_ns, lead_ns), charts->first_ns);
	chart->to_ns = chart->harm_to_ns +
		       min_u64(tail_ns, saturating_sub(charts->last_ns, chart->harm_to_ns));
	chart->to_ns = max_u64(chart->to_ns, chart->from_ns + 1);
}

static void add_series(struct chart *chart, const char *id, const char *name,
		       enum chart_quantity quantity, const struct chart_suspect *suspect)
{
	chart->series[chart->n_series++] =
		(struct chart_series){ chart, id, summary_container_name(name, id), quantity,
				       suspect };
}

static void choose_series(struct charts *charts, struct chart *chart)
{
	/* What shows each harm, and what shows the load that may have caused it. */
	static const struct {
		enum chart_quantity harm, load;
	} quantities[] = {
		[HARM(EFFICIENCY)] = { CHART_EFFICIENCY, CHART_CPUS },
		[HARM(CPU_WAIT)] = { CHART_CPU_WAIT, CHART_CPUS },
		[HARM(IO_WAIT)] = { CHART_IO_WAIT, CHART_TRAFFIC },
		[HARM(MEMORY_WAIT)] = { CHART_MEMORY_WAIT, CHART_MEMORY },
	};
	const Cgperf__V1__Incident *incident = chart->incident;
	enum chart_quantity harm = quantities[incident->harm].harm,
			    load = quantities[incident->harm].load;
	struct arena *arena = &charts->arena;

	/* An incident that has a norm of waiting was judged by pressure. */
	if (harm == CHART_CPU_WAIT && charts->has_runqueue &&
	    !(incident->evidence && incident->evidence->has_norm))
		harm = CHART_RUNQUEUE;
	if (incident->evidence && streq(incident->evidence->measure ?: "", REFAULT_MEASURE))
		harm = CHART_IO_WAIT;
	for (size_t i = 0; i < incident->n_suspects; i++)
		add_suspect(arena, chart, incident->suspects[i]);
	chart->series = arena_alloc(arena, MAX_SERIES, sizeof(*chart->series));

	add_series(chart, incident->victim, incident->victim_name, harm, NULL);
	for (struct chart_suspect *s = chart->suspects; s < chart->suspects + chart->n_suspects;
	     s++)
		add_series(chart, s->id, s->name, load, s);
	add_series(chart, incident->victim, "the victim itself", load, NULL);
	if (chart->n_suspects == 0)
		add_series(chart, NULL, "the whole host", load, NULL);
}

/* Returns how much a total grew, or NAN if either end lacks it or it has started over. */
static double growth(uint64_t from, uint64_t to)
{
	return to == ABSENT || to < from ? NAN : (double)(to - from);
}

double chart_column_at(const struct chart *chart, uint64_t time_ns)
{
	return (double)saturating_sub(min_u64(time_ns, chart->to_ns), chart->from_ns) *
	       CHART_COLUMNS / (double)(chart->to_ns - chart->from_ns);
}

/* Shares the window between two samples among the columns that it overlaps. */
static void add_window(struct chart_series *series, const struct chart_sample *from,
		       const struct chart_sample *to)
{
	uint64_t window_ns = saturating_sub(to->instant_ns, from->instant_ns);
	double left = chart_column_at(series->chart, saturating_sub(to->time_ns, window_ns));
	double right = chart_column_at(series->chart, to->time_ns);
	double dividend =
		growth(from->dividends[series->quantity], to->dividends[series->quantity]);
	double divisor = series->quantity == CHART_EFFICIENCY ? growth(from->work, to->work) :
								(double)window_ns;

	/* Memory is no total, so it is averaged over the time. */
	if (series->quantity == CHART_MEMORY)
		dividend = growth(0, to->dividends[CHART_MEMORY]) * divisor;
	if (from->time_ns == 0 || from->since_ns != to->since_ns || isnan(dividend + divisor))
		return;
	for (size_t i = (size_t)left; i < CHART_COLUMNS && (double)i < right; i++) {
		double share = (fmin(right, (double)i + 1) - fmax(left, (double)i)) /
			       (double)max_u64(window_ns, 1);

		series->dividends[i] += share * dividend;
		series->divisors[i] += share * divisor;
	}
}

double chart_series_value(const struct chart_series *series, size_t column)
{
	return series->divisors[column] > 0 ? series->dividends[column] / series->divisors[column] :
					      NAN;
}

/* A series that waits for samples. The first of each container is in a hash table by key. */
struct chart_target {
	struct chart_series *series;
	struct chart_sample last;
	struct chart_target *next; /* of the same container */
	UT_hash_handle hh;
};

int charts_finish(struct charts *charts)
{
	struct chart_target *by_key = NULL, *target;
	struct chart_sample sample;

	if (charts->error || fseek(charts->samples, 0, SEEK_SET) < 0)
		return charts->error ?: last_error();
	for (struct chart *chart = charts->items; chart < charts->items + charts->n; chart++) {
		choose_times(charts, chart);
		choose_series(charts, chart);
		for (size_t i = 0; i < chart->n_series; i++) {
			target = arena_alloc(&charts->arena, 1, sizeof(*target));
			*target = (struct chart_target){ &chart->series[i] };
			target->last.key = key_of(target->series->id);
			HASH_REPLACE(hh, by_key, last.key, sizeof(sample.key), target,
				     target->next);
		}
	}

	while (by_key && fread(&sample, sizeof(sample), 1, charts->samples) == 1) {
		HASH_FIND(hh, by_key, &sample.key, sizeof(sample.key), target);
		for (; target; target = target->next) {
			add_window(target->series, &target->last, &sample);
			target->last = sample;
		}
	}
	HASH_CLEAR(hh, by_key);
	return ferror(charts->samples) ? last_error() : 0;
}
