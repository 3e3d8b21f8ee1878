/* SPDX-License-Identifier: MIT */
/* Breaks UTF-8 text into lines of a given width, with headings in a margin on the left. */
#pragma once

#include "lib/util/strv.h"

/* Set the widths, and zero the rest. */
struct text_layout {
	size_t width, margin;
	struct strv lines;
};

/* Starts a line. The heading may be empty. */
void text_layout_heading(struct text_layout *layout, const char *heading);

/* Adds text, two spaces after the last. It is broken only if it is wider than a whole line. */
PRINTF(2) void text_layout_item(struct text_layout *layout, const char *format, ...);

/* Starts a line, and adds text that is broken at spaces. */
PRINTF(3)
void text_layout_paragraph(struct text_layout *layout, const char *heading, const char *format,
			   ...);

void text_layout_done(struct text_layout *layout);
