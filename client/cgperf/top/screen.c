/* SPDX-License-Identifier: MIT */
/* Shares the screen's lines among the heading, the table, notes, panes and the footer. */
#include "client/cgperf/top/screen.h"

#include "client/cgperf/common/human.h"
#include "client/cgperf/top/table.h"
#include "lib/detector/summary.h"

/* The titles, the host and one more row are the last to go on a small screen. */
#define MIN_TABLE_LINES 3
/* With the details open, the table keeps at least this many lines and a third of the room. */
#define TABLE_LINES_WITH_DETAIL 5
/* This fits the mark before a note, and a space. */
#define NOTE_MARGIN 2

/* The lines from top to before bottom are still free. */
struct screen {
	const struct source_status *source;
	const struct model *model;
	const struct model_summary *summary;
	struct view *view;
	int top, bottom;
};

/* Returns how many lines the table can give up if it is to keep so many. */
static size_t spare_lines(const struct screen *screen, size_t kept)
{
	return saturating_sub(screen->bottom - screen->top, kept);
}

/* Each kind of note may take a third of the lines that the table can give up. */
static size_t max_note_lines(const struct screen *screen)
{
	return (spare_lines(screen, MIN_TABLE_LINES) + 2) / 3;
}

/* Draws text at the right edge, over whatever reaches that far. */
static void put_right(int y, attr_t style, const char *text)
{
	int x = (int)saturating_sub(COLS, text_width(text));

	terminal_put(y, (int)saturating_sub(x, TEXT_GAP), style, "  ");
	terminal_put(y, x, style, text);
}

/* Leaves out what does not fit whole before the limit. Returns where the next would start. */
static int put_if_room(int y, int x, size_t limit, attr_t style, const char *text)
{
	if (!*text || x + text_width(text) > limit)
		return x;
	return terminal_put(y, x, style, text) + TEXT_GAP;
}

static void draw_heading(const struct screen *screen, int y)
{
	const Cgperf__V1__Snapshot *snapshot = screen->summary->snapshot;
	struct short_text time = snapshot->has_time_ns ?
					 human_time(snapshot->time_ns, localtime_r) :
					 (struct short_text){};
	struct problem text;
	size_t limit;
	int x;

	problem_format(&text, "%s  %s", screen->source->state,
		       time.text + (screen->source->is_recording ? 0 : strlen("YYYY-MM-DD ")));
	if (text_width(text.text) > (size_t)COLS)
		problem_format(&text, "%s", screen->source->state);
	limit = saturating_sub(COLS, text_width(text.text) + TEXT_GAP);
	x = terminal_put(y, 0, A_BOLD, screen->source->name) + TEXT_GAP;
	put_right(y, A_BOLD, text.text);

	problem_format(&text, "engine %s", snapshot->engine ?: "unknown");
	x = put_if_room(y, x, limit, A_NORMAL, text.text);
	put_if_room(y, x, limit, A_NORMAL, snapshot->cpu_model ?: "");
}

static void draw_counts(const struct screen *screen, int y)
{
	const struct model_summary *summary = screen->summary;
	const struct view *view = screen->view;
	size_t n = view->n_entries - 1, last = min_u64(view->scroll + view->height, n);
	struct problem text = {}, range = {};

	for (enum model_grouping kind = 0; kind < MODEL_N_GROUPINGS; kind++)
		if (kind == MODEL_BY_CONTAINER || summary->n_live[kind] > 0)
			problem_format(&text, "%s%s%zu %s%s", text.text, text.text[0] ? ", " : "",
				       summary->n_live[kind], model_grouping_name(kind),
				       human_plural(summary->n_live[kind]));
	if (summary->n_exited > 0)
		problem_format(&text, "%s, %zu exited", text.text, summary->n_exited);
	if (last > view->scroll && last - view->scroll < n)
		problem_format(&range, "rows %zu-%zu of %zu", view->scroll + 1, last, n);

	int x = terminal_put(y, 0, A_NORMAL, text.text) + TEXT_GAP;
	problem_format(&text, "over %s", format_duration(summary->span_ns).text);
	if (summary->span_ns > 0)
		put_if_room(y, x, saturating_sub(COLS, strlen(range.text) + TEXT_GAP), A_DIM,
			    text.text);
	if (range.text[0])
		put_right(y, A_NORMAL, range.text);
}

