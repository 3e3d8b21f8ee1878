/* SPDX-License-Identifier: MIT */
/* Fits a table of text to a width, by leaving out columns and shortening the first. */
#pragma once

#include "lib/util/strv.h"

#define GRID_MAX_COLUMNS 64
#define GRID_GAP 2
/* A column with this priority shows only if all columns fit. */
#define GRID_LEAST_PRIORITY 100

/* Starts out zeroed. */
struct grid {
	struct grid_column {
		unsigned priority; /* where room is short, the highest numbers go first */
		bool left_aligned;
		size_t width; /* the least it needs; after grid_fit(), 0 if it is left out */
	} columns[GRID_MAX_COLUMNS];
	size_t n_columns;
	struct strv cells; /* row by row, in UTF-8; the user frees them */
};

/*
 * Chooses the columns' widths; max_width is 0 for no limit. The first column always stays, but
 * may be narrowed. Returns how many columns were left out.
 */
size_t grid_fit(struct grid *grid, size_t max_width);

/* Text as a column shows it: spaces, an ellipsis or nothing, the text that fits, and spaces. */
struct grid_cell {
	int before;
	const char *lead, *text;
	int after;
};

/* Aligns text in a column. If it is too wide it loses its start, since a path's end says most. */
struct grid_cell grid_place(const struct grid_column *column, const char *text);

void grid_print(const struct grid *grid);

/* Returns the width of UTF-8 text on a terminal. */
size_t grid_width(const char *text);
/* Steps over one character, and returns its width. */
size_t grid_step(const char **text);
