/* SPDX-License-Identifier: MIT */
/* Reads what some processes use, each with all its descendants, in slices of time. */
#pragma once

#include "lib/procfs/process_usage.h"

struct process_trees;

/* Begins one reading. `proc` is "/proc", pids may repeat, and `fields` has a bit for each. */
int process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids, unsigned fields,
		      struct process_trees **ret);
void process_trees_free(struct process_trees *trees);

/*
 * Works until the monotonic deadline, and returns whether all trees are read. Lists the host's
 * processes once at most, and holds two descriptors at most between calls.
 */
MUST_CHECK bool process_trees_work(struct process_trees *trees, uint64_t deadline_ns);

/* Returns a result once all are read: one for each distinct pid, lowest first, and then NULL. */
const struct process_tree *process_trees_get(const struct process_trees *trees, size_t index);