/* Returns the column for the cursor while the filter is being typed. */
static int draw_footer(const struct screen *screen, int y)
{
	const struct view_settings *settings = &screen->view->settings;
	const struct {
		bool applies;
		const char *key, *action;
	} hints[] = {
		{ true, "q", "quit" },
		{ true, "?", "help" },
		{ settings->filter[0] && !settings->shows_detail, "Esc", "clear" },
		{ screen->source->incidents->entries, "i", "incidents" },
		{ screen->source->is_recording, "Left Right", "step" },
		{ true, "Space", !screen->source->paused ? "pause" : "go on" },
		{ true, "Enter", "details" },
		{ true, "< >", "sort" },
		{ !settings->filter[0], "/", "filter" },
		{ true, "g", "group" },
	};
	int x = 0;

	if (settings->editing_filter || settings->filter[0]) {
		CLEANUP(freep)
		char *shown =
			text_shorten(settings->filter, saturating_sub(COLS, sizeof("filter: ")));

		x = terminal_put(y, x, A_BOLD, "filter: ");
		x = terminal_put(y, x, A_NORMAL, shown);
		if (settings->editing_filter)
			return x;
		x += TEXT_GAP;
	}
	for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
		if (!hints[i].applies ||
		    x + strlen(hints[i].key) + 1 + strlen(hints[i].action) > (size_t)COLS)
			continue;
		x = terminal_put(y, x, A_BOLD, hints[i].key) + 1;
		x = terminal_put(y, x, A_DIM, hints[i].action) + TEXT_GAP;
	}
	return x;
}

/* Draws a bar with a title, and below it one page of text. */
static void draw_pane(const struct screen *screen, int y, size_t height, const char *title,
		      const struct text_layout *layout)
{
	size_t n_pages = height > 1 ? (max_u64(layout->lines.n, 1) + height - 2) / (height - 1) : 1;
	size_t page = screen->view->settings.page % n_pages, first = page * (height - 1);
	struct problem text;

	terminal_fill(y, TERMINAL_BAR);
	terminal_put(y, 0, TERMINAL_BAR, title);
	problem_format(&text, "Tab: page %zu/%zu", page + 1, n_pages);
	if (n_pages > 1)
		put_right(y, TERMINAL_BAR, text.text);

	for (size_t i = first; i < min_u64(layout->lines.n, first + height - 1); i++) {
		const char *line = layout->lines.items[i];

		problem_format(&text, "%.*s", (int)layout->margin, line);
		terminal_put(++y, 0, A_BOLD, text.text);
		terminal_put(y, (int)layout->margin, A_NORMAL, line + layout->margin);
	}
}

/* Lists the open incidents and then the recent ones, the latest first. */
static void write_incidents(struct text_layout *layout, const struct source_status *source)
{
	const struct incident_log_entry *first = source->incidents->entries, *p;
	const char *unknown = source->no_incidents.text;

	if (*unknown || !first) {
		text_layout_paragraph(layout, "", "%s",
				      *unknown ? unknown : "No open or recent incidents.");
		return;
	}
	layout->margin = sizeof("12-31 23:59:59 ");
	for (int open = 1; open >= 0; open--)
		for (p = first->prev; p; p = p == first ? NULL : p->prev) {
			struct short_text time = human_time(p->incident->time_ns, localtime_r);

			if (incident_is_open(p->incident) == open)
				text_layout_push_paragraph(layout, time.text + strlen("YYYY-"),
							   summary_format(p->incident));
		}
}

static void draw_detail(struct screen *screen)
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
}

/* Takes lines from the bottom. If the notes need more than they may have, a hint ends the last. */
static void draw_notes(struct screen *screen, const struct text_layout *layout, attr_t style,
		       const char *hint)
{
	size_t n = min_u64(layout->lines.n, max_note_lines(screen));

	screen->bottom -= (int)n;
	for (size_t i = 0; i < n; i++)
		terminal_put(screen->bottom + (int)i, 0, style, layout->lines.items[i]);
	if (n > 0 && n < layout->lines.n)
		put_right(screen->bottom + (int)n - 1, style, hint);
}

static void draw_warnings(struct screen *screen)
{
	const Cgperf__V1__Snapshot *snapshot = screen->summary->snapshot;
	CLEANUP(text_layout_done) struct text_layout layout = { COLS, NOTE_MARGIN };
	uintmax_t n_exits = snapshot->dropped_exits + screen->source->n_unseen_exits;
	const struct view *view = screen->view;

	if (screen->source->warning.text[0])
		text_layout_paragraph(&layout, "!", "%s", screen->source->warning.text);
	if (snapshot_is_whole_life(snapshot))
		text_layout_paragraph(&layout, "!",
				      "These rates are averages over each container's whole life.");
	if (screen->source->is_recording && snapshot->dropped > 0)
		text_layout_paragraph(&layout, "!", "Snapshots dropped before this one: %ju.",
				      (uintmax_t)snapshot->dropped);
	if (n_exits > 0)
		text_layout_paragraph(&layout, "!", "Containers that exited unseen: %ju.", n_exits);
	if (view->lacks_sort)
		text_layout_paragraph(&layout, "!", "There is no column %s; sorting by %s.",
				      view->settings.sort, view->columns[view->sort_column].title);
	if (snapshot->n_unmatched > 0)
		text_layout_paragraph(&layout, "!", "No container matches:");
	for (size_t i = 0; i < snapshot->n_unmatched; i++)
		text_layout_item(&layout, "%s", snapshot->unmatched[i]);
	draw_notes(screen, &layout, TERMINAL_WARNING, "...");
}

