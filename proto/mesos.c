/* SPDX-License-Identifier: MIT */
#include "proto/mesos.h"

#include <ctype.h>

#include "lib/util/clock.h"
#include "lib/util/memstream.h"
#include "proto/frame.h"
#include "proto/json.h"
#include "proto/mesos.pb-c.h"
#include "proto/reflect.h"

/* Numbers in PerfStatistics. Those before the first event describe the window. */
#define FIRST_EVENT 3
#define CYCLES 3
#define INSTRUCTIONS 6
#define LAST_EVENT 53

/* One container's messages, which point at each other and borrow from the snapshot. */
struct record {
	Cgperf__Mesos__Id id, parent, framework, executor;
	Cgperf__Mesos__ResourceStatistics statistics;
	Cgperf__Mesos__PerfStatistics perf;
};

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

/* What follows an event's name, such as ":u"; or "". */
static const char *modifiers_of(const char *event)
{
	const char *pmu_end = strstr(event, "::");

	event = pmu_end ? pmu_end + 2 : event;
	return event + strcspn(event, ":.");
}

/* The field of PerfStatistics for any of libpfm4's spellings of a generic event, or NULL. */
static const ProtobufCFieldDescriptor *field_of(const char *event)
{
	static const char *const prefixes[] = { "perf::", "perf_count_hw_", "perf_count_sw_" };
	static const char *const aliases[][2] = {
		{ "cpu_cycles", "cycles" },
		{ "ref_cpu_cycles", "ref_cycles" },
		{ "idle_cycles_frontend", "stalled_cycles_frontend" },
		{ "idle_cycles_backend", "stalled_cycles_backend" },
		{ "branch_instructions", "branches" },
		{ "faults", "page_faults" },
		{ "page_faults_min", "minor_faults" },
		{ "page_faults_maj", "major_faults" },
		{ "cs", "context_switches" },
		{ "migrations", "cpu_migrations" },
	};
	size_t length = modifiers_of(event) - event;
	const ProtobufCFieldDescriptor *field;
	char lower[64] = {};
	const char *name = lower;

	if (length >= sizeof(lower))
		return NULL;
	for (size_t i = 0; i < length; i++)
		lower[i] = event[i] == '-' ? '_' : tolower((unsigned char)event[i]);

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		name = skip_prefix(name, prefixes[i]) ?: name;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (streq(name, aliases[i][0]))
			name = aliases[i][1];

	field = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__mesos__perf_statistics__descriptor, name);
	return field && field->id >= FIRST_EVENT ? field : NULL;
}

static bool is_modified(const Cgperf__V1__Counter *counter)
{
	return *modifiers_of(counter->event) != '\0';
}

/* For each field's number, the event without modifiers, or else the first. */
static void choose_counters(const Cgperf__V1__Container *container,
			    const Cgperf__V1__Counter *chosen[LAST_EVENT + 1])
{
	const Cgperf__V1__Counter *cycles, *instructions;

	for (size_t i = 0; i < container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = container->counters[i];
		const ProtobufCFieldDescriptor *field =
			counter->event ? field_of(counter->event) : NULL;

		if (field && (!chosen[field->id] ||
			      (is_modified(chosen[field->id]) && !is_modified(counter))))
			chosen[field->id] = counter;
	}

	/* Consumers divide these two, and cannot see that they count different privilege levels. */
	cycles = chosen[CYCLES];
	instructions = chosen[INSTRUCTIONS];
	if (cycles && instructions &&
	    strcasecmp(modifiers_of(cycles->event), modifiers_of(instructions->event)) != 0)
		chosen[is_modified(cycles) ? CYCLES : INSTRUCTIONS] = NULL;
}

static void set_count(Cgperf__Mesos__PerfStatistics *perf, unsigned number, uint64_t count)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field(perf->base.descriptor, number);

	if (field->type == PROTOBUF_C_TYPE_UINT64)
		reflect_set_u64(&perf->base, field, count);
	else if (streq(field->name, "cpu_clock"))
		PROTO_SET(perf, cpu_clock, (double)count / NS_PER_MS);
	else
		PROTO_SET(perf, task_clock, (double)count / NS_PER_MS);
}

/* Returns whether there is any count. */
static bool fill_perf(const Cgperf__V1__Snapshot *snapshot, const Cgperf__V1__Container *container,
		      Cgperf__Mesos__PerfStatistics *perf)
{
	const Cgperf__V1__Counter *chosen[LAST_EVENT + 1] = {};
	bool any = false;

	choose_counters(container, chosen);
	for (unsigned number = FIRST_EVENT; number <= LAST_EVENT; number++) {
		const Cgperf__V1__Counter *counter = chosen[number];

		if (!counter || !counter->has_delta || counter->implausible)
			continue;
		/* A window that ended at a removal has a known start only if it is the whole life.
		 */
		if (container->exited && counter->delta != counter->total)
			return false;
		set_count(perf, number, counter->delta);
		any = true;
	}

	PROTO_SET(perf, timestamp,
		  seconds(container->exited ?
				  container->since_ns :
				  saturating_sub(snapshot->time_ns, container->window_ns)));
	PROTO_SET(perf, duration, seconds(container->window_ns));
	return any;
}

