/* SPDX-License-Identifier: MIT */
/* Converts a snapshot to Mesos's messages. libcgperf links this, so it must never abort. */
#include "proto/mesos.h"

#include "lib/util/clock.h"
#include "lib/util/event_name.h"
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

/* Returns the field number for any of libpfm4's spellings of a generic event, or 0. */
static unsigned field_by_name(const char *event)
{
	struct event_name name = event_name_take(&event);
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
		&cgperf__mesos__perf_statistics__descriptor, name.text);

	return field ? field->id : 0;
}

/* Returns whether anything follows the event's name, such as ":u". */
static bool has_modifiers(const Cgperf__V1__Counter *counter)
{
	const char *event = counter && counter->event ? counter->event : "";
	const char *pmu_end = strstr(event, "::");

	return strpbrk(pmu_end ? pmu_end + 2 : event, ":.");
}

/* Chooses the counter for each field: the first without modifiers, or else the first. */
static void choose_counters(const Cgperf__V1__Container *container,
			    const Cgperf__V1__Counter *chosen[LAST_EVENT + 1])
{
	const Cgperf__V1__Counter *by_role[ARRAY_SIZE(role_fields)] = {};

	for (size_t i = 0; i < container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = container->counters[i];
		bool has_role =
			counter->has_role && (size_t)counter->role < ARRAY_SIZE(role_fields);
		unsigned number =
			has_role ? role_fields[counter->role] : field_by_name(counter->event ?: "");

		if (has_role)
			by_role[counter->role] = counter;
		if (!chosen[number] || (has_modifiers(chosen[number]) && !has_modifiers(counter)))
			chosen[number] = counter;
	}

	/*
	 * Consumers divide cycles by instructions, and cannot see modifiers. So the roles decide
	 * these two fields, and a counter without a role serves only if neither has modifiers.
	 */
	for (size_t role = ROLE(CYCLES); role <= ROLE(INSTRUCTIONS); role++) {
		const Cgperf__V1__Counter **slot = &chosen[role_fields[role]];

		if (by_role[role] || has_modifiers(*slot) || has_modifiers(by_role[ROLE(CYCLES)]) ||
		    has_modifiers(by_role[ROLE(INSTRUCTIONS)]))
			*slot = by_role[role];
	}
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
		.framework = id_of(schema_label(container, "framework")),
		.executor = id_of(schema_label(container, "executor")),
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
		text[length++] = i == 0 ? '[' : ',';
		length = stpcpy(text + length, entry) - text;
		/* The next entry overwrites the closing bracket. */
		memcpy(text + length, "]", sizeof("]"));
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
