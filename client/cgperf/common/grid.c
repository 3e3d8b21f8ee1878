/* SPDX-License-Identifier: MIT */
/* Measures UTF-8 text, chooses which columns to show, and prints them. */
#include "client/cgperf/common/grid.h"

#include <wchar.h>

#define ELLIPSIS "..."

/* Names stay recognizable if the first column keeps this much, or two fifths of the width. */
#define MIN_FIRST_WIDTH 20

size_t grid_step(const char **text)
{
	wchar_t character;
	int length = mbtowc(&character, *text, MB_CUR_MAX);
	int width = length > 0 ? wcwidth(character) : 1;

	*text += length > 0 ? length : 1;
	return width < 0 ? 1 : width;
}

size_t grid_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += grid_step(&text);
	return width;
}

/* Returns the width of all columns but the first. */
static size_t width_of_others(const struct grid *grid)
{
	size_t width = 0;

	for (size_t i = 1; i < grid->n_columns; i++)
		width += grid->columns[i].width ? GRID_GAP + grid->columns[i].width : 0;
	return width;
}

static bool leave_one_out(struct grid *grid)
{
	struct grid_column *least = NULL;

	for (struct grid_column *c = grid->columns + 1; c < grid->columns + grid->n_columns; c++)
		if (c->width && (!least || c->priority >= least->priority))
			least = c;
	if (least)
		least->width = 0;
	return least;
}

/* Returns the most important column that was left out and would fit the room, or 0. */
static size_t best_to_put_back(const struct grid *grid, const size_t *needs, size_t room)
{
	unsigned priority = GRID_LEAST_PRIORITY;
	size_t best = 0;

	for (size_t i = 1; i < grid->n_columns; i++)
		if (!grid->columns[i].width && needs[i] > 0 && needs[i] + GRID_GAP <= room &&
		    grid->columns[i].priority < priority) {
			priority = grid->columns[i].priority;
			best = i;
		}
	return best;
}

size_t grid_fit(struct grid *grid, size_t max_width)
{
	size_t *first = &grid->columns[0].width, least_first, left_out = 0;
	size_t needs[GRID_MAX_COLUMNS] = {}, i;

	for (i = 0; i < grid->cells.n; i++) {
		size_t *width = &grid->columns[i % grid->n_columns].width;

		*width = max_u64(*width, grid_width(grid->cells.items[i]));
	}
	if (max_width == 0)
		return 0;
	for (i = 0; i < grid->n_columns; i++)
		needs[i] = grid->columns[i].width;

	least_first = min_u64(*first, max_u64(MIN_FIRST_WIDTH, max_width * 2 / 5));
	while (least_first + width_of_others(grid) > max_width && leave_one_out(grid))
		left_out++;

	/* A wide column that had to go may have left room for narrow ones that went before it. */
	while ((i = best_to_put_back(grid, needs,
				     saturating_sub(max_width, *first + width_of_others(grid))))) {
		grid->columns[i].width = needs[i];
		left_out--;
	}
	*first = min_u64(*first, max_u64(saturating_sub(max_width, width_of_others(grid)),
					 sizeof(ELLIPSIS)));
	return left_out;
}

struct grid_cell grid_place(const struct grid_column *column, const char *text)
{
	size_t width = grid_width(text);
	const char *lead = "";

	if (width > column->width) {
		lead = ELLIPSIS;
		for (width += strlen(lead); width > column->width && *text;)
			width -= grid_step(&text);
	}

	int padding = (int)saturating_sub(column->width, width);
	return column->left_aligned ? (struct grid_cell){ 0, lead, text, padding } :
				      (struct grid_cell){ padding, lead, text, 0 };
}

void grid_print(const struct grid *grid)
{
	size_t last = grid->n_columns - 1;

	while (last > 0 && !grid->columns[last].width)
		last--;

	for (size_t i = 0; i < grid->cells.n; i++) {
		size_t column = i % grid->n_columns;

		if (!grid->columns[column].width)
			continue;

		struct grid_cell cell = grid_place(&grid->columns[column], grid->cells.items[i]);
		printf("%*s%s%s%*s", cell.before, "", cell.lead, cell.text,
		       column == last ? 0 : cell.after + GRID_GAP, "");
		if (column == last)
			putchar('\n');
	}
}
