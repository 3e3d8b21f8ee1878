/* SPDX-License-Identifier: MIT */
/* Merges stacks into a tree by function name, for tables, flame graphs and comparisons. */
#pragma once

#include "lib/profiler/output/profile.h"

/* A tree holds one profile, or two that are compared. A single one is CALLTREE_AFTER. */
enum calltree_side {
	CALLTREE_BEFORE,
	CALLTREE_AFTER,
	CALLTREE_N_SIDES
};

struct calltree_weights {
	uint64_t self[CALLTREE_N_SIDES];
	uint64_t total[CALLTREE_N_SIDES]; /* including its callees */
};

/* What sets apart functions of one name. */
enum calltree_flags {
	CALLTREE_KERNEL = 1,
	CALLTREE_INLINED = 2,
};

struct calltree_function {
	const char *name; /* printable UTF-8, and not empty */
	bool kernel, inlined;
	bool in_libc;			 /* as the binary of one of its frames shows */
	size_t index;			 /* below n_functions */
	struct calltree_weights weights; /* a stack that recurses counts once */
	size_t n_open; /* its frames on the current path, while the weights are summed */
};

struct calltree_node {
	struct calltree_function *function;
	struct calltree_node *parent, *children, *next;
	size_t depth;
	struct calltree_weights weights;
};

/* The root's children are the threads, by name. A tree starts out zeroed. */
struct calltree {
	struct calltree_node root; /* has no function */
	bool merges_threads;	   /* into one; set it before anything is added */
	size_t n_functions;
	struct intern_entry *functions; /* the values are struct calltree_function */
	struct intern_entry *nodes, *threads;
	struct arena arena;
};

/*
 * These find or add a function or a node. Names may hold any bytes, and a frame without a function
 * is named after its binary. A file can choose how large a tree gets, so they return NULL at the
 * arena's limit, if an allocation fails, or for an absurdly long name. They also return NULL when
 * given a NULL node or function, so only the leaf of a stack needs checking.
 */
struct calltree_function *calltree_add_function(struct calltree *tree, const char *name,
						unsigned flags);
struct calltree_function *calltree_add_frame(struct calltree *tree,
					     const struct profile_frame *frame);
/* Spaces in a thread's name match underscores, which replace them in some formats. */
struct calltree_node *calltree_add_thread(struct calltree *tree, const char *name);
struct calltree_node *calltree_add_child(struct calltree *tree, struct calltree_node *parent,
					 struct calltree_function *function);

/* Counts a stack that ends at the node. Returns false, and counts nothing, on overflow. */
bool calltree_count(struct calltree *tree, struct calltree_node *node, enum calltree_side side,
		    uint64_t weight);

/* Sums the totals and sorts each node's children by name. Call it after the last count. */
void calltree_finish(struct calltree *tree);

/* Fills and finishes an empty tree. */
void calltree_of_profile(struct calltree *tree, const struct profile *profile);

/* Returns the next node in pre-order, or NULL after the last. */
const struct calltree_node *calltree_next(const struct calltree_node *node);

/* Returns a weight as a share of its side's total, from 0 to 1. */
double calltree_share(const struct calltree *tree, const uint64_t weight[CALLTREE_N_SIDES],
		      enum calltree_side side);

void calltree_done(struct calltree *tree);
