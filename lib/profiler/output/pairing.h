/* SPDX-License-Identifier: MIT */
/* Merges two profiles into one tree, in which a function is one however each of them spells it. */
#pragma once

#include "lib/profiler/output/calltree.h"

/* The stacks of one event, in a tree of which only that side is counted. */
struct pairing_input {
	const struct calltree *tree;
	const struct calltree_node *root;
};

/* Replaces each mangled name, which is from malloc(), with another such. */
typedef void pairing_demangler(char **names, size_t n);

/* Fills and finishes an empty tree. Returns 0, or -ENOMEM if that has no room. */
MUST_CHECK int pairing_merge(const struct pairing_input inputs[CALLTREE_N_SIDES],
			     pairing_demangler *demangle, struct calltree *ret);
