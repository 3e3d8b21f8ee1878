/* SPDX-License-Identifier: MIT */
#include "client/cgperf/stat_table.h"

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/columns.h"

struct lines_line {
	const struct cgperf_record *record;
	const char *id;
	double cpus;
	bool exited;
};

struct table {
	struct lines_line *lines; /* the host's is last */
	size_t n_lines;
	struct column columns[GRID_MAX_COLUMNS];
	struct grid grid;
};

static void table_done(struct table *table)
{
	free(table->lines);
	grid_done(&table->grid);
}

static int add_columns(struct table *table, const struct cgperf_record *snapshot)
{
	struct grid *grid = &table->grid;
	int r = 0;

	grid->n_columns = column_list(snapshot, table->columns, GRID_MAX_COLUMNS);
	for (size_t i = 0; r == 0 && i < grid->n_columns; i++) {
		const struct column *column = &table->columns[i];

		grid->columns[i] = (struct grid_column){ column->priority, column_is_text(column) };
		r = strv_add(&grid->cells, column->title);
	}
	return r;
}

static int add_cells(struct table *table, const struct cgperf_record *record)
{
	CLEANUP(freep) char *title = container_title(record);
	struct short_text buffer;
	int r;

	if (!title)
		return -ENOMEM;
	r = strv_addf(&table->grid.cells, "%s%s", title,
		      container_has_exited(record) ? " (exited)" : "");

	for (size_t i = 1; r == 0 && i < table->grid.n_columns; i++) {
		const struct column *column = &table->columns[i];

		r = strv_add(&table->grid.cells,
			     column_format(column_cell_of(record, column), column->form, &buffer));
	}
	return r;
}

static int busiest_first(const void *left, const void *right)
{
	const struct lines_line *a = left, *b = right;

	if (a->exited != b->exited)
		return a->exited - b->exited;
	if (a->cpus != b->cpus)
		return a->cpus < b->cpus ? 1 : -1;
	return strverscmp(a->id, b->id);
}

static int list_lines(struct table *table, const struct cgperf_record *snapshot)
{
	size_t n = cgperf_count(snapshot, "containers");

	table->lines = calloc(n + 1, sizeof(*table->lines));
	if (!table->lines)
		return -ENOMEM;

	for (size_t i = 0; i < n; i++) {
		struct lines_line *line = &table->lines[i];

		line->record = cgperf_item(snapshot, "containers", i);
		line->id = cli_string(line->record, "id", "");
		line->exited = container_has_exited(line->record);
		cgperf_get_double(line->record, "cpus", &line->cpus);
	}
	qsort(table->lines, n, sizeof(*table->lines), busiest_first);

	table->lines[n].record = cgperf_item(snapshot, "host", 0);
	table->n_lines = n + 1;
	return 0;
}

/* Only the columns that the grid shows get a note. */
static int print_notes(const struct table *table, bool left_out_columns)
{
	CLEANUP(strv_done) struct strv sentences = {};
	struct footnotes notes = {};
	int r;

	for (size_t i = 0; i < table->grid.n_columns; i++)
		for (size_t j = 0; table->grid.columns[i].width && j < table->n_lines; j++)
			footnotes_add_missing(
				&notes, table->columns[i].title,
				column_cell_of(table->lines[j].record, &table->columns[i]).missing);
	for (size_t i = 0; i < table->n_lines; i++)
		footnotes_add_caveats(&notes, table->lines[i].record);

	r = notes_list_missing(&notes, &sentences) ?: notes_list_caveats(&notes, &sentences);
	if (r == 0 && left_out_columns)
		r = strv_add(&sentences,
			     "More columns show with --fields, or in a wider terminal.");

	if (sentences.n > 0)
		putchar('\n');
	for (size_t i = 0; i < sentences.n; i++)
		cli_print_wrapped(i < notes.n ? "- " : "", sentences.items[i]);
	return r;
}

int stat_table_print(const struct cgperf_record *snapshot)
{
	CLEANUP(table_done) struct table table = {};
	size_t left_out;
	int r;

	r = list_lines(&table, snapshot) ?: add_columns(&table, snapshot);
	for (size_t i = 0; r == 0 && i < table.n_lines; i++)
		r = add_cells(&table, table.lines[i].record);
	if (r < 0)
		return r;

	left_out = grid_fit(&table.grid, cli_columns());
	grid_print(&table.grid);
	return print_notes(&table, left_out > 0);
}
