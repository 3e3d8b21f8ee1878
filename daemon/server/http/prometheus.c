/* SPDX-License-Identifier: MIT */
#include "daemon/server/http/prometheus.h"

#include "daemon/server/http/health.h"
#include "lib/util/clock.h"
#include "proto/reflect.h"

/* The series of one metric that are being written, and what they are about. */
struct series {
	FILE *out;
	const struct metric *metric;
	const char *prefix;
	bool *headed;  /* whether HELP and TYPE are written */
	bool labelled; /* whether the current line has an open brace */

	const Cgperf__V1__Snapshot *snapshot;
	const Cgperf__V1__Container *container;
	const Cgperf__V1__Status *status;
	uint64_t now_ns;
	const struct incident_log *incident_log;
	const Cgperf__V1__Incident *const *shown; /* ends with NULL */
};

enum {
	GAUGE = 0,
	COUNTER = 1,
	IN_NS = 2, /* and served in seconds */
};

struct metric {
	const char *name;
	unsigned kind;
	void (*write)(struct series *series);
	size_t has_offset, offset; /* of its field in a message, for those that write one */
	const char *help;
};

static void put(const struct series *series, const char *text)
{
	fputs_unlocked(text, series->out);
}

static void put_label(struct series *series, const char *prefix, const char *key, const char *value)
{
	if (!value)
		return;

	put(series, TAKE(series->labelled, true) ? "," : "{");
	put(series, prefix);
	put(series, key);
	put(series, "=\"");
	while (*value) {
		size_t plain = strcspn(value, "\\\"\n");

		fwrite_unlocked(value, 1, plain, series->out);
		value += plain;
		if (*value) {
			put(series, (char[]){ '\\', *value == '\n' ? 'n' : *value, '\0' });
			value++;
		}
	}
	put(series, "\"");
}

static void label(struct series *series, const char *key, const char *value)
{
	put_label(series, "", key, value);
}

/* A metric is announced only once it has a series. */
static void begin(struct series *series)
{
	const struct metric *metric = series->metric;

	if (!TAKE(*series->headed, true))
		fprintf(series->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", series->prefix,
			metric->name, metric->help, series->prefix, metric->name,
			metric->kind & COUNTER ? "counter" : "gauge");
	put(series, series->prefix);
	put(series, metric->name);
	if (series->container)
		label(series, "id", series->container->id);
}

static void end_labels(struct series *series)
{
	put(series, TAKE(series->labelled, false) ? "} " : " ");
}

static void end(struct series *series, uint64_t value)
{
	end_labels(series);
	if (series->metric->kind & IN_NS)
		fprintf(series->out, "%ju.%09ju\n", (uintmax_t)(value / NS_PER_S),
			(uintmax_t)(value % NS_PER_S));
	else
		fprintf(series->out, "%ju\n", (uintmax_t)value);
}

static void end_double(struct series *series, double value)
{
	end_labels(series);
	fprintf(series->out, "%.6g\n", value);
}

static void write_number(struct series *series, uint64_t value)
{
	begin(series);
	end(series, value);
}

static bool has_field(const struct series *series, const void *message)
{
	return message &&
	       *(const protobuf_c_boolean *)((const char *)message + series->metric->has_offset);
}

static const void *field_in(const struct series *series, const void *message)
{
	return (const char *)message + series->metric->offset;
}

static void write_field(struct series *series, const void *message)
{
	if (has_field(series, message))
		write_number(series, *(const uint64_t *)field_in(series, message));
}

static void of_container(struct series *series)
{
	write_field(series, series->container);
}

static void of_usage(struct series *series)
{
	write_field(series, series->container->usage);
}

static void of_status(struct series *series)
{
	write_field(series, series->status);
}

static void write_events(struct series *series, void (*end_with)(struct series *, const void *))
{
	for (size_t i = 0; i < series->container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = series->container->counters[i];

		if (!has_field(series, counter))
			continue;
		begin(series);
		label(series, "event", counter->event);
		end_with(series, field_in(series, counter));
	}
}

static void end_with_count(struct series *series, const void *value)
{
	end(series, *(const uint64_t *)value);
}

static void end_with_ratio(struct series *series, const void *value)
{
	end_double(series, *(const double *)value);
}

static void end_with_flag(struct series *series, const void *value)
{
	end(series, *(const protobuf_c_boolean *)value);
}

static void of_counts(struct series *series)
{
	write_events(series, end_with_count);
}

static void of_ratios(struct series *series)
{
	write_events(series, end_with_ratio);
}

static void of_flags(struct series *series)
{
	write_events(series, end_with_flag);
}

