/* SPDX-License-Identifier: MIT */
/* Lists the metrics, and writes their samples in Prometheus's format. */
#include "daemon/server/http/prometheus.h"

#include "lib/util/parse.h"
#include "proto/reflect.h"

enum {
	GAUGE = 0,
	COUNTER = 1,
	IN_NS = 2,     /* The field is in nanoseconds, and the metric in seconds. */
	IS_DOUBLE = 4, /* Without this flag or the next, the field is a uint64_t. */
	IS_BOOL = 8,
	HISTOGRAM = 16,
};

/*
 * The histogram's bounds are these powers of two, in nanoseconds, and each is a WaitBucket's limit.
 * They run from 16 us to 1 s, and are closest around the length of a time slice.
 */
static const unsigned wait_bound_exponents[] = { 14, 16, 18, 20, 21, 22, 23, 24, 25, 26, 28, 30 };

/* The metric that is being written. */
struct prometheus_writer {
	FILE *out;
	const char *name;
	unsigned kind;
	const char *help;
	const char *prefix; /* of the name, or NULL */
	const char *id;	    /* a label of every sample, or NULL */
	bool has_header;    /* whether HELP and TYPE are written */
	bool has_labels;    /* whether the current line has an open brace */
};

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

static void put(const struct prometheus_writer *writer, const char *text)
{
	fputs_unlocked(text, writer->out);
}

static void write_prefixed_label(struct prometheus_writer *writer, const char *prefix,
				 const char *key, const char *value)
{
	if (!value)
		return;

	put(writer, TAKE(writer->has_labels, true) ? "," : "{");
	put(writer, prefix);
	put(writer, key);
	put(writer, "=\"");
	while (*value) {
		size_t plain = strcspn(value, "\\\"\n");

		fwrite_unlocked(value, 1, plain, writer->out);
		value += plain;
		if (*value) {
			put(writer, (char[]){ '\\', *value == '\n' ? 'n' : *value, '\0' });
			value++;
		}
	}
	put(writer, "\"");
}

static void write_label(struct prometheus_writer *writer, const char *key, const char *value)
{
	write_prefixed_label(writer, "", key, value);
}

/* Starts a line. HELP and TYPE come with the first, so a metric with no sample is left out. */
static void begin_suffixed_sample(struct prometheus_writer *writer, const char *suffix)
{
	const char *prefix = writer->prefix ?: "", *name = writer->name;

	if (!TAKE(writer->has_header, true))
		fprintf(writer->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, writer->help,
			prefix, name,
			writer->kind & HISTOGRAM ? "histogram" :
			writer->kind & COUNTER	 ? "counter" :
						   "gauge");
	put(writer, prefix);
	put(writer, name);
	put(writer, suffix);
	write_label(writer, "id", writer->id);
}

static void begin_sample(struct prometheus_writer *writer)
{
	begin_suffixed_sample(writer, "");
}

static void end_labels(struct prometheus_writer *writer)
{
	put(writer, TAKE(writer->has_labels, false) ? "} " : " ");
}

/* Formats a number, or nanoseconds as seconds. This takes a fraction of the time of printf(). */
static const char *format_number(uint64_t value, bool in_ns, struct short_text *buffer)
{
	char *text = buffer->text + sizeof(buffer->text) - 1;
	int n_decimals = in_ns ? 9 : 0;

	*text = '\0';
	for (int n = 1; value > 0 || n <= n_decimals + 1; n++, value /= 10) {
		*--text = (char)('0' + value % 10);
		if (n == n_decimals)
			*--text = '.';
	}
	return text;
}

static void end_sample_as(struct prometheus_writer *writer, uint64_t value, bool in_ns)
{
	struct short_text buffer;

	end_labels(writer);
	put(writer, format_number(value, in_ns, &buffer));
	put(writer, "\n");
}

static void end_sample(struct prometheus_writer *writer, uint64_t value)
{
	end_sample_as(writer, value, writer->kind & IN_NS);
}

static void end_sample_double(struct prometheus_writer *writer, double value)
{
	end_labels(writer);
	fprintf(writer->out, "%.6g\n", value);
}

