/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/procfs/process_table.h"
#include "lib/procfs/process_trees.h"

/* The reading of one tree, and of the wanted trees inside it. Only forest.c uses this. */

#define ALL_FIGURES (BIT(PROCESS_FIGURE_COUNT) - 1)

struct wanted_tree {
	struct process_tree tree; /* comes first, so that its pid is the key */
	bool read;
};

/* What all walks of a forest share. */
struct walk_context {
	int proc_fd;
	unsigned figures;
	bool has_swapped; /* whether any process of the host may have */
	uint64_t tick_ns;
	const struct process_table
		*process_table;	   /* NULL while the kernel's lists of children serve */
	struct wanted_tree *trees; /* sorted by pid */
	size_t n_trees;

	struct file_text buffer;
	struct process_children children;
};

/* Starts out zeroed. */
struct walk {
	struct walk_context *context;
	struct member *at; /* NULL unless it is under way */
	struct member *members;
	struct arena arena;
	uint64_t losses;     /* members that turned out to be gone */
	uint64_t give_up_ns; /* while one is being reaped; else 0 */
};

enum walk_result {
	WALK_MORE,
	WALK_WAIT, /* for another process to get on; the next step is best taken later */
	WALK_DONE, /* the results are in the context's trees */
	WALK_NEEDS_CENSUS,
};

/* Returns 0 or -ENOMEM. */
MUST_CHECK int walk_start(struct walk *walk, struct walk_context *context, uint32_t pid);

/* Reads one process at most. Returns a walk_result or -ENOMEM. */
MUST_CHECK int walk_step(struct walk *walk);

void walk_done(struct walk *walk);

/* Compares two pids, or what begins with one. */
int pid_compare(const void *a, const void *b);

/* Sets the error of those figures that have none yet. */
void process_usage_fail(struct process_usage *usage, unsigned figures, int error);