/* Incidents that name a suspect come first. */
static void draw_open_incidents(struct screen *screen)
{
	CLEANUP(text_layout_done) struct text_layout layout = { COLS, NOTE_MARGIN };

	for (int has_suspect = 1; has_suspect >= 0; has_suspect--)
		for (const struct incident_log_entry *p = screen->source->incidents->entries;
		     p && layout.lines.n <= max_note_lines(screen); p = p->next)
			if (incident_is_open(p->incident) &&
			    (p->incident->n_suspects > 0) == has_suspect)
				text_layout_push_paragraph(&layout, "*",
							   summary_format(p->incident));
	draw_notes(screen, &layout, TERMINAL_WARNING, "i: more");
}

/* Gives a line to the selected row's largest shares of waiting, as many as fit whole. */
static void draw_shares(struct screen *screen)
{
	const struct model_row *row = screen->view->entries[screen->view->selected].row;
	CLEANUP(shares_done) struct shares shares = model_shares(screen->model, row);
	int x;

	/* The line stays while the row waits for nothing, so that the table keeps still. */
	if (isnan(model_cell(screen->model, row, &column_table[COLUMN_WAIT]).number) ||
	    spare_lines(screen, TABLE_LINES_WITH_DETAIL) == 0)
		return;
	x = terminal_put(--screen->bottom, 0, A_BOLD, shares.n > 0 ? "Waited" : "Did not wait") + 1;
	for (size_t i = 0; i < shares.n; i++) {
		CLEANUP(freep)
		char *words =
			shares_describe(&shares, i, saturating_sub(COLS, strlen("Waited 100% ")));
		CLEANUP(freep)
		char *text = xasprintf(
			"%s %s", shares_percent(&shares, shares.items[i].delta_ns).text, words);

		if (i > 0 && x + text_width(text) > (size_t)COLS)
			break;
		x = terminal_put(screen->bottom, x, A_NORMAL, text) + TEXT_GAP;
	}
}

/* The footnotes are those of the rows that would show without them, since they take some lines. */
static void draw_footnotes(struct screen *screen, const struct top_table *table)
{
	CLEANUP(text_layout_done) struct text_layout layout = { COLS, NOTE_MARGIN };
	CLEANUP(strv_done) struct strv sentences = {};
	struct footnotes notes = {};

	view_scroll(screen->view, spare_lines(screen, 2));
	top_table_add_notes(table, screen->view->height, &notes);
	sentences = footnotes_sentences(&notes);
	for (size_t i = 0; i < sentences.n; i++)
		text_layout_paragraph(&layout, i < notes.n_missing ? "-" : "", "%s",
				      sentences.items[i]);
	draw_notes(screen, &layout, A_DIM, "Enter: more");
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
		terminal_put(y, 0, A_DIM,
			     view->settings.filter[0] ? "Nothing passes the filter." :
							"No containers.");
}

/* The parts take their lines in order of importance, and the table gets the rest. */
static void draw_main(struct screen *screen)
{
	struct top_table table = { screen->model, screen->view };
	bool has_footer = spare_lines(screen, MIN_TABLE_LINES) > 0;
	int cursor_x = 0;

	if (has_footer)
		cursor_x = draw_footer(screen, --screen->bottom);
	screen->top = (int)min_u64(spare_lines(screen, MIN_TABLE_LINES), 2);

	top_table_fit(&table);
	draw_warnings(screen);
	draw_open_incidents(screen);
	if (screen->view->settings.shows_detail) {
		draw_detail(screen);
	} else {
		draw_shares(screen);
		draw_footnotes(screen, &table);
	}
	draw_table(screen, &table);

	if (screen->top > 0)
		draw_heading(screen, 0);
	if (screen->top > 1)
		draw_counts(screen, 1);
	curs_set(has_footer && screen->view->settings.editing_filter);
	move(LINES - 1, cursor_x);
}

void screen_draw(const struct source_status *source, const struct model *model, struct view *view)
{
	struct screen screen = { source, model, model_summary(model), view, 0, LINES };
	CLEANUP(text_layout_done) struct text_layout layout = { COLS };

	erase();
	if (view->settings.shows_help) {
		keys_write_help(&layout, source->is_recording);
		draw_pane(&screen, 0, LINES, "cgperf top: any key goes back", &layout);
	} else if (view->settings.shows_incidents) {
		write_incidents(&layout, source);
		draw_pane(&screen, 0, LINES, "Incidents: any key goes back", &layout);
	} else {
		draw_main(&screen);
	}
	refresh();
}
