/* SPDX-License-Identifier: MIT */
#include "client/cli/stat_table.h"

#include "client/cli/cli.h"
#include "client/cli/grid.h"
#include "client/cli/words.h"
#include "common/clock.h"
#include "common/problem.h"

#define SHORT_ID_DIGITS 12
#define HEX_DIGITS "0123456789abcdef"

enum form {
	FORM_NAME,
	FORM_TEXT,
	FORM_DECIMAL,
	FORM_PERCENT,
	FORM_RATE, /* of the event that the column names */
	FORM_BYTES,
	FORM_COUNT,
	FORM_DURATION,
};

struct column {
	const char *title;
	enum form form;
	unsigned priority;
	const char *field;
	const char *group; /* of a usage field */
};

/* Each event's rate stands where FORM_RATE does. */
static const struct column layout[] = {
	{ "CONTAINER", FORM_NAME, 0, "id" },
	{ "RUNTIME", FORM_TEXT, 3, "runtime" },
	{ "CPUS", FORM_DECIMAL, 1, "cpus" },
	{ "CPI", FORM_DECIMAL, 1, "cpi" },
	{ "MPKI", FORM_DECIMAL, 2, "cache_mpki" },
	{ "MISS%", FORM_PERCENT, 4, "cache_miss_ratio" },
	{ NULL, FORM_RATE, 5, NULL },
	{ "MEM", FORM_BYTES, 2, "usage.memory_bytes", "memory" },
	{ "ANON", FORM_BYTES, 10, "usage.memory_anon_bytes", "memory" },
	{ "FILE", FORM_BYTES, 10, "usage.memory_file_bytes", "memory" },
	{ "LIMIT", FORM_BYTES, 6, "usage.memory_limit_bytes", "memory" },
	{ "OOM", FORM_COUNT, 8, "usage.memory_oom_kills", "memory" },
	{ "READ", FORM_BYTES, 7, "usage.io_read_bytes", "io" },
	{ "WRITTEN", FORM_BYTES, 7, "usage.io_write_bytes", "io" },
	{ "TASKS", FORM_COUNT, 4, "usage.tasks", "tasks" },
	{ "CPU-TIME", FORM_DURATION, 9, "usage.cpu_ns", "cpu" },
	{ "THROTTLED", FORM_DURATION, 9, "usage.cpu_throttled_ns", "cpu" },
	{ "CPU-WAIT", FORM_DURATION, 9, "usage.cpu_wait_ns", "pressure" },
	{ "MEM-WAIT", FORM_DURATION, 11, "usage.memory_wait_ns", "pressure" },
	{ "IO-WAIT", FORM_DURATION, 11, "usage.io_wait_ns", "pressure" },
};

/* A value, or the reason for its absence, or neither if the snapshot was not asked for it. */
struct cell {
	struct short_text value;
	const char *missing;
};

struct row {
	const struct cgperf_record *record;
	const char *id; /* NULL for the host */
	double cpus;
};

struct table {
	struct row *rows; /* the host's is last */
	size_t n_rows;
	struct column columns[GRID_MAX_COLUMNS];
	struct grid grid;

	/* Which columns lack values for which reason. Those that the grid shows get a note. */
	struct note {
		const char *reason;
		uint64_t columns;
	} notes[16];
	size_t n_notes;
};

static void table_done(struct table *table)
{
	free(table->rows);
	grid_done(&table->grid);
}

static struct cell ratio_cell(const struct cgperf_record *record, const struct column *column)
{
	char reason_field[64];
	double value;

	if (cgperf_get_double(record, column->field, &value) == 0)
		return (struct cell){ words_decimal(column->form == FORM_PERCENT ? 100 * value :
										   value) };

	snprintf(reason_field, sizeof(reason_field), "%s_missing", column->field);
	return (struct cell){ .missing = cli_string(record, reason_field, NULL) };
}

static struct cell rate_cell(const struct cgperf_record *record, const struct column *column)
{
	const struct cgperf_record *counter = cgperf_find(record, "counters", column->field);
	uint64_t delta, window_ns;

