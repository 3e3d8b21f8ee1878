/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/keys.h"

#include <limits.h>
#include <wctype.h>

#include "client/cgperf/top/terminal.h"

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE CONTROL('[')
#define DELETE 0x7f
#define F TERMINAL_FUNCTION_KEY

/* Farther than any list or recording goes. */
#define ALL_THE_WAY (LONG_MAX / 2)

#define HELP_MARGIN 14

enum keys_action {
	MOVE,
	MOVE_PAGES,
	SORT,
	REVERSE,
	GROUP,
	FILTER,
	DETAIL,
	TURN_PAGE,
	INCIDENTS,
	PAUSE,
	SEEK,
	BACK_OUT,
	HELP,
	REDRAW,
	QUIT,
};

/* A binding with no help shares that of the one before. */
static const struct keys_binding {
	long keys[3];
	enum keys_action action;
	long amount;
	const char *names, *help;
} bindings[] = {
	{ { F(KEY_UP), 'k' }, MOVE, -1, "Up Down", "select a row (also k and j)" },
	{ { F(KEY_DOWN), 'j' }, MOVE, 1 },
	{ { F(KEY_PPAGE), CONTROL('b') },
	  MOVE_PAGES,
	  -1,
	  "PgUp PgDn",
	  "a page at a time; Home and End go to the ends" },
	{ { F(KEY_NPAGE), CONTROL('f') }, MOVE_PAGES, 1 },
	{ { F(KEY_HOME) }, MOVE, -ALL_THE_WAY },
	{ { F(KEY_END) }, MOVE, ALL_THE_WAY },
	{ { '<', ',' },
	  SORT,
	  -1,
	  "< >",
	  "sort by another column, and bring it into view; r reverses" },
	{ { '>', '.' }, SORT, 1 },
	{ { 'r' }, REVERSE },
	{ { '/' },
	  FILTER,
	  0,
	  "/",
	  "filter by words of a name, id, job, cgroup or label; Esc clears" },
	{ { ESCAPE }, BACK_OUT },
	{ { 'g' }, GROUP, 0, "g", "group by pod, by job, or not at all" },
	{ { '\r', '\n', F(KEY_ENTER) },
	  DETAIL,
	  0,
	  "Enter",
	  "show or hide the selected row's details; Tab turns their page" },
	{ { '\t' }, TURN_PAGE },
	{ { 'i' }, INCIDENTS, 0, "i", "list the open and recent incidents" },
	{ { ' ', 'p' }, PAUSE, 0, "Space", "pause, or go on" },
	{ { F(KEY_LEFT) }, SEEK, -1, "Left Right", "one snapshot back or on" },
	{ { F(KEY_RIGHT) }, SEEK, 1 },
	{ { 'b' }, SEEK, -MODEL_HISTORY, "b f", STRINGIFY(MODEL_HISTORY) " snapshots back or on" },
	{ { 'f' }, SEEK, MODEL_HISTORY },
	{ { '[' }, SEEK, -ALL_THE_WAY, "[ ]", "the start or the end of the recording" },
	{ { ']' }, SEEK, ALL_THE_WAY },
	{ { '?', 'h', F(KEY_F(1)) }, HELP },
	{ { CONTROL('l') }, REDRAW },
	{ { 'q' }, QUIT, 0, "q", "quit" },
};

static const char *const legend[][2] = {
	{ "", "" },
	{ "CPUS", "CPU time over elapsed time" },
	{ "CPI", "cycles per instruction; MPKI is cache misses per thousand of them" },
	{ "HISTORY", "a bar for each snapshot, from zero to the row's own peak" },
	{ "MEM", "as of now; OOM, READ, WRITTEN and times are since the start" },
	{ "-", "not measured, for the reason below the table" },
	{ "Groups", "add up counts and then divide, and lack what any member lacks" },
};

void keys_write_help(struct text_layout *layout, const struct source *source)
{
	layout->margin = HELP_MARGIN;
	for (const struct keys_binding *b = bindings; b < bindings + ARRAY_SIZE(bindings); b++)
		if (b->help && (b->action != SEEK || source->seek))
			text_layout_paragraph(layout, b->names, b->help);
	for (size_t i = 0; i < ARRAY_SIZE(legend); i++)
		text_layout_paragraph(layout, legend[i][0], legend[i][1]);
}

static const struct keys_binding *binding_of(long key)
{
	for (const struct keys_binding *b = bindings; key && b < bindings + ARRAY_SIZE(bindings);
	     b++)
		for (size_t i = 0; i < ARRAY_SIZE(b->keys); i++)
			if (b->keys[i] == key)
				return b;
	return NULL;
}

/* Returns false for a key that is not the editor's, so that the arrows still move. */
static bool edit_filter(struct view *view, long key)
{
	size_t length = strlen(view->filter);

	if (key == F(KEY_BACKSPACE) || key == DELETE || key == CONTROL('h')) {
		/* Back over UTF-8's continuation bytes, to where the character starts. */
		while (length > 0 && (view->filter[--length] & 0xc0) == 0x80)
			;
	} else if (key == CONTROL('u') || key == ESCAPE) {
		length = 0;
		view->editing_filter = key != ESCAPE;
	} else if (key == '\r' || key == '\n' || key == F(KEY_ENTER)) {
		view->editing_filter = false;
	} else if (key < 0 || !iswprint(key)) {
		return false;
	} else if (length + MB_LEN_MAX < sizeof(view->filter)) {
		int n = wctomb(view->filter + length, (wchar_t)key);

		length += n > 0 ? n : 0;
	}
	view->filter[length] = '\0';
	return true;
}

static int act(struct view *view, struct source *source, enum keys_action action, long amount)
{
	switch (action) {
	case MOVE:
		return view_move(view, amount);
	case MOVE_PAGES:
		amount *= (long)max_u64(view->height, 1);
		view->scroll =
			amount < 0 ? saturating_sub(view->scroll, -amount) : view->scroll + amount;
		return view_move(view, amount);
	case SORT:
		view_shift_sort(view, amount);
		break;
	case REVERSE:
		view->reversed = !view->reversed;
		break;
	case GROUP:
		view->grouping = (view->grouping + 1) % MODEL_N_GROUPINGS;
		break;
	case FILTER:
		view->editing_filter = true;
		break;
	case DETAIL:
		view->shows_detail = !view->shows_detail;
		view->page = 0;
		break;
	case TURN_PAGE:
		view->page++;
		break;
	case INCIDENTS:
		view->shows_incidents = true;
		view->page = 0;
		break;
	case PAUSE:
		source->paused = !source->paused;
		break;
	case SEEK:
		if (source->seek)
			source->seek(source, amount);
		break;
	case BACK_OUT:
		if (!TAKE(view->shows_detail, false))
			view->filter[0] = '\0';
		break;
	case HELP:
		view->shows_help = true;
		view->page = 0;
		break;
	case REDRAW:
		clearok(curscr, true);
		break;
	case QUIT:
		return KEYS_QUIT;
	}
	return 0;
}

int keys_handle(struct view *view, struct source *source, long key)
{
	const struct keys_binding *binding = binding_of(key);

	if (key == F(KEY_RESIZE) || (view->editing_filter && edit_filter(view, key)))
		return 0;
	if ((view->shows_help || view->shows_incidents) && key != '\t') {
		view->shows_help = view->shows_incidents = false;
		view->page = 0;
		return 0;
	}
	return binding ? act(view, source, binding->action, binding->amount) : 0;
}
