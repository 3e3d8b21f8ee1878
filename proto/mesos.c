/* SPDX-License-Identifier: MIT */
/* Converts a snapshot to Mesos's messages. libcgperf links this, so it must never abort. */
#include "proto/mesos.h"

#include <ctype.h>

#include "lib/util/clock.h"
#include "proto/frame.h"
#include "proto/json.h"
#include "proto/mesos.pb-c.h"
#include "proto/reflect.h"

/* Field numbers in PerfStatistics. Those before the first event describe the window. */
#define FIRST_EVENT 3
#define LAST_EVENT 53
static const unsigned role_fields[] = {
	[ROLE(CYCLES)] = 3,
	[ROLE(INSTRUCTIONS)] = 6,
	[ROLE(CACHE_REFERENCES)] = 7,
	[ROLE(CACHE_MISSES)] = 8,
};

/* One container's messages, which point at each other and borrow from the snapshot. */
struct mesos_messages {
	Cgperf__Mesos__Id id, parent, framework, executor;
	Cgperf__Mesos__ResourceStatistics statistics;
	Cgperf__Mesos__PerfStatistics perf;
};

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

/* Returns what follows an event's name, such as ":u", or an empty string. */
static const char *modifiers_of(const char *event)
{
	const char *pmu_end = strstr(event, "::");

	event = pmu_end ? pmu_end + 2 : event;
	return event + strcspn(event, ":.");
}

/* Returns the field number for any of libpfm4's spellings of a generic event, or 0. */
static unsigned field_by_name(const char *event)
{
	static const char *const prefixes[] = { "perf::", "perf_count_hw_", "perf_count_sw_" };
	static const char *const aliases[][2] = {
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
		return 0;
	for (size_t i = 0; i < length; i++)
		lower[i] = event[i] == '-' ? '_' : tolower((unsigned char)event[i]);

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		name = skip_prefix(name, prefixes[i]) ?: name;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (streq(name, aliases[i][0]))
			name = aliases[i][1];

	field = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__mesos__perf_statistics__descriptor, name);
	return field ? field->id : 0;
}

/*
 * Chooses the counter for each field. The daemon's roles decide their four fields. Those fields
 * also take a plain name, for a daemon that sends no roles, but never one with modifiers, which
 * might not match its partner's. Any other field takes its plain name, or else the first.
 */