/* Writes a sample if the message has the metric's field. The event may be NULL. */
static void write_field(struct prometheus_writer *writer, const struct prometheus_metric *metric,
			const void *message, const char *event)
{
	const char *bytes = message;

	if (!message || !*(const protobuf_c_boolean *)(bytes + metric->has_offset))
		return;
	begin_sample(writer);
	write_label(writer, "event", event);
	if (metric->kind & IS_DOUBLE)
		end_sample_double(writer, *(const double *)(bytes + metric->offset));
	else if (metric->kind & IS_BOOL)
		end_sample(writer, *(const protobuf_c_boolean *)(bytes + metric->offset));
	else
		end_sample(writer, *(const uint64_t *)(bytes + metric->offset));
}

/* The names avoid those that Prometheus adds: job, instance, pod, namespace and container. */
static void write_info(struct prometheus_writer *writer, const Cgperf__V1__Container *container,
		       const char *cpu_model)
{
	begin_sample(writer);
	write_label(writer, "cpu_model", cpu_model);
	write_label(writer, "name", container->name);
	write_label(writer, "container_job", container->job);
	write_label(writer, "runtime", container->runtime);
	write_label(writer, "parent", container->parent);
	write_label(writer, "cgroup", container->cgroup);
	for (size_t i = 0; i < container->n_labels; i++)
		write_prefixed_label(writer, "label_", container->labels[i]->key,
				     container->labels[i]->value);
	end_sample(writer, 1);
}

static void write_causes(struct prometheus_writer *writer, const Cgperf__V1__Runqueue *runqueue)
{
	for (size_t i = 0; runqueue && i < runqueue->n_totals; i++) {
		const Cgperf__V1__Share *total = runqueue->totals[i];

		if (total->id)
			continue;
		begin_sample(writer);
		write_label(writer, "cause", incident_enum_name("cause", (int)total->cause));
		end_sample(writer, total->total_ns);
	}
}

static void write_neighbours(struct prometheus_writer *writer, const Cgperf__V1__Runqueue *runqueue)
{
	for (size_t i = 0; runqueue && i < runqueue->n_totals; i++) {
		const Cgperf__V1__Share *total = runqueue->totals[i];

		if (!total->id || total->total_ns < PROMETHEUS_MIN_PAIR_NS)
			continue;
		begin_sample(writer);
		write_label(writer, "neighbour", total->id);
		end_sample(writer, total->total_ns);
	}
}

static void write_bucket(struct prometheus_writer *writer, const char *bound, uint64_t waits)
{
	begin_suffixed_sample(writer, "_bucket");
	write_label(writer, "le", bound);
	end_sample(writer, waits);
}

static void write_histogram(struct prometheus_writer *writer, const Cgperf__V1__Runqueue *runqueue)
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
		write_bucket(writer, format_number(bound_ns, true, &buffer), waits);
	}
	waits = runqueue->buckets[runqueue->n_buckets - 1]->waits;
	write_bucket(writer, "+Inf", waits);
	begin_suffixed_sample(writer, "_sum");
	end_sample_as(writer, runqueue->total_ns, true);
	begin_suffixed_sample(writer, "_count");
	end_sample(writer, waits);
}