	if (cgperf_get_u64(counter, "delta", &delta) < 0 ||
	    cgperf_get_u64(record, "window_ns", &window_ns) < 0 || window_ns == 0)
		return (struct cell){ .missing = cli_string(counter, "missing", NULL) };
	return (struct cell){ words_count((double)delta * NS_PER_S / (double)window_ns) };
}

static struct cell usage_cell(const struct cgperf_record *record, const struct column *column)
{
	const struct cgperf_record *reason;
	const char *missing;
	uint64_t value;

	if (cgperf_get_u64(record, column->field, &value) == 0) {
		if (column->form == FORM_BYTES)
			return (struct cell){ words_bytes(value) };
		if (column->form == FORM_DURATION && value > 0)
			return (struct cell){ format_duration(value) };
		return (struct cell){ words_count((double)value) };
	}

	reason = cgperf_find(record, "usage.missing", skip_prefix(column->field, "usage.")) ?:
			 cgperf_find(record, "usage.missing", column->group);
	missing = cli_string(reason, "value", NULL);
	if (missing && streq(missing, "UNLIMITED"))
		return (struct cell){ { "none" } };
	return (struct cell){ .missing = missing };
}

static struct cell cell_of(const struct cgperf_record *record, const struct column *column)
{
	struct cell cell = {};

	switch (column->form) {
	case FORM_NAME:
	case FORM_TEXT:
		snprintf(cell.value.text, sizeof(cell.value.text), "%s",
			 cli_string(record, column->field, ""));
		return cell;
	case FORM_DECIMAL:
	case FORM_PERCENT:
		return ratio_cell(record, column);
	case FORM_RATE:
		return rate_cell(record, column);
	default:
		return usage_cell(record, column);
	}
}

/* An event that the machine cannot count gets no column; CPI keeps its own, to show the lack. */
static bool is_worth_showing(const struct table *table, const struct column *column)
{
	for (size_t i = 0; i < table->n_rows; i++) {
		struct cell cell = cell_of(table->rows[i].record, column);

		if (cell.value.text[0] || (cell.missing && column->form != FORM_RATE &&
					   !streq(cell.missing, "NOT_CONFIGURED")))
			return true;
	}
	return column->form == FORM_NAME;
}

static int add_column(struct table *table, const struct column *column)
{
	struct grid *grid = &table->grid;

	if (grid->n_columns == GRID_MAX_COLUMNS || !is_worth_showing(table, column))
		return 0;

	table->columns[grid->n_columns] = *column;
	grid->columns[grid->n_columns++] = (struct grid_column){
		.priority = column->priority,
		.left_aligned = column->form == FORM_NAME || column->form == FORM_TEXT,
	};
	if (column->form == FORM_RATE)
		return strv_addf(&grid->cells, "%s/s", column->field);
	return strv_add(&grid->cells, column->title);
}

static int add_columns(struct table *table, const struct cgperf_record *snapshot)
{
	const struct cgperf_record *counter;
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(layout); i++) {
		struct column column = layout[i];

		if (column.form != FORM_RATE) {
			r = add_column(table, &column);
			continue;
		}
		for (size_t j = 0; r == 0 && (counter = cgperf_item(snapshot, "host.counters", j));
		     j++) {
			column.field = cli_string(counter, "event", "");
			r = add_column(table, &column);
		}
	}
	return r;
}

static void note_missing(struct table *table, size_t column, const char *reason)
{
	size_t i = 0;

	while (i < table->n_notes && !streq(table->notes[i].reason, reason))
		i++;
	if (i == ARRAY_SIZE(table->notes))
		return;
	table->n_notes = max_u64(table->n_notes, i + 1);
	table->notes[i].reason = reason;
	table->notes[i].columns |= BIT(column);
}

