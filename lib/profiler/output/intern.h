/* SPDX-License-Identifier: MIT */
/* A hash table that only grows. It keeps one copy of each key, and lives wholly in an arena. */
#pragma once

#include "lib/util/arena.h"
#include "lib/util/hash.h"
#include "lib/util/util.h"

/* A table is a pointer to its first entry. It starts out NULL, and always uses the same arena. */
struct intern_entry {
	UT_hash_handle hh; /* hh.next is the entry that was added next */
	const void *key;
	void *value;
	size_t index; /* how many were added before it */
};

/*
 * Finds the entry for a key, or adds one with a copy of the key and a zeroed value. With
 * value_bytes of 0 the value is NULL, for the caller to set. ret_is_new may be NULL.
 */
struct intern_entry *intern(struct intern_entry **table, struct arena *arena, const void *key,
			    size_t key_bytes, size_t value_bytes, bool *ret_is_new);

/* Does the same, but returns NULL at the arena's limit or if an allocation fails. */
struct intern_entry *intern_try(struct intern_entry **table, struct arena *arena, const void *key,
				size_t key_bytes, size_t value_bytes, bool *ret_is_new);
