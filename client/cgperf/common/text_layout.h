/* SPDX-License-Identifier: MIT */
/* Measures UTF-8 text, and breaks it into lines with headings in a margin on the left. */
#pragma once

#include "lib/util/strv.h"

/* The spaces between two columns, or two items on a line. */
#define TEXT_GAP 2

/* Returns the width of text on a terminal. */
size_t text_width(const char *text);
/* Steps over one character, and returns its width. */
size_t text_step(const char **text);
/* Returns a copy that fits a width. It loses its start, since a path's end says most. */
char *text_shorten(const char *text, size_t width);

/* Set the widths, and zero the rest. */
struct text_layout {
	size_t width, margin;
	bool keeps_words; /* Not even a word that is wider than a line is broken. */
	struct strv lines;
};

/* Starts a line. The heading may be empty. */
void text_layout_heading(struct text_layout *layout, const char *heading);

/*
 * An item follows the last after a gap, and is broken only if it is wider than a whole line. A
 * paragraph starts a line, and is broken at spaces. The functions take over text from malloc(), and
 * the macros format it.
 */
void text_layout_push_item(struct text_layout *layout, char *text);
void text_layout_push_paragraph(struct text_layout *layout, const char *heading, char *text);
#define text_layout_item(layout, ...) text_layout_push_item(layout, xasprintf(__VA_ARGS__))
#define text_layout_paragraph(layout, heading, ...) \
	text_layout_push_paragraph(layout, heading, xasprintf(__VA_ARGS__))

void text_layout_done(struct text_layout *layout);
