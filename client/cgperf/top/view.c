/* SPDX-License-Identifier: MIT */
/* Filters and sorts the model's rows, and keeps track of the selection. */
#include "client/cgperf/top/view.h"

#include "lib/util/problem.h"

static bool container_matches(const Cgperf__V1__Container *container, const char *word)
{
	const char *fields[] = { container->name, container->id, container->job, container->cgroup,
				 container->runtime };
	struct problem pair;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i] && strcasestr(fields[i], word))
			return true;

	/* Keys count only with an "=": "pod" alone would match every container that is in one. */
	for (size_t i = 0; i < container->n_labels; i++) {
		problem_format(&pair, "%s=%s",
			       strchr(word, '=') ? container->labels[i]->key ?: "" : "",
			       container->labels[i]->value ?: "");
		if (strcasestr(pair.text, word))
			return true;
	}
	return false;
}

/* A group passes or fails as a whole, so that its figures never depend on the filter. */
static bool row_matches(const struct model_row *row, const char *word)
{
	MODEL_FOR_EACH_MEMBER (member, row)
		if (container_matches(member->container, word))
			return true;
	return strcasestr(row->title, word) || container_matches(row->container, word);
}

static bool is_listed(const struct view_settings *settings, const struct model_row *row)
{
	char words[sizeof(settings->filter)],
		*rest = memcpy(words, settings->filter, sizeof(words));

	/* A container that is in no group is listed on its own. */
	if (row->members ? row->kind != settings->grouping :
			   row->groups[settings->grouping] != NULL)
		return false;
	while (rest)
		if (!row_matches(row, strsep(&rest, " ")))
			return false;
	return true;
}

/* Rows without a value come last in either direction, and equal ones keep a fixed order. */
static int compare(const void *left, const void *right, void *is_ascending)
{
	const struct view_entry *a = left, *b = right;
	struct column_cell x = a->sort_key, y = b->sort_key;
	int order = (!x.text && isnan(x.number)) - (!y.text && isnan(y.number));

	if (order != 0)
		return order;
	order = x.text && y.text ? strverscmp(x.text, y.text) :
				   (x.number > y.number) - (x.number < y.number);
	if (order != 0)
		return *(bool *)is_ascending ? order : -order;
	return strverscmp(a->row->title, b->row->title) ?: strcmp(a->row->key, b->row->key);
}

/* When the grouping changes, the selection goes from a container to its group, and back. */
static void restore_selection(struct view *view, const struct model *model)
{
	const struct model_row *chosen = model_find_row(model, view->selected_key ?: "");

	if (chosen && chosen->members && chosen->kind != view->settings.grouping)
		chosen = chosen->members;
	for (size_t i = 0; chosen && i < view->n_entries; i++)
		if (view->entries[i].row == (chosen->groups[view->settings.grouping] ?: chosen)) {
			view->selected = i;
			return;
		}
	view_move(view, 0);
}

void view_update(struct view *view, const struct model *model)
{
	const struct model_summary *summary = model_summary(model);
	const struct view_settings *settings = &view->settings;
	const struct column *sorted;

	view->n_columns = column_list(summary->snapshot, view->columns, ARRAY_SIZE(view->columns));
	view->sort_column = 0;
	view->lacks_sort = !streq(settings->sort, VIEW_DEFAULT_SORT);
	for (size_t i = 0; i < view->n_columns; i++) {
		if (streq(view->columns[i].title, VIEW_DEFAULT_SORT))
			view->sort_column = i;
		if (strcasecmp(view->columns[i].title, settings->sort) == 0) {
			view->sort_column = i;
			view->lacks_sort = false;
			break;
		}
	}
	sorted = &view->columns[view->sort_column];
	view->is_ascending = column_is_text(sorted) != settings->reversed;

	view->entries = xreallocarray(view->entries, summary->n_rows, sizeof(*view->entries));
	view->n_entries = 0;
	for (const struct model_row *row = NULL; (row = model_next_row(model, row));)
		if (view->n_entries == 0 || is_listed(settings, row))
			view->entries[view->n_entries++] =
				(struct view_entry){ row, model_cell(model, row, sorted) };
	qsort_r(view->entries + 1, view->n_entries - 1, sizeof(*view->entries), compare,
		&view->is_ascending);
	restore_selection(view, model);
}

void view_done(struct view *view)
{
	free(view->entries);
	free(view->selected_key);
}

void view_move(struct view *view, long by)
{
	view->selected = by < 0 ? saturating_sub(view->selected, -by) : view->selected + by;
	view->selected = min_u64(view->selected, view->n_entries - 1);
	free(TAKE(view->selected_key, xstrdup(view->entries[view->selected].row->key)));
}

void view_move_pages(struct view *view, long by)
{
	by *= (long)max_u64(view->height, 1);
	view->scroll = by < 0 ? saturating_sub(view->scroll, -by) : view->scroll + by;
	view_move(view, by);
}

void view_shift_sort(struct view *view, long by)
{
	view->sort_column = (view->sort_column + view->n_columns + by) % view->n_columns;
	view->settings.reversed = false;
	memcpy(view->settings.sort, view->columns[view->sort_column].title, COLUMN_TITLE_BYTES);
}

void view_scroll(struct view *view, size_t height)
{
	size_t last_page = saturating_sub(view->n_entries, 1 + height);

	view->height = height;
	view->scroll = min_u64(view->scroll, min_u64(last_page, saturating_sub(view->selected, 1)));
	view->scroll = max_u64(view->scroll, saturating_sub(view->selected, height));
}

int view_take_grouping(const struct cli *cli, const char *name, void *context)
{
	enum model_grouping *grouping = context;

	for (*grouping = 0; *grouping < MODEL_N_GROUPINGS; ++*grouping)
		if (streq(name, model_grouping_name(*grouping)))
			return EXIT_SUCCESS;
	return cli_misuse(cli, "--group takes container, pod or job, not \"%s\"", name);
}

int view_take_sort(const struct cli *cli, const char *title, void *sort)
{
	if (!column_may_exist(title))
		return cli_misuse(cli,
				  "--sort takes a column's title, such as cpi, mem or "
				  "page-faults/s, not \"%s\"",
				  title);
	snprintf(sort, COLUMN_TITLE_BYTES, "%s", title);
	return EXIT_SUCCESS;
}