/* Scrapes have labels of their own: job and instance, and often pod, namespace and container. */
static void write_info(struct series *series)
{
	const Cgperf__V1__Container *container = series->container;

	begin(series);
	if (container == series->snapshot->host)
		label(series, "cpu_model", series->snapshot->cpu_model);
	label(series, "name", container->name);
	label(series, "container_job", container->job);
	label(series, "runtime", container->runtime);
	label(series, "parent", container->parent);
	label(series, "cgroup", container->cgroup);
	for (size_t i = 0; i < container->n_labels; i++)
		put_label(series, "label_", container->labels[i]->key, container->labels[i]->value);
	end(series, 1);
}

static void write_daemon_info(struct series *series)
{
	begin(series);
	label(series, "version", series->status->version);
	label(series, "engine", series->status->engine);
	label(series, "cgroup_layout", series->status->cgroup_layout);
	label(series, "root", series->status->root);
	label(series, "counted_cpus", series->status->counted_cpus);
	end(series, 1);
}

static void write_healthy(struct series *series)
{
	struct problem why;

	write_number(series, health_is_good(series->status, series->now_ns, &why));
}

static void write_warnings(struct series *series)
{
	write_number(series, series->status->n_warnings);
}

static void write_left_out(struct series *series)
{
	write_number(series, series->status->n_left_out);
}

static void write_missing_events(struct series *series)
{
	const ProtobufCFieldDescriptor *missing = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__v1__event_status__descriptor, "missing");

	for (size_t i = 0; i < series->status->n_events; i++) {
		const Cgperf__V1__EventStatus *event = series->status->events[i];

		if (!event->has_missing)
			continue;
		begin(series);
		label(series, "event", event->event);
		label(series, "reason", reflect_text(missing, &event->missing));
		end(series, 1);
	}
}

static void write_counting_cost(struct series *series)
{
	const Cgperf__V1__Status *status = series->status;

	if (!status->has_charge_ns || !status->has_charges_per_second)
		return;
	begin(series);
	end_double(series, (double)status->charge_ns * status->charges_per_second / NS_PER_S);
}

static void of_detector(struct series *series)
{
	write_field(series, series->status->detector);
}

static void label_kind(struct series *series, int harm, int cause)
{
	label(series, "harm", incident_enum_name("harm", harm));
	label(series, "cause", incident_enum_name("cause", cause));
}

/* Zeros too, since increase() misses a counter's first value. */
static void write_kinds(struct series *series,
			const uint64_t counts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS])
{
	const ProtobufCEnumDescriptor *harms = &cgperf__v1__incident__harm__descriptor;
	const ProtobufCEnumDescriptor *causes = &cgperf__v1__incident__cause__descriptor;

	for (size_t i = 0; i < harms->n_values; i++)
		for (size_t j = 0; j < causes->n_values; j++) {
			int harm = harms->values[i].value, cause = causes->values[j].value;

			begin(series);
			label_kind(series, harm, cause);
			end(series, counts[harm][cause]);
		}
}

static void write_verdicts(struct series *series)
{
	write_kinds(series, series->incident_log->verdicts);
}

static void write_open(struct series *series)
{
	uint64_t counts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS] = {};

	for (const struct incident_log_entry *p = series->incident_log->entries; p; p = p->next)
		counts[p->incident->harm][p->incident->cause] += incident_is_open(p->incident);
	write_kinds(series, counts);
}

static void write_slowdowns(struct series *series)
{
	for (const Cgperf__V1__Incident *const *shown = series->shown; *shown; shown++) {
		if (!(*shown)->has_slowdown)
			continue;
		begin(series);
		label(series, "id", (*shown)->victim);
		label_kind(series, (int)(*shown)->harm, (int)(*shown)->cause);
		end_double(series, (*shown)->slowdown);
	}
}

static void write_suspects(struct series *series)
{
	for (const Cgperf__V1__Incident *const *shown = series->shown; *shown; shown++) {
		if ((*shown)->n_suspects == 0)
			continue;
		begin(series);
		label(series, "id", (*shown)->victim);
		label(series, "harm", incident_enum_name("harm", (int)(*shown)->harm));
		label(series, "suspect", (*shown)->suspects[0]->id);
		end_double(series, (*shown)->suspects[0]->score);
	}
}

