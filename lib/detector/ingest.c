/* SPDX-License-Identifier: MIT */
/*
 * Goes over a snapshot four times: to compute each row's metrics, to sum them, to record them in
 * the series, and to remove the containers that have exited.
 */
#include "lib/detector/ingest.h"

#include <limits.h>
#include <math.h>

/* The fields of Usage that are read. Each file costs, so some are asked for only at times. */
static const struct {
	const char *name;
	enum {
		ALWAYS,
		WITHOUT_SHARES,
		WHILE_STALLED
	} when;
} fields[] = {
	{ "cpu_ns", ALWAYS },
	{ "cpu_throttled_ns", WITHOUT_SHARES },
	{ "cpu_throttled_above_ns", WITHOUT_SHARES },
	{ "cpu_weight", ALWAYS },
	{ "cpu_wait_ns", WITHOUT_SHARES },
	{ "memory_wait_ns", ALWAYS },
	{ "memory_bytes", ALWAYS },
	{ "memory_limit_bytes", WHILE_STALLED },
	{ "memory_file_bytes", WHILE_STALLED },
	{ "memory_high_bytes", WHILE_STALLED },
	{ "memory_full_ancestor", WHILE_STALLED },
	{ "io_wait_ns", ALWAYS },
	{ "io_devices", ALWAYS },
	{ "io_read_bytes", ALWAYS }, /* tells no traffic from traffic that is not counted */
	{ "io_limits", WHILE_STALLED },
};

struct ingest_row {
	const Cgperf__V1__Container *container;
	struct workload_entry *entry;
	struct metrics metrics;
	bool ran;
};

static void note_host_memory(struct ingest *ingest, const Cgperf__V1__Usage *usage)
{
	double limit = (double)usage->memory_limit_bytes, used = (double)usage->memory_bytes;
	bool is_full = used >= MEMORY_FULL_SHARE * limit;

	if (!usage->has_memory_limit_bytes)
		return;
	ingest->workloads->full_host_bytes = is_full ? (float)limit : 0;
	ingest->workloads->host_is_short = ingest->window->host_is_short =
		is_full && usage->has_memory_file_bytes &&
		used - (double)usage->memory_file_bytes >= HOST_SHORT_SHARE * limit;
}

void ingest_begin(struct ingest *ingest, const Cgperf__V1__Snapshot *snapshot)
{
	struct metrics_window *window = ingest->window;

	ingest->snapshot = snapshot;
	ingest->pass = INGEST_COMPUTE;
	ingest->position = ingest->n_rows = 0;
	ingest->workloads->least_cpus = 0;
	ingest->cpus = ingest->misses = ingest->uncounted_cpus = 0;
	ingest->host = (struct metrics){ .cpus = NAN, .misses = NAN };
	ingest->lacks_shares = !snapshot->host || !snapshot->host->runqueue;
	if (window->length_ns)
		series_axis_advance(&ingest->workloads->axis, window);

	window->host_cpus = NAN;
	if (snapshot->host)
		metrics_compute(&ingest->host_previous, snapshot->host, window, &ingest->host);
	else
		metrics_previous_done(&ingest->host_previous);
	if (snapshot->host && snapshot->host->usage)
		note_host_memory(ingest, snapshot->host->usage);
	window->host_cpus = ingest->host.cpus;
}

