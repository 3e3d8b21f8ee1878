/* SPDX-License-Identifier: MIT */
/* What the user has chosen to see of the model: columns, order, filter and selection. */
#pragma once

#include "client/cgperf/top/model.h"

#define VIEW_DEFAULT_SORT "CPUS"

/* Starts out zeroed, but for the choices. */
struct view {
	enum model_grouping grouping;
	char sort[64]; /* a column's title, in either case */
	bool reversed;
	char filter[128];
	bool editing_filter, shows_detail, shows_help, shows_incidents;
	size_t page; /* of the detail, the help or the incidents; wraps round */

	/* What follows borrows from the model, and needs view_update() after any change. */
	struct column columns[GRID_MAX_COLUMNS - 1]; /* the history takes the grid's last */
	size_t n_columns, sort_column;
	bool lacks_sort; /* the snapshot has no such column, so another stands in */
	struct view_entry {
		const struct model_row *row;
		struct column_cell rank;
	} * entries; /* the host first, whatever the order and the filter */
	size_t n_entries, selected;
	char *selected_key;

	size_t scroll; /* entries between the host and the next one on the screen */
	size_t height; /* how many the screen has room for, beside the host */
};

/* Lists the rows. The selection stays on its row, or else in its place. Returns 0 or -ENOMEM. */
MUST_CHECK int view_update(struct view *view, const struct model *model);
void view_done(struct view *view);

/* Moves the selection, as far as the ends. Returns 0 or -ENOMEM. */
MUST_CHECK int view_move(struct view *view, long by);
/* Sorts by the next column to the right or, if by is -1, to the left. */
void view_shift_sort(struct view *view, long by);
/* Sets the height, and scrolls as little as shows the selection. */
void view_scroll(struct view *view, size_t height);

/* Whether the smallest come first: so they do for text, unless it is reversed. */
bool view_is_ascending(const struct view *view);