static void fill_usage(const Cgperf__V1__Usage *usage, Cgperf__Mesos__ResourceStatistics *out)
{
#define COPY(theirs, convert, ours) \
	(out->has_##theirs = usage->has_##ours, out->theirs = convert(usage->ours))

	COPY(cpus_user_time_secs, seconds, cpu_user_ns);
	COPY(cpus_system_time_secs, seconds, cpu_system_ns);
	COPY(cpus_throttled_time_secs, seconds, cpu_throttled_ns);
	COPY(cpus_nr_periods, (uint32_t), cpu_periods);
	COPY(cpus_nr_throttled, (uint32_t), cpu_throttled_periods);
	COPY(threads, (uint32_t), tasks);
	COPY(mem_total_bytes, (uint64_t), memory_bytes);
	COPY(mem_rss_bytes, (uint64_t), memory_anon_bytes);
	COPY(mem_cache_bytes, (uint64_t), memory_file_bytes);
	COPY(mem_swap_bytes, (uint64_t), memory_swap_bytes);
	COPY(mem_limit_bytes, (uint64_t), memory_limit_bytes);
#undef COPY

	if (usage->has_cpu_quota_ns && usage->cpu_period_ns > 0)
		PROTO_SET(out, cpus_limit,
			  (double)usage->cpu_quota_ns / (double)usage->cpu_period_ns);
}

static char *label_of(const Cgperf__V1__Container *container, const char *key)
{
	for (size_t i = 0; i < container->n_labels; i++)
		if (streq(container->labels[i]->key ?: "", key))
			return container->labels[i]->value;
	return NULL;
}

static Cgperf__Mesos__Id id_of(char *value)
{
	Cgperf__Mesos__Id id = CGPERF__MESOS__ID__INIT;

	id.value = value;
	return id;
}

static Cgperf__Mesos__Id *if_known(Cgperf__Mesos__Id *id)
{
	return id->value ? id : NULL;
}

static void record_init(struct record *record, const Cgperf__V1__Snapshot *snapshot,
			const Cgperf__V1__Container *container)
{
	*record = (struct record){
		.id = id_of(container->id),
		.parent = id_of(container->parent),
		.framework = id_of(label_of(container, "framework")),
		.executor = id_of(label_of(container, "executor")),
		.statistics = CGPERF__MESOS__RESOURCE_STATISTICS__INIT,
		.perf = CGPERF__MESOS__PERF_STATISTICS__INIT,
	};
	record->id.parent = if_known(&record->parent);

	PROTO_SET(&record->statistics, timestamp, seconds(snapshot->time_ns));
	if (container->usage)
		fill_usage(container->usage, &record->statistics);
	if (fill_perf(snapshot, container, &record->perf))
		record->statistics.perf = &record->perf;
}

static int write_entry(struct record *record, FILE *out)
{
	Cgperf__Mesos__Entry__ContainerStatus status = CGPERF__MESOS__ENTRY__CONTAINER_STATUS__INIT;
	Cgperf__Mesos__Entry entry = CGPERF__MESOS__ENTRY__INIT;
	CLEANUP(freep) char *text = NULL;
	int r;

	entry.container_id = record->id.value;
	entry.framework_id = record->framework.value;
	entry.executor_id = record->executor.value;
	entry.statistics = &record->statistics;

	/* This is where Mesos names a parent. */
	status.container_id = &record->id;
	entry.status = record->id.parent ? &status : NULL;

	r = json_from_message(&entry.base, &text);
	if (r == 0)
		fputs(text, out);
	return r;
}

int mesos_write_json(const Cgperf__V1__Snapshot *snapshot, size_t *next, FILE *out)
{
	struct record record;

	if (*next == snapshot->n_containers) {
		fputs(*next == 0 ? "[]" : "]", out);
		return 1;
	}
	fputc(*next == 0 ? '[' : ',', out);
	record_init(&record, snapshot, snapshot->containers[(*next)++]);
	return write_entry(&record, out);
}

static int write_protobuf(const Cgperf__V1__Snapshot *snapshot, size_t *next, FILE *out)
{
	Cgperf__Mesos__Container message = CGPERF__MESOS__CONTAINER__INIT;
	CLEANUP(freep) uint8_t *frame = NULL;
	struct record record;
	size_t size, prefix;

	if (*next == snapshot->n_containers)
		return 1;

	record_init(&record, snapshot, snapshot->containers[(*next)++]);
	message.framework_id = if_known(&record.framework);
	message.executor_id = if_known(&record.executor);
	message.container_id = &record.id;
	message.resource_statistics = &record.statistics;

	size = cgperf__mesos__container__get_packed_size(&message);
	frame = malloc(VARINT_MAX_BYTES + size);
	if (!frame)
		return -ENOMEM;
	prefix = frame_put_varint(size, frame);
	fwrite(frame, 1, prefix + cgperf__mesos__container__pack(&message, frame + prefix), out);
	return 0;
}

static int write_all(const Cgperf__V1__Snapshot *snapshot,
		     int (*write_piece)(const Cgperf__V1__Snapshot *, size_t *, FILE *), char **ret,
		     size_t *ret_size)
{
	CLEANUP(memstream_done) struct memstream stream = {};
	FILE *out = memstream_open(&stream);
	size_t next = 0;
	int r = 0;

	if (!out)
		return -ENOMEM;
	while (r == 0)
		r = write_piece(snapshot, &next, out);
	if (r < 0 || memstream_take(&stream, ret) < 0)
		return -ENOMEM;

	*ret_size = stream.size;
	return 0;
}

int mesos_json(const Cgperf__V1__Snapshot *snapshot, char **ret)
{
	size_t size;

	return write_all(snapshot, mesos_write_json, ret, &size);
}

int mesos_protobuf(const Cgperf__V1__Snapshot *snapshot, void **ret, size_t *ret_size)
{
	char *data;
	int r = write_all(snapshot, write_protobuf, &data, ret_size);

	if (r == 0)
		*ret = data;
	return r;
}
