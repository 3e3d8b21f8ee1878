/* SPDX-License-Identifier: MIT */
/* Implements interning with uthash, set up to allocate from the arena and to report failure. */
#define HASH_NONFATAL_OOM 1
#define uthash_malloc(bytes) arena_try_alloc(arena, 1, bytes)
#define uthash_free(memory, bytes)
#include "lib/profiler/output/intern.h"

struct intern_entry *intern_try(struct intern_entry **table, struct arena *arena, const void *key,
				size_t key_bytes, size_t value_bytes, bool *ret_is_new)
{
	struct intern_entry *entry;
	void *copy, *value;
	unsigned hash;

	HASH_VALUE(key, key_bytes, hash);
	HASH_FIND_BYHASHVALUE(hh, *table, key, key_bytes, hash, entry);
	if (ret_is_new)
		*ret_is_new = !entry;
	if (entry)
		return entry;

	entry = arena_try_alloc(arena, 1, sizeof(*entry));
	copy = arena_try_alloc(arena, 1, key_bytes);
	value = arena_try_alloc(arena, 1, value_bytes);
	if (!entry || !copy || !value)
		return NULL;

	*entry = (struct intern_entry){ .key = memcpy(copy, key, key_bytes),
					.value = value_bytes > 0 ? memset(value, 0, value_bytes) :
								   NULL,
					.index = HASH_COUNT(*table) };
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, *table, copy, key_bytes, hash, entry);
	return entry->hh.tbl ? entry : NULL;
}

struct intern_entry *intern(struct intern_entry **table, struct arena *arena, const void *key,
			    size_t key_bytes, size_t value_bytes, bool *ret_is_new)
{
	return ALLOC_CHECK(intern_try(table, arena, key, key_bytes, value_bytes, ret_is_new));
}