/* Returns whether the metric's HELP and TYPE are written by now. */
static bool write_container(const struct prometheus_metric *metric,
			    const Cgperf__V1__Snapshot *snapshot,
			    const Cgperf__V1__Container *container, bool has_header, FILE *out)
{
	bool is_host = container == snapshot->host;
	const char *prefix = is_host ? "cgperf_host_" : "cgperf_container_";
	struct prometheus_writer writer = { out,    metric->name,  metric->kind, metric->help,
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
static void write_event_enum(struct prometheus_writer *writer, const Cgperf__V1__Status *status,
			     const char *name, const char *key)
{
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__v1__event_status__descriptor, name);

	for (size_t i = 0; i < status->n_events; i++) {
		const Cgperf__V1__EventStatus *event = status->events[i];

		if (reflect_count(&event->base, field) == 0)
			continue;
		begin_sample(writer);
		write_label(writer, "event", event->event);
		write_label(writer, key,
			    reflect_text(field, reflect_value(&event->base, field, 0)));
		end_sample(writer, 1);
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
		struct prometheus_writer writer = { out, numbers[i].name, numbers[i].kind,
						    numbers[i].help, "cgperf_daemon_" };

		if (numbers[i].is_known) {
			begin_sample(&writer);
			end_sample(&writer, numbers[i].value);
		}
	}
}

void prometheus_write_status(const Cgperf__V1__Status *status, bool is_healthy, FILE *out)
{
	struct prometheus_writer info = { out, "cgperf_daemon_info", GAUGE,
					  "Always 1. Its labels say how the daemon counts." };
	struct prometheus_writer roles = {
		out, "cgperf_daemon_event_info", GAUGE,
		"Always 1. Its labels give the role of an event, however that is spelled."
	};
	struct prometheus_writer missing = { out, "cgperf_daemon_event_missing", GAUGE,
					     "1 for an event that is not being counted." };
	struct prometheus_writer cost = { out, "cgperf_daemon_counting_cost_cpus", GAUGE,
					  "CPUs that the BPF program keeps busy." };

	begin_sample(&info);
	write_label(&info, "version", status->version);
	write_label(&info, "engine", status->engine);
	write_label(&info, "cgroup_layout", status->cgroup_layout);
	write_label(&info, "root", status->root);
	write_label(&info, "counted_cpus", status->counted_cpus);
	end_sample(&info, 1);

	write_event_enum(&roles, status, "role", "role");
	write_event_enum(&missing, status, "missing", "reason");
	write_status_numbers(status, is_healthy, out);
	if (status->has_charge_ns && status->has_charges_per_second) {
		begin_sample(&cost);
		end_sample_double(&cost, (double)status->charge_ns * status->charges_per_second /
						 NS_PER_S);
	}
}

static void write_job(struct prometheus_writer *writer, const char *job, const char *event,
		      uint64_t value)
{
	begin_sample(writer);
	write_label(writer, "container_job", job);
	write_label(writer, "event", event);
	end_sample(writer, value);
}

void prometheus_write_jobs(const struct job_totals_row *rows, const Cgperf__V1__Status *status,
			   FILE *out)
{
	struct prometheus_writer events = { out, "cgperf_job_events_total", COUNTER,
					    "Perf events of a job's containers, live and gone." };
	struct prometheus_writer cpu = { out, "cgperf_job_cpu_seconds_total", COUNTER | IN_NS,
					 "CPU time of a job's containers, live and gone." };
	struct prometheus_writer wait = {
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
static void write_by_kind(struct prometheus_writer *writer,
			  const uint64_t counts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS])
{
	const ProtobufCEnumDescriptor *harms = &cgperf__v1__incident__harm__descriptor;
	const ProtobufCEnumDescriptor *causes = &cgperf__v1__incident__cause__descriptor;

	for (size_t i = 0; i < harms->n_values; i++)
		for (size_t j = 0; j < causes->n_values; j++) {
			int harm = harms->values[i].value, cause = causes->values[j].value;

			if (cause == CAUSE(IDLE_CPU)) /* No incident has it. */
				continue;
			begin_sample(writer);
			write_label(writer, "harm", incident_enum_name("harm", harm));
			write_label(writer, "cause", incident_enum_name("cause", cause));
			end_sample(writer, counts[harm][cause]);
		}
}

static void write_incident(struct prometheus_writer *writer, const Cgperf__V1__Incident *incident,
			   const char *key, const char *label, double value)
{
	begin_sample(writer);
	write_label(writer, "id", incident->victim);
	write_label(writer, "harm", incident_enum_name("harm", (int)incident->harm));
	write_label(writer, key, label);
	end_sample_double(writer, value);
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
	struct prometheus_writer open = { out, "cgperf_incidents_open", GAUGE, "Open incidents." };
	struct prometheus_writer total = {
		out, "cgperf_incidents_total", COUNTER,
		"Incidents that opened with this cause, or changed to it."
	};
	struct prometheus_writer slowdown = {
		out, "cgperf_incident_slowdown_ratio", GAUGE,
		"How many times longer a victim's work takes, while its incident is open."
	};
	struct prometheus_writer score = {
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
			write_incident(&slowdown, shown[i], "cause",
				       incident_enum_name("cause", (int)shown[i]->cause),
				       shown[i]->slowdown);
	for (size_t i = 0; shown[i]; i++)
		if (shown[i]->n_suspects > 0)
			write_incident(&score, shown[i], "suspect", shown[i]->suspects[0]->id,
				       shown[i]->suspects[0]->score);
}
