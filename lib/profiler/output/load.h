/* SPDX-License-Identifier: MIT */
/* Loads a profile file into a call tree. */
#pragma once

#include "lib/profiler/output/input.h"

/*
 * Counts a file of stacks, folded or pprof, with or without gzip, into one side of a tree. The
 * content tells the format, and "-" is standard input. Unless the tree's arena has a limit, it gets
 * one. Returns 0, or a negative errno and why.
 */
MUST_CHECK int profile_load(const char *path, struct calltree *tree, enum calltree_side side,
			    struct problem *why, struct profile_metadata *ret);
