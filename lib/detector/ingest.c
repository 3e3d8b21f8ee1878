/* SPDX-License-Identifier: MIT */
/*
 * Goes over a snapshot four times: to compute each row's metrics, to sum them, to record them in
 * the series, and to remove the containers that have exited.
 */
#include "lib/detector/ingest.h"

#include <math.h>

struct ingest_row {
	const Cgperf__V1__Container *container;
	struct workload_entry *entry;
	struct metrics metrics;
	bool ran;
};

void ingest_begin(struct ingest *ingest, const Cgperf__V1__Snapshot *snapshot)
{
	struct metrics_window *window = ingest->window;

	ingest->snapshot = snapshot;
	ingest->pass = INGEST_COMPUTE;
	ingest->position = ingest->n_rows = 0;
	ingest->cpus = ingest->misses = ingest->uncounted_cpus = 0;
	ingest->host = (struct metrics){ .cpus = NAN, .misses = NAN };
	if (window->length_ns)
		series_axis_advance(&ingest->workloads->axis, window);

	window->host_cpus = NAN;
	if (snapshot->host)
		metrics_compute(&ingest->host_previous, snapshot->host, window, &ingest->host);
	else
		ingest->host_previous = (struct metrics_previous){ 0 };
	window->host_cpus = ingest->host.cpus;
}

void ingest_done(struct ingest *ingest)
{
	free(ingest->rows);
	*ingest = (struct ingest){ ingest->window, ingest->workloads };
}

static void compute_row(struct ingest *ingest, const Cgperf__V1__Container *container)
{
	const struct metrics_window *window = ingest->window;
	struct workload_entry *entry = workload_table_find(ingest->workloads, container->id);
	struct ingest_row row = { container };

	/* A tree of processes is counted in its containers already. */
	if (!container->id || container->has_pid)
		return;
	if (container->exited && entry && entry->previous.cgroup_id != container->cgroup_id)
		return; /* Its id has passed to a live container. */
	if (container->exited && !entry &&
	    container->since_ns < saturating_sub(window->wall_ns, window->length_ns))
		return; /* Its exit has been dealt with. */
	if (entry && entry->ran_ns == window->end_ns) {
		/* Of two rows with one id, the live one replaces the one that exited. */
		if (!container->exited && ingest->rows[entry->row].container->exited)
			ingest->rows[entry->row].container = container;
		return;
	}

	row.entry = entry ?: workload_table_add(ingest->workloads, container->id, window->end_ns);
	if (!row.entry)
		return;
	row.ran = metrics_compute(&row.entry->previous, container, window, &row.metrics);
	if (!row.ran && !container->exited)
		return;
	if (ingest->n_rows == ingest->capacity) {
		ingest->capacity = 2 * ingest->capacity + 64;
		ingest->rows = xreallocarray(ingest->rows, ingest->capacity, sizeof(row));
	}
	workload_table_note_run(ingest->workloads, row.entry, window->end_ns);
	row.entry->row = ingest->n_rows;
	ingest->rows[ingest->n_rows++] = row;
}

static struct ingest_row *parent_of(const struct ingest *ingest, const struct ingest_row *row)
{
	const struct workload_entry *parent =
		workload_table_find(ingest->workloads, row->container->parent);

	return parent && parent->ran_ns == ingest->window->end_ns ? &ingest->rows[parent->row] :
								    NULL;
}

static void sum_row(struct ingest *ingest, struct ingest_row *row)
{
	struct ingest_row *parent = parent_of(ingest, row);
	struct metrics *metrics = &row->metrics;

	if (row->entry->workload && isnan(metrics->misses))
		metrics->misses = row->entry->workload->misses_per_cpu * metrics->cpus;
	if (!parent) {
		ingest->cpus += metrics->cpus;
		if (isnan(metrics->misses))
			ingest->uncounted_cpus += metrics->cpus;
		else
			ingest->misses += metrics->misses;
	}

	/* A container's waiting includes that of those inside it, but its throttling does not. */
	for (int depth = 0; parent && depth < WORKLOAD_TABLE_MAX_NESTING; depth++) {
		parent->metrics.own_quota = fmaxf(parent->metrics.own_quota, metrics->own_quota);
		parent = parent_of(ingest, parent);
	}
}

static float outside_cpus(const struct ingest *ingest)
{
	return fmaxf(ingest->host.cpus - ingest->cpus, 0);
}

