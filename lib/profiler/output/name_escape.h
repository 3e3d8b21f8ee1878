/* SPDX-License-Identifier: MIT */
/* Escapes names for the text formats, whose readers are confused by certain characters. */
#pragma once

#include "lib/util/arena.h"
#include "lib/util/util.h"

/* Where a name is written. Each place has its own set of characters to escape. */
enum name_escape_context {
	NAME_ESCAPE_FOLDED,
	NAME_ESCAPE_STACKS_FUNCTION,
	NAME_ESCAPE_STACKS_THREAD,
	NAME_ESCAPE_STACKS_WORD, /* a path or an event */
};

/* Escapes a name that is not empty, and returns the result in the arena. */
char *name_escape(struct arena *arena, const char *name, enum name_escape_context place);

/*
 * Undoes the escaping for any place, except that the spaces in a thread's name stay underscores.
 * The caller frees the result.
 */
char *name_unescape(const char *text, size_t length);
