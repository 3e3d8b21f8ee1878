/* SPDX-License-Identifier: MIT */
/* Lists the metrics, and takes their samples from the messages. */
#include "daemon/server/http/prometheus.h"

#include "daemon/server/http/exposition.h"
#include "lib/detector/summary.h"
#include "proto/reflect.h"

enum {
	GAUGE = EXPOSITION_GAUGE,
	COUNTER = EXPOSITION_COUNTER,
	HISTOGRAM = EXPOSITION_HISTOGRAM,
	IN_NS = EXPOSITION_IN_NS,
	IS_DOUBLE = 8, /* Without this flag or the next, the field is a uint64_t. */
	IS_BOOL = 16,
};

/*
 * The histogram's bounds are these powers of two, in nanoseconds, and each is a WaitBucket's limit.
 * They run from 16 us to 1 s, and are closest around the length of a time slice.
 */
static const unsigned wait_bound_exponents[] = { 14, 16, 18, 20, 21, 22, 23, 24, 25, 26, 28, 30 };

/* A metric of each container, and the protobuf field that it comes from. */
struct prometheus_metric {
	const char *name;
	unsigned kind;
	enum {
		FROM_LABELS,
		FROM_CONTAINER,
		FROM_USAGE,
		FROM_COUNTERS,
		FROM_CAUSES,
		FROM_NEIGHBOURS,
		FROM_BUCKETS,
	} source;
	size_t has_offset, offset;
	const char *help;
};

