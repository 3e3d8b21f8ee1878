/* SPDX-License-Identifier: MIT */
#include "client/cli/grid.h"

#include <wchar.h>

#define ELLIPSIS "..."

/* The first column yields to the others, down to this or a third of the width. */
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

/* All but the first. */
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

size_t grid_fit(struct grid *grid, size_t max_width)
{
	size_t *first = &grid->columns[0].width, least_first, left_out = 0;

	for (size_t i = 0; i < grid->cells.n; i++) {
		size_t *width = &grid->columns[i % grid->n_columns].width;

		*width = max_u64(*width, grid_width(grid->cells.items[i]));
	}
	if (max_width == 0)
		return 0;

	least_first = min_u64(*first, max_u64(MIN_FIRST_WIDTH, max_width / 3));
	while (least_first + width_of_others(grid) > max_width && leave_one_out(grid))
		left_out++;
	*first = min_u64(*first,
			 max_u64(excess(max_width, width_of_others(grid)), sizeof(ELLIPSIS)));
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

	int padding = (int)excess(column->width, width);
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

void grid_done(struct grid *grid)
{
	strv_done(&grid->cells);
}
