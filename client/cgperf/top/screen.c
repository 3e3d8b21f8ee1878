/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/screen.h"

#include "client/cgperf/common/human.h"
#include "client/cgperf/top/detail.h"
#include "client/cgperf/top/incident_list.h"
#include "client/cgperf/top/keys.h"
#include "client/cgperf/top/table.h"

/* The titles, the host and one more row. On a small screen, all else makes way for these. */
#define MIN_TABLE_LINES 3
/* What the table keeps when the details are open, unless a third of the room is more. */
#define TABLE_LINES_WITH_DETAIL 5
#define NOTE_MARGIN 2

/* The lines from top to before bottom are still free. */
struct screen {
	const struct terminal *terminal;
	const struct source *source;
	const struct model *model;
	struct view *view;
	int top, bottom;
};

/* How many lines the table can do without, if it is to keep so many. */
static size_t spare_lines(const struct screen *screen, size_t kept)
{
	return saturating_sub(screen->bottom - screen->top, kept);
}

/* At the right edge, and over whatever reaches that far. */
static void put_right(const struct screen *screen, int y, enum terminal_style style,
		      const char *text)
{
	int x = (int)saturating_sub(COLS, grid_width(text));

	terminal_put(screen->terminal, y, (int)saturating_sub(x, GRID_GAP), style, "  ");
	terminal_put(screen->terminal, y, x, style, text);
}

/* Leaves out what does not fit whole before the limit. Returns where the next would start. */
static int put_if_room(const struct screen *screen, int y, int x, size_t limit,
		       enum terminal_style style, const char *text)
{
	if (!*text || x + grid_width(text) > limit)
		return x;
	return terminal_put(screen->terminal, y, x, style, text) + GRID_GAP;
}

static struct short_text time_of(const struct screen *screen)
{
	uint64_t time_ns;

	if (cgperf_get_u64(screen->model->snapshot, "time_ns", &time_ns) < 0)
		return (struct short_text){};
	return human_time(time_ns, HUMAN_LOCAL);
}

static void draw_heading(const struct screen *screen, int y)
{
	const struct cgperf_record *snapshot = screen->model->snapshot;
	struct problem text;
	size_t limit;
	int x;

	problem_format(&text, "%s  %s", screen->source->state,
		       time_of(screen).text + (screen->source->seek ? 0 : strlen("YYYY-MM-DD ")));
	if (grid_width(text.text) > (size_t)COLS)
		problem_format(&text, "%s", screen->source->state);
	limit = saturating_sub(COLS, grid_width(text.text) + GRID_GAP);
	x = terminal_put(screen->terminal, y, 0, TERMINAL_STRONG, screen->source->name) + GRID_GAP;
	put_right(screen, y, TERMINAL_STRONG, text.text);

	problem_format(&text, "engine %s", cli_string(snapshot, "engine", "unknown"));
	x = put_if_room(screen, y, x, limit, TERMINAL_PLAIN, text.text);
	put_if_room(screen, y, x, limit, TERMINAL_PLAIN, cli_string(snapshot, "cpu_model", ""));
}

static void draw_counts(const struct screen *screen, int y)
{
	const struct model *model = screen->model;
	const struct view *view = screen->view;
	size_t n = view->n_entries - 1, last = min_u64(view->scroll + view->height, n);
	struct problem text = {}, range = {};

	for (enum model_grouping kind = 0; kind < MODEL_N_GROUPINGS; kind++)
		if (kind == MODEL_BY_CONTAINER || model->counts[kind] > 0)
			problem_format(&text, "%s%s%zu %s%s", text.text, text.text[0] ? ", " : "",
				       model->counts[kind], model_grouping_name(kind),
				       model->counts[kind] == 1 ? "" : "s");
	if (model->n_exited > 0)
		problem_format(&text, "%s, %zu exited", text.text, model->n_exited);
	if (last > view->scroll && last - view->scroll < n)
		problem_format(&range, "rows %zu-%zu of %zu", view->scroll + 1, last, n);

	int x = terminal_put(screen->terminal, y, 0, TERMINAL_PLAIN, text.text) + GRID_GAP;
	problem_format(&text, "over %s", format_duration(model->span_ns).text);
	if (model->span_ns > 0)
		put_if_room(screen, y, x, saturating_sub(COLS, strlen(range.text) + GRID_GAP),
			    TERMINAL_FAINT, text.text);
	if (range.text[0])
		put_right(screen, y, TERMINAL_PLAIN, range.text);
}