#define OFFSETS(type, field) \
	offsetof(Cgperf__V1__##type, has_##field), offsetof(Cgperf__V1__##type, field)
#define EVENT(field) FROM_COUNTERS, OFFSETS(Counter, field)
#define USAGE(field) FROM_USAGE, OFFSETS(Usage, field)
#define STATUS(field) status->has_##field, status->field

/* Each of these is served with the prefix cgperf_host_, and with cgperf_container_. */
static const struct prometheus_metric snapshot_metrics[] = {
	{ "info", GAUGE, FROM_LABELS, 0, 0, "Always 1. Its labels describe the other series." },
	{ "counting_start_time_seconds", GAUGE | IN_NS, FROM_CONTAINER,
	  OFFSETS(Container, since_ns),
	  "When the totals of events began. They start over when it changes." },
	{ "events_total", COUNTER, EVENT(total),
	  "Perf events, scaled up for any time that the PMU was shared." },
	{ "event_coverage_ratio", GAUGE | IS_DOUBLE, EVENT(coverage),
	  "Share of the window in which the event was really counted." },
	{ "event_partial", GAUGE | IS_BOOL, EVENT(partial),
	  "1 while some CPU goes uncounted, else absent." },
	{ "event_implausible", GAUGE | IS_BOOL, EVENT(implausible),
	  "1 while the count is far too low for the CPU time used, else absent." },

	{ "runqueue_seconds_total", COUNTER | IN_NS, FROM_CAUSES, 0, 0,
	  "Time that tasks were runnable but not running, summed over tasks, by its cause." },
	{ "runqueue_neighbour_seconds_total", COUNTER | IN_NS, FROM_NEIGHBOURS, 0, 0,
	  "The part of that time that was spent behind one container." },
	{ "runqueue_wait_seconds", HISTOGRAM, FROM_BUCKETS, 0, 0,
	  "Lengths of single waits for a CPU." },

	{ "cpu_seconds_total", COUNTER | IN_NS, USAGE(cpu_ns), "CPU time." },
	{ "cpu_user_seconds_total", COUNTER | IN_NS, USAGE(cpu_user_ns), "CPU time in user mode." },
	{ "cpu_system_seconds_total", COUNTER | IN_NS, USAGE(cpu_system_ns),
	  "CPU time in the kernel." },
	{ "cpu_periods_total", COUNTER, USAGE(cpu_periods),
	  "Quota periods in which it was runnable." },
	{ "cpu_throttled_periods_total", COUNTER, USAGE(cpu_throttled_periods),
	  "Quota periods in which it was throttled." },
	{ "cpu_throttled_seconds_total", COUNTER | IN_NS, USAGE(cpu_throttled_ns),
	  "Time throttled by its own quota, summed over CPUs." },
	{ "cpu_throttled_above_seconds_total", COUNTER | IN_NS, USAGE(cpu_throttled_above_ns),
	  "Time throttled by the quotas of its ancestors, summed over CPUs." },
	{ "cpu_quota_seconds", GAUGE | IN_NS, USAGE(cpu_quota_ns),
	  "CPU time allowed in each period." },
	{ "cpu_period_seconds", GAUGE | IN_NS, USAGE(cpu_period_ns), "Length of a quota period." },
	{ "cpu_weight", GAUGE, USAGE(cpu_weight), "CPU weight, where 100 is the default." },

	{ "memory_bytes", GAUGE, USAGE(memory_bytes), "Memory in use, with the page cache." },
	{ "memory_working_set_bytes", GAUGE, USAGE(memory_working_set_bytes),
	  "Memory in use, less inactive file pages." },
	{ "memory_anon_bytes", GAUGE, USAGE(memory_anon_bytes), "Anonymous memory." },
	{ "memory_file_bytes", GAUGE, USAGE(memory_file_bytes), "Page cache." },
	{ "memory_swap_bytes", GAUGE, USAGE(memory_swap_bytes), "Swap in use." },
	{ "memory_limit_bytes", GAUGE, USAGE(memory_limit_bytes), "Most memory that it may use." },
	{ "memory_high_bytes", GAUGE, USAGE(memory_high_bytes),
	  "Memory above which it is slowed." },
	{ "memory_full_ancestor_levels", GAUGE, USAGE(memory_full_ancestor),
	  "Levels up to the nearest cgroup that is near its limit on memory, or 0." },
	{ "memory_oom_kills_total", COUNTER, USAGE(memory_oom_kills),
	  "Processes killed for memory." },

	{ "io_read_bytes_total", COUNTER, USAGE(io_read_bytes), "Bytes read from block devices." },
	{ "io_written_bytes_total", COUNTER, USAGE(io_write_bytes),
	  "Bytes written to block devices." },
	{ "io_reads_total", COUNTER, USAGE(io_read_ops), "Reads from block devices." },
	{ "io_writes_total", COUNTER, USAGE(io_write_ops), "Writes to block devices." },

	{ "cpu_wait_seconds_total", COUNTER | IN_NS, USAGE(cpu_wait_ns),
	  "Time that some tasks waited for a CPU." },
	{ "cpu_stall_seconds_total", COUNTER | IN_NS, USAGE(cpu_stall_ns),
	  "Time that all tasks waited for a CPU." },
	{ "memory_wait_seconds_total", COUNTER | IN_NS, USAGE(memory_wait_ns),
	  "Time that some tasks waited for memory." },
	{ "memory_stall_seconds_total", COUNTER | IN_NS, USAGE(memory_stall_ns),
	  "Time that all tasks waited for memory." },
	{ "io_wait_seconds_total", COUNTER | IN_NS, USAGE(io_wait_ns),
	  "Time that some tasks waited for I/O." },
	{ "io_stall_seconds_total", COUNTER | IN_NS, USAGE(io_stall_ns),
	  "Time that all tasks waited for I/O." },

	{ "tasks", GAUGE, USAGE(tasks), "Threads." },
	{ "tasks_limit", GAUGE, USAGE(tasks_limit), "Most threads that it may have." },
};

/* Writes a sample if the message has the metric's field. The event may be NULL. */
static void write_field(struct exposition *writer, const struct prometheus_metric *metric,
			const void *message, const char *event)
{
	const char *bytes = message;

	if (!message || !*(const protobuf_c_boolean *)(bytes + metric->has_offset))
		return;
	exposition_begin(writer);
	exposition_label(writer, "event", event);
	if (metric->kind & IS_DOUBLE)
		exposition_end_double(writer, *(const double *)(bytes + metric->offset));
	else if (metric->kind & IS_BOOL)
		exposition_end(writer, *(const protobuf_c_boolean *)(bytes + metric->offset));
	else
		exposition_end(writer, *(const uint64_t *)(bytes + metric->offset));
}

/* The names avoid those that Prometheus adds: job, instance, pod, namespace and container. */
static void write_info(struct exposition *writer, const Cgperf__V1__Container *container,
		       const char *cpu_model)
{
	exposition_begin(writer);
	exposition_label(writer, "cpu_model", cpu_model);
	exposition_label(writer, "name", container->name);
	exposition_label(writer, "container_job", container->job);
	exposition_label(writer, "runtime", container->runtime);
	exposition_label(writer, "parent", container->parent);
	exposition_label(writer, "cgroup", container->cgroup);
	for (size_t i = 0; i < container->n_labels; i++)
		exposition_prefixed_label(writer, "label_", container->labels[i]->key,
					  container->labels[i]->value);
	exposition_end(writer, 1);
}

static void write_causes(struct exposition *writer, const Cgperf__V1__Runqueue *runqueue)
{
	for (size_t i = 0; runqueue && i < runqueue->n_totals; i++) {
		const Cgperf__V1__Share *total = runqueue->totals[i];

		if (total->id)
			continue;
		exposition_begin(writer);
		exposition_label(writer, "cause", incident_enum_name("cause", (int)total->cause));
		exposition_end(writer, total->total_ns);
	}
}

static void write_neighbours(struct exposition *writer, const Cgperf__V1__Runqueue *runqueue)
{
	for (size_t i = 0; runqueue && i < runqueue->n_totals; i++) {
		const Cgperf__V1__Share *total = runqueue->totals[i];

		if (!total->id || total->total_ns < PROMETHEUS_MIN_PAIR_NS)
			continue;
		exposition_begin(writer);
		exposition_label(writer, "neighbour", total->id);
		exposition_end(writer, total->total_ns);
	}
}

static void write_bucket(struct exposition *writer, const char *bound, uint64_t waits)
{
	exposition_begin_suffixed(writer, "_bucket");
	exposition_label(writer, "le", bound);
	exposition_end(writer, waits);
}

static void write_histogram(struct exposition *writer, const Cgperf__V1__Runqueue *runqueue)
{
	uint64_t waits = 0;
	size_t next = 0;

	if (!runqueue || runqueue->n_buckets == 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(wait_bound_exponents); i++) {
		uint64_t bound_ns = BIT(wait_bound_exponents[i]);
		struct short_text buffer;

		while (next + 1 < runqueue->n_buckets &&
		       runqueue->buckets[next]->limit_ns <= bound_ns)
			waits = runqueue->buckets[next++]->waits;
		write_bucket(writer, exposition_number(bound_ns, true, &buffer), waits);
	}
	waits = runqueue->buckets[runqueue->n_buckets - 1]->waits;
	write_bucket(writer, "+Inf", waits);
	exposition_begin_suffixed(writer, "_sum");
	exposition_end_as(writer, runqueue->total_ns, true);
	exposition_begin_suffixed(writer, "_count");
	exposition_end(writer, waits);
}

/* Returns whether the metric's HELP and TYPE are written by now. */
static bool write_container(const struct prometheus_metric *metric,
			    const Cgperf__V1__Snapshot *snapshot,
			    const Cgperf__V1__Container *container, bool has_header, FILE *out)
{
	bool is_host = container == snapshot->host;
	const char *prefix = is_host ? "cgperf_host_" : "cgperf_container_";
	struct exposition writer = { out,    metric->name,  metric->kind, metric->help,
				     prefix, container->id, has_header };
	/*
	 * Many containers only sleep, as a pod's sandbox does, and would each have 22 series of 0.
	 */
	const Cgperf__V1__Runqueue *runqueue =
		container->runqueue && container->runqueue->total_ns > 0 ? container->runqueue :
									   NULL;

	if (metric->source == FROM_LABELS)
		write_info(&writer, container, is_host ? snapshot->cpu_model : NULL);
	else if (metric->source == FROM_CONTAINER)
		write_field(&writer, metric, container, NULL);
	else if (metric->source == FROM_USAGE)
		write_field(&writer, metric, container->usage, NULL);
	else if (metric->source == FROM_CAUSES)
		write_causes(&writer, runqueue);
	else if (metric->source == FROM_NEIGHBOURS)
		write_neighbours(&writer, runqueue);
	else if (metric->source == FROM_BUCKETS)
		write_histogram(&writer, runqueue);
	else
		for (size_t i = 0; i < container->n_counters; i++)
			write_field(&writer, metric, container->counters[i],
				    container->counters[i]->event);
	return writer.has_header;
}

/* The format wants all series of a metric together, so containers are the inner loop. */
bool prometheus_write_snapshot(const Cgperf__V1__Snapshot *snapshot,
			       struct prometheus_cursor *cursor, FILE *out)
{
	const struct prometheus_metric *metric = &snapshot_metrics[cursor->metric];
	size_t n_containers =
		min_u64(snapshot->n_containers,
			metric->source == FROM_NEIGHBOURS ? PROMETHEUS_MAX_VICTIMS : SIZE_MAX);

	if (cursor->subject > 0)
		cursor->has_header =
			write_container(metric, snapshot, snapshot->containers[cursor->subject - 1],
					cursor->has_header, out);
	else if (snapshot->host)
		write_container(metric, snapshot, snapshot->host, false, out);
	if (cursor->subject++ == n_containers)
		*cursor = (struct prometheus_cursor){ .metric = cursor->metric + 1 };
	return cursor->metric == ARRAY_SIZE(snapshot_metrics);
}

/* Writes a sample for each event that has a value in the given enum field of EventStatus. */
static void write_event_enum(struct exposition *writer, const Cgperf__V1__Status *status,
			     const char *name, const char *key)
{
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__v1__event_status__descriptor, name);

	for (size_t i = 0; i < status->n_events; i++) {
		const Cgperf__V1__EventStatus *event = status->events[i];

		if (reflect_count(&event->base, field) == 0)
			continue;
		exposition_begin(writer);
		exposition_label(writer, "event", event->event);
		exposition_label(writer, key,
				 reflect_text(field, reflect_value(&event->base, field, 0)));
		exposition_end(writer, 1);
	}
}

