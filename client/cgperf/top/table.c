/* SPDX-License-Identifier: MIT */
/* Sizes the columns so that they keep still, and draws cells and each row's history. */
#include "client/cgperf/top/table.h"

#include <float.h>

/* No number gets wider than these, so columns keep still as values change. */
#define NUMBER_WIDTH 5
#define BYTES_WIDTH 6
/* One long id or runtime should not push out other columns. */
#define MAX_TEXT_WIDTH 12

/* The history ranks with memory, and shows no trend in fewer bars than this. */
#define HISTORY_PRIORITY 2
#define MIN_HISTORY_WIDTH 12
/* Bars of CPUS are scaled to at least this, so that an idle row gets no tall ones for its noise. */
#define MIN_CPUS_PEAK 0.1

/* The full block is left out, so that the bars of one row do not run into those above. */
#define N_LEVELS 7

/* Returns a row's title with the marks of its state. A very long title loses its start. */
static struct problem label_of(const struct model_row *row)
{
	const char *mark = row->is_suspect ? " (suspect)" : row->is_victim ? " (slowed)" : "";
	size_t length = strlen(row->title);
	const char *title = row->title + saturating_sub(length, sizeof(struct problem) / 2);
	const char *state = row->is_average ? " (whole life)" : "";
	struct short_text count = {};
	struct problem label;

	if (row->n_members > 0)
		snprintf(count.text, sizeof(count.text), " (%zu)", row->n_members);
	problem_format(&label, "%s%s%s%s%s", title, count.text,
		       model_is_nested(row) ? " (nested)" : "", row->exited ? " (exited)" : state,
		       mark);
	return label;
}

static enum column_kind charted_kind(const struct top_table *table)
{
	return model_summary(table->model)->has_cpi ? COLUMN_CPI : COLUMN_CPUS;
}

static size_t text_width(const struct top_table *table, const struct model_row *row,
			 const struct column *column)
{
	struct short_text buffer;

	if (column->kind == COLUMN_NAME)
		return grid_width(label_of(row).text);
	return min_u64(
		grid_width(column_format(model_cell(table->model, row, column), column, &buffer)),
		MAX_TEXT_WIDTH);
}

static size_t width_of(const struct top_table *table, const struct column *column)
{
	bool has_unit = column->kind == COLUMN_BYTES || column->kind == COLUMN_DURATION;
	size_t width = max_u64(grid_width(column->title), has_unit ? BYTES_WIDTH : NUMBER_WIDTH);

	for (size_t i = 0; column_is_text(column) && i < table->view->n_entries; i++)
		width = max_u64(width, text_width(table, table->view->entries[i].row, column));
	return width;
}

static void add_column(struct top_table *table, const struct column *column, unsigned priority,
		       size_t width)
{
	struct grid *grid = &table->grid;

	table->columns[grid->n_columns] = column;
	grid->columns[grid->n_columns++] =
		(struct grid_column){ priority, column && column_is_text(column), width };
}

/* The history comes after the column that it charts, and gets what room is left over. */
void top_table_fit(struct top_table *table)
{
	const struct view *view = table->view;
	struct grid_column *history = NULL;
	size_t room = saturating_sub(COLS, 1), used = 0;

	for (size_t i = 0; i < view->n_columns; i++) {
		const struct column *column = &view->columns[i];

		add_column(table, column, i == view->sort_column ? 0 : column->priority,
			   width_of(table, column));
		if (column->kind == charted_kind(table)) {
			history = &table->grid.columns[table->grid.n_columns];
			add_column(table, NULL, HISTORY_PRIORITY,
				   min_u64(max_u64(room / 6, MIN_HISTORY_WIDTH), MODEL_HISTORY));
		}
	}
	grid_fit(&table->grid, max_u64(room, 1));

	for (size_t i = 0; i < table->grid.n_columns; i++)
		used += table->grid.columns[i].width ? table->grid.columns[i].width + GRID_GAP : 0;
	if (history && history->width)
		history->width = min_u64(history->width + saturating_sub(room + GRID_GAP, used),
					 MODEL_HISTORY);
}

static int draw_cell(const struct top_table *table, int y, int x, size_t i,
		     enum terminal_style style, const char *text)
{
	struct grid_cell cell = grid_place(&table->grid.columns[i], text);

	x = terminal_put(table->terminal, y, x + cell.before, style, cell.lead);
	return terminal_put(table->terminal, y, x, style, cell.text);
}

