/* SPDX-License-Identifier: MIT */
/* Computes deltas, CPI and the other ratios, and gives the reason for each value that is absent. */
#include "daemon/monitor/derive.h"

#include <assert.h>
#include <sys/sysmacros.h>

#include "proto/reflect.h"

/*
 * A starved virtual PMU reports next to nothing. No real workload stays below one instruction in
 * 10 µs of CPU time, which is a CPI in the tens of thousands, for long.
 */
#define MAX_NS_PER_INSTRUCTION 10000
#define MIN_BUSY_NS_TO_JUDGE (50 * NS_PER_MS)

#define ASSERT_SAME_ROLE(name) _Static_assert((int)EVENT_ROLE_##name == (int)ROLE(name), #name)
ASSERT_SAME_ROLE(CYCLES);
ASSERT_SAME_ROLE(INSTRUCTIONS);
ASSERT_SAME_ROLE(CACHE_REFERENCES);
ASSERT_SAME_ROLE(CACHE_MISSES);
ASSERT_SAME_ROLE(MEMORY_STALLS);

Cgperf__V1__Missing derive_missing(int error)
{
	switch (-error) {
	case ENOENT:
		return MISSING(NO_CONTROLLER);
	case ENXIO:
		return MISSING(NO_CGROUP);
	case ENODEV:
		return MISSING(REMOVED);
	case EOPNOTSUPP:
	case ENOSYS:
		return MISSING(NOT_SUPPORTED);
	case EAGAIN:
		return MISSING(NOT_COUNTED);
	case EACCES:
	case EPERM:
		return MISSING(NO_PERMISSION);
	case EMFILE:
	case ENFILE:
		return MISSING(NO_DESCRIPTORS);
	case ENOSPC:
	case ENOMEM:
		return MISSING(NO_ROOM);
	default:
		return MISSING(READ_FAILED);
	}
}

Cgperf__V1__Missing derive_event_missing(int error)
{
	if (error == -ENOENT || error == -ENODEV || error == -EINVAL)
		return MISSING(NOT_SUPPORTED);
	if (error == -ENODATA)
		return MISSING(FILTERED);
	if (error == -ECANCELED)
		return MISSING(YIELDED);
	return derive_missing(error);
}

void deriver_init(struct deriver *deriver, const struct event_list *events,
		  const struct engine_info *info)
{
	const struct event_ratio ratios[] = { events->cpi, events->misses_per_instruction,
					      events->miss_ratio };
	const char *name;

	deriver->events = events;
	deriver->info = *info;
	memcpy(deriver->ratios, ratios, sizeof(deriver->ratios));
	for (int i = 0; (name = usage_field_name(i)); i++) {
		deriver->usage_fields[i] = protobuf_c_message_descriptor_get_field_by_name(
			&cgperf__v1__usage__descriptor, name);
		assert(deriver->usage_fields[i]);
	}
	for (enum usage_group group = 0; group < USAGE_GROUP_COUNT; group++)
		deriver->groups[group] = usage_group_fields(group);
}

static struct counter_reading advance_of(const struct derive_window *window, int event)
{
	return counter_reading_sub(window->end->counts[event], window->start->counts[event]);
}

static void derive_counter(const struct deriver *deriver, const struct derive_window *window,
			   int event, Cgperf__V1__Counter *counter)
{
	struct counter_reading total = window->end->counts[event],
			       advance = advance_of(window, event);
	const struct engine_info *info = &deriver->info;

	*counter = (Cgperf__V1__Counter)CGPERF__V1__COUNTER__INIT;
	counter->event = deriver->events->items[event].name;
	if (deriver->events->items[event].role)
		PROTO_SET(counter, role, (int)deriver->events->items[event].role);
	if (info->events[event].error) {
		PROTO_SET(counter, missing, derive_event_missing(info->events[event].error));
		return;
	}
	if (window->count_error) {
		PROTO_SET(counter, missing, derive_missing(window->count_error));
		return;
	}

	if (total.running_ns > 0 || total.enabled_ns == 0)
		PROTO_SET(counter, total, total.value);
	if (info->events[event].partial || info->omits_cpus ||
	    window->start->gaps != window->end->gaps)
		PROTO_SET(counter, partial, true);

	if (advance.running_ns == 0 && advance.enabled_ns > 0) {
		PROTO_SET(counter, missing, MISSING(NOT_COUNTED));
		return;
	}
	PROTO_SET(counter, delta, advance.value);
	PROTO_SET(counter, coverage,
		  advance.running_ns >= advance.enabled_ns ?
			  1.0 :
			  (double)advance.running_ns / (double)advance.enabled_ns);
}

static bool is_too_few(uint64_t instructions, uint64_t busy_ns)
{
	return busy_ns >= MIN_BUSY_NS_TO_JUDGE && instructions < busy_ns / MAX_NS_PER_INSTRUCTION;
}

static int instructions_of(const struct event_list *events)
{
	return events->cpi.divisor >= 0 ? events->cpi.divisor :
					  events->misses_per_instruction.divisor;
}

