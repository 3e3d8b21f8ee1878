/* SPDX-License-Identifier: MIT */
/* Defines the columns, reads and formats their cells, ranks them, and fits them to a width. */
#include "client/cgperf/common/columns.h"

#include "client/cgperf/common/human.h"
#include "lib/util/alloc.h"
#include "proto/reflect.h"

/* Container runtimes show their ids of 64 hex digits by the first 12. */
#define LONG_ID_DIGITS 64
#define SHORT_ID_DIGITS 12

/* A column that shows trouble ranks with MEM, and one whose text never varies ranks with ID. */
#define ALARM_PRIORITY 2
#define UNIFORM_PRIORITY 6
/* A column with this priority shows only if all columns fit. */
#define LEAST_PRIORITY 100

/* Names stay recognizable if the first column keeps this much, or two fifths of the width. */
#define MIN_FIRST_WIDTH 20

/* COLUMN_RATE stands for one column for each event. */
const struct column column_table[] = {
	{ "CONTAINER", COLUMN_NAME, 0 },
	{ "ID", COLUMN_ID, 6 },
	{ "RUNTIME", COLUMN_RUNTIME, 3 },
	{ "CPUS", COLUMN_CPUS, 1 },
	{ "CPI", COLUMN_CPI, 1 },
	{ "MPKI", COLUMN_MPKI, 2 },
	{ "MISS%", COLUMN_MISS_RATIO, 4 },
	{ "WAIT", COLUMN_WAIT, 1 },
	{ "", COLUMN_RATE, 5 },
	{ "MEM", COLUMN_BYTES, 2, COLUMN_GAUGE(memory_bytes) },
	{ "WORKING-SET", COLUMN_BYTES, 8, COLUMN_GAUGE(memory_working_set_bytes) },
	{ "ANON", COLUMN_BYTES, 10, COLUMN_GAUGE(memory_anon_bytes) },
	{ "FILE", COLUMN_BYTES, 10, COLUMN_GAUGE(memory_file_bytes) },
	{ "LIMIT", COLUMN_BYTES, 6, COLUMN_GAUGE(memory_limit_bytes) },
	{ "OOM", COLUMN_COUNT, 8, COLUMN_TOTAL(memory_oom_kills), .is_alarm = true },
	{ "READ", COLUMN_BYTES, 7, COLUMN_TOTAL(io_read_bytes) },
	{ "WRITTEN", COLUMN_BYTES, 7, COLUMN_TOTAL(io_write_bytes) },
	{ "TASKS", COLUMN_COUNT, 4, COLUMN_GAUGE(tasks) },
	{ "CPU-TIME", COLUMN_DURATION, 9, COLUMN_TOTAL(cpu_ns) },
	{ "THROTTLED", COLUMN_DURATION, 9, COLUMN_TOTAL(cpu_throttled_ns), .is_alarm = true },
	{ "THROTTLED-ABOVE", COLUMN_DURATION, 9, COLUMN_TOTAL(cpu_throttled_above_ns),
	  .is_shared = true, .is_alarm = true, .is_only_alarm = true },
	{ "CPU-WAIT", COLUMN_DURATION, 9, COLUMN_TOTAL(cpu_wait_ns) },
	{ "MEM-WAIT", COLUMN_DURATION, 11, COLUMN_TOTAL(memory_wait_ns) },
	{ "IO-WAIT", COLUMN_DURATION, 11, COLUMN_TOTAL(io_wait_ns) },
};

struct column column_of_event(const char *event)
{
	struct column column = column_table[COLUMN_RATE];

	column.name = event ?: "";
	snprintf(column.title, sizeof(column.title), "%.60s/s", column.name);
	return column;
}

bool column_may_exist(const char *title)
{
	for (size_t i = 0; i < ARRAY_SIZE(column_table); i++)
		if (*title && strcasecmp(title, column_table[i].title) == 0)
			return true;
	return strcasecmp(strrchr(title, '/') ?: "", "/s") == 0;
}

static struct column_cell rate_cell(const Cgperf__V1__Container *container, const char *event)
{
	for (size_t i = 0; i < container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = container->counters[i];

		if (!counter->event || !streq(counter->event, event))
			continue;
		if (counter->has_delta && container->window_ns > 0)
			return (struct column_cell){ (double)counter->delta * NS_PER_S /
						     (double)container->window_ns };
		return (struct column_cell){ NAN, NULL,
					     counter->has_missing ? counter->missing : 0 };
	}
	return (struct column_cell){ NAN };
}

static Cgperf__V1__Missing missing_usage(const Cgperf__V1__Usage *usage, const char *key)
{
	for (size_t i = 0; i < usage->n_missing; i++)
		if (usage->missing[i]->has_value && streq(usage->missing[i]->key ?: "", key))
			return usage->missing[i]->value;
	return 0;
}

static struct column_cell growth_cell(const Cgperf__V1__Growth *growth, const char *name)
{
	uint64_t value;

