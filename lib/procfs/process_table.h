/* SPDX-License-Identifier: MIT */
/* Lists all of the host's processes a step at a time, and links each to its parent. */
#pragma once

#include "lib/procfs/procfs.h"
#include "lib/util/arena.h"
#include "lib/util/hash.h"

struct process_table_entry {
	uint32_t pid, parent;
	uint64_t start_ticks;
	struct process_table_entry *children, *next;
	UT_hash_handle hh;
};

/* Starts out zeroed. */
struct process_table {
	struct process_table_entry *entries;
	struct process_table_entry *unlinked; /* the next to link; NULL until all are listed */
	struct procfs_listing *listing;
	struct arena arena;
};

/*
 * Deals with one more process. Returns 0 if there is more to do. Otherwise it must not be called
 * again, and returns 1 for a complete table, -EACCES if /proc hides processes, or another error.
 */
MUST_CHECK int process_table_step(struct process_table *table, int proc_fd,
				  struct file_text *buffer);

/* Returns the entry of a process, or NULL if it was not there. */
struct process_table_entry *process_table_find(const struct process_table *table, uint32_t pid);

void process_table_done(struct process_table *table);
