/* SPDX-License-Identifier: MIT */
/* Turns a snapshot into a table with a row for each container and the host, and adds footnotes. */
#include "client/cgperf/common/cli_table.h"

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/columns.h"
#include "client/cgperf/common/footnotes.h"

struct cli_table {
	const Cgperf__V1__Container **rows; /* The host's is last. */
	size_t n_rows;
	struct column columns[COLUMN_MAX];
	size_t n_columns;
	struct strv cells; /* row by row, the titles first */
	size_t n_left_out; /* columns */
};

static int busiest_first(const void *left, const void *right)
{
	const Cgperf__V1__Container *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->exited != b->exited)
		return a->exited - b->exited;
	if (a->cpus != b->cpus)
		return a->cpus < b->cpus ? 1 : -1;
	return strverscmp(a->id ?: "", b->id ?: "");
}

/* Adds a row's cells or, given NULL, the titles, and widens the columns for them. */
static void add_cells(struct cli_table *table, const Cgperf__V1__Container *row)
{
	CLEANUP(freep) char *title = row ? column_container_title(row) : NULL;
	struct short_text buffer, count = {};

	if (row && row->n_members > 0)
		snprintf(count.text, sizeof(count.text), " (%zu)", row->n_members);
	for (struct column *c = table->columns; c < table->columns + table->n_columns; c++) {
		if (!row)
			strv_add(&table->cells, c->title);
		else if (c->kind == COLUMN_NAME)
			strv_addf(&table->cells, "%s%s%s", title, count.text,
				  row->exited ? " (exited)" : "");
		else
			strv_add(&table->cells, column_format(column_cell_of(row, c), c, &buffer));
		c->width = max_u64(c->width, text_width(table->cells.items[table->cells.n - 1]));
	}
}

static void print_cells(const struct cli_table *table)
{
	size_t last = table->n_columns - 1;

	while (!table->columns[last].width)
		last--;
	for (size_t i = 0; i < table->cells.n; i++) {
		const struct column *column = &table->columns[i % table->n_columns];
		const char *text = table->cells.items[i];
		CLEANUP(freep) char *shortened = NULL;
		int padding, before;

		if (!column->width)
			continue;
		if (column->kind == COLUMN_NAME)
			text = shortened = text_shorten(text, column->width);
		padding = (int)saturating_sub(column->width, text_width(text));
		before = column_is_text(column) ? 0 : padding;
		if (column == &table->columns[last])
			printf("%*s%s\n", before, "", text);
		else
			printf("%*s%s%*s", before, "", text, padding - before + TEXT_GAP, "");
	}
}

static bool shows_inherited_limit(const struct cli_table *table)
{
	for (size_t i = 0; i < table->n_columns; i++)
		for (size_t j = 0; table->columns[i].width && j < table->n_rows; j++)
			if (column_inherited(table->rows[j], &table->columns[i]))
				return true;
	return false;
}

static void print_footnotes(const struct cli_table *table, const struct strv *more)
{
	CLEANUP(strv_done) struct strv sentences = {};
	struct footnotes notes = {};

	for (size_t i = 0; i < table->n_columns; i++)
		for (size_t j = 0; table->columns[i].width && j < table->n_rows; j++)
			footnotes_add_missing(
				&notes, table->columns[i].title,
				column_cell_of(table->rows[j], &table->columns[i]).missing);
	for (size_t i = 0; i < table->n_rows; i++) {
		footnotes_add_caveats(&notes, table->rows[i]);
		notes.nested |= table->rows[i]->parent != NULL;
	}
	sentences = footnotes_sentences(&notes);
	if (shows_inherited_limit(table))
		strv_add(&sentences,
			 "Some limits are those of a pod or parent, which others share.");
	for (size_t i = 0; i < more->n; i++)
		strv_add(&sentences, more->items[i]);
	if (table->n_left_out > 0)
		strv_add(&sentences, "More columns show with --fields, or in a wider terminal.");

	if (sentences.n > 0)
		putchar('\n');
	for (size_t i = 0; i < sentences.n; i++)
		cli_print_wrapped(i < notes.n_missing ? 2 : 0, i < notes.n_missing ? "-" : "", "%s",
				  sentences.items[i]);
}

static void table_done(struct cli_table *table)
{
	strv_done(&table->cells);
	free(table->rows);
}

static void lay_out(const Cgperf__V1__Snapshot *snapshot, const struct cli_table_style *style,
		    struct cli_table *table)
{
	size_t n = snapshot->n_containers, spare;

	table->n_rows = n + 1;
	table->rows = xcalloc(n + 1, sizeof(void *));
	for (size_t i = 0; i <= n; i++)
		table->rows[i] = i < n ? snapshot->containers[i] : snapshot_host(snapshot);
	if (!style->sorted_by)
		qsort(table->rows, n, sizeof(void *), busiest_first);

	table->n_columns = column_list(snapshot, table->columns, COLUMN_MAX);
	for (size_t i = 0; style->sorted_by && i < table->n_columns; i++)
		if (streq(table->columns[i].title, style->sorted_by))
			table->columns[i].priority = 0;
	if (style->first_title)
		snprintf(table->columns[0].title, COLUMN_TITLE_BYTES, "%s", style->first_title);
	add_cells(table, NULL);
	for (size_t i = 0; i < table->n_rows; i++)
		add_cells(table, table->rows[i]);

	if (cli_columns())
		table->n_left_out =
			column_fit(table->columns, table->n_columns, cli_columns(), &spare);
}

void cli_table_print(const Cgperf__V1__Snapshot *snapshot, const struct cli_table_style *style)
{
	CLEANUP(table_done) struct cli_table table = {};

	lay_out(snapshot, style, &table);
	print_cells(&table);
	print_footnotes(&table, &style->notes);
}

struct problem cli_table_rates(const Cgperf__V1__Snapshot *snapshot,
			       const struct cli_table_style *style)
{
	CLEANUP(table_done) struct cli_table table = {};
	struct problem titles = {};

	lay_out(snapshot, style, &table);
	for (const struct column *c = table.columns; c < table.columns + table.n_columns; c++)
		if (c->is_rate && c->width)
			problem_format(&titles, "%s%s%s", titles.text, titles.text[0] ? ", " : "",
				       c->title);
	return titles;
}
