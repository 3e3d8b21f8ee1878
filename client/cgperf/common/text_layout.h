/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/strv.h"

/* Text that is broken into lines, with headings in a margin. Set the widths and zero the rest. */
struct text_layout {
	size_t width, margin;
	struct strv lines; /* in UTF-8 */
	int error;	   /* 0 or -ENOMEM, which stays, so that one check at the end is enough */
};

/* Starts a line. The heading may be empty. */
void text_layout_heading(struct text_layout *layout, const char *heading);

/* Adds text that is broken only if no line has room for it, two spaces after the last. */
PRINTF(2) void text_layout_item(struct text_layout *layout, const char *format, ...);

/* Starts a line, and adds text that is broken at spaces. */
void text_layout_paragraph(struct text_layout *layout, const char *heading, const char *text);

void text_layout_done(struct text_layout *layout);
