/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/arena.h"
#include "lib/util/util.h"

/* The places for a name in the text formats. Each has characters that its readers trip over. */
enum spelling {
	SPELL_FOLDED,
	SPELL_STACKS_FUNCTION,
	SPELL_STACKS_THREAD,
	SPELL_STACKS_WORD, /* a path or an event */
};

/* Respells a name that is not empty. Returns a string in the arena, or NULL. */
char *spell(struct arena *arena, const char *name, enum spelling place);

/*
 * Gives back the true name, whatever its place was, but for the spaces of a thread's name, which
 * stay underscores. The caller frees it; NULL if out of memory.
 */
char *unspell(const char *text, size_t length);
