/* SPDX-License-Identifier: MIT */
/* What the user has chosen to see of the model: its columns, order, filter and selection. */
#pragma once

#include "client/cgperf/common/cli.h"
#include "client/cgperf/top/model.h"

#define VIEW_DEFAULT_SORT "CPUS"

/* What options and keys set. */
struct view_settings {
	enum model_grouping grouping;
	char sort[COLUMN_TITLE_BYTES]; /* a column's title, in any letter case */
	bool reversed;
	char filter[128];
	bool editing_filter, shows_detail, shows_help, shows_incidents;
	size_t page; /* of the detail, the help or the incidents; wraps around */
};

/*
 * Starts out zeroed, but for the settings. Only the functions below write to the rest, which
 * borrows from the model, and needs view_update() after the model or the settings have changed.
 */
struct view {
	struct view_settings settings;

	struct column columns[COLUMN_MAX - 1]; /* The history takes one more. */
	size_t n_columns, sort_column;
	bool lacks_sort; /* The snapshot has no such column, so another stands in. */
	bool is_ascending;

	struct view_entry {
		const struct model_row *row;
		struct column_cell sort_key;
	} * entries; /* the host first, whatever the order and the filter */
	size_t n_entries, selected;
	char *selected_key;

	size_t scroll; /* entries between the host and the next one on the screen */
	size_t height; /* how many the screen has room for, beside the host */
};

/* These parse --group and --sort, into the members of the settings. */
int view_take_grouping(const struct cli *cli, const char *name, void *context);
int view_take_sort(const struct cli *cli, const char *title, void *sort);

/* Lists the rows of a model that has a snapshot. The selection keeps its row, or else its place. */
void view_update(struct view *view, const struct model *model);
void view_done(struct view *view);

/* These move the selection by rows or by screens, as far as the ends. */
void view_move(struct view *view, long by);
void view_move_pages(struct view *view, long by);
/* Sorts by the next column to the right or, if by is -1, to the left. */
void view_shift_sort(struct view *view, long by);
/* Sets the height, and scrolls no more than it takes to show the selection. */
void view_scroll(struct view *view, size_t height);
