/* SPDX-License-Identifier: MIT */
/*
 * Goes over a snapshot three times: to compute each row's metrics, to sum them, and to record them
 * in the workloads' series.
 */
#include <math.h>

#include "lib/detector/stages.h"
#include "lib/util/strv.h"

static void note_host_memory(struct detector *d, const Cgperf__V1__Usage *usage)
{
	double limit = (double)usage->memory_limit_bytes, used = (double)usage->memory_bytes;
	bool is_full = used >= MEMORY_FULL_SHARE * limit;

	if (!usage->has_memory_limit_bytes)
		return;
	d->workloads.full_host_bytes = is_full ? (float)limit : 0;
	d->workloads.host_is_short = d->window.host_is_short =
		is_full && usage->has_memory_file_bytes &&
		used - (double)usage->memory_file_bytes >= HOST_SHORT_SHARE * limit;
}

static void compute_host(struct detector *d, const Cgperf__V1__Container *host)
{
	struct ingest *ingest = &d->ingest;

	d->workloads.least_cpus = 0;
	ingest->n_rows = 0;
	ingest->cpus = ingest->misses = ingest->uncounted_cpus = 0;
	ingest->host = (struct metrics){ .cpus = NAN, .misses = NAN };
	ingest->lacks_shares = !host || !host->runqueue;
	if (d->window.length_ns)
		series_axis_advance(&d->workloads.axis, &d->window);

	d->window.host_cpus = NAN;
	if (host)
		metrics_compute(&ingest->host_previous, host, &d->window, &ingest->host);
	else
		metrics_previous_done(&ingest->host_previous);
	if (host && host->usage)
		note_host_memory(d, host->usage);
	d->window.host_cpus = ingest->host.cpus;
}

/* Each file costs, so some fields are asked for only at times. */
bool detector_needs_field(const struct detector *d, const char *name)
{
	/* io_read_bytes tells no traffic from traffic that is not counted. */
	static char *always[] = { "cpu_ns",	"cpu_weight", "memory_wait_ns", "memory_bytes",
				  "io_wait_ns", "io_devices", "io_read_bytes" };
	static char *pressure[] = { "cpu_wait_ns", "cpu_throttled_ns", "cpu_throttled_above_ns" };
	static char *limits[] = { "memory_limit_bytes", "memory_file_bytes", "memory_high_bytes",
				  "memory_full_ancestor", "io_limits" };

	if (strv_contains(&(struct strv){ pressure, ARRAY_SIZE(pressure) }, name))
		return d->ingest.lacks_shares || !d->window.end_ns;
	if (streq(name, "cpu_quota_ns") || streq(name, "cpu_period_ns"))
		return d->window.end_ns <= d->contention.throttled_ns + LIMITS_NEEDED_NS;
	if (strv_contains(&(struct strv){ limits, ARRAY_SIZE(limits) }, name))
		return d->window.end_ns < d->ingest.limits_needed_ns ||
		       d->window.observed_ns < LIMITS_NEEDED_NS;
	return strv_contains(&(struct strv){ always, ARRAY_SIZE(always) }, name);
}

void ingest_done(struct ingest *ingest)
{
	metrics_previous_done(&ingest->host_previous);
	free(ingest->rows);
	*ingest = (struct ingest){};
}

static void note_refused(struct detector *d, const struct metrics *metrics)
{
	struct workload_table *workloads = &d->workloads;
	uint64_t now_ns = d->window.end_ns;
	float kept = expf(-(float)(now_ns - TAKE(workloads->refused_ns, now_ns)) / NS_PER_S /
			  WORKLOAD_REFUSED_MEMORY_S);

	for (enum activity i = 0; i < N_ACTIVITIES; i++)
		workloads->refused_peaks[i] =
			fmaxf(kept * workloads->refused_peaks[i],
			      i == ACTIVITY_GROWTH ? metrics->growth * d->window.seconds :
						     metrics_activity(metrics, i));
}

static void compute_row(struct detector *d, const Cgperf__V1__Container *container)
{
	const struct metrics_window *window = &d->window;
	struct workload_entry *entry = workload_table_find(&d->workloads, container->id);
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
		if (!container->exited && d->ingest.rows[entry->row].container->exited)
			d->ingest.rows[entry->row].container = container;
		return;
	}

	row.entry = entry ?: workload_table_add(&d->workloads, container->id, window->end_ns);
	if (!row.entry) {
		note_refused(d, &(struct metrics){});
		return;
	}
	row.ran = metrics_compute(&row.entry->previous, container, window, &row.metrics);
	if (!row.ran && !container->exited)
		return;
	d->ingest.rows = xgrow_zeroed(d->ingest.rows, &d->ingest.capacity, d->ingest.n_rows + 1,
				      sizeof(row));
	workload_table_note_run(&d->workloads, row.entry, window->end_ns);
	row.entry->row = d->ingest.n_rows;
	d->ingest.rows[d->ingest.n_rows++] = row;
}

bool ingest_compute(struct detector *d, size_t step)
{
	if (step == 0)
		compute_host(d, d->snapshot->host);
	if (step < d->snapshot->n_containers)
		compute_row(d, d->snapshot->containers[step]);
	return step < d->snapshot->n_containers;
}

static struct ingest_row *parent_of(const struct detector *d, const struct ingest_row *row)
{
	const struct workload_entry *parent =
		workload_table_find(&d->workloads, row->container->parent);

	return parent && parent->ran_ns == d->window.end_ns ? &d->ingest.rows[parent->row] : NULL;
}

