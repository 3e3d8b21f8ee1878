/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/problem.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The lines of a file as editors save it. Starts out zeroed. */
struct textfile {
	char *copy, *rest;
	size_t line_number; /* of the line that was taken last, or that is at fault */
};

/*
 * Copies the text, which need not end with a NUL. Returns 0, or why and -ENOMEM, or -EBADMSG for
 * UTF-16 and for anything else that has a NUL in it.
 */
MUST_CHECK int textfile_load(struct textfile *file, const char *text, size_t size,
			     struct problem *why);
void textfile_done(struct textfile *file);

/*
 * The next line, without a byte-order mark and without its LF, CRLF or CR; NULL after the last.
 * The caller may change it.
 */
char *textfile_next(struct textfile *file);

/*
 * Cuts off a comment, which starts at one of the marks that stands first or after a blank or '='.
 * No-break spaces and typographic quotes, which come with pasted text, become plain ones. What
 * stands in quotes stays as it is.
 */
void textfile_tidy(char *line, const char *comment_marks);
