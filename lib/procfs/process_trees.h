/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/* What some processes use, each with all its descendants. One forest gives one reading. */
struct process_trees;

enum process_figure {
	PROCESS_CPU_NS, /* with what reaped children used */
	PROCESS_USER_NS,
	PROCESS_SYSTEM_NS,
	PROCESS_RESIDENT_BYTES, /* shared pages count once for each process */
	PROCESS_ANON_BYTES,
	PROCESS_FILE_BYTES,
	PROCESS_SWAP_BYTES,
	PROCESS_THREADS,
	PROCESS_FIGURE_COUNT,
};

/*
 * A figure has a value where it was wanted and its error is 0. Errors are negative errnos:
 *   -EACCES, -EPERM  /proc hides a member, or may do so
 *   -EBUSY           members were reaped too fast for each to be counted exactly once
 */
struct process_usage {
	uint64_t values[PROCESS_FIGURE_COUNT];
	int16_t errors[PROCESS_FIGURE_COUNT];
};

struct process_tree {
	uint32_t pid;
	bool exists;			   /* as a process, rather than a thread or not at all */
	uint64_t start_ns;		   /* of its root, since boot; 0 if that is not known */
	const struct process_tree *parent; /* the nearest that includes this one, or NULL */
	struct process_usage usage;
};

/*
 * `proc` is "/proc". The pids may repeat. `figures` has a bit for each one that is
 * wanted. Returns 0 or -ENOMEM.
 */
MUST_CHECK int process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids,
				 unsigned figures, struct process_trees **ret);
void process_trees_free(struct process_trees *trees);

/*
 * Works until the monotonic deadline, and returns whether all trees are read. Lists the host's
 * processes once at most, and holds two descriptors at most between calls.
 */
MUST_CHECK bool process_trees_work(struct process_trees *trees, uint64_t deadline_ns);

/* Once all are read: one tree for each distinct pid, lowest first, and NULL past the last. */
const struct process_tree *process_trees_get(const struct process_trees *trees, size_t index);
