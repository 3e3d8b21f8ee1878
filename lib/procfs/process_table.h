/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/procfs/procfs.h"
#include "lib/util/arena.h"
#include "lib/util/hash.h"

/* One listing of the host's processes, and who is whose child. */

struct process_table_entry {
	uint32_t pid, parent;
	uint64_t start_ticks;
	struct process_table_entry *children, *next;
	UT_hash_handle hh;
};

/* Starts out zeroed. */
struct process_table {
	struct process_table_entry *entries;
	struct process_table_entry *unlinked; /* the next to be given to its parent */
	struct procfs_listing *listing;
	bool listed;
	struct arena arena;
};

/*
 * Deals with one more process. Returns 1 once the census is whole, 0 if there is more to do,
 * -EACCES if /proc hides some processes, or another negative errno. Must not be called after either
 * end.
 */
MUST_CHECK int process_table_step(struct process_table *process_table, int proc_fd,
				  struct file_text *buffer);

/* NULL if it was not there. */
const struct process_table_entry *process_table_find(const struct process_table *process_table,
						     uint32_t pid);

void process_table_done(struct process_table *process_table);
