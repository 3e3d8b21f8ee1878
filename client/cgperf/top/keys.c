/* SPDX-License-Identifier: MIT */
/* Binds keys to actions in one table, from which the help screen is also made. */
#include "client/cgperf/top/keys.h"

#include <limits.h>
#include <wctype.h>

#include "client/cgperf/top/terminal.h"

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE CONTROL('[')
#define DELETE 0x7f
#define F TERMINAL_FUNCTION_KEY

/* This is farther than any list or recording goes. */
#define ALL_THE_WAY (LONG_MAX / 2)

/* This fits the longest names of keys. */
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

void keys_write_help(struct text_layout *layout, bool is_recording)
{
	layout->margin = HELP_MARGIN;
	for (const struct keys_binding *b = bindings; b < bindings + ARRAY_SIZE(bindings); b++)
		if (b->help && (b->action != SEEK || is_recording))
			text_layout_paragraph(layout, b->names, "%s", b->help);
	for (size_t i = 0; i < ARRAY_SIZE(legend); i++)
		text_layout_paragraph(layout, legend[i][0], "%s", legend[i][1]);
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
static bool edit_filter(struct view_settings *settings, long key)
{
	size_t length = strlen(settings->filter);

	if (key == F(KEY_BACKSPACE) || key == DELETE || key == CONTROL('h')) {
		/* Go back over UTF-8's continuation bytes, to where the character starts. */
		while (length > 0 && (settings->filter[--length] & 0xc0) == 0x80)
			;
	} else if (key == CONTROL('u') || key == ESCAPE) {
		length = 0;
		settings->editing_filter = key != ESCAPE;
	} else if (key == '\r' || key == '\n' || key == F(KEY_ENTER)) {
		settings->editing_filter = false;
	} else if (key < 0 || !iswprint(key)) {
		return false;
	} else if (length + MB_LEN_MAX < sizeof(settings->filter)) {
		int n = wctomb(settings->filter + length, (wchar_t)key);

		length += n > 0 ? n : 0;
	}
	settings->filter[length] = '\0';
	return true;
}

static void act(struct view *view, struct source *source, enum keys_action action, long amount)
{
	struct view_settings *settings = &view->settings;

	switch (action) {
	case MOVE:
		view_move(view, amount);
		break;
	case MOVE_PAGES:
		view_move_pages(view, amount);
		break;
	case SORT:
		view_shift_sort(view, amount);
		break;
	case REVERSE:
		settings->reversed = !settings->reversed;
		break;
	case GROUP:
		settings->grouping = (settings->grouping + 1) % MODEL_N_GROUPINGS;
		break;
	case FILTER:
		settings->editing_filter = true;
		break;
	case DETAIL:
		settings->shows_detail = !settings->shows_detail;
		settings->page = 0;
		break;
	case TURN_PAGE:
		settings->page++;
		break;
	case INCIDENTS:
		settings->shows_incidents = true;
		settings->page = 0;
		break;
	case PAUSE:
		source->status.paused = !source->status.paused;
		break;
	case SEEK:
		if (source->seek)
			source->seek(source, amount);
		break;
	case BACK_OUT:
		if (!TAKE(settings->shows_detail, false))
			settings->filter[0] = '\0';
		break;
	case HELP:
		settings->shows_help = true;
		settings->page = 0;
		break;
	case REDRAW:
		clearok(curscr, true);
		break;
	case QUIT:
		break;
	}
}

bool keys_handle(struct view *view, struct source *source, long key)
{
	const struct keys_binding *binding = binding_of(key);
	struct view_settings *settings = &view->settings;

	if (key == F(KEY_RESIZE) || (settings->editing_filter && edit_filter(settings, key)))
		return true;
	if ((settings->shows_help || settings->shows_incidents) && key != '\t') {
		settings->shows_help = settings->shows_incidents = false;
		settings->page = 0;
		return true;
	}
	if (binding)
		act(view, source, binding->action, binding->amount);
	return !binding || binding->action != QUIT;
}