/* Returns the column for the cursor while the filter is being typed. */
static int draw_footer(const struct screen *screen, int y)
{
	const struct view *view = screen->view;
	const struct {
		bool applies;
		const char *key, *action;
	} hints[] = {
		{ true, "q", "quit" },
		{ true, "?", "help" },
		{ view->filter[0] && !view->shows_detail, "Esc", "clear" },
		{ screen->source->incidents->entries, "i", "incidents" },
		{ screen->source->seek, "Left Right", "step" },
		{ true, "Space", !screen->source->paused ? "pause" : "go on" },
		{ true, "Enter", "details" },
		{ true, "< >", "sort" },
		{ !view->filter[0], "/", "filter" },
		{ true, "g", "group" },
	};
	int x = 0;

	if (view->editing_filter || view->filter[0]) {
		struct grid_column room = { .left_aligned = true,
					    .width = saturating_sub(COLS, sizeof("filter: ")) };
		struct grid_cell cell = grid_place(&room, view->filter);

		x = terminal_put(screen->terminal, y, x, TERMINAL_STRONG, "filter: ");
		x = terminal_put(screen->terminal, y, x, TERMINAL_PLAIN, cell.lead);
		x = terminal_put(screen->terminal, y, x, TERMINAL_PLAIN, cell.text);
		if (view->editing_filter)
			return x;
		x += GRID_GAP;
	}
	for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
		if (!hints[i].applies ||
		    x + strlen(hints[i].key) + 1 + strlen(hints[i].action) > (size_t)COLS)
			continue;
		x = terminal_put(screen->terminal, y, x, TERMINAL_STRONG, hints[i].key) + 1;
		x = terminal_put(screen->terminal, y, x, TERMINAL_FAINT, hints[i].action) +
		    GRID_GAP;
	}
	return x;
}

/* A bar with a title, and below it one page of a sheet. */
static void draw_pane(const struct screen *screen, int y, size_t height, const char *title,
		      const struct text_layout *layout)
{
	size_t n_pages = height > 1 ? (max_u64(layout->lines.n, 1) + height - 2) / (height - 1) : 1;
	size_t page = screen->view->page % n_pages, first = page * (height - 1);
	struct problem text;

	terminal_fill(screen->terminal, y, TERMINAL_BAR);
	terminal_put(screen->terminal, y, 0, TERMINAL_BAR, title);
	problem_format(&text, "Tab: page %zu/%zu", page + 1, n_pages);
	if (n_pages > 1)
		put_right(screen, y, TERMINAL_BAR, text.text);

	for (size_t i = first; i < min_u64(layout->lines.n, first + height - 1); i++) {
		const char *line = layout->lines.items[i];

		problem_format(&text, "%.*s", (int)layout->margin, line);
		terminal_put(screen->terminal, ++y, 0, TERMINAL_STRONG, text.text);
		terminal_put(screen->terminal, y, (int)layout->margin, TERMINAL_PLAIN,
			     line + layout->margin);
	}
}

static int draw_help(const struct screen *screen)
{
	CLEANUP(text_layout_done) struct text_layout layout = { COLS };

	keys_write_help(&layout, screen->source);
	draw_pane(screen, 0, LINES, "cgperf top: any key goes back", &layout);
	return layout.error;
}

static int draw_incident_list(const struct screen *screen)
{
	const struct source *source = screen->source;
	CLEANUP(text_layout_done) struct text_layout layout = { COLS };

	if (source->no_incidents.text[0])
		text_layout_paragraph(&layout, "", source->no_incidents.text);
	else
		incident_list_write_all(&layout, source->incidents);
	draw_pane(screen, 0, LINES, "Incidents: any key goes back", &layout);
	return layout.error;
}

static int draw_detail(struct screen *screen)
{
	const struct model_row *row = screen->view->entries[screen->view->selected].row;
	CLEANUP(text_layout_done) struct text_layout layout = { COLS };
	size_t height =
		spare_lines(screen, max_u64(TABLE_LINES_WITH_DETAIL, spare_lines(screen, 0) / 3));

	detail_write(&layout, screen->model, row);
	height = min_u64(height, layout.lines.n + 1);
	screen->bottom -= (int)height;
	if (height > 0)
		draw_pane(screen, screen->bottom, height, row->title, &layout);
	return layout.error;
}

/* Takes at most so many lines from the bottom. If more are needed, the last says what to do. */
static int draw_notes(struct screen *screen, const struct text_layout *layout, size_t most,
		      enum terminal_style style, const char *overflow)
{
	size_t n = min_u64(layout->lines.n, most);

	screen->bottom -= (int)n;
	for (size_t i = 0; i < n; i++)
		terminal_put(screen->terminal, screen->bottom + (int)i, 0, style,
			     layout->lines.items[i]);
	if (n > 0 && n < layout->lines.n)
		put_right(screen, screen->bottom + (int)n - 1, style, overflow);
	return layout->error;
}