static void write_status_numbers(const Cgperf__V1__Status *status, bool is_healthy, FILE *out)
{
	const Cgperf__V1__DetectorStatus none = {}, *detector = status->detector ?: &none;
	const struct {
		const char *name;
		unsigned kind;
		bool is_known;
		uint64_t value;
		const char *help;
	} numbers[] = {
		{ "healthy", GAUGE, true, is_healthy, "1 if /healthz would answer 200, else 0." },
		{ "warnings", GAUGE, true, status->n_warnings,
		  "Warnings that cgperf status lists." },
		{ "uptime_seconds", GAUGE | IN_NS, STATUS(uptime_ns),
		  "Time since the daemon started." },
		{ "interval_seconds", GAUGE | IN_NS, STATUS(interval_ns), "Time between ticks." },
		{ "ticks_total", COUNTER, STATUS(ticks), "Ticks." },
		{ "failed_ticks_total", COUNTER, STATUS(failed_ticks),
		  "Ticks that could not read every CPU." },
		{ "last_success_timestamp_seconds", GAUGE | IN_NS, STATUS(last_success_ns),
		  "When a tick last read every CPU." },
		{ "last_batch_duration_seconds", GAUGE | IN_NS, STATUS(last_batch_duration_ns),
		  "How long the last snapshot took." },
		{ "containers", GAUGE, STATUS(containers), "Live containers." },
		{ "containers_left_out", GAUGE, true, status->n_left_out,
		  "Containers with usage, but no counters." },
		{ "watches", GAUGE, STATUS(watches), "Inotify watches in use." },
		{ "perf_descriptors", GAUGE, STATUS(counter_descriptors), "Open perf events." },
		{ "map_entries", GAUGE, STATUS(map_entries), "Entries in use in the BPF map." },
		{ "counted_cpus", GAUGE, STATUS(cpus), "Online CPUs that the daemon counts on." },
		{ "map_capacity", GAUGE, STATUS(map_capacity),
		  "Entries that the BPF map can hold." },
		{ "detector_looks_total", COUNTER, detector->has_looks, detector->looks,
		  "Snapshots that the detector has judged." },
		{ "fleet_norms_read_timestamp_seconds", GAUGE | IN_NS,
		  detector->has_fleet_norms_read_ns, detector->fleet_norms_read_ns,
		  "When the fleet norms in use were read." },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct exposition writer = { out, numbers[i].name, numbers[i].kind, numbers[i].help,
					     "cgperf_daemon_" };

		if (numbers[i].is_known) {
			exposition_begin(&writer);
			exposition_end(&writer, numbers[i].value);
		}
	}
}

