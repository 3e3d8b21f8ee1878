/* SPDX-License-Identifier: MIT */
/* Fills lines word by word, and measures them in the columns that a terminal shows. */
#include "client/cgperf/common/text_layout.h"

#include <wchar.h>

size_t text_step(const char **text)
{
	wchar_t character;
	int length = mbtowc(&character, *text, MB_CUR_MAX);
	int width = length > 0 ? wcwidth(character) : 1;

	*text += length > 0 ? length : 1;
	return width < 0 ? 1 : width;
}

size_t text_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += text_step(&text);
	return width;
}

char *text_shorten(const char *text, size_t width)
{
	size_t used = text_width(text);

	if (used <= width)
		return xstrdup(text);
	for (used += strlen("..."); used > width && *text;)
		used -= text_step(&text);
	return xasprintf("...%s", text);
}

void text_layout_heading(struct text_layout *layout, const char *heading)
{
	strv_addf(&layout->lines, "%-*s", (int)layout->margin, heading);
}

/* Returns the end of as much text as fits a width, but of one character at least. */
static const char *end_within(const char *text, size_t width)
{
	const char *end = text;

	for (size_t used = 0; *end;) {
		const char *next = end;

		used += text_step(&next);
		if (used > width && end > text)
			break;
		end = next;
	}
	return end;
}

static void add(struct text_layout *layout, int gap, const char *text)
{
	while (*text) {
		char **line = &layout->lines.items[layout->lines.n - 1];
		size_t used = text_width(*line);
		bool is_first = used <= layout->margin;
		const char *end = end_within(
			text, layout->keeps_words ? SIZE_MAX : saturating_sub(layout->width, used));

		if (!is_first && used + gap + text_width(text) > layout->width) {
			text_layout_heading(layout, "");
			continue;
		}
		free(TAKE(*line, xasprintf("%s%*s%.*s", *line, is_first ? 0 : gap, "",
					   (int)(end - text), text)));
		text = end;
		if (*text)
			text_layout_heading(layout, "");
	}
}

void text_layout_push_item(struct text_layout *layout, char *text)
{
	add(layout, TEXT_GAP, text);
	free(text);
}

void text_layout_push_paragraph(struct text_layout *layout, const char *heading, char *text)
{
	text_layout_heading(layout, heading);
	for (char *rest = text; rest;)
		add(layout, 1, strsep(&rest, " "));
	free(text);
}

void text_layout_done(struct text_layout *layout)
{
	strv_done(&layout->lines);
}
