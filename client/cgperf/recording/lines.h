/* SPDX-License-Identifier: MIT */
/* Reads the lines of a file in which plain text and gzip members may follow in any order. */
#pragma once

#include "lib/util/util.h"

/* This bounds what a bad file can allocate. */
#define LINES_MAX_MIB 128

struct lines;

struct lines_line {
	const char *text; /* with a NUL in place of the newline; valid until the next call */
	size_t length;
	bool unfinished; /* it has no newline; empty if only the end of a gzip member is missing */
};

/* Opens a file, or standard input if the path is NULL. Returns 0 or a negative errno. */
MUST_CHECK int lines_open(const char *path, struct lines **ret);
void lines_close(struct lines *lines);

/*
 * Returns 1 and a line, 0 at the end, -EMSGSIZE for a line past the limit, which is skipped,
 * -EILSEQ for damaged gzip, or the error of a read.
 */
MUST_CHECK int lines_next(struct lines *lines, struct lines_line *ret);

/* Returns the share of the file that has been read, or a negative number if its size is unknown. */
double lines_progress(const struct lines *lines);
