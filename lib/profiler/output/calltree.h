/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/output/intern.h"
#include "lib/profiler/output/profile.h"

#define PROFILE_UNKNOWN_FUNCTION "[unknown]"
#define PROFILE_UNNAMED_THREAD "[unnamed]"
/* What follows the name of a kernel function, where people read it. */
#define PROFILE_KERNEL_MARK " [kernel]"

/* A tree holds one profile, or two that are compared. One alone is AFTER. */
enum calltree_side {
	CALLTREE_BEFORE,
	CALLTREE_AFTER,
	CALLTREE_N_SIDES
};

struct calltree_weights {
	uint64_t self[CALLTREE_N_SIDES];
	uint64_t total[CALLTREE_N_SIDES]; /* with all that it calls */
};

struct calltree_function {
	const char *name; /* printable UTF-8, and not empty */
	bool kernel;
	size_t index;			 /* below n_functions */
	struct calltree_weights weights; /* a stack that recurses counts once */
	size_t n_open;			 /* used while the weights are summed */
};

struct calltree_node {
	struct calltree_function *function;
	struct calltree_node *parent, *children, *next;
	size_t depth;
	struct calltree_weights weights;
};

/* Stacks merged by the names of their functions, below the name of their thread. Starts zeroed. */
struct calltree {
	struct calltree_node root; /* has no function */
	bool merges_threads;	   /* into one; set it before anything is added */
	size_t n_functions;
	struct intern_entry *functions; /* the values are struct calltree_function */
	struct intern_entry *nodes, *threads;
	struct arena arena;
};

/*
 * These find or add, and return NULL if out of memory or given NULL. Names may hold any bytes.
 * A frame without a function is named after its binary.
 */
struct calltree_function *calltree_add_function(struct calltree *tree, const char *name,
						bool kernel);
struct calltree_function *calltree_add_frame(struct calltree *tree,
					     const struct profile_frame *frame);
/* A node below the root. Spaces match underscores, which stand for them in some formats. */
struct calltree_node *calltree_add_thread(struct calltree *tree, const char *name);
struct calltree_node *calltree_add_child(struct calltree *tree, struct calltree_node *parent,
					 struct calltree_function *function);

/* Counts a stack that ends at the node. Returns 0, or -ERANGE if the sum gets too large. */
MUST_CHECK int calltree_count(struct calltree *tree, struct calltree_node *node,
			      enum calltree_side side, uint64_t weight);

/* Once all is counted, sums the totals and sorts each node's children by name. */
void calltree_finish(struct calltree *tree);

/* Fills and finishes an empty tree. Returns 0, -ENOMEM or -ERANGE. */
MUST_CHECK int calltree_of_profile(struct calltree *tree, const struct profile *profile);

/* Parents come before their children. NULL after the last. */
const struct calltree_node *calltree_next(const struct calltree_node *node);

/* A weight as a share of its side's sum, from 0 to 1. */
double calltree_share(const struct calltree *tree, const uint64_t weight[CALLTREE_N_SIDES],
		      enum calltree_side side);

void calltree_done(struct calltree *tree);