static void choose_counters(const Cgperf__V1__Container *container,
			    const Cgperf__V1__Counter *chosen[LAST_EVENT + 1])
{
	const Cgperf__V1__Counter *plain[LAST_EVENT + 1] = {};
	const Cgperf__V1__Counter *by_role[ARRAY_SIZE(role_fields)] = {};

	for (size_t i = container->n_counters; i-- > 0;) {
		const Cgperf__V1__Counter *counter = container->counters[i];
		const char *name = counter->event ?: "";

		if (counter->has_role && (size_t)counter->role < ARRAY_SIZE(role_fields))
			by_role[counter->role] = counter;
		else
			(*modifiers_of(name) ? chosen : plain)[field_by_name(name)] = counter;
	}
	for (size_t number = FIRST_EVENT; number <= LAST_EVENT; number++)
		chosen[number] = plain[number] ?: chosen[number];
	for (size_t role = ROLE(CYCLES); role < ARRAY_SIZE(role_fields); role++)
		chosen[role_fields[role]] = by_role[role] ?: plain[role_fields[role]];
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
		/* After an exit, the window's start is known only if it covers the whole life. */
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

static void messages_init(struct mesos_messages *messages, const Cgperf__V1__Snapshot *snapshot,
			  const Cgperf__V1__Container *container)
{
	*messages = (struct mesos_messages){
		.id = id_of(container->id),
		.parent = id_of(container->parent),
		.framework = id_of(label_of(container, "framework")),
		.executor = id_of(label_of(container, "executor")),
		.statistics = CGPERF__MESOS__RESOURCE_STATISTICS__INIT,
		.perf = CGPERF__MESOS__PERF_STATISTICS__INIT,
	};
	messages->id.parent = if_known(&messages->parent);

	PROTO_SET(&messages->statistics, timestamp, seconds(snapshot->time_ns));
	if (container->usage)
		fill_usage(container->usage, &messages->statistics);
	if (fill_perf(snapshot, container, &messages->perf))
		messages->statistics.perf = &messages->perf;
}

static int entry_to_json(const Cgperf__V1__Snapshot *snapshot, size_t i, char **ret)
{
	Cgperf__Mesos__Entry__ContainerStatus status = CGPERF__MESOS__ENTRY__CONTAINER_STATUS__INIT;
	Cgperf__Mesos__Entry entry = CGPERF__MESOS__ENTRY__INIT;
	struct mesos_messages messages;

	messages_init(&messages, snapshot, snapshot->containers[i]);
	entry.container_id = messages.id.value;
	entry.framework_id = messages.framework.value;
	entry.executor_id = messages.executor.value;
	entry.statistics = &messages.statistics;

	/* This is where Mesos names a parent. */
	status.container_id = &messages.id;
	entry.status = messages.id.parent ? &status : NULL;
	return json_from_message(&entry.base, ret);
}

int mesos_write_json(const Cgperf__V1__Snapshot *snapshot, size_t *next, FILE *out)
{
	CLEANUP(freep) char *entry = NULL;

	if (*next == snapshot->n_containers) {
		fputs(*next == 0 ? "[]" : "]", out);
		return 1;
	}
	if (entry_to_json(snapshot, *next, &entry) < 0)
		return -ENOMEM;
	fprintf(out, "%c%s", (*next)++ == 0 ? '[' : ',', entry);
	return 0;
}

/* Grows a buffer to at least that size. open_memstream() would not report a lack of memory. */
static bool reserve(char **buffer, size_t *capacity, size_t size)
{
	char *grown = size > *capacity ? realloc(*buffer, *capacity = 2 * size) : *buffer;

	*buffer = grown ?: *buffer;
	return grown;
}

int mesos_json(const Cgperf__V1__Snapshot *snapshot, char **ret)
{
	CLEANUP(freep) char *text = strdup("[]");
	size_t length = 0, capacity = 0;

	if (!text)
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		CLEANUP(freep) char *entry = NULL;

		if (entry_to_json(snapshot, i, &entry) < 0 ||
		    !reserve(&text, &capacity, length + strlen(entry) + sizeof(",]")))
			return -ENOMEM;
		/* The next entry overwrites the closing bracket. */
		length +=
			snprintf(text + length, capacity - length, "%c%s]", i ? ',' : '[', entry) -
			1;
	}
	*ret = TAKE_PTR(text);
	return 0;
}

int mesos_protobuf(const Cgperf__V1__Snapshot *snapshot, void **ret, size_t *ret_size)
{
	CLEANUP(freep) char *data = NULL;
	size_t size = 0, capacity = 0;

	if (!reserve(&data, &capacity, 1))
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		Cgperf__Mesos__Container message = CGPERF__MESOS__CONTAINER__INIT;
		struct mesos_messages messages;
		size_t body_bytes;

		messages_init(&messages, snapshot, snapshot->containers[i]);
		message.framework_id = if_known(&messages.framework);
		message.executor_id = if_known(&messages.executor);
		message.container_id = &messages.id;
		message.resource_statistics = &messages.statistics;

		body_bytes = cgperf__mesos__container__get_packed_size(&message);
		if (!reserve(&data, &capacity, size + VARINT_MAX_BYTES + body_bytes))
			return -ENOMEM;
		size += frame_put_varint(body_bytes, (uint8_t *)data + size);
		size += cgperf__mesos__container__pack(&message, (uint8_t *)data + size);
	}
	*ret = TAKE_PTR(data);
	*ret_size = size;
	return 0;
}