static const char *title_of(const struct top_table *table, const struct column *column)
{
	static const char *const names[] = { "CONTAINER", "POD", "JOB" };

	if (!column)
		return charted_kind(table) == COLUMN_CPI ? "CPI HISTORY" : "CPUS HISTORY";
	return column->kind == COLUMN_NAME ? names[table->view->settings.grouping] : column->title;
}

static int next_x(const struct top_table *table, int x, size_t i)
{
	size_t width = table->grid.columns[i].width;

	return x + (width ? (int)width + GRID_GAP : 0);
}

void top_table_draw_titles(const struct top_table *table, int y)
{
	static const char *const marks[2][2] = { { "v", "^" }, { "▼", "▲" } };
	const struct view *view = table->view;
	int x = 0;

	terminal_fill(table->terminal, y, TERMINAL_BAR);
	for (size_t i = 0; i < table->grid.n_columns; x = next_x(table, x, i++)) {
		bool sorted = table->columns[i] == &view->columns[view->sort_column];
		enum terminal_style style = sorted ? TERMINAL_SORTED_BAR : TERMINAL_BAR;
		int end;

		if (!table->grid.columns[i].width)
			continue;
		end = draw_cell(table, y, x, i, style, title_of(table, table->columns[i]));
		if (sorted)
			terminal_put(table->terminal, y, end, style,
				     marks[table->terminal->has_unicode][view->is_ascending]);
	}
}

/* Bars go from zero to the row's own peak. */
static void draw_history(const struct top_table *table, int y, int x, size_t width,
			 const struct model_row *row)
{
	static const char *const bars[2][N_LEVELS] = { { "_", ".", ":", "=", "+", "*", "#" },
						       { "▁", "▂", "▃", "▄", "▅", "▆", "▇" } };
	const char *const *glyphs = bars[table->terminal->has_unicode];
	enum column_kind kind = charted_kind(table);
	/* The selected row is no exception, since bars in reverse video read as their opposite. */
	enum terminal_style style = row->exited ? TERMINAL_FAINT : TERMINAL_HISTORY;
	double peak = kind == COLUMN_CPUS ? MIN_CPUS_PEAK : DBL_MIN;

	for (size_t age = 0; age < width; age++)
		peak = fmax(peak, model_past(table->model, row, kind, age));
	for (size_t age = 0; age < width; age++) {
		double level = model_past(table->model, row, kind, age) / peak * (N_LEVELS - 1);

		terminal_put(table->terminal, y, x + (int)(width - 1 - age), style,
			     level >= 0 ? glyphs[(int)(2 * level + 1) / 2] : " ");
	}
}

void top_table_draw_entry(const struct top_table *table, int y, size_t index)
{
	const struct model_row *row = table->view->entries[index].row;
	enum terminal_style style = index == table->view->selected    ? TERMINAL_SELECTED :
				    row->exited			      ? TERMINAL_FAINT :
				    row->is_victim || row->is_suspect ? TERMINAL_WARNING :
				    index == 0			      ? TERMINAL_STRONG :
									TERMINAL_PLAIN;
	struct short_text buffer;
	int x = 0;

	if (style == TERMINAL_SELECTED)
		terminal_fill(table->terminal, y, style);
	for (size_t i = 0; i < table->grid.n_columns; x = next_x(table, x, i++)) {
		const struct column *column = table->columns[i];
		size_t width = table->grid.columns[i].width;

		if (!width)
			continue;
		if (!column)
			draw_history(table, y, x, width, row);
		else if (column->kind == COLUMN_NAME)
			draw_cell(table, y, x, i, style, label_of(row).text);
		else
			draw_cell(table, y, x, i, style,
				  column_format(model_cell(table->model, row, column), column,
						&buffer));
	}
}

void top_table_add_notes(const struct top_table *table, size_t height, struct footnotes *notes)
{
	const struct view *view = table->view;
	size_t n = min_u64(height + 1, view->n_entries - view->scroll);

	for (size_t i = 0; i < table->grid.n_columns; i++) {
		const struct column *column = table->columns[i];

		for (size_t j = 0; column && table->grid.columns[i].width && j < n; j++) {
			const struct model_row *row = view->entries[j ? view->scroll + j : 0].row;

			footnotes_add_missing(notes, column->title,
					      model_cell(table->model, row, column).missing);
			if (i > 0)
				continue;
			notes->nested |= model_is_nested(row);
			footnotes_add_caveats(notes, row->container);
			MODEL_FOR_EACH_MEMBER (member, row)
				footnotes_add_caveats(notes, member->container);
		}
	}
}
