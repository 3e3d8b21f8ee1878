/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

/* Memory that is handed out piece by piece and freed at once. Starts out zeroed. */
struct arena {
	struct arena_block *blocks;
	size_t total_bytes;
	size_t limit_bytes; /* 0 for none */
};

/* Returns room for n elements, aligned to 8 bytes and not cleared. Aborts without memory. */
void *arena_alloc(struct arena *arena, size_t n, size_t size);

/* The same for sizes that come from outside: returns NULL past limit_bytes or without memory. */
void *arena_try_alloc(struct arena *arena, size_t n, size_t size);
char *arena_strdup(struct arena *arena, const char *text);

/* Takes back all that was handed out, but keeps a block to hand out again. */
void arena_clear(struct arena *arena);
void arena_done(struct arena *arena);