#define AT(type, field) \
	offsetof(Cgperf__V1__##type, has_##field), offsetof(Cgperf__V1__##type, field)
#define USAGE(field) of_usage, AT(Usage, field)
#define STATUS(field) of_status, AT(Status, field)
#define BY(function) function, 0, 0

/* Each is served twice: after cgperf_host_, and after cgperf_container_. */
static const struct metric snapshot_metrics[] = {
	{ "info", GAUGE, BY(write_info), "Always 1. Its labels describe the other series." },
	{ "counting_start_time_seconds", GAUGE | IN_NS, of_container, AT(Container, since_ns),
	  "When the totals of events began. They start over when it changes." },
	{ "events_total", COUNTER, of_counts, AT(Counter, total),
	  "Perf events, scaled up for any time that the PMU was shared." },
	{ "event_coverage_ratio", GAUGE, of_ratios, AT(Counter, coverage),
	  "Share of the window in which the event was really counted." },
	{ "event_partial", GAUGE, of_flags, AT(Counter, partial),
	  "1 while some CPU goes uncounted, else absent." },
	{ "event_implausible", GAUGE, of_flags, AT(Counter, implausible),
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

/* After cgperf_daemon_. */
static const struct metric status_metrics[] = {
	{ "info", GAUGE, BY(write_daemon_info), "Always 1. Its labels say how the daemon counts." },
	{ "healthy", GAUGE, BY(write_healthy), "1 if /healthz would answer 200, else 0." },
	{ "warnings", GAUGE, BY(write_warnings), "Warnings that cgperf status lists." },
	{ "event_missing", GAUGE, BY(write_missing_events),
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
	{ "containers_left_out", GAUGE, BY(write_left_out),
	  "Containers with usage, but no counters." },
	{ "watches", GAUGE, STATUS(watches), "Inotify watches in use." },
	{ "perf_descriptors", GAUGE, STATUS(counter_descriptors), "Open perf events." },
	{ "map_entries", GAUGE, STATUS(map_entries), "Entries in use in the BPF map." },
	{ "map_capacity", GAUGE, STATUS(map_capacity), "Entries that the BPF map can hold." },
	{ "counting_cost_cpus", GAUGE, BY(write_counting_cost),
	  "CPUs that the BPF program keeps busy." },
	{ "detector_looks_total", COUNTER, of_detector, AT(DetectorStatus, looks),
	  "Snapshots that the detector has judged." },
	{ "fleet_norms_read_timestamp_seconds", GAUGE | IN_NS, of_detector,
	  AT(DetectorStatus, fleet_norms_read_ns), "When the fleet norms in use were read." },
};

/* After cgperf_. */
static const struct metric incident_metrics[] = {
	{ "incidents_open", GAUGE, BY(write_open), "Open incidents." },
	{ "incidents_total", COUNTER, BY(write_verdicts),
	  "Incidents that opened with this cause, or changed to it." },
	{ "incident_slowdown_ratio", GAUGE, BY(write_slowdowns),
	  "How many times longer a victim's work takes, while its incident is open." },
	{ "incident_suspect_score", GAUGE, BY(write_suspects),
	  "The score of an open incident's likeliest suspect, from 0 to 1." },
};

/* Accusations first, then the rest. Prometheus refuses two series with the same labels. */
static void choose_incidents(const struct incident_log *incident_log,
			     const Cgperf__V1__Incident **shown)
{
	size_t n = 0;

	for (int accuses = 1; accuses >= 0; accuses--)
		for (const struct incident_log_entry *p = incident_log->entries;
		     p && n < PROMETHEUS_MAX_INCIDENTS; p = p->next) {
			const Cgperf__V1__Incident *incident = p->incident;
			size_t i = 0;

			if (!incident_is_open(incident) || (incident->n_suspects > 0) != accuses)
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
		incident_metrics[i].write(&(struct series){
			.out = out,
			.metric = &incident_metrics[i],
			.prefix = "cgperf_",
			.headed = &(bool){ false },
			.incident_log = incident_log,
			.shown = shown,
		});
}

void prometheus_write_status(const Cgperf__V1__Status *status, uint64_t now_ns, FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(status_metrics); i++)
		status_metrics[i].write(&(struct series){
			.out = out,
			.metric = &status_metrics[i],
			.prefix = "cgperf_daemon_",
			.headed = &(bool){ false },
			.status = status,
			.now_ns = now_ns,
		});
}

/* The format wants all series of a metric together, so containers are the inner loop. */
bool prometheus_write_snapshot(const Cgperf__V1__Snapshot *snapshot,
			       struct prometheus_cursor *cursor, FILE *out)
{
	bool is_host = cursor->subject == 0;
	struct series series = {
		.out = out,
		.metric = &snapshot_metrics[cursor->metric],
		.prefix = is_host ? "cgperf_host_" : "cgperf_container_",
		.headed = is_host ? &(bool){ false } : &cursor->headed,
		.snapshot = snapshot,
		.container = is_host ? snapshot->host : snapshot->containers[cursor->subject - 1],
	};

	if (series.container)
		series.metric->write(&series);
	if (cursor->subject++ == snapshot->n_containers)
		*cursor = (struct prometheus_cursor){ .metric = cursor->metric + 1 };
	return cursor->metric == ARRAY_SIZE(snapshot_metrics);
}
