/* SPDX-License-Identifier: MIT */
/* Edits the filter, acts on the other keys, and has the text of the help screen. */
#include "client/cgperf/top/screen.h"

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

static const struct {
	const char *heading, *text;
	bool needs_recording;
} help[] = {
	{ "Up Down", "select a row (also k and j)" },
	{ "PgUp PgDn", "a page at a time; Home and End go to the ends" },
	{ "< >", "sort by another column, and bring it into view; r reverses" },
	{ "/", "filter by words of a name, id, job, cgroup or label; Esc clears" },
	{ "g", "group by pod, by job, or not at all" },
	{ "Enter", "show or hide the selected row's details; Tab turns their page" },
	{ "i", "list the open and recent incidents" },
	{ "Space", "pause, or go on" },
	{ "Left Right", "one snapshot back or on", true },
	{ "b f", STRINGIFY(MODEL_HISTORY) " snapshots back or on", true },
	{ "[ ]", "the start or the end of the recording", true },
	{ "q", "quit" },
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
	for (size_t i = 0; i < ARRAY_SIZE(help); i++)
		if (is_recording || !help[i].needs_recording)
			text_layout_paragraph(layout, help[i].heading, "%s", help[i].text);
}

/* Each key here means the same as the one beside it. */
static long usual_key(long key)
{
	static const long aliases[][2] = {
		{ 'k', F(KEY_UP) },
		{ 'j', F(KEY_DOWN) },
		{ CONTROL('b'), F(KEY_PPAGE) },
		{ CONTROL('f'), F(KEY_NPAGE) },
		{ ',', '<' },
		{ '.', '>' },
		{ '\r', '\n' },
		{ F(KEY_ENTER), '\n' },
		{ 'p', ' ' },
		{ 'h', '?' },
		{ F(KEY_F(1)), '?' },
	};

	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (aliases[i][0] == key)
			return aliases[i][1];
	return key;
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
	} else if (usual_key(key) == '\n') {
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

/* Returns how many snapshots a key goes forward or back in a recording, or 0. */
static long seek_distance(long key)
{
	if (key == F(KEY_LEFT) || key == F(KEY_RIGHT))
		return key == F(KEY_LEFT) ? -1 : 1;
	if (key == 'b' || key == 'f')
		return key == 'b' ? -MODEL_HISTORY : MODEL_HISTORY;
	return key == '[' ? -ALL_THE_WAY : key == ']' ? ALL_THE_WAY : 0;
}

static void act(struct view *view, struct source *source, long key)
{
	struct view_settings *settings = &view->settings;

	if (key == F(KEY_UP) || key == F(KEY_DOWN))
		view_move(view, key == F(KEY_UP) ? -1 : 1);
	else if (key == F(KEY_HOME) || key == F(KEY_END))
		view_move(view, key == F(KEY_HOME) ? -ALL_THE_WAY : ALL_THE_WAY);
	else if (key == F(KEY_PPAGE) || key == F(KEY_NPAGE))
		view_move_pages(view, key == F(KEY_PPAGE) ? -1 : 1);
	else if (key == '<' || key == '>')
		view_shift_sort(view, key == '<' ? -1 : 1);
	else if (key == 'r')
		settings->reversed = !settings->reversed;
	else if (key == 'g')
		settings->grouping = (settings->grouping + 1) % MODEL_N_GROUPINGS;
	else if (key == '/')
		settings->editing_filter = true;
	else if (key == '\n')
		settings->shows_detail = !settings->shows_detail;
	else if (key == ESCAPE && settings->shows_detail)
		settings->shows_detail = false;
	else if (key == ESCAPE)
		settings->filter[0] = '\0';
	else if (key == '\t')
		settings->page++;
	else if (key == 'i')
		settings->shows_incidents = true;
	else if (key == '?')
		settings->shows_help = true;
	else if (key == ' ')
		source->status.paused = !source->status.paused;
	else if (key == CONTROL('l'))
		clearok(curscr, true);
	else if (seek_distance(key) && source->seek)
		source->seek(source, seek_distance(key));

	/* A pane opens at its first page. */
	if (key == '\n' || key == 'i' || key == '?')
		settings->page = 0;
}

bool keys_handle(struct view *view, struct source *source, long key)
{
	struct view_settings *settings = &view->settings;

	if (key == F(KEY_RESIZE) || (settings->editing_filter && edit_filter(settings, key)))
		return true;
	if ((settings->shows_help || settings->shows_incidents) && key != '\t') {
		settings->shows_help = settings->shows_incidents = false;
		settings->page = 0;
		return true;
	}
	act(view, source, usual_key(key));
	return key != 'q';
}
