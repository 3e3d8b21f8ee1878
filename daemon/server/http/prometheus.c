/* SPDX-License-Identifier: MIT */
/* The tables of metrics, and the functions that write their samples in Prometheus's format. */
#include "daemon/server/http/prometheus.h"

#include "lib/util/clock.h"
#include "proto/reflect.h"

/* The metric that is being written, and the data that its samples come from. */
struct prometheus_writer {
	FILE *out;
	const struct prometheus_metric *metric;
	const char *prefix;
	bool *has_header; /* whether HELP and TYPE are written */
	bool has_labels;  /* whether the current line has an open brace */

	const Cgperf__V1__Snapshot *snapshot;
	const Cgperf__V1__Container *container;
	const Cgperf__V1__Status *status;
	bool is_healthy;
	const struct incident_log *incident_log;
	const Cgperf__V1__Incident *const *shown; /* ends with NULL */
};

enum {
	GAUGE = 0,
	COUNTER = 1,
	IN_NS = 2,     /* The field is in nanoseconds, and the metric in seconds. */
	IS_DOUBLE = 4, /* Without this flag or the next, the field is a uint64_t. */
	IS_BOOL = 8,
};

struct prometheus_metric {
	const char *name;
	unsigned kind;
	void (*write)(struct prometheus_writer *writer);
	size_t has_offset, offset; /* of the protobuf field, if the metric has one */
	const char *help;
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
static void begin_sample(struct prometheus_writer *writer)
{
	const struct prometheus_metric *metric = writer->metric;

	if (!TAKE(*writer->has_header, true))
		fprintf(writer->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", writer->prefix,
			metric->name, metric->help, writer->prefix, metric->name,
			metric->kind & COUNTER ? "counter" : "gauge");
	put(writer, writer->prefix);
	put(writer, metric->name);
	if (writer->container)
		write_label(writer, "id", writer->container->id);
}

static void end_labels(struct prometheus_writer *writer)
{
	put(writer, TAKE(writer->has_labels, false) ? "} " : " ");
}

static void end_sample(struct prometheus_writer *writer, uint64_t value)
{
	end_labels(writer);
	if (writer->metric->kind & IN_NS)
		fprintf(writer->out, "%ju.%09ju\n", (uintmax_t)(value / NS_PER_S),
			(uintmax_t)(value % NS_PER_S));
	else
		fprintf(writer->out, "%ju\n", (uintmax_t)value);
}

static void end_sample_double(struct prometheus_writer *writer, double value)
{
	end_labels(writer);
	fprintf(writer->out, "%.6g\n", value);
}

static void write_number(struct prometheus_writer *writer, uint64_t value)
{
	begin_sample(writer);
	end_sample(writer, value);
}

static bool has_field(const struct prometheus_writer *writer, const void *message)
{
	return message &&
	       *(const protobuf_c_boolean *)((const char *)message + writer->metric->has_offset);
}

static const void *field_in(const struct prometheus_writer *writer, const void *message)
{
	return (const char *)message + writer->metric->offset;
}

static void write_field(struct prometheus_writer *writer, const void *message)
{
	if (has_field(writer, message))
		write_number(writer, *(const uint64_t *)field_in(writer, message));
}

static void write_container_field(struct prometheus_writer *writer)
{
	write_field(writer, writer->container);
}

static void write_usage_field(struct prometheus_writer *writer)
{
	write_field(writer, writer->container->usage);
}

static void write_status_field(struct prometheus_writer *writer)
{
	write_field(writer, writer->status);
}

/* Writes a sample for each counter that has the metric's field. */
static void write_counter_field(struct prometheus_writer *writer)
{
	for (size_t i = 0; i < writer->container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = writer->container->counters[i];
		const void *value = field_in(writer, counter);

		if (!has_field(writer, counter))
			continue;
		begin_sample(writer);
		write_label(writer, "event", counter->event);
		if (writer->metric->kind & IS_DOUBLE)
			end_sample_double(writer, *(const double *)value);
		else if (writer->metric->kind & IS_BOOL)
			end_sample(writer, *(const protobuf_c_boolean *)value);
		else
			end_sample(writer, *(const uint64_t *)value);
	}
}

/* The names avoid those that Prometheus adds: job, instance, pod, namespace and container. */
static void write_info(struct prometheus_writer *writer)
{
	const Cgperf__V1__Container *container = writer->container;

	begin_sample(writer);
	if (container == writer->snapshot->host)
		write_label(writer, "cpu_model", writer->snapshot->cpu_model);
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

static void write_daemon_info(struct prometheus_writer *writer)
{
	begin_sample(writer);
	write_label(writer, "version", writer->status->version);
	write_label(writer, "engine", writer->status->engine);
	write_label(writer, "cgroup_layout", writer->status->cgroup_layout);
	write_label(writer, "root", writer->status->root);
	write_label(writer, "counted_cpus", writer->status->counted_cpus);
	end_sample(writer, 1);
}

static void write_healthy(struct prometheus_writer *writer)
{
	write_number(writer, writer->is_healthy);
}

static void write_warnings(struct prometheus_writer *writer)
{
	write_number(writer, writer->status->n_warnings);
}

static void write_left_out(struct prometheus_writer *writer)
{
	write_number(writer, writer->status->n_left_out);
}

/* Writes a sample for each event that has a value in the given enum field of EventStatus. */
static void write_event_enum(struct prometheus_writer *writer, const char *name, const char *key)
{
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__v1__event_status__descriptor, name);

	for (size_t i = 0; i < writer->status->n_events; i++) {
		const Cgperf__V1__EventStatus *event = writer->status->events[i];

		if (!has_field(writer, event))
			continue;
		begin_sample(writer);
		write_label(writer, "event", event->event);
		write_label(writer, key, reflect_text(field, field_in(writer, event)));
		end_sample(writer, 1);
	}
}

static void write_missing_events(struct prometheus_writer *writer)
{
	write_event_enum(writer, "missing", "reason");
}

static void write_event_roles(struct prometheus_writer *writer)
{
	write_event_enum(writer, "role", "role");
}

static void write_counting_cost(struct prometheus_writer *writer)
{
	const Cgperf__V1__Status *status = writer->status;

	if (!status->has_charge_ns || !status->has_charges_per_second)
		return;
	begin_sample(writer);
	end_sample_double(writer,
			  (double)status->charge_ns * status->charges_per_second / NS_PER_S);
}

static void write_detector_field(struct prometheus_writer *writer)
{
	write_field(writer, writer->status->detector);
}

static void write_kind_labels(struct prometheus_writer *writer, int harm, int cause)
{
	write_label(writer, "harm", incident_enum_name("harm", harm));
	write_label(writer, "cause", incident_enum_name("cause", cause));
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

			begin_sample(writer);
			write_kind_labels(writer, harm, cause);
			end_sample(writer, counts[harm][cause]);
		}
}

