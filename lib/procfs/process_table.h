/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/procfs/procfs.h"
#include "lib/util/arena.h"
#include "lib/util/hash.h"

/* One listing of the host's processes, and who is whose child. */

struct census_entry {
	uint32_t pid, parent;
	uint64_t start_ticks;
	struct census_entry *children, *next;
	UT_hash_handle hh;
};

/* Starts out zeroed. */
struct census {
	struct census_entry *entries;
	struct census_entry *unlinked; /* the next to be given to its parent */
	struct listing *listing;
	bool listed;
	struct arena arena;
};

/*
 * Deals with one more process. Returns 1 once the census is whole, 0 if there is more to do,
 * -EACCES if /proc hides some processes, or another negative errno. Must not be called after either
 * end.
 */
MUST_CHECK int census_step(struct census *census, int proc_fd, struct file_text *buffer);

/* NULL if it was not there. */
const struct census_entry *census_find(const struct census *census, uint32_t pid);

void census_done(struct census *census);