	if (growth && growth->window_ns > 0 && reflect_get_u64(&growth->base, name, &value))
		return (struct column_cell){ (double)value / (double)growth->window_ns };
	return (struct column_cell){ NAN, NULL,
				     growth && growth->has_missing ? growth->missing :
								     MISSING(NOT_STORED) };
}

static struct column_cell usage_cell(const Cgperf__V1__Usage *usage, const struct column *column)
{
	const char *fields = (const char *)usage, *name = column->name;
	Cgperf__V1__Missing missing;
	char group[16] = "pressure";

	if (!usage)
		return (struct column_cell){ NAN };
	if (*(const protobuf_c_boolean *)(fields + column->has_offset))
		return column->is_rate ? growth_cell(usage->growth, name) :
					 (struct column_cell){ (double)*(
						 const uint64_t *)(fields + column->value_offset) };

	/* The reason is keyed by the field, or by its group: the first word, or "pressure". */
	if (!strstr(name, "_wait_") && !strstr(name, "_stall_"))
		snprintf(group, sizeof(group), "%.*s", (int)strcspn(name, "_"), name);
	missing = missing_usage(usage, name) ?: missing_usage(usage, group);
	if (missing == MISSING(UNLIMITED))
		return (struct column_cell){ INFINITY };
	return (struct column_cell){ NAN, NULL, missing };
}

static struct column_cell wait_cell(const Cgperf__V1__Container *container)
{
	const Cgperf__V1__Runqueue *runqueue = container->runqueue;

	if (runqueue && runqueue->has_delta_ns && container->window_ns > 0)
		return (struct column_cell){ (double)runqueue->delta_ns /
					     (double)container->window_ns };
	return (struct column_cell){ NAN, NULL,
				     container->has_runqueue_missing ? container->runqueue_missing :
								       0 };
}