/* A counter is enabled for at least the CPU time that it should have counted. */
bool derive_needs_cpu_time(const struct deriver *deriver, const struct derive_window *window)
{
	int event = instructions_of(deriver->events);
	struct counter_reading advance;

	if (event < 0 || window->count_error)
		return false;
	advance = advance_of(window, event);
	return advance.running_ns > 0 && is_too_few(advance.value, advance.enabled_ns);
}

bool derive_judges_by_mode(const struct event_list *events)
{
	int event = instructions_of(events);

	return event >= 0 && (events->items[event].encoding.excludes &
			      (EVENT_EXCLUDE_USER | EVENT_EXCLUDE_KERNEL));
}

bool derive_seems_starved(const struct event_list *events, const struct history_sample *start,
			  const struct history_sample *end)
{
	struct counter_reading advance =
		advance_of(&(struct derive_window){ start, end }, instructions_of(events));

	return advance.value < advance.running_ns / MAX_NS_PER_INSTRUCTION;
}

/* No instruction runs without a cycle. */
static bool lacks_cycles(const struct event_list *events, const struct derive_window *window)
{
	return events->cpi.dividend >= 0 && advance_of(window, events->cpi.dividend).value == 0 &&
	       advance_of(window, events->cpi.divisor).value > 0;
}

bool derive_is_plain(const struct deriver *deriver, const struct derive_window *window)
{
	if (window->count_error || window->start->gaps != window->end->gaps)
		return false;
	for (int i = 0; i < (int)deriver->events->n; i++) {
		struct counter_reading total = window->end->counts[i],
				       advance = advance_of(window, i);

		if (advance.running_ns < advance.enabled_ns ||
		    (total.running_ns == 0 && total.enabled_ns > 0))
			return false;
	}
	return !derive_needs_cpu_time(deriver, window) && !lacks_cycles(deriver->events, window);
}

static bool is_implausible(const struct deriver *deriver, const struct derive_window *window,
			   int event)
{
	const struct history_cpu_time *start = &window->start->cpu, *end = &window->end->cpu;
	unsigned excludes = deriver->events->items[event].encoding.excludes;
	struct counter_reading advance = advance_of(window, event);
	uint64_t busy_ns = saturating_sub(end->total_ns, start->total_ns);
	uint64_t user_ns = saturating_sub(end->user_ns, start->user_ns);

	if (excludes & (EVENT_EXCLUDE_HOST | EVENT_EXCLUDE_GUEST))
		return false;
	if (!start->at_ns || !end->at_ns)
		return !derive_judges_by_mode(deriver->events);
	if (derive_judges_by_mode(deriver->events) &&
	    max_u64(start->user_ns, end->user_ns) == HISTORY_UNKNOWN)
		return false;

	if (excludes & EVENT_EXCLUDE_KERNEL)
		busy_ns = user_ns;
	else if (excludes & EVENT_EXCLUDE_USER)
		busy_ns = saturating_sub(busy_ns, user_ns);
	return is_too_few(advance.value, min_u64(busy_ns, advance.enabled_ns));
}

void derive_counters(const struct deriver *deriver, const struct derive_window *window,
		     struct arena *arena, Cgperf__V1__Container *message)
{
	const struct event_list *events = deriver->events;
	Cgperf__V1__Counter *counters = arena_alloc(arena, events->n, sizeof(*counters));

	message->counters = arena_alloc(arena, events->n, sizeof(Cgperf__V1__Counter *));
	for (int i = 0; i < (int)events->n; i++) {
		derive_counter(deriver, window, i, &counters[i]);
		message->counters[message->n_counters++] = &counters[i];
	}
	if (derive_needs_cpu_time(deriver, window) &&
	    is_implausible(deriver, window, instructions_of(events)))
		PROTO_SET(&counters[instructions_of(events)], implausible, true);

	if (lacks_cycles(events, window) && counters[events->cpi.dividend].has_delta &&
	    counters[events->cpi.divisor].has_delta)
		PROTO_SET(&counters[events->cpi.dividend], implausible, true);

	ratios_set(message, deriver->ratios);
}

void derive_cpus(const struct derive_window *window, Cgperf__V1__Container *message)
{
	const struct history_cpu_time *start = &window->start->cpu, *end = &window->end->cpu;

	if (!end->at_ns)
		PROTO_SET(message, cpus_missing, derive_missing(window->cpu_error));
	else if (!start->at_ns || end->at_ns <= start->at_ns)
		PROTO_SET(message, cpus_missing, MISSING(NOT_COUNTED));
	else
		PROTO_SET(message, cpus,
			  (double)saturating_sub(end->total_ns, start->total_ns) /
				  (double)(end->at_ns - start->at_ns));
}

/* The reasons for one Usage message, while they are gathered. */
struct derive_reasons {
	Cgperf__V1__MissingUsage items[USAGE_MAX_FIELDS];
	size_t n;
};