/* Any container can come to stall, and only its past shows that this is a change. */
static bool needs_workload(const struct detector *d, const struct ingest_row *row)
{
	const struct metrics *metrics = &row->metrics;
	float busy = metrics->cpus;
	bool can_stall = row->container->usage && (row->container->usage->has_memory_wait_ns ||
						   row->container->usage->has_io_wait_ns);

	for (enum harm harm = HARM_WAIT; harm < N_HARMS; harm++)
		busy += fmaxf(metrics->signals[harm], 0);
	return busy >= WORKLOAD_BUSY_CPUS ||
	       metrics->growth * d->window.seconds >= ACTIVITY_MIN_GROWTH_BYTES ||
	       traffic_peak(&metrics->traffic) >= ACTIVITY_MIN_TRAFFIC_BYTES_PER_S ||
	       (can_stall && workload_table_has_spare_room(&d->workloads, row->container->tenant));
}

static void sum_row(struct detector *d, struct ingest_row *row)
{
	struct ingest_row *parent = parent_of(d, row);
	struct metrics *metrics = &row->metrics;
	bool is_busy = needs_workload(d, row);

	if (is_busy)
		workload_table_note_busy(&d->workloads, row->entry, row->container, metrics->cpus,
					 d->window.end_ns);
	d->ingest.lacks_shares |= !metrics->has_shares;

	/* One that has no workload stays in the host's figures, and so still counts as a rival. */
	if (!parent && is_busy && !row->entry->workload) {
		note_refused(d, metrics);
	} else if (!parent) {
		d->ingest.cpus += metrics->cpus;
		d->ingest.host.growth -= metrics->growth;
		traffic_subtract(&d->ingest.host.traffic, &metrics->traffic);
		if (!metrics->traffic.n)
			d->workloads.uncounted_traffic_ns = d->window.end_ns;
		if (isnan(metrics->misses))
			d->ingest.uncounted_cpus += metrics->cpus;
		else
			d->ingest.misses += metrics->misses;
	}

	/* A container's waiting includes that of those inside it, but its throttling does not. */
	for (int depth = 0; parent && depth < WORKLOAD_TABLE_MAX_NESTING; depth++) {
		struct throttling *above = parent->metrics.throttling;

		for (enum harm harm = 0; harm < N_HARMS; harm++)
			above[harm].own = fmaxf(above[harm].own, metrics->throttling[harm].own);
		parent = parent_of(d, parent);
	}
}

bool ingest_sum(struct detector *d, size_t step)
{
	if (step < d->ingest.n_rows && d->ingest.rows[step].ran)
		sum_row(d, &d->ingest.rows[step]);
	return step < d->ingest.n_rows;
}

static void note_onsets(struct workload *workload, uint64_t now_ns)
{
	float kept = 1 - fminf((float)(now_ns - workload->ran_ns) / (float)ONSET_PEAK_MEMORY_NS, 1);

	for (enum harm harm = 0; harm <= HARM_WAIT; harm++) {
		struct workload_signal *signal = &workload->signals[harm];
		enum activity kind = workload_activity_for(workload, harm);
		float activity = metrics_activity(&workload->metrics, kind);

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

static void record_row(struct detector *d, const struct ingest_row *row)
{
	const struct metrics *metrics = &row->metrics;
	uint64_t now_ns = d->window.end_ns;
	struct workload *workload = row->workload;

	copy_if_changed(&workload->who.id, row->entry->id);
	copy_if_changed(&workload->who.name, row->container->name);
	copy_if_changed(&workload->who.job, row->container->job);
	copy_if_changed(&workload->who.cgroup, row->container->cgroup);
	copy_if_changed(&workload->who.parent, row->container->parent);
	copy_if_changed(&workload->who.tenant, row->container->tenant);
	workload->who.cgroup_id = row->container->cgroup_id;

	workload->metrics = *metrics;
	if (metrics->is_sampled)
		workload->sampled_ns = now_ns;
	if (metrics->is_first && !workload_has_incident(workload))
		workload->started_ns = now_ns;
	note_placement(workload, row->container->placement, now_ns);
	note_onsets(workload, now_ns);
	stalls_record(d, workload, row->container->usage);
	workload->ran_ns = now_ns;
	series_record(&workload->series, &d->workloads.axis, &workload->metrics);
}

static void record_outside(struct detector *d)
{
	const struct ingest *ingest = &d->ingest;
	float cpus = fmaxf(ingest->host.cpus - ingest->cpus, 0);
	float counted_cpus = fmaxf(ingest->cpus - ingest->uncounted_cpus, WORKLOAD_BUSY_CPUS);
	struct metrics metrics = {
		.cpus = cpus,

		/*
		 * The misses that no container's counter saw go to the load without a counter, by
		 * its CPU use. Without the host's count, that load is taken to miss as often as the
		 * rest.
		 */
		.misses = isnan(ingest->host.misses) ?
				  cpus * ingest->misses / counted_cpus :
				  (ingest->host.misses - ingest->misses) *
					  (ingest->uncounted_cpus > 0 ?
						   cpus / (cpus + ingest->uncounted_cpus) :
						   1),
		.memory_stall_cpi = NAN,
		.signals = { [0 ... N_HARMS - 1] = NAN },
		.growth = d->ingest.host.memory_bytes > 0 ? d->ingest.host.growth : 0,
		.traffic = d->ingest.host.traffic,
	};

	d->window.outside_cpus = isnan(d->ingest.host.cpus) ? NAN : cpus;
	if (d->window.length_ns)
		series_record(&d->workloads.outside.series, &d->workloads.axis, &metrics);
}

bool ingest_record(struct detector *d, size_t step)
{
	struct ingest_row *row;

	if (step == d->ingest.n_rows) {
		record_outside(d);
		return false;
	}
	row = &d->ingest.rows[step];
	row->workload = row->entry->workload;
	if (row->workload && row->ran)
		record_row(d, row);
	if (row->container->exited)
		workload_table_remove(&d->workloads, row->entry);
	return true;
}
