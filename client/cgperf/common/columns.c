/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/columns.h"

#include <assert.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "lib/util/clock.h"

#define SHORT_ID_DIGITS 12
#define LONG_ID_DIGITS 64
#define HEX_DIGITS "0123456789abcdef"

/* Allows for the time between two readings of the clock. */
#define CLOCK_SLACK_NS (5 * NS_PER_MS)

#define ALARM_PRIORITY 2
/* For text that is the same on every row. */
#define UNIFORM_PRIORITY 6

/* Each event's rate stands where FORM_RATE does. */
static const struct column layout[] = {
	{ "CONTAINER", FORM_NAME, 0, "name" },
	{ "ID", FORM_ID, 6, "id" },
	{ "RUNTIME", FORM_TEXT, 3, "runtime" },
	{ "CPUS", FORM_DECIMAL, 1, "cpus" },
	{ "CPI", FORM_DECIMAL, 1, "cpi", "cycles", "instructions", 1 },
	{ "MPKI", FORM_DECIMAL, 2, "cache_mpki", "misses", "instructions", 1000 },
	{ "MISS%", FORM_PERCENT, 4, "cache_miss_ratio", "misses", "references", 1 },
	{ "", FORM_RATE, 5, "" },
	{ "MEM", FORM_BYTES, 2, "usage.memory_bytes" },
	{ "ANON", FORM_BYTES, 10, "usage.memory_anon_bytes" },
	{ "FILE", FORM_BYTES, 10, "usage.memory_file_bytes" },
	{ "LIMIT", FORM_BYTES, 6, "usage.memory_limit_bytes" },
	{ "OOM", FORM_COUNT, 8, "usage.memory_oom_kills", .is_alarm = true },
	{ "READ", FORM_BYTES, 7, "usage.io_read_bytes" },
	{ "WRITTEN", FORM_BYTES, 7, "usage.io_write_bytes" },
	{ "TASKS", FORM_COUNT, 4, "usage.tasks" },
	{ "CPU-TIME", FORM_DURATION, 9, "usage.cpu_ns" },
	{ "THROTTLED", FORM_DURATION, 9, "usage.cpu_throttled_ns", .is_alarm = true },
	{ "CPU-WAIT", FORM_DURATION, 9, "usage.cpu_wait_ns" },
	{ "MEM-WAIT", FORM_DURATION, 11, "usage.memory_wait_ns" },
	{ "IO-WAIT", FORM_DURATION, 11, "usage.io_wait_ns" },
};

const struct column *column_of_field(const char *field)
{
	size_t i = 0;

	while (i < ARRAY_SIZE(layout) && !streq(layout[i].field, field))
		i++;
	assert(i < ARRAY_SIZE(layout));
	return &layout[i];
}

struct column column_of_usage(const char *field)
{
	const char *unit = strrchr(field, '_') ?: "";
	struct column column = { .form = FORM_COUNT, .field = field };

	if (streq(unit, "_ns"))
		column.form = FORM_DURATION;
	else if (streq(unit, "_bytes"))
		column.form = FORM_BYTES;
	return column;
}

struct column column_of_event(const char *event)
{
	struct column column = *column_of_field("");

	column.field = event;
	snprintf(column.title, sizeof(column.title), "%.60s/s", event);
	return column;
}

bool column_may_exist(const char *title)
{
	for (size_t i = 0; i < ARRAY_SIZE(layout); i++)
		if (*title && strcasecmp(title, layout[i].title) == 0)
			return true;
	return strcasecmp(strrchr(title, '/') ?: "", "/s") == 0;
}

static struct column_cell missing_cell(const char *reason)
{
	return (struct column_cell){ NAN, .missing = reason };
}

static struct column_cell ratio_cell(const struct cgperf_record *container, const char *field)
{
	char reason_field[64];
	double value;

	if (cgperf_get_double(container, field, &value) == 0)
		return (struct column_cell){ value };

	snprintf(reason_field, sizeof(reason_field), "%s_missing", field);
	return missing_cell(cli_string(container, reason_field, NULL));
}

static struct column_cell rate_cell(const struct cgperf_record *container, const char *event)
{
	const struct cgperf_record *counter = cgperf_find(container, "counters", event);
	uint64_t delta, window_ns;

	if (cgperf_get_u64(counter, "delta", &delta) < 0 ||
	    cgperf_get_u64(container, "window_ns", &window_ns) < 0 || window_ns == 0)
		return missing_cell(cli_string(counter, "missing", NULL));
	return (struct column_cell){ (double)delta * NS_PER_S / (double)window_ns };
}