static int draw_warnings(struct screen *screen)
{
	const struct cgperf_record *snapshot = screen->model->snapshot;
	CLEANUP(text_layout_done) struct text_layout layout = { COLS, NOTE_MARGIN };
	struct problem text;
	const struct view *view = screen->view;
	const char *selector;
	uint64_t n, n_exits = 0;

	if (screen->source->trouble.text[0])
		text_layout_paragraph(&layout, "!", screen->source->trouble.text);
	if (screen->model->is_whole_life)
		text_layout_paragraph(&layout, "!",
				      "These rates are averages over each container's whole life.");
	if (screen->source->seek && cgperf_get_u64(snapshot, "dropped", &n) == 0 && n > 0) {
		problem_format(&text, "Snapshots dropped before this one: %ju.", (uintmax_t)n);
		text_layout_paragraph(&layout, "!", text.text);
	}
	cgperf_get_u64(snapshot, "dropped_exits", &n_exits);
	n_exits += screen->source->n_unseen_exits;
	if (n_exits > 0) {
		problem_format(&text, "Containers that exited unseen: %ju.", (uintmax_t)n_exits);
		text_layout_paragraph(&layout, "!", text.text);
	}
	if (view->lacks_sort) {
		problem_format(&text, "There is no column %s; sorting by %s.", view->sort,
			       view->columns[view->sort_column].title);
		text_layout_paragraph(&layout, "!", text.text);
	}
	for (size_t i = 0; (selector = cgperf_item_string(snapshot, "unmatched", i)); i++) {
		if (i == 0)
			text_layout_paragraph(&layout, "!", "No container matches:");
		text_layout_item(&layout, "%s", selector);
	}
	return draw_notes(screen, &layout, (spare_lines(screen, MIN_TABLE_LINES) + 2) / 3,
			  TERMINAL_WARNING, "...");
}

static int draw_open_incidents(struct screen *screen)
{
	CLEANUP(text_layout_done) struct text_layout layout = { COLS, NOTE_MARGIN };
	size_t most = (spare_lines(screen, MIN_TABLE_LINES) + 2) / 3;

	incident_list_write_open(&layout, screen->source->incidents, most);
	return draw_notes(screen, &layout, most, TERMINAL_WARNING, "i: more");
}

/* The reasons are those of the rows that would show without them, since they take some lines. */
static int draw_reasons(struct screen *screen, const struct top_table *table)
{
	CLEANUP(text_layout_done) struct text_layout layout = { COLS, NOTE_MARGIN };
	CLEANUP(strv_done) struct strv sentences = {};
	struct footnotes notes = {};

	view_scroll(screen->view, spare_lines(screen, 2));
	top_table_add_notes(table, screen->view->height, &notes);
	layout.error =
		notes_list_missing(&notes, &sentences) ?: notes_list_caveats(&notes, &sentences);

	for (size_t i = 0; i < sentences.n; i++)
		text_layout_paragraph(&layout, i < notes.n ? "-" : "", sentences.items[i]);
	return draw_notes(screen, &layout, (spare_lines(screen, MIN_TABLE_LINES) + 2) / 3,
			  TERMINAL_FAINT, "Enter: more");
}

static void draw_table(const struct screen *screen, const struct top_table *table)
{
	struct view *view = screen->view;
	int y = screen->top;

	view_scroll(view, spare_lines(screen, 2));
	top_table_draw_titles(table, y++);
	if (y < screen->bottom)
		top_table_draw_entry(table, y++, 0);
	for (size_t i = view->scroll + 1; i < view->n_entries && y < screen->bottom; i++)
		top_table_draw_entry(table, y++, i);

	if (view->n_entries == 1 && y < screen->bottom)
		terminal_put(screen->terminal, y, 0, TERMINAL_FAINT,
			     view->filter[0] ? "Nothing passes the filter." : "No containers.");
}

/* The parts take their lines in order of importance, and the table gets the rest. */
static int draw_main(struct screen *screen)
{
	struct top_table table = { screen->terminal, screen->model, screen->view };
	bool has_footer = spare_lines(screen, MIN_TABLE_LINES) > 0;
	int r, cursor_x = 0;

	if (has_footer)
		cursor_x = draw_footer(screen, --screen->bottom);
	screen->top = (int)min_u64(spare_lines(screen, MIN_TABLE_LINES), 2);

	top_table_fit(&table);
	r = draw_warnings(screen) ?: draw_open_incidents(screen);
	if (r == 0)
		r = screen->view->shows_detail ? draw_detail(screen) : draw_reasons(screen, &table);
	draw_table(screen, &table);

	if (screen->top > 0)
		draw_heading(screen, 0);
	if (screen->top > 1)
		draw_counts(screen, 1);
	curs_set(has_footer && screen->view->editing_filter);
	move(LINES - 1, cursor_x);
	return r;
}

int screen_draw(const struct terminal *terminal, const struct source *source,
		const struct model *model, struct view *view)
{
	struct screen screen = { terminal, source, model, view, 0, LINES };
	int r = 0;

	erase();
	if (view->shows_help)
		r = draw_help(&screen);
	else if (view->shows_incidents)
		r = draw_incident_list(&screen);
	else if (view->n_entries > 0)
		r = draw_main(&screen);
	refresh();
	return r;
}