static int add_name(struct table *table, const struct row *row)
{
	const char *id = row->id ?: "(host)";
	bool is_long_hex = strspn(id, HEX_DIGITS) == 64 && id[64] == '\0', exited = false;

	cgperf_get_bool(row->record, "exited", &exited);
	return strv_addf(&table->grid.cells, "%.*s%s",
			 is_long_hex ? SHORT_ID_DIGITS : (int)strlen(id), id,
			 exited ? " (exited)" : "");
}

static int add_row(struct table *table, const struct row *row)
{
	int r = add_name(table, row);

	for (size_t i = 1; r == 0 && i < table->grid.n_columns; i++) {
		struct cell cell = cell_of(row->record, &table->columns[i]);

		if (cell.missing)
			note_missing(table, i, cell.missing);
		r = strv_add(&table->grid.cells, cell.missing ? "-" : cell.value.text);
	}
	return r;
}

static int busiest_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (a->cpus != b->cpus)
		return a->cpus < b->cpus ? 1 : -1;
	return strverscmp(a->id, b->id);
}

static int list_rows(struct table *table, const struct cgperf_record *snapshot)
{
	size_t n = cgperf_count(snapshot, "containers");

	table->rows = calloc(n + 1, sizeof(*table->rows));
	if (!table->rows)
		return -ENOMEM;

	for (size_t i = 0; i < n; i++) {
		struct row *row = &table->rows[i];

		row->record = cgperf_item(snapshot, "containers", i);
		row->id = cli_string(row->record, "id", "");
		cgperf_get_double(row->record, "cpus", &row->cpus);
	}
	qsort(table->rows, n, sizeof(*table->rows), busiest_first);

	table->rows[n].record = cgperf_item(snapshot, "host", 0);
	table->n_rows = n + 1;
	return 0;
}

static void print_note(const struct table *table, const struct note *note)
{
	struct problem line = {};

	for (size_t i = 0; i < table->grid.n_columns; i++)
		if ((note->columns & BIT(i)) && table->grid.columns[i].width)
			problem_format(&line, "%s%s%s", line.text, line.text[0] ? ", " : "",
				       table->grid.cells.items[i]);
	if (!line.text[0])
		return;
	problem_format(&line, "%s: %s", line.text, words_missing(note->reason));
	cli_print_wrapped("- ", line.text);
}

static void print_caveats(const struct table *table)
{
	const struct cgperf_record *counter;
	bool partial = false, nested = false;
	double lowest = 1, coverage;

	for (const struct row *row = table->rows; row < table->rows + table->n_rows; row++) {
		nested |= cgperf_count(row->record, "parent") > 0;
		for (size_t i = 0; (counter = cgperf_item(row->record, "counters", i)); i++) {
			partial |= cgperf_count(counter, "partial") > 0;
			if (cgperf_get_double(counter, "coverage", &coverage) == 0 &&
			    coverage < lowest)
				lowest = coverage;
		}
	}

	if (partial)
		cli_print_wrapped("", "Counts are partial: some CPUs went uncounted.");
	if (lowest < 0.995)
		cli_print_wrapped("",
				  "Some counts are estimates, since events took turns on the PMU.");
	if (nested)
		cli_print_wrapped("", "A nested container also counts for the one that it is in.");
}

int stat_table_print(const struct cgperf_record *snapshot)
{
	CLEANUP(table_done) struct table table = {};
	size_t left_out;
	int r;

	r = list_rows(&table, snapshot) ?: add_columns(&table, snapshot);
	for (size_t i = 0; r == 0 && i < table.n_rows; i++)
		r = add_row(&table, &table.rows[i]);
	if (r < 0)
		return r;

	left_out = grid_fit(&table.grid, cli_columns());
	grid_print(&table.grid);

	if (table.n_notes > 0 || left_out > 0)
		putchar('\n');
	for (size_t i = 0; i < table.n_notes; i++)
		print_note(&table, &table.notes[i]);
	print_caveats(&table);
	if (left_out > 0)
		cli_print_wrapped("", "More columns show with --fields, or in a wider terminal.");
	return 0;
}
