/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/arena.h"
#include "lib/util/hash.h"
#include "lib/util/util.h"

/* An entry of a table that only grows. A table is a pointer to one, and starts out NULL. */
struct intern_entry {
	UT_hash_handle hh; /* hh.next is the entry that was added next */
	const void *key;
	void *value;
	size_t index; /* how many were added before it */
};

/*
 * Finds the entry for a key, or adds one to the arena, with a copy of the key and a zeroed value.
 * Returns NULL if out of memory. ret_is_new may be NULL.
 */
struct intern_entry *intern(struct intern_entry **table, struct arena *arena, const void *key,
			    size_t key_bytes, size_t value_bytes, bool *ret_is_new);

struct intern_entry *intern_find(struct intern_entry *table, const void *key, size_t key_bytes);

/* Call it before the arena is freed. */
void intern_done(struct intern_entry **table);