#define RATIO_CELL(c, field)                               \
	((struct column_cell){                             \
		(c)->has_##field ? (c)->field : NAN, NULL, \
		!(c)->has_##field && (c)->has_##field##_missing ? (c)->field##_missing : 0 })

struct column_cell column_cell_of(const Cgperf__V1__Container *container,
				  const struct column *column)
{
	const char *id = container->id;

	switch (column->kind) {
	case COLUMN_NAME:
		return (struct column_cell){ NAN };
	case COLUMN_ID:
		/* An id that is a cgroup's path would take the room of several columns. */
		return (struct column_cell){ NAN, id && id[0] != '/' && !container->n_members ?
							  id :
							  NULL };
	case COLUMN_RUNTIME:
		return (struct column_cell){ NAN, container->runtime };
	case COLUMN_CPUS:
		return RATIO_CELL(container, cpus);
	case COLUMN_CPI:
		return RATIO_CELL(container, cpi);
	case COLUMN_MPKI:
		return RATIO_CELL(container, cache_mpki);
	case COLUMN_MISS_RATIO:
		return RATIO_CELL(container, cache_miss_ratio);
	case COLUMN_WAIT:
		return wait_cell(container);
	case COLUMN_RATE:
		return rate_cell(container, column->name);
	default:
		return usage_cell(container->usage, column);
	}
}

static bool is_long_id(const char *id)
{
	return strspn(id, "0123456789abcdef") == LONG_ID_DIGITS && !id[LONG_ID_DIGITS];
}

uint64_t column_inherited(const Cgperf__V1__Container *container, const struct column *column)
{
	return column->is_gauge ? schema_inherited(container->usage, column->name) : 0;
}

/* The double that is nearest to UINT64_MAX is above it, and a sum may be too. */
uint64_t column_whole(double number)
{
	return number >= 0x1p64 ? UINT64_MAX : (uint64_t)fmax(number, 0);
}

static struct short_text format_rate(double rate, enum column_kind kind)
{
	struct short_text out;

	if (kind == COLUMN_BYTES)
		snprintf(out.text, sizeof(out.text), "%.24s/s",
			 human_bytes(column_whole(rate * NS_PER_S)).text);
	else
		snprintf(out.text, sizeof(out.text), "%.24s%%", human_decimal(rate * 100).text);
	return out;
}

const char *column_format(struct column_cell cell, const struct column *column,
			  struct short_text *buffer)
{
	uint64_t whole = column_whole(cell.number);

	if (cell.text && column->kind == COLUMN_ID && is_long_id(cell.text))
		snprintf(buffer->text, sizeof(buffer->text), "%.*s", SHORT_ID_DIGITS, cell.text);
	else if (cell.text)
		return cell.text;
	else if (isnan(cell.number))
		return cell.missing ? "-" : "";
	else if (isinf(cell.number))
		return "none";
	else if (column->is_rate)
		*buffer = format_rate(cell.number, column->kind);
	else if (column->kind <= COLUMN_WAIT)
		*buffer =
			human_decimal(cell.number * (column->kind == COLUMN_MISS_RATIO ? 100 : 1));
	else if (column->kind == COLUMN_BYTES)
		*buffer = human_bytes(whole);
	else if (column->kind == COLUMN_DURATION && whole > 0)
		*buffer = format_duration(whole);
	else
		*buffer = human_count(cell.number);
	return buffer->text;
}

char *column_title(const char *name, const char *id)
{
	return !name && is_long_id(id) ? xstrndup(id, SHORT_ID_DIGITS) : xstrdup(name ?: id);
}

char *column_container_title(const Cgperf__V1__Container *container)
{
	return column_title(container->name, container->id ?: "(host)");
}

static bool has_value(const Cgperf__V1__Container *container, const struct column *column,
		      struct column_cell cell)
{
	/* An id is only worth a column if the first column shows something else. */
	if (column->kind == COLUMN_ID)
		return cell.text && !streq(cell.text, container->name ?: cell.text);
	return column->kind == COLUMN_NAME || cell.text || !isnan(cell.number);
}

static bool is_missing(struct column_cell cell)
{
	return cell.missing && cell.missing != MISSING(NOT_CONFIGURED);
}

/* A rate that is not known is worth showing if its total is above zero. */
static bool alarms(const Cgperf__V1__Container *container, struct column column)
{
	column.is_rate &= !isnan(column_cell_of(container, &column).number);
	return column_cell_of(container, &column).number > 0;
}

/*
 * Sets a column's priority, and tells whether to list it. The containers decide the priority, since
 * the host's values include cgroups that are not listed. An event that the machine cannot count
 * gets no column, but WAIT and CPI keep their places, to show that they are missing.
 */
static bool rank(const Cgperf__V1__Snapshot *snapshot, struct column *column)
{
	struct column_cell host = column_cell_of(snapshot_host(snapshot), column);
	bool host_has_value = has_value(snapshot_host(snapshot), column, host);
	bool any_value = host_has_value && snapshot->n_containers == 0;
	bool any_missing = is_missing(host);

	for (size_t i = 0; i < snapshot->n_containers; i++) {
		struct column_cell cell = column_cell_of(snapshot->containers[i], column);

		any_value |= has_value(snapshot->containers[i], column, cell);
		any_missing |= is_missing(cell);
		if (column->is_alarm && alarms(snapshot->containers[i], *column)) {
			column->priority = ALARM_PRIORITY;
			return true;
		}
		if (column->kind == COLUMN_RUNTIME ?
			    !streq(cell.text ?: "", snapshot->containers[0]->runtime ?: "") :
			    any_value && !column->is_alarm)
			return true;
	}

	if (column->is_only_alarm)
		return false;
	if (!any_value && column->kind != COLUMN_WAIT && column->kind != COLUMN_CPI)
		column->priority = LEAST_PRIORITY;
	else if (column->kind == COLUMN_RUNTIME)
		column->priority = UNIFORM_PRIORITY;
	return any_value || host_has_value || (any_missing && column->kind != COLUMN_RATE);
}

size_t column_list(const Cgperf__V1__Snapshot *snapshot, struct column *ret, size_t capacity)
{
	const Cgperf__V1__Container *host = snapshot_host(snapshot);
	const Cgperf__V1__Growth *growth = host->usage ? host->usage->growth : NULL;
	size_t n = 0;

	for (size_t i = 0; i < ARRAY_SIZE(column_table); i++)
		for (size_t j = 0; n < capacity && j < (i == COLUMN_RATE ? host->n_counters : 1);
		     j++) {
			ret[n] = i == COLUMN_RATE ? column_of_event(host->counters[j]->event) :
						    column_table[i];
			ret[n].is_rate = growth && i > COLUMN_RATE &&
					 reflect_field(&growth->base, ret[n].name);
			n += rank(snapshot, &ret[n]);
		}
	return n;
}

size_t column_fit(struct column *list, size_t n, size_t max_width, size_t *ret_spare)
{
	size_t first = list[0].width, others = 0, n_left_out = 0;
	size_t least_first = min_u64(first, max_u64(MIN_FIRST_WIDTH, max_width * 2 / 5));

	for (unsigned priority = 0; priority <= LEAST_PRIORITY; priority++)
		for (struct column *column = list + 1; column < list + n; column++) {
			/*
			 * After one has gone, a narrower one may stay, but not at the names' cost.
			 */
			size_t room = saturating_sub(max_width,
						     others + (n_left_out ? first : least_first));

			if (column->priority != priority)
				continue;
			if (TEXT_GAP + column->width <= room &&
			    (!n_left_out || priority < LEAST_PRIORITY)) {
				others += TEXT_GAP + column->width;
			} else {
				column->width = 0;
				n_left_out++;
			}
		}
	list[0].width = min_u64(first, max_u64(saturating_sub(max_width, others), sizeof("...")));
	*ret_spare = saturating_sub(max_width, others + list[0].width);
	return n_left_out;
}
