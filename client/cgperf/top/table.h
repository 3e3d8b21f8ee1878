/* SPDX-License-Identifier: MIT */
/* Fits the view's columns to the screen, and draws the titles and the rows. */
#pragma once

#include "client/cgperf/common/footnotes.h"
#include "client/cgperf/top/terminal.h"
#include "client/cgperf/top/view.h"

struct top_table {
	const struct model *model;
	const struct view *view;

	struct column columns[COLUMN_MAX]; /* the view's, and the history */
	size_t n_columns;
	const struct column *sorted;
	enum column_kind charted; /* in the history */
};

/* Chooses the columns for the screen's width. The first two fields must be set. */
void top_table_fit(struct top_table *table);

void top_table_draw_titles(const struct top_table *table, int y);
/* Draws one of the view's entries. */
void top_table_draw_entry(const struct top_table *table, int y, size_t index);

/* Notes why the host, and the next `height` entries on the screen, lack values. */
void top_table_add_notes(const struct top_table *table, size_t height, struct footnotes *notes);
