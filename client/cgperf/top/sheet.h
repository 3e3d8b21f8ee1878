/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/strv.h"

/* Text that is broken into lines, with headings in a margin. Set the widths and zero the rest. */
struct sheet {
	size_t width, margin;
	struct strv lines; /* in UTF-8 */
	int error;	   /* 0 or -ENOMEM, which stays, so that one check at the end is enough */
};

/* Starts a line. The heading may be empty. */
void sheet_heading(struct sheet *sheet, const char *heading);

/* Adds text that is broken only if no line has room for it, two spaces after the last. */
PRINTF(2) void sheet_item(struct sheet *sheet, const char *format, ...);

/* Starts a line, and adds text that is broken at spaces. */
void sheet_paragraph(struct sheet *sheet, const char *heading, const char *text);

void sheet_done(struct sheet *sheet);