void prometheus_write_status(const Cgperf__V1__Status *status, bool is_healthy, FILE *out)
{
	struct exposition info = { out, "cgperf_daemon_info", GAUGE,
				   "Always 1. Its labels say how the daemon counts." };
	struct exposition roles = {
		out, "cgperf_daemon_event_info", GAUGE,
		"Always 1. Its labels give the role of an event, however that is spelled."
	};
	struct exposition missing = { out, "cgperf_daemon_event_missing", GAUGE,
				      "1 for an event that is not being counted." };
	struct exposition cost = { out, "cgperf_daemon_counting_cost_cpus", GAUGE,
				   "CPUs that the BPF program keeps busy." };

	exposition_begin(&info);
	exposition_label(&info, "version", status->version);
	exposition_label(&info, "engine", status->engine);
	exposition_label(&info, "cgroup_layout", status->cgroup_layout);
	exposition_label(&info, "root", status->root);
	exposition_label(&info, "counted_cpus", status->counted_cpus);
	exposition_end(&info, 1);

	write_event_enum(&roles, status, "role", "role");
	write_event_enum(&missing, status, "missing", "reason");
	write_status_numbers(status, is_healthy, out);
	if (status->has_charge_ns && status->has_charges_per_second) {
		exposition_begin(&cost);
		exposition_end_double(&cost, (double)status->charge_ns *
						     status->charges_per_second / NS_PER_S);
	}
}

