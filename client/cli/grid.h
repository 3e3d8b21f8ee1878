/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/strv.h"

#define GRID_MAX_COLUMNS 64

/* A table of text that is made to fit a width. Starts out zeroed. */
struct grid {
	struct grid_column {
		unsigned
			priority; /* where there is no room for all, the highest numbers go first */
		bool left_aligned;
		size_t width; /* set by grid_fit(); 0 for one that is left out */
	} columns[GRID_MAX_COLUMNS];
	size_t n_columns;
	struct strv cells; /* row by row, in UTF-8 */
};

/*
 * Chooses the columns' widths; max_width is 0 for no limit. The first column always stays, but
 * may be narrowed. Returns how many columns were left out.
 */
size_t grid_fit(struct grid *grid, size_t max_width);

/* Text that is too wide loses its start, since a path's end tells most. */
void grid_print(const struct grid *grid);

void grid_done(struct grid *grid);