static void add_reason(struct derive_reasons *reasons, const char *key, Cgperf__V1__Missing why)
{
	Cgperf__V1__MissingUsage *reason = &reasons->items[reasons->n++];

	cgperf__v1__missing_usage__init(reason);
	reason->key = (char *)key;
	PROTO_SET(reason, value, why);
}

static Cgperf__V1__DeviceIo **derive_io_table(const struct io_table *table, bool omits_zero,
					      struct arena *arena, size_t *ret_n)
{
	Cgperf__V1__DeviceIo **list = arena_alloc(arena, table->n, sizeof(Cgperf__V1__DeviceIo *));

	for (size_t i = 0; i < table->n; i++) {
		Cgperf__V1__DeviceIo *out = list[i] = arena_alloc(arena, 1, sizeof(*out));
		const uint64_t *values = table->rows[i].values;

		cgperf__v1__device_io__init(out);
		PROTO_SET(out, major, major(table->rows[i].device));
		PROTO_SET(out, minor, minor(table->rows[i].device));
		if (values[IO_READ_BYTES] || !omits_zero)
			PROTO_SET(out, read_bytes, values[IO_READ_BYTES]);
		if (values[IO_WRITE_BYTES] || !omits_zero)
			PROTO_SET(out, write_bytes, values[IO_WRITE_BYTES]);
		if (values[IO_READ_OPS] || !omits_zero)
			PROTO_SET(out, read_ops, values[IO_READ_OPS]);
		if (values[IO_WRITE_OPS] || !omits_zero)
			PROTO_SET(out, write_ops, values[IO_WRITE_OPS]);
	}
	*ret_n = table->n;
	return list;
}

static void derive_group(const struct deriver *deriver, const struct usage *usage,
			 enum usage_group group, usage_fields fields, struct arena *arena,
			 Cgperf__V1__Usage *message, struct derive_reasons *reasons)
{
	int shared_error = usage->errors[__builtin_ctzll(fields)];

	for (usage_fields rest = fields; rest && shared_error; rest &= rest - 1)
		if (usage->errors[__builtin_ctzll(rest)] != shared_error)
			shared_error = 0;
	if (shared_error) {
		add_reason(reasons, usage_group_name(group), derive_missing(shared_error));
		return;
	}

	for (; fields; fields &= fields - 1) {
		int i = __builtin_ctzll(fields);

		if (usage->errors[i])
			add_reason(reasons, usage_field_name(i), derive_missing(usage->errors[i]));
		else if (i == USAGE_IO_DEVICES)
			message->io_devices = derive_io_table(&usage->io_devices, false, arena,
							      &message->n_io_devices);
		else if (i == USAGE_IO_LIMITS)
			message->io_limits = derive_io_table(&usage->io_limits, true, arena,
							     &message->n_io_limits);
		else if (usage->values[i] == USAGE_UNLIMITED)
			add_reason(reasons, usage_field_name(i), MISSING(UNLIMITED));
		else
			reflect_set_u64(&message->base, deriver->usage_fields[i], usage->values[i]);
	}
}

static void derive_inherited(const struct usage *usage, usage_fields fields, struct arena *arena,
			     Cgperf__V1__Usage *out)
{
	for (fields &= USAGE_LIMIT_FIELDS; fields; fields &= fields - 1) {
		Cgperf__V1__InheritedLimit limit = CGPERF__V1__INHERITED_LIMIT__INIT;
		int i = __builtin_ctzll(fields);

		if (usage->errors[i] || !usage->levels[i])
			continue;
		if (!out->inherited)
			out->inherited =
				arena_alloc(arena, __builtin_popcountll(fields), sizeof(void *));
		limit.key = (char *)usage_field_name(i);
		PROTO_SET(&limit, value, usage->levels[i]);
		out->inherited[out->n_inherited++] = arena_copy(arena, &limit, sizeof(limit));
	}
}

void derive_usage(const struct deriver *deriver, const struct usage *usage, usage_fields fields,
		  struct arena *arena, Cgperf__V1__Container *message)
{
	Cgperf__V1__Usage *out = arena_alloc(arena, 1, sizeof(*out));
	Cgperf__V1__MissingUsage *kept;
	struct derive_reasons reasons;

	cgperf__v1__usage__init(out);

	reasons.n = 0;
	for (enum usage_group group = 0; group < USAGE_GROUP_COUNT; group++)
		if (fields & deriver->groups[group])
			derive_group(deriver, usage, group, fields & deriver->groups[group], arena,
				     out, &reasons);

	kept = arena_alloc(arena, reasons.n, sizeof(*kept));
	out->missing = arena_alloc(arena, reasons.n, sizeof(Cgperf__V1__MissingUsage *));
	for (size_t i = 0; i < reasons.n; i++) {
		kept[i] = reasons.items[i];
		out->missing[out->n_missing++] = &kept[i];
	}
	derive_inherited(usage, fields, arena, out);

	message->usage = out;
}
