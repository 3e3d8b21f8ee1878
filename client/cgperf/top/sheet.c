/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/sheet.h"

#include <stdarg.h>

#include "client/cgperf/common/grid.h"

void sheet_heading(struct sheet *sheet, const char *heading)
{
	sheet->error =
		sheet->error ?: strv_addf(&sheet->lines, "%-*s", (int)sheet->margin, heading);
}

static void append(struct sheet *sheet, size_t gap, const char *text, size_t length)
{
	char **line = &sheet->lines.items[sheet->lines.n - 1], *longer;

	if (asprintf(&longer, "%s%*s%.*s", *line, (int)gap, "", (int)length, text) < 0)
		sheet->error = -ENOMEM;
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

static void add(struct sheet *sheet, size_t gap, const char *text)
{
	while (*text && !sheet->error) {
		size_t used = grid_width(sheet->lines.items[sheet->lines.n - 1]);
		bool is_first = used <= sheet->margin;
		const char *end = end_within(text, saturating_sub(sheet->width, used));

		if (!is_first && used + gap + grid_width(text) > sheet->width) {
			sheet_heading(sheet, "");
			continue;
		}
		append(sheet, is_first ? 0 : gap, text, end - text);
		text = end;
		if (*text)
			sheet_heading(sheet, "");
	}
}

void sheet_item(struct sheet *sheet, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0) {
		sheet->error = -ENOMEM;
	} else {
		add(sheet, GRID_GAP, text);
		free(text);
	}
	va_end(arguments);
}

void sheet_paragraph(struct sheet *sheet, const char *heading, const char *text)
{
	CLEANUP(freep) char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		sheet->error = -ENOMEM;
	sheet_heading(sheet, heading);
	for (const char *word; (word = strsep(&rest, " "));)
		add(sheet, 1, word);
}

void sheet_done(struct sheet *sheet)
{
	strv_done(&sheet->lines);
}
