/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdio.h>

#include "lib/util/util.h"

/*
 * A stream into memory. glibc's open_memstream() drops what it finds no room for, and tells neither
 * ferror() nor fclose(). Starts out zeroed, and must not move while it is open.
 */
struct memstream {
	FILE *file;
	char *text; /* all up to the last fflush(), and a NUL; or NULL */
	size_t size, capacity;
};

/* Returns the stream, which it owns, or NULL for lack of memory. */
FILE *memstream_open(struct memstream *stream);

/* Hands over all that was written, with a NUL after it. Returns 0, or -ENOMEM if any was lost. */
MUST_CHECK int memstream_take(struct memstream *stream, char **ret);

void memstream_done(struct memstream *stream);