/* A reason stands under the field's name, or under its group's: the first word, or "pressure". */
static const char *why_no_usage(const struct cgperf_record *container, const char *name)
{
	char group[16] = "pressure";

	if (!strstr(name, "_wait_") && !strstr(name, "_stall_"))
		snprintf(group, sizeof(group), "%.*s", (int)strcspn(name, "_"), name);
	return cli_string(cgperf_find(container, "usage.missing", name) ?:
				  cgperf_find(container, "usage.missing", group),
			  "value", NULL);
}

static struct column_cell usage_cell(const struct cgperf_record *container, const char *field)
{
	const char *reason;
	uint64_t value;

	if (cgperf_get_u64(container, field, &value) == 0)
		return (struct column_cell){ (double)value };

	reason = why_no_usage(container, field + strlen("usage."));
	if (reason && streq(reason, "UNLIMITED"))
		return (struct column_cell){ INFINITY };
	return missing_cell(reason);
}

/* An id that is a cgroup's path would take the room of several columns. */
static struct column_cell id_cell(const struct cgperf_record *container)
{
	const char *id = cli_string(container, "id", NULL);

	return (struct column_cell){ NAN, id && id[0] != '/' ? id : NULL };
}

struct column_cell column_cell_of(const struct cgperf_record *container,
				  const struct column *column)
{
	switch (column->form) {
	case FORM_NAME:
		return missing_cell(NULL);
	case FORM_ID:
		return id_cell(container);
	case FORM_TEXT:
		return (struct column_cell){ NAN, cli_string(container, column->field, NULL) };
	case FORM_DECIMAL:
	case FORM_PERCENT:
		return ratio_cell(container, column->field);
	case FORM_RATE:
		return rate_cell(container, column->field);
	default:
		return usage_cell(container, column->field);
	}
}

static const char *shorten_id(const char *id, struct short_text *buffer)
{
	if (strspn(id, HEX_DIGITS) != LONG_ID_DIGITS || id[LONG_ID_DIGITS] != '\0')
		return id;
	snprintf(buffer->text, sizeof(buffer->text), "%.*s", SHORT_ID_DIGITS, id);
	return buffer->text;
}

/* The double nearest to UINT64_MAX is above it, and so may be a sum. */
static uint64_t whole_part(double number)
{
	if (number >= 0x1p64)
		return UINT64_MAX;
	return number > 0 ? (uint64_t)number : 0;
}

const char *column_format(struct column_cell cell, enum form form, struct short_text *buffer)
{
	uint64_t whole = whole_part(cell.number);

	if (cell.text)
		return form == FORM_ID ? shorten_id(cell.text, buffer) : cell.text;
	if (isnan(cell.number))
		return cell.missing ? "-" : "";
	if (isinf(cell.number))
		return "none";

	if (form == FORM_DECIMAL || form == FORM_PERCENT)
		*buffer = human_decimal(form == FORM_PERCENT ? 100 * cell.number : cell.number);
	else if (form == FORM_BYTES)
		*buffer = human_bytes(whole);
	else if (form == FORM_DURATION && whole > 0)
		*buffer = format_duration(whole);
	else
		*buffer = human_count(cell.number);
	return buffer->text;
}

char *container_title(const struct cgperf_record *container)
{
	const char *id = cli_string(container, "id", "(host)");
	struct short_text buffer;

	return strdup(cli_string(container, "name", shorten_id(id, &buffer)));
}

bool container_has_exited(const struct cgperf_record *container)
{
	bool exited = false;

	cgperf_get_bool(container, "exited", &exited);
	return exited;
}

bool snapshot_is_whole_life(const struct cgperf_record *snapshot)
{
	uint64_t since_ns = 0, window_ns = 0, time_ns = 0;

	cgperf_get_u64(snapshot, "host.since_ns", &since_ns);
	cgperf_get_u64(snapshot, "host.window_ns", &window_ns);
	cgperf_get_u64(snapshot, "time_ns", &time_ns);
	return since_ns > 0 && since_ns + window_ns + CLOCK_SLACK_NS >= time_ns;
}

static bool title_hides_id(const struct cgperf_record *container)
{
	const char *id = id_cell(container).text;

	return id && !streq(id, cli_string(container, "name", id));
}

/* What some rows have for a column. */
struct findings {
	bool value, alarm, lack, variety;
};