static void write_incident_totals(struct prometheus_writer *writer)
{
	write_by_kind(writer, writer->incident_log->verdicts);
}

static void write_open_incidents(struct prometheus_writer *writer)
{
	uint64_t counts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS] = {};

	for (const struct incident_log_entry *p = writer->incident_log->entries; p; p = p->next)
		counts[p->incident->harm][p->incident->cause] += incident_is_open(p->incident);
	write_by_kind(writer, counts);
}

static void write_slowdowns(struct prometheus_writer *writer)
{
	for (const Cgperf__V1__Incident *const *shown = writer->shown; *shown; shown++) {
		if (!(*shown)->has_slowdown)
			continue;
		begin_sample(writer);
		write_label(writer, "id", (*shown)->victim);
		write_kind_labels(writer, (int)(*shown)->harm, (int)(*shown)->cause);
		end_sample_double(writer, (*shown)->slowdown);
	}
}

static void write_suspects(struct prometheus_writer *writer)
{
	for (const Cgperf__V1__Incident *const *shown = writer->shown; *shown; shown++) {
		if ((*shown)->n_suspects == 0)
			continue;
		begin_sample(writer);
		write_label(writer, "id", (*shown)->victim);
		write_label(writer, "harm", incident_enum_name("harm", (int)(*shown)->harm));
		write_label(writer, "suspect", (*shown)->suspects[0]->id);
		end_sample_double(writer, (*shown)->suspects[0]->score);
	}
}