/* The misses that no container's counter saw go to the load without a counter, by its CPU use. */
static float estimate_misses(const struct ingest *ingest, float cpus)
{
	float uncounted_cpus = ingest->uncounted_cpus, counted_cpus = ingest->cpus - uncounted_cpus;
	float share = uncounted_cpus > 0 ? cpus / (uncounted_cpus + outside_cpus(ingest)) : 1;

	/* Without the host's count, that load is taken to miss as often as the rest. */
	if (isnan(ingest->host.misses))
		return counted_cpus >= WORKLOAD_BUSY_CPUS ? cpus * ingest->misses / counted_cpus :
							    0;
	return fminf(share, 1) * fmaxf(ingest->host.misses - ingest->misses, 0);
}

static void note_onsets(struct workload *workload, uint64_t now_ns)
{
	float kept = 1 - fminf((float)(now_ns - workload->ran_ns) / (float)ONSET_PEAK_MEMORY_NS, 1);

	for (enum harm harm = 0; harm < N_HARMS; harm++) {
		struct workload_signal *signal = &workload->signals[harm];
		enum series_kind kind = workload_activity_kind(workload, harm);
		float activity = workload_activity(workload, kind);

		signal->peak *= kept;
		if (activity > ONSET_PEAK_RATIO * signal->peak + workload_min_activity(kind))
			signal->onset_ns = now_ns;
		signal->peak = fmaxf(signal->peak, activity);
	}
}

static void copy_if_changed(char **text, const char *from)
{
	if (!*text || !from || !streq(*text, from))
		free(TAKE(*text, from ? xstrdup(from) : NULL));
}

static void record_row(const struct ingest *ingest, const struct ingest_row *row)
{
	const struct metrics *metrics = &row->metrics;
	uint64_t now_ns = ingest->window->end_ns;
	struct workload *workload;

	if (metrics->cpus + fmaxf(metrics->signals[HARM_WAIT], 0) >= WORKLOAD_BUSY_CPUS)
		workload_table_note_busy(ingest->workloads, row->entry, row->container, now_ns);
	workload = row->entry->workload;
	if (!workload)
		return;

	copy_if_changed(&workload->id, row->entry->id);
	copy_if_changed(&workload->name, row->container->name);
	copy_if_changed(&workload->job, row->container->job);
	copy_if_changed(&workload->cgroup, row->container->cgroup);
	copy_if_changed(&workload->parent, row->container->parent);
	copy_if_changed(&workload->tenant, row->container->tenant);
	workload->cgroup_id = row->container->cgroup_id;

	workload->metrics = *metrics;
	if (!isnan(metrics->misses))
		workload->misses_per_cpu = metrics->misses / metrics->cpus;
	else if (ingest->uncounted_cpus > 0)
		workload->metrics.misses = estimate_misses(ingest, metrics->cpus);
	if (metrics->own_quota + metrics->ancestor_quota >= WORKLOAD_BUSY_CPUS)
		workload->throttled_ns = now_ns;
	if (metrics->is_first && !workload_has_incident(workload))
		workload->started_ns = now_ns;
	note_onsets(workload, now_ns);
	workload->ran_ns = now_ns;
	series_record(&workload->series, &ingest->workloads->axis, &workload->metrics);
	workload_table_activate(ingest->workloads, workload);
}

static void record_outside(const struct ingest *ingest)
{
	float cpus = outside_cpus(ingest);
	struct metrics metrics = { cpus, estimate_misses(ingest, cpus), { NAN, NAN } };

	if (ingest->window->length_ns)
		series_record(&ingest->workloads->outside, &ingest->workloads->axis, &metrics);
}

bool ingest_step(struct ingest *ingest)
{
	size_t n = ingest->pass == INGEST_COMPUTE ? ingest->snapshot->n_containers : ingest->n_rows;
	size_t i = ingest->position++;

	if (i >= n && ingest->pass == INGEST_EXITS) {
		record_outside(ingest);
		return false;
	}
	if (i >= n) {
		ingest->pass++;
		ingest->position = 0;
	} else if (ingest->pass == INGEST_COMPUTE) {
		compute_row(ingest, ingest->snapshot->containers[i]);
	} else if (ingest->pass == INGEST_SUM && ingest->rows[i].ran) {
		sum_row(ingest, &ingest->rows[i]);
	} else if (ingest->pass == INGEST_RECORD && ingest->rows[i].ran) {
		record_row(ingest, &ingest->rows[i]);
	} else if (ingest->pass == INGEST_EXITS && ingest->rows[i].container->exited) {
		workload_table_remove(ingest->workloads, ingest->rows[i].entry);
	}
	return true;
}
