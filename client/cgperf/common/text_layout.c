/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/text_layout.h"

#include <stdarg.h>

#include "client/cgperf/common/grid.h"

void text_layout_heading(struct text_layout *layout, const char *heading)
{
	layout->error =
		layout->error ?: strv_addf(&layout->lines, "%-*s", (int)layout->margin, heading);
}

static void append(struct text_layout *layout, size_t gap, const char *text, size_t length)
{
	char **line = &layout->lines.items[layout->lines.n - 1], *longer;

	if (asprintf(&longer, "%s%*s%.*s", *line, (int)gap, "", (int)length, text) < 0)
		layout->error = -ENOMEM;
	else
		free(TAKE(*line, longer));
}

/* Where the text passes a width, but after one character at least. */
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

static void add(struct text_layout *layout, size_t gap, const char *text)
{
	while (*text && !layout->error) {
		size_t used = grid_width(layout->lines.items[layout->lines.n - 1]);
		bool is_first = used <= layout->margin;
		const char *end = end_within(text, saturating_sub(layout->width, used));

		if (!is_first && used + gap + grid_width(text) > layout->width) {
			text_layout_heading(layout, "");
			continue;
		}
		append(layout, is_first ? 0 : gap, text, end - text);
		text = end;
		if (*text)
			text_layout_heading(layout, "");
	}
}

void text_layout_item(struct text_layout *layout, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0) {
		layout->error = -ENOMEM;
	} else {
		add(layout, GRID_GAP, text);
		free(text);
	}
	va_end(arguments);
}

void text_layout_paragraph(struct text_layout *layout, const char *heading, const char *text)
{
	CLEANUP(freep) char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		layout->error = -ENOMEM;
	text_layout_heading(layout, heading);
	for (const char *word; (word = strsep(&rest, " "));)
		add(layout, 1, word);
}

void text_layout_done(struct text_layout *layout)
{
	strv_done(&layout->lines);
}