static void write_job(struct exposition *writer, const char *job, const char *event, uint64_t value)
{
	exposition_begin(writer);
	exposition_label(writer, "container_job", job);
	exposition_label(writer, "event", event);
	exposition_end(writer, value);
}

void prometheus_write_jobs(const struct job_totals_row *rows, const Cgperf__V1__Status *status,
			   FILE *out)
{
	struct exposition events = { out, "cgperf_job_events_total", COUNTER,
				     "Perf events of a job's containers, live and gone." };
	struct exposition cpu = { out, "cgperf_job_cpu_seconds_total", COUNTER | IN_NS,
				  "CPU time of a job's containers, live and gone." };
	struct exposition wait = {
		out, "cgperf_job_runqueue_seconds_total", COUNTER | IN_NS,
		"Time that a job's containers, live and gone, were runnable but not running."
	};
	const struct job_totals_row *row;

	for (row = rows; row; row = row->next)
		for (size_t i = 0; i < status->n_events; i++)
			if (!status->events[i]->has_missing || row->work.counts[i] > 0)
				write_job(&events, row->job, status->events[i]->event,
					  row->work.counts[i]);
	for (row = rows; row; row = row->next)
		write_job(&cpu, row->job, NULL, row->work.cpu_ns);
	for (row = rows; row && !status->runqueue_reason; row = row->next)
		write_job(&wait, row->job, NULL, row->work.wait_ns);
}

