/* SPDX-License-Identifier: MIT */
/* An arena: memory that is allocated piece by piece, and freed all at once. */
#pragma once

#include "lib/util/util.h"

/* It starts out zeroed. */
struct arena {
	struct arena_block *blocks;
	size_t total_bytes;
	size_t limit_bytes; /* 0 for none */
	bool has_failed;    /* an allocation has returned NULL */
};

/* Returns room for n elements, aligned to 8 bytes and not cleared. Aborts without memory. */
void *arena_alloc(struct arena *arena, size_t n, size_t size);
void *arena_copy(struct arena *arena, const void *memory, size_t size);
char *arena_strdup(struct arena *arena, const char *text);

/* Allocates a size that comes from outside. Returns NULL past limit_bytes or without memory. */
void *arena_try_alloc(struct arena *arena, size_t n, size_t size);

/* Initializes a ProtobufCAllocator that uses arena_try_alloc(). */
#define ARENA_PROTOBUF_ALLOCATOR(arena)                            \
	{                                                          \
		arena_protobuf_alloc, arena_protobuf_free, (arena) \
	}
void *arena_protobuf_alloc(void *arena, size_t size);
void arena_protobuf_free(void *arena, void *memory);

/* Frees every piece, but keeps one block for reuse. */
void arena_clear(struct arena *arena);
void arena_done(struct arena *arena);
