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

/* Returns a cell's text, for free(). A name comes with the marks of its row's state. */
static char *text_of(const struct model *model, const struct model_row *row,
		     const struct column *column)
{
	const char *mark = row->is_suspect ? " (suspect)" : row->is_victim ? " (slowed)" : "";
	const char *state = row->exited ? " (exited)" : row->is_average ? " (whole life)" : "";
	struct short_text buffer = {};

	if (column->kind != COLUMN_NAME)
		return xstrdup(column_format(model_cell(model, row, column), column, &buffer));
	if (row->n_members > 0)
		snprintf(buffer.text, sizeof(buffer.text), " (%zu)", row->n_members);
	return xasprintf("%s%s%s%s%s", row->title, buffer.text,
			 model_is_nested(row) ? " (nested)" : "", state, mark);
}

static size_t width_of(const struct top_table *table, const struct column *column)
{
	bool has_unit = column->kind == COLUMN_BYTES || column->kind == COLUMN_DURATION;
	size_t width = max_u64(text_width(column->title), has_unit ? BYTES_WIDTH : NUMBER_WIDTH);

	for (size_t i = 0; column_is_text(column) && i < table->view->n_entries; i++) {
		CLEANUP(freep)
		char *text = text_of(table->model, table->view->entries[i].row, column);

		width = max_u64(width, text_width(text));
	}
	return column->kind == COLUMN_NAME || !column_is_text(column) ?
		       width :
		       min_u64(width, MAX_TEXT_WIDTH);
}

/* The history comes after the column that it charts, and gets what room is left over. */
void top_table_fit(struct top_table *table)
{
	const struct view *view = table->view;
	size_t room = max_u64(saturating_sub(COLS, 1), 1), spare;
	struct column *history = NULL;

	table->charted = model_summary(table->model)->has_cpi ? COLUMN_CPI : COLUMN_CPUS;
	for (size_t i = 0; i < view->n_columns; i++) {
		struct column *column = &table->columns[table->n_columns++];

		*column = view->columns[i];
		column->width = width_of(table, column);
		if (i == view->sort_column) {
			column->priority = 0;
			table->sorted = column;
		}
		if (column->kind == table->charted) {
			history = &table->columns[table->n_columns++];
			*history = (struct column){ "", COLUMN_HISTORY, HISTORY_PRIORITY };
			history->width =
				min_u64(max_u64(room / 6, MIN_HISTORY_WIDTH), MODEL_HISTORY);
			snprintf(history->title, COLUMN_TITLE_BYTES, "%.4s HISTORY",
				 view->columns[i].title);
		}
	}
	snprintf(table->columns[0].title, COLUMN_TITLE_BYTES, "%s",
		 model_grouping_title(view->settings.grouping));

	column_fit(table->columns, table->n_columns, room, &spare);
	if (history && history->width)
		history->width = min_u64(history->width + spare, MODEL_HISTORY);
}

/* Returns where the text ends. */
static int draw_cell(int y, int x, const struct column *column, attr_t style, const char *text)
{
	CLEANUP(freep) char *shown = text_shorten(text, column->width);

	if (!column_is_text(column))
		x += (int)saturating_sub(column->width, text_width(shown));
	return terminal_put(y, x, style, shown);
}

void top_table_draw_titles(const struct top_table *table, int y)
{
	static const char *const marks[2][2] = { { "v", "^" }, { "▼", "▲" } };
	int x = 0;

	terminal_fill(y, TERMINAL_BAR);
	for (const struct column *c = table->columns; c < table->columns + table->n_columns; c++) {
		attr_t style = c == table->sorted ? TERMINAL_SORTED_BAR : TERMINAL_BAR;
		int end;

		if (!c->width)
			continue;
		end = draw_cell(y, x, c, style, c->title);
		if (c == table->sorted)
			terminal_put(y, end, style,
				     marks[terminal_has_unicode()][table->view->is_ascending]);
		x += (int)c->width + TEXT_GAP;
	}
}

/* Bars go from zero to the row's own peak. */
static void draw_history(const struct top_table *table, int y, int x, size_t width,
			 const struct model_row *row)
{
	static const char *const bars[2][N_LEVELS] = { { "_", ".", ":", "=", "+", "*", "#" },
						       { "▁", "▂", "▃", "▄", "▅", "▆", "▇" } };
	const char *const *glyphs = bars[terminal_has_unicode()];
	enum column_kind kind = table->charted;
	/* The selected row is no exception, since bars in reverse video read as their opposite. */
	attr_t style = row->exited ? A_DIM : TERMINAL_HISTORY;
	double peak = kind == COLUMN_CPUS ? MIN_CPUS_PEAK : DBL_MIN;

	for (size_t age = 0; age < width; age++)
		peak = fmax(peak, model_past(table->model, row, kind, age));
	for (size_t age = 0; age < width; age++) {
		double level = model_past(table->model, row, kind, age) / peak * (N_LEVELS - 1);

		terminal_put(y, x + (int)(width - 1 - age), style,
			     level >= 0 ? glyphs[(int)(2 * level + 1) / 2] : " ");
	}
}

void top_table_draw_entry(const struct top_table *table, int y, size_t index)
{
	const struct model_row *row = table->view->entries[index].row;
	attr_t style = index == table->view->selected	 ? A_REVERSE :
		       row->exited			 ? A_DIM :
		       row->is_victim || row->is_suspect ? TERMINAL_WARNING :
		       index == 0			 ? A_BOLD :
							   A_NORMAL;
	int x = 0;

	if (style == A_REVERSE)
		terminal_fill(y, style);
	for (const struct column *c = table->columns; c < table->columns + table->n_columns; c++) {
		CLEANUP(freep) char *text = NULL;

		if (!c->width)
			continue;
		if (c->kind == COLUMN_HISTORY)
			draw_history(table, y, x, c->width, row);
		else
			draw_cell(y, x, c, style, text = text_of(table->model, row, c));
		x += (int)c->width + TEXT_GAP;
	}
}

void top_table_add_notes(const struct top_table *table, size_t height, struct footnotes *notes)
{
	const struct view *view = table->view;
	size_t n = min_u64(height + 1, view->n_entries - view->scroll);

	for (size_t i = 0; i < table->n_columns; i++) {
		const struct column *column = &table->columns[i];

		for (size_t j = 0; column->kind != COLUMN_HISTORY && column->width && j < n; j++) {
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
