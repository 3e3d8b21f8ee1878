/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/view.h"

#include "client/cgperf/common/cli.h"

static bool container_has(const struct model_row *row, const char *word)
{
	static const char *const fields[] = { "name", "id", "job", "cgroup", "runtime" };
	const struct cgperf_record *label;
	struct problem pair;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (strcasestr(cli_string(row->record, fields[i], ""), word))
			return true;

	/* Keys count only with an "=": "pod" alone would match every container that is in one. */
	for (size_t i = 0; (label = cgperf_item(row->record, "labels", i)); i++) {
		problem_format(&pair, "%s=%s",
			       strchr(word, '=') ? cli_string(label, "key", "") : "",
			       cli_string(label, "value", ""));
		if (strcasestr(pair.text, word))
			return true;
	}
	return false;
}

/* A group passes or fails as a whole, so that its figures never depend on the filter. */
static bool row_has(const struct model_row *row, const char *word)
{
	for (const struct model_row *member = row->members; member;
	     member = member->next[row->kind]) {
		if (container_has(member, word))
			return true;
	}
	return strcasestr(row->title, word) || container_has(row, word);
}

static bool is_listed(const struct view *view, const struct model_row *row)
{
	char words[sizeof(view->filter)], *rest = memcpy(words, view->filter, sizeof(words));

	/* A container that is in no group stands for itself. */
	if (row->kind == MODEL_BY_CONTAINER ? row->groups[view->grouping] != NULL :
					      row->kind != view->grouping)
		return false;
	for (const char *word; (word = strsep(&rest, " "));)
		if (!row_has(row, word))
			return false;
	return true;
}

bool view_is_ascending(const struct view *view)
{
	return column_is_text(&view->columns[view->sort_column]) != view->reversed;
}

static bool is_blank(const struct column_cell *cell)
{
	return !cell->text && isnan(cell->number);
}

/* Rows without a value come last either way, and equal ones keep still. */
static int compare(const void *left, const void *right, void *view)
{
	const struct view_entry *a = left, *b = right;
	int order = is_blank(&a->rank) - is_blank(&b->rank);

	if (order != 0)
		return order;
	if (a->rank.text && b->rank.text)
		order = strverscmp(a->rank.text, b->rank.text);
	else
		order = (a->rank.number > b->rank.number) - (a->rank.number < b->rank.number);

	if (order != 0)
		return view_is_ascending(view) ? order : -order;
	return strverscmp(a->row->title, b->row->title) ?: strcmp(a->row->key, b->row->key);
}

static bool sort_by(struct view *view, const char *title)
{
	for (size_t i = 0; i < view->n_columns; i++)
		if (strcasecmp(view->columns[i].title, title) == 0) {
			view->sort_column = i;
			return true;
		}
	return false;
}

static void list_columns(struct view *view, const struct model *model)
{
	view->n_columns = column_list(model->snapshot, view->columns, ARRAY_SIZE(view->columns));
	view->sort_column = 0;
	sort_by(view, VIEW_DEFAULT_SORT);
	view->lacks_sort = !sort_by(view, view->sort) && !streq(view->sort, VIEW_DEFAULT_SORT);
}

/* When the grouping changes, the selection goes from a container to its group, and back. */
static bool stands_for(const struct model_row *row, const struct model_row *chosen)
{
	for (const struct model_row *member = row->members; member;
	     member = member->next[row->kind]) {
		if (member == chosen)
			return true;
	}
	return row == chosen;
}

static int select_index(struct view *view, size_t index)
{
	view->selected = min_u64(index, view->n_entries - 1);
	free(view->selected_key);
	view->selected_key = strdup(view->entries[view->selected].row->key);
	return view->selected_key ? 0 : -ENOMEM;
}

static int find_selection(struct view *view, const struct model *model)
{
	const struct model_row *chosen = NULL;

	if (view->selected_key)
		HASH_FIND_STR(model->rows, view->selected_key, chosen);
	if (chosen && chosen->members && chosen->kind != view->grouping)
		chosen = chosen->members;

	for (size_t i = 0; chosen && i < view->n_entries; i++)
		if (stands_for(view->entries[i].row, chosen)) {
			view->selected = i;
			return 0;
		}
	return select_index(view, view->selected);
}

int view_update(struct view *view, const struct model *model)
{
	list_columns(view, model);
	view->n_entries = 0;
	if (!model->rows)
		return 0;

	free(view->entries);
	view->entries = calloc(HASH_COUNT(model->rows), sizeof(*view->entries));
	if (!view->entries)
		return -ENOMEM;

	view->entries[view->n_entries++].row = model->host;
	for (const struct model_row *row = model->rows; row; row = row->hh.next)
		if (row != model->host && is_listed(view, row))
			view->entries[view->n_entries++] = (struct view_entry){
				row, model_cell(model, row, &view->columns[view->sort_column])
			};
	qsort_r(view->entries + 1, view->n_entries - 1, sizeof(*view->entries), compare, view);
	return find_selection(view, model);
}

void view_done(struct view *view)
{
	free(view->entries);
	free(view->selected_key);
}

int view_move(struct view *view, long by)
{
	if (view->n_entries == 0)
		return 0;
	return select_index(view,
			    by < 0 ? saturating_sub(view->selected, -by) : view->selected + by);
}

void view_shift_sort(struct view *view, long by)
{
	view->sort_column = (view->sort_column + view->n_columns + by) % view->n_columns;
	view->reversed = false;
	memcpy(view->sort, view->columns[view->sort_column].title, sizeof(view->sort));
}

void view_scroll(struct view *view, size_t height)
{
	size_t last_page = saturating_sub(view->n_entries, 1 + height);

	view->height = height;
	view->scroll = min_u64(view->scroll, min_u64(last_page, saturating_sub(view->selected, 1)));
	view->scroll = max_u64(view->scroll, saturating_sub(view->selected, height));
}
