/* SPDX-License-Identifier: MIT */
/* Tracks the executable mappings of one process. */
#pragma once

#include "lib/util/util.h"

struct address_space_mapping {
	uint64_t start, end, offset;
	struct binary *binary; /* NULL for anonymous memory */
};

/* An address space starts out zeroed. */
struct address_space {
	struct address_space_mapping *mappings; /* sorted, without overlaps */
	size_t n;
};

/* Adds a mapping, which replaces whatever it overlaps, as with mmap(). */
void address_space_map(struct address_space *space, const struct address_space_mapping *mapping);

/* Returns the mapping at an address, or NULL if there is no code there. */
const struct address_space_mapping *address_space_find(const struct address_space *space,
						       uint64_t address);

struct address_space address_space_copy(const struct address_space *space);
void address_space_done(struct address_space *space);
