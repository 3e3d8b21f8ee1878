/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/output/calltree.h"
#include "lib/util/problem.h"

/* What a file tells besides its stacks. */
struct profile_metadata {
	char event[128];    /* printable; empty if the format does not say */
	uint64_t n_samples; /* 0 if the format does not say */
};

/*
 * Counts a file of stacks, folded or pprof, with or without gzip, into one side of a tree. The
 * content tells the format. "-" is standard input. Returns 0, or a negative errno and why.
 */
MUST_CHECK int profile_load(const char *path, struct calltree *tree, enum calltree_side side,
			    struct problem *why, struct profile_metadata *ret);