/* Zeros are written too, since increase() misses a counter's first value. */
static void write_by_kind(struct exposition *writer,
			  const uint64_t counts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS])
{
	const ProtobufCEnumDescriptor *harms = &cgperf__v1__incident__harm__descriptor;
	const ProtobufCEnumDescriptor *causes = &cgperf__v1__incident__cause__descriptor;

	for (size_t i = 0; i < harms->n_values; i++)
		for (size_t j = 0; j < causes->n_values; j++) {
			int harm = harms->values[i].value, cause = causes->values[j].value;

			if (cause == CAUSE(IDLE_CPU)) /* No incident has it. */
				continue;
			exposition_begin(writer);
			exposition_label(writer, "harm", incident_enum_name("harm", harm));
			exposition_label(writer, "cause", incident_enum_name("cause", cause));
			exposition_end(writer, counts[harm][cause]);
		}
}

static void begin_incident(struct exposition *writer, const Cgperf__V1__Incident *incident)
{
	exposition_begin(writer);
	exposition_label(writer, "id", incident->victim);
	exposition_label(writer, "harm", incident_enum_name("harm", (int)incident->harm));
}

static void write_slowdown(struct exposition *writer, const Cgperf__V1__Incident *incident)
{
	begin_incident(writer, incident);
	exposition_label(writer, "cause", incident_enum_name("cause", (int)incident->cause));
	exposition_end_double(writer, incident->slowdown);
}

/* No join can find a suspect's name, since it may have lived between two scrapes. */
static void write_suspect(struct exposition *writer, const Cgperf__V1__Incident *incident)
{
	const Cgperf__V1__Suspect *suspect = incident->suspects[0];
	const char *name = suspect->whole_job && suspect->job ? suspect->job : suspect->name;

	begin_incident(writer, incident);
	exposition_label(writer, "suspect", suspect->id);
	exposition_label(writer, "suspect_name", summary_container_name(name, suspect->id));
	exposition_end_double(writer, suspect->score);
}

/*
 * Chooses the open incidents that get series, starting with those that have a suspect. There is
 * one for each victim and harm, since Prometheus refuses two series with the same labels.
 */
static void choose_incidents(const struct incident_log *incident_log,
			     const Cgperf__V1__Incident **shown)
{
	size_t n = 0;

	for (int has_suspects = 1; has_suspects >= 0; has_suspects--)
		for (const struct incident_log_entry *p = incident_log->entries;
		     p && n < PROMETHEUS_MAX_INCIDENTS; p = p->next) {
			const Cgperf__V1__Incident *incident = p->incident;
			size_t i = 0;

			if (!incident_is_open(incident) ||
			    (incident->n_suspects > 0) != has_suspects)
				continue;
			while (i < n && (shown[i]->harm != incident->harm ||
					 !streq(shown[i]->victim, incident->victim)))
				i++;
			if (i == n)
				shown[n++] = incident;
		}
}

void prometheus_write_incidents(const struct incident_log *incident_log, FILE *out)
{
	struct exposition open = { out, "cgperf_incidents_open", GAUGE, "Open incidents." };
	struct exposition total = { out, "cgperf_incidents_total", COUNTER,
				    "Incidents that opened with this cause, or changed to it." };
	struct exposition slowdown = {
		out, "cgperf_incident_slowdown_ratio", GAUGE,
		"How many times longer a victim's work takes, while its incident is open."
	};
	struct exposition score = {
		out, "cgperf_incident_suspect_score", GAUGE,
		"The score of an open incident's likeliest suspect, from 0 to 1."
	};
	const Cgperf__V1__Incident *shown[PROMETHEUS_MAX_INCIDENTS + 1] = {};
	uint64_t n_open[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS] = {};

	for (const struct incident_log_entry *p = incident_log->entries; p; p = p->next)
		n_open[p->incident->harm][p->incident->cause] += incident_is_open(p->incident);
	write_by_kind(&open, n_open);
	write_by_kind(&total, incident_log->verdicts);

	choose_incidents(incident_log, shown);
	for (size_t i = 0; shown[i]; i++)
		if (shown[i]->has_slowdown)
			write_slowdown(&slowdown, shown[i]);
	for (size_t i = 0; shown[i]; i++)
		if (shown[i]->n_suspects > 0)
			write_suspect(&score, shown[i]);
}
