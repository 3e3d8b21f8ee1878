/* SPDX-License-Identifier: MIT */
/* Hands out memory from a list of blocks. */
#include "lib/util/arena.h"

#include "lib/util/alloc.h"

/* Most arenas stay small, and the rest should not call malloc() often. */
#define FIRST_BLOCK_BYTES 4096
#define LARGE_BLOCK_BYTES 65536

struct arena_block {
	struct arena_block *next;
	size_t size;
	size_t used;
	_Alignas(8) char data[];
};

static struct arena_block *arena_grow(struct arena *arena, size_t need)
{
	size_t size = max_u64(need, arena->blocks ? LARGE_BLOCK_BYTES : FIRST_BLOCK_BYTES);
	struct arena_block *block;

	if (arena->limit_bytes && size > arena->limit_bytes - arena->total_bytes)
		return NULL;
	block = malloc(sizeof(*block) + size);
	if (!block)
		return NULL;

	*block = (struct arena_block){ .next = arena->blocks, .size = size };
	arena->blocks = block;
	arena->total_bytes += size;
	return block;
}

void *arena_try_alloc(struct arena *arena, size_t n, size_t size)
{
	struct arena_block *block = arena->blocks;
	size_t need;
	bool is_absurd = __builtin_mul_overflow(n, size, &need) || need > SIZE_MAX / 2;

	need = (need + 7) & ~(size_t)7;
	if (is_absurd || !block || block->size - block->used < need)
		block = is_absurd ? NULL : arena_grow(arena, need);
	if (!block) {
		arena->has_failed = true;
		return NULL;
	}

	block->used += need;
	return block->data + block->used - need;
}

void *arena_alloc(struct arena *arena, size_t n, size_t size)
{
	return ALLOC_CHECK(arena_try_alloc(arena, n, size));
}

void *arena_copy(struct arena *arena, const void *memory, size_t size)
{
	return memcpy(arena_alloc(arena, 1, size), memory, size);
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text) + 1);
}

void *arena_protobuf_alloc(void *arena, size_t size)
{
	return arena_try_alloc(arena, 1, size);
}

void arena_protobuf_free(void *arena, void *memory)
{
}

void arena_clear(struct arena *arena)
{
	struct arena_block *kept = arena->blocks;

	if (!kept)
		return;
	while (kept->next)
		free(TAKE(kept->next, kept->next->next));
	kept->used = 0;
	arena->total_bytes = kept->size;
}

void arena_done(struct arena *arena)
{
	while (arena->blocks)
		free(TAKE(arena->blocks, arena->blocks->next));
	*arena = (struct arena){ .limit_bytes = arena->limit_bytes };
}
