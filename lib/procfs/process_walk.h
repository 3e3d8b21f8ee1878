/* SPDX-License-Identifier: MIT */
/* Reads one process tree, and the requested trees inside it, a step at a time. */
#pragma once

#include "lib/procfs/process_table.h"
#include "lib/procfs/process_usage.h"

/* What all walks of one reading share. */
struct process_walk_context {
	int proc_fd;
	unsigned fields;
	bool has_swapped; /* whether any process of the host may have */
	uint64_t tick_ns;
	const struct process_table *table; /* NULL while the kernel's lists of children suffice */
	struct process_tree *trees;	   /* the requested ones, sorted by pid */
	size_t n_trees;

	struct file_text buffer;
	struct procfs_children children;
};

/* Starts out zeroed. */
struct process_walk {
	struct process_walk_context *context;
	struct process_walk_node *at; /* NULL unless the walk is under way */
	struct process_walk_node *nodes;
	struct arena arena;
	uint64_t n_gone;	/* processes that turned out to be gone */
	uint64_t wait_until_ns; /* while one is being reaped; else 0 */
};

enum process_walk_result {
	PROCESS_WALK_MORE,
	PROCESS_WALK_WAIT,	  /* a process is being reaped, so take the next step later */
	PROCESS_WALK_DONE,	  /* the results are in the context's trees */
	PROCESS_WALK_NEEDS_TABLE, /* start again once the context has a table */
};

/*
 * Reads one process at most of the tree below pid. Every step of a walk takes the same arguments.
 * Returns a process_walk_result, or -ENOMEM for a tree that is too large.
 */
MUST_CHECK int process_walk_step(struct process_walk *walk, struct process_walk_context *context,
				 uint32_t pid);

void process_walk_done(struct process_walk *walk);

/* Compares two pids, or structs that begin with one. */
int process_walk_compare_pids(const void *a, const void *b);
