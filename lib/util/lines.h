/* SPDX-License-Identifier: MIT */
/* Reads the lines of a file in which plain text and gzip members may follow in any order. */
#pragma once

#include "lib/util/util.h"

struct lines;

/* This is valid until the next call. */
struct lines_text {
	char *text; /* followed by a NUL, if it is a line */
	size_t length;
	bool unfinished; /* the file ends here, without a newline */
	bool is_cut;	 /* it also ends within a gzip member */
};

/*
 * Opens a file, or standard input if the path is NULL. With allows_padding, NULs after a gzip
 * member are ignored. Returns 0 or a negative errno.
 */
MUST_CHECK int lines_open(const char *path, size_t max_bytes, bool allows_padding,
			  struct lines **ret);
void lines_close(struct lines *lines);

/*
 * Says that a part of the file may have been cut short before the next was appended. A gzip member
 * whose text begins with that borrowed prefix is then found wherever it starts. What precedes it
 * reads like the end of a file that is cut short, but more lines follow.
 */
void lines_expect_cuts(struct lines *lines, const char *prefix);

/* After -EILSEQ, goes on to the next such member. Returns whether there is one. */
bool lines_skip_damage(struct lines *lines);

/*
 * Returns 1 and a line without its newline, 0 at the end, -EMSGSIZE for a line past max_bytes,
 * -EILSEQ for damaged gzip, or the error of a read. A gzip member that is cut short gives one more
 * line, which is empty.
 */
MUST_CHECK int lines_next(struct lines *lines, struct lines_text *ret);

/* Shows at least that many bytes, or else all that are left. Returns 0, or an error as above. */
MUST_CHECK int lines_peek(struct lines *lines, size_t min_bytes, struct lines_text *ret);

/* Does the same for what is known to be text, in which a gzip member may follow any line. */
MUST_CHECK int lines_peek_text(struct lines *lines, size_t min_bytes, struct lines_text *ret);

/* After a peek at all that is left, puts other text from malloc(), with a byte to spare, in its
 * place. */
void lines_replace_rest(struct lines *lines, char *text, size_t length);

/* Returns the share of the file that has been read, or a negative number if its size is unknown. */
double lines_progress(const struct lines *lines);
