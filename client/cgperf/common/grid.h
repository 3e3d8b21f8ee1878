/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/strv.h"

#define GRID_MAX_COLUMNS 64
#define GRID_GAP 2
/* For a column that shows only if all do. */
#define GRID_LEAST_PRIORITY 100

/* A table of text that is made to fit a width. Starts out zeroed. */
struct grid {
	struct grid_column {
		unsigned priority; /* where room is short, the highest numbers go first */
		bool left_aligned;
		size_t width; /* the least it needs; after grid_fit(), 0 if it is left out */
	} columns[GRID_MAX_COLUMNS];
	size_t n_columns;
	struct strv cells; /* row by row, in UTF-8 */
};

/*
 * Chooses the columns' widths; max_width is 0 for no limit. The first column always stays, but
 * may be narrowed. Returns how many columns were left out.
 */
size_t grid_fit(struct grid *grid, size_t max_width);

/* How text stands in a column: spaces, an ellipsis or nothing, what fits of the text, spaces. */
struct grid_cell {
	int before;
	const char *lead, *text;
	int after;
};

/* Text that is too wide loses its start, since a path's end tells most. */
struct grid_cell grid_place(const struct grid_column *column, const char *text);

void grid_print(const struct grid *grid);

void grid_done(struct grid *grid);

/* The width of UTF-8 text on a terminal. */
size_t grid_width(const char *text);
/* Steps over one character, and returns its width. */
size_t grid_step(const char **text);
