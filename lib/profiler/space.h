/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

struct mapping {
	uint64_t start, end, offset;
	struct binary *binary; /* NULL for anonymous memory */
};

/* The executable part of an address space. Starts out zeroed. */
struct space {
	struct mapping *mappings; /* sorted, and apart */
	size_t n;
};

/* Takes the place of whatever it overlaps, as mmap() does. Returns 0 or -ENOMEM. */
MUST_CHECK int space_map(struct space *space, const struct mapping *mapping);

/* NULL if there is no code at the address. */
const struct mapping *space_find(const struct space *space, uint64_t address);

MUST_CHECK int space_copy(const struct space *space, struct space *ret);
void space_done(struct space *space);
