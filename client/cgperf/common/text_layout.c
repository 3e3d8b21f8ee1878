/* SPDX-License-Identifier: MIT */
/* Fills lines word by word, and measures them in the columns that a terminal shows. */
#include "client/cgperf/common/text_layout.h"

#include <stdarg.h>

#include "client/cgperf/common/grid.h"
#include "lib/util/alloc.h"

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

		used += grid_step(&next);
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
		size_t used = grid_width(*line);
		bool is_first = used <= layout->margin;
		const char *end = end_within(text, saturating_sub(layout->width, used));

		if (!is_first && used + gap + grid_width(text) > layout->width) {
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

void text_layout_item(struct text_layout *layout, const char *format, ...)
{
	CLEANUP(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		alloc_fail();
	va_end(arguments);
	add(layout, GRID_GAP, text);
}

void text_layout_paragraph(struct text_layout *layout, const char *heading, const char *format, ...)
{
	CLEANUP(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		alloc_fail();
	va_end(arguments);

	text_layout_heading(layout, heading);
	for (char *rest = text; rest;)
		add(layout, 1, strsep(&rest, " "));
}

void text_layout_done(struct text_layout *layout)
{
	strv_done(&layout->lines);
}