#define OFFSETS(type, field) \
	offsetof(Cgperf__V1__##type, has_##field), offsetof(Cgperf__V1__##type, field)
#define EVENT(field) write_counter_field, OFFSETS(Counter, field)
#define USAGE(field) write_usage_field, OFFSETS(Usage, field)
#define STATUS(field) write_status_field, OFFSETS(Status, field)
#define CUSTOM(function) function, 0, 0

/* Each of these is served with the prefix cgperf_host_, and with cgperf_container_. */
static const struct prometheus_metric snapshot_metrics[] = {
	{ "info", GAUGE, CUSTOM(write_info), "Always 1. Its labels describe the other series." },
	{ "counting_start_time_seconds", GAUGE | IN_NS, write_container_field,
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

	{ "memory_bytes", GAUGE, USAGE(memory_bytes), "Memory in use, with the page cache." },
	{ "memory_anon_bytes", GAUGE, USAGE(memory_anon_bytes), "Anonymous memory." },
	{ "memory_file_bytes", GAUGE, USAGE(memory_file_bytes), "Page cache." },
	{ "memory_swap_bytes", GAUGE, USAGE(memory_swap_bytes), "Swap in use." },
	{ "memory_limit_bytes", GAUGE, USAGE(memory_limit_bytes), "Most memory that it may use." },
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

/* These have the prefix cgperf_daemon_. */
static const struct prometheus_metric status_metrics[] = {
	{ "info", GAUGE, CUSTOM(write_daemon_info),
	  "Always 1. Its labels say how the daemon counts." },
	{ "healthy", GAUGE, CUSTOM(write_healthy), "1 if /healthz would answer 200, else 0." },
	{ "warnings", GAUGE, CUSTOM(write_warnings), "Warnings that cgperf status lists." },
	{ "event_info", GAUGE, write_event_roles, OFFSETS(EventStatus, role),
	  "Always 1. Its labels give the role of an event, however that is spelled." },
	{ "event_missing", GAUGE, write_missing_events, OFFSETS(EventStatus, missing),
	  "1 for an event that is not being counted." },
	{ "uptime_seconds", GAUGE | IN_NS, STATUS(uptime_ns), "Time since the daemon started." },
	{ "interval_seconds", GAUGE | IN_NS, STATUS(interval_ns), "Time between ticks." },
	{ "ticks_total", COUNTER, STATUS(ticks), "Ticks." },
	{ "failed_ticks_total", COUNTER, STATUS(failed_ticks),
	  "Ticks that could not read every CPU." },
	{ "last_success_timestamp_seconds", GAUGE | IN_NS, STATUS(last_success_ns),
	  "When a tick last read every CPU." },
	{ "last_batch_duration_seconds", GAUGE | IN_NS, STATUS(last_batch_duration_ns),
	  "How long the last snapshot took." },
	{ "containers", GAUGE, STATUS(containers), "Live containers." },
	{ "containers_left_out", GAUGE, CUSTOM(write_left_out),
	  "Containers with usage, but no counters." },
	{ "watches", GAUGE, STATUS(watches), "Inotify watches in use." },
	{ "perf_descriptors", GAUGE, STATUS(counter_descriptors), "Open perf events." },
	{ "map_entries", GAUGE, STATUS(map_entries), "Entries in use in the BPF map." },
	{ "map_capacity", GAUGE, STATUS(map_capacity), "Entries that the BPF map can hold." },
	{ "counting_cost_cpus", GAUGE, CUSTOM(write_counting_cost),
	  "CPUs that the BPF program keeps busy." },
	{ "detector_looks_total", COUNTER, write_detector_field, OFFSETS(DetectorStatus, looks),
	  "Snapshots that the detector has judged." },
	{ "fleet_norms_read_timestamp_seconds", GAUGE | IN_NS, write_detector_field,
	  OFFSETS(DetectorStatus, fleet_norms_read_ns), "When the fleet norms in use were read." },
};

/* These have the prefix cgperf_. */
static const struct prometheus_metric incident_metrics[] = {
	{ "incidents_open", GAUGE, CUSTOM(write_open_incidents), "Open incidents." },
	{ "incidents_total", COUNTER, CUSTOM(write_incident_totals),
	  "Incidents that opened with this cause, or changed to it." },
	{ "incident_slowdown_ratio", GAUGE, CUSTOM(write_slowdowns),
	  "How many times longer a victim's work takes, while its incident is open." },
	{ "incident_suspect_score", GAUGE, CUSTOM(write_suspects),
	  "The score of an open incident's likeliest suspect, from 0 to 1." },
};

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
	const Cgperf__V1__Incident *shown[PROMETHEUS_MAX_INCIDENTS + 1] = {};

	choose_incidents(incident_log, shown);
	for (size_t i = 0; i < ARRAY_SIZE(incident_metrics); i++)
		incident_metrics[i].write(&(struct prometheus_writer){
			.out = out,
			.metric = &incident_metrics[i],
			.prefix = "cgperf_",
			.has_header = &(bool){ false },
			.incident_log = incident_log,
			.shown = shown,
		});
}

void prometheus_write_status(const Cgperf__V1__Status *status, bool is_healthy, FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(status_metrics); i++)
		status_metrics[i].write(&(struct prometheus_writer){
			.out = out,
			.metric = &status_metrics[i],
			.prefix = "cgperf_daemon_",
			.has_header = &(bool){ false },
			.status = status,
			.is_healthy = is_healthy,
		});
}

/* The format wants all series of a metric together, so containers are the inner loop. */
bool prometheus_write_snapshot(const Cgperf__V1__Snapshot *snapshot,
			       struct prometheus_cursor *cursor, FILE *out)
{
	bool is_host = cursor->subject == 0;
	struct prometheus_writer writer = {
		.out = out,
		.metric = &snapshot_metrics[cursor->metric],
		.prefix = is_host ? "cgperf_host_" : "cgperf_container_",
		.has_header = is_host ? &(bool){ false } : &cursor->has_header,
		.snapshot = snapshot,
		.container = is_host ? snapshot->host : snapshot->containers[cursor->subject - 1],
	};

	if (writer.container)
		writer.metric->write(&writer);
	if (cursor->subject++ == snapshot->n_containers)
		*cursor = (struct prometheus_cursor){ .metric = cursor->metric + 1 };
	return cursor->metric == ARRAY_SIZE(snapshot_metrics);
}