bool ingest_needs_field(const struct ingest *ingest, const char *name)
{
	const struct metrics_window *window = ingest->window;
	const bool holds[] = {
		[ALWAYS] = true,
		[WITHOUT_SHARES] = ingest->lacks_shares || !window->end_ns,
		[WHILE_STALLED] = window->end_ns < ingest->limits_needed_ns ||
				  window->observed_ns < LIMITS_NEEDED_NS,
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (streq(fields[i].name, name))
			return holds[fields[i].when];
	return false;
}

void ingest_done(struct ingest *ingest)
{
	metrics_previous_done(&ingest->host_previous);
	free(ingest->rows);
	*ingest = (struct ingest){ ingest->window, ingest->workloads };
}

static void note_refused(const struct ingest *ingest, const struct metrics *metrics)
{
	struct workload_table *workloads = ingest->workloads;
	uint64_t now_ns = ingest->window->end_ns;
	float kept = expf(-(float)(now_ns - TAKE(workloads->refused_ns, now_ns)) / NS_PER_S /
			  WORKLOAD_REFUSED_MEMORY_S);
	const float levels[N_ACTIVITIES] = {
		[ACTIVITY_CPUS] = metrics->cpus,
		[ACTIVITY_MISSES] = metrics->misses,
		[ACTIVITY_GROWTH] = metrics->growth * (float)ingest->window->length_ns / NS_PER_S,
		[ACTIVITY_TRAFFIC] = traffic_peak(&metrics->traffic),
	};

	for (size_t i = 0; i < N_ACTIVITIES; i++)
		workloads->refused_peaks[i] = fmaxf(kept * workloads->refused_peaks[i], levels[i]);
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
	if (!row.entry) {
		note_refused(ingest, &(struct metrics){});
		return;
	}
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

/* Any container can come to stall, and only its past shows that this is a change. */
static bool needs_workload(const struct ingest *ingest, const struct ingest_row *row)
{
	const struct metrics *metrics = &row->metrics;
	float seconds = (float)ingest->window->length_ns / NS_PER_S, busy = metrics->cpus;
	bool can_stall = row->container->usage && (row->container->usage->has_memory_wait_ns ||
						   row->container->usage->has_io_wait_ns);

	for (enum harm harm = HARM_WAIT; harm < N_HARMS; harm++)
		busy += fmaxf(metrics->signals[harm], 0);
	return busy >= WORKLOAD_BUSY_CPUS ||
	       metrics->growth * seconds >= ACTIVITY_MIN_GROWTH_BYTES ||
	       traffic_peak(&metrics->traffic) >= ACTIVITY_MIN_TRAFFIC_BYTES_PER_S ||
	       (can_stall &&
		workload_table_has_spare_room(ingest->workloads, row->container->tenant));
}

static void sum_row(struct ingest *ingest, struct ingest_row *row)
{
	struct ingest_row *parent = parent_of(ingest, row);
	struct metrics *metrics = &row->metrics;
	bool is_busy = needs_workload(ingest, row);

	if (is_busy)
		workload_table_note_busy(ingest->workloads, row->entry, row->container,
					 metrics->cpus, ingest->window->end_ns);
	if (row->entry->workload)
		workload_table_activate(ingest->workloads, row->entry->workload);
	if (row->entry->workload && isnan(metrics->misses))
		metrics->misses = row->entry->workload->misses_per_cpu * metrics->cpus;
	ingest->lacks_shares |= !metrics->has_shares;

	/* One that has no workload stays in the host's figures, and so still counts as a rival. */
	if (!parent && is_busy && !row->entry->workload) {
		note_refused(ingest, metrics);
	} else if (!parent) {
		ingest->cpus += metrics->cpus;
		ingest->host.growth -= metrics->growth;
		traffic_subtract(&ingest->host.traffic, &metrics->traffic);
		if (!metrics->traffic.n)
			ingest->workloads->uncounted_traffic_ns = ingest->window->end_ns;
		if (isnan(metrics->misses))
			ingest->uncounted_cpus += metrics->cpus;
		else
			ingest->misses += metrics->misses;
	}

	/* A container's waiting includes that of those inside it, but its throttling does not. */
	for (int depth = 0; parent && depth < WORKLOAD_TABLE_MAX_NESTING; depth++) {
		struct throttling *above = parent->metrics.throttling;

		for (enum harm harm = 0; harm < N_HARMS; harm++)
			above[harm].own = fmaxf(above[harm].own, metrics->throttling[harm].own);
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
		enum activity kind = workload_activity_for(workload, harm);
		float activity = workload_activity(workload, kind);

		/* One that gets the CPU that it had been waiting for has not just started. */
		if (harm == HARM_WAIT && workload->metrics.has_shares)
			activity += fmaxf(workload->metrics.signals[HARM_WAIT], 0);
		signal->peak *= kept;
		if (activity > ONSET_PEAK_RATIO * signal->peak + harm_min_activity[kind])
			signal->onset_ns = now_ns;
		signal->peak = fmaxf(signal->peak, activity);
	}
}

static void copy_if_changed(char **text, const char *from)
{
	if (!*text || !from || !streq(*text, from))
		free(TAKE(*text, from ? xstrdup(from) : NULL));
}

static float excess_of(const struct workload *workload, enum harm harm)
{
	const struct baseline *baseline = &workload->signals[harm].cusum.baseline;
	float excess = workload->metrics.signals[harm] - baseline->mean;

	return excess > cusum_reference(harm, baseline) ? excess : 0;
}

/* Reading back what was evicted is part of the harm to memory, and no second harm. */
static void reclassify_refaults(struct workload *workload, float seconds)
{
	struct metrics *metrics = &workload->metrics;
	float memory = excess_of(workload, HARM_MEMORY), io = excess_of(workload, HARM_IO);
	struct refaults *refaults = &workload->refaults;
	bool is_refaulting = refaults_update(refaults, metrics, seconds);

	refaults->stands_in = is_refaulting && io > metrics->signals[HARM_MEMORY];
	if (refaults->stands_in) {
		metrics->signals[HARM_MEMORY] = io;
		if (metrics->throttling[HARM_MEMORY].own > 0)
			metrics->throttling[HARM_MEMORY].own = io;
	}

	/* Otherwise it may be the disk that has slowed, and with it the usual refaults. */
	if (is_refaulting || (memory > 0 && io <= REFAULT_MAX_IO_RATIO * memory &&
			      (refaults->has_lost || refaults->reads_more)))
		metrics->signals[HARM_IO] = NAN;
}

/*
 * Pressure is a mean over CPUs, so a task that is always stalled can show as little as half. That
 * hides the harm to one that was often stalled before. Its traffic collapses, though, and it then
 * is judged by the stalled share of the time in which it was not asleep.
 */
static void correct_starved_io(struct workload *workload, float seconds)
{
	struct metrics *metrics = &workload->metrics;
	float usual = workload->signals[HARM_IO].cusum.baseline.mean,
	      stall = metrics->signals[HARM_IO];
	float traffic = traffic_peak(&metrics->traffic);
	float fade = workload->usual_traffic > 0 ? fminf(seconds / STARVED_MEMORY_S, 1) : 1;

	if (usual >= STARVED_MIN_STALL_SHARE && stall >= STARVED_PRESSURE_RATIO * usual &&
	    metrics->traffic.n && traffic < STARVED_TRAFFIC_RATIO * workload->usual_traffic)
		metrics->signals[HARM_IO] = fmaxf(stall, stall / (stall + metrics->cpus));
	else
		workload->usual_traffic += fade * (traffic - workload->usual_traffic);
}

static bool exceeds(const struct workload *workload, enum harm harm, float excess)
{
	return excess_of(workload, harm) >=
	       cusum_scale(harm, &workload->signals[harm].cusum.baseline) * excess;
}

static void note_limits(struct ingest *ingest, struct workload *workload,
			const Cgperf__V1__Usage *usage)
{
	if (exceeds(workload, HARM_MEMORY, harm_rules[HARM_MEMORY].faint_excess) ||
	    exceeds(workload, HARM_IO, harm_rules[HARM_IO].reportable_excess) ||
	    workload->metrics.starts_stalled)
		ingest->limits_needed_ns = ingest->window->end_ns + LIMITS_NEEDED_NS;

	/* Reclaim or a kill may take an ancestor below its limit for a moment of the harm. */
	if (!workload->signals[HARM_MEMORY].cusum.pending.windows)
		workload->full_ancestor = -1;
	if (usage && usage->has_memory_full_ancestor &&
	    (usage->memory_full_ancestor || workload->full_ancestor < 0))
		workload->full_ancestor = (int)min_u64(usage->memory_full_ancestor, INT_MAX);
	if (usage && usage->has_memory_file_bytes)
		workload->cache_bytes = (float)usage->memory_file_bytes;
}

static void note_placement(struct workload *workload, const Cgperf__V1__Placement *now,
			   uint64_t now_ns)
{
	struct placement *recent = &workload->placements[0], *both = &workload->placements[1];

	if (!now)
		return;
	if (now_ns / PLACEMENT_PERIOD_NS != workload->ran_ns / PLACEMENT_PERIOD_NS)
		*both = TAKE(*recent, (struct placement){});
	for (struct placement *p = recent; p <= both; p++)
		*p = (struct placement){ p->cores | now->cores, p->caches | now->caches,
					 p->nodes | now->nodes };
}

static void note_memory_stalls(struct workload *workload)
{
	float stalls = workload->metrics.memory_stall_cpi, *usual = &workload->usual_stall_cpi;
	const struct cusum *cusum = &workload->signals[HARM_EFFICIENCY].cusum;
	float excess = workload->metrics.signals[HARM_EFFICIENCY] - cusum->baseline.mean;

	if (isfinite(stalls) && fabsf(excess) < cusum_reference(HARM_EFFICIENCY, &cusum->baseline))
		*usual = isnan(*usual) ? stalls :
					 *usual + (stalls - *usual) / CUSUM_RUN_MEMORY_WINDOWS;
}

static void record_row(struct ingest *ingest, const struct ingest_row *row)
{
	const struct metrics *metrics = &row->metrics;
	const struct throttling *throttling = &metrics->throttling[HARM_WAIT];
	float seconds = (float)ingest->window->length_ns / NS_PER_S;
	uint64_t now_ns = ingest->window->end_ns;
	struct workload *workload = row->entry->workload;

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
	if (throttling->own + throttling->ancestor >= WORKLOAD_BUSY_CPUS)
		workload->throttled_ns = now_ns;
	if (metrics->is_first && !workload_has_incident(workload))
		workload->started_ns = now_ns;
	note_placement(workload, row->container->placement, now_ns);
	note_memory_stalls(workload);
	note_onsets(workload, now_ns);
	reclassify_refaults(workload, seconds);
	correct_starved_io(workload, seconds);
	note_limits(ingest, workload, row->container->usage);
	workload->ran_ns = now_ns;
	series_record(&workload->series, &ingest->workloads->axis, &workload->metrics);
}

static void record_outside(const struct ingest *ingest)
{
	float cpus = outside_cpus(ingest);
	struct metrics metrics = {
		.cpus = cpus,
		.misses = estimate_misses(ingest, cpus),
		.signals = { [0 ... N_HARMS - 1] = NAN },
		.growth = ingest->host.memory_bytes > 0 ? ingest->host.growth : 0,
		.traffic = ingest->host.traffic,
	};

	ingest->window->outside_cpus = isnan(ingest->host.cpus) ? NAN : cpus;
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