static bool is_settled(const struct column *column, struct findings found)
{
	if (column->form == FORM_TEXT)
		return found.variety;
	return column->is_alarm ? found.alarm : found.value;
}

static struct findings survey(const struct cgperf_record *snapshot, const char *list,
			      const struct column *column)
{
	struct findings found = { .value = column->form == FORM_NAME };
	const char *first = column_cell_of(cgperf_item(snapshot, list, 0), column).text;
	const struct cgperf_record *container;

	for (size_t i = 0;
	     !is_settled(column, found) && (container = cgperf_item(snapshot, list, i)); i++) {
		struct column_cell cell = column_cell_of(container, column);

		if (column->form == FORM_ID)
			found.value |= title_hides_id(container);
		else
			found.value |= cell.text || !isnan(cell.number);
		found.alarm |= column->is_alarm && cell.number > 0;
		found.lack |= cell.missing && !streq(cell.missing, "NOT_CONFIGURED");
		found.variety |= !streq(cell.text ?: "", first ?: "");
	}
	return found;
}

/*
 * The containers decide the rank, since the host's values tell of cgroups that are not listed.
 * An event that the machine cannot count gets no column; CPI keeps its rank, to show the lack.
 */
static bool rank(const struct cgperf_record *snapshot, struct column *column)
{
	struct findings host = survey(snapshot, "host", column);
	struct findings found = survey(snapshot, "containers", column);

	if (cgperf_count(snapshot, "containers") == 0)
		found.value = host.value;

	if (found.alarm)
		column->priority = ALARM_PRIORITY;
	else if (!found.value && !streq(column->field, "cpi"))
		column->priority = GRID_LEAST_PRIORITY;
	else if (column->form == FORM_TEXT && !found.variety)
		column->priority = UNIFORM_PRIORITY;
	return found.value || host.value ||
	       ((found.lack || host.lack) && column->form != FORM_RATE);
}

size_t column_list(const struct cgperf_record *snapshot, struct column *ret, size_t capacity)
{
	size_t n = 0, n_events = cgperf_count(snapshot, "host.counters");

	for (const struct column *column = layout; column < layout + ARRAY_SIZE(layout); column++)
		for (size_t i = 0; n < capacity && i < (column->form == FORM_RATE ? n_events : 1);
		     i++) {
			ret[n] = *column;
			if (column->form == FORM_RATE)
				ret[n] = column_of_event(cli_string(
					cgperf_item(snapshot, "host.counters", i), "event", ""));
			n += rank(snapshot, &ret[n]);
		}
	return n;
}

void footnotes_add_missing(struct footnotes *notes, const char *subject, const char *reason)
{
	struct note *note = notes->items;

	if (!reason)
		return;
	while (note < notes->items + notes->n && !streq(note->reason, reason))
		note++;
	if (note == notes->items + ARRAY_SIZE(notes->items) || note->last_subject == subject)
		return;

	notes->n += !note->reason;
	problem_format(&note->subjects, "%s%s%s", note->subjects.text, note->reason ? ", " : "",
		       subject);
	note->reason = reason;
	note->last_subject = subject;
}

void footnotes_add_caveats(struct footnotes *notes, const struct cgperf_record *container)
{
	const struct cgperf_record *counter;
	double coverage;

	notes->nested |= cgperf_count(container, "parent") > 0;
	for (size_t i = 0; (counter = cgperf_item(container, "counters", i)); i++) {
		notes->partial |= cgperf_count(counter, "partial") > 0;
		notes->estimated |=
			cgperf_get_double(counter, "coverage", &coverage) == 0 && coverage < 0.995;
	}
}

int notes_list_missing(const struct footnotes *notes, struct strv *sentences)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < notes->n; i++)
		r = strv_addf(sentences, "%s: %s", notes->items[i].subjects.text,
			      human_missing(notes->items[i].reason));
	return r;
}

int notes_list_caveats(const struct footnotes *notes, struct strv *sentences)
{
	const struct {
		bool applies;
		const char *text;
	} caveats[] = {
		{ notes->partial, "Counts are partial: some CPUs went uncounted." },
		{ notes->estimated,
		  "Some counts are estimates, since events took turns on the PMU." },
		{ notes->nested, "A nested container also counts for the one that it is in." },
	};
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(caveats); i++)
		if (caveats[i].applies)
			r = strv_add(sentences, caveats[i].text);
	return r;
}
