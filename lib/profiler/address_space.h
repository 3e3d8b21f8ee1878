/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

struct address_space_mapping {
	uint64_t start, end, offset;
	struct binary *binary; /* NULL for anonymous memory */
};

/* The executable part of an address space. Starts out zeroed. */
struct address_space {
	struct address_space_mapping *mappings; /* sorted, and apart */
	size_t n;
};

/* Takes the place of whatever it overlaps, as mmap() does. Returns 0 or -ENOMEM. */
MUST_CHECK int address_space_map(struct address_space *space,
				 const struct address_space_mapping *mapping);

/* NULL if there is no code at the address. */
const struct address_space_mapping *address_space_find(const struct address_space *space,
						       uint64_t address);

MUST_CHECK int address_space_copy(const struct address_space *space, struct address_space *ret);
void address_space_done(struct address_space *space);
