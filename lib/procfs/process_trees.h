/* SPDX-License-Identifier: MIT */
/* Reads what some processes use, each with all its descendants, in slices of time. */
#pragma once

#include "lib/util/util.h"

enum process_field {
	PROCESS_CPU_NS, /* with what reaped children used */
	PROCESS_USER_NS,
	PROCESS_SYSTEM_NS,
	PROCESS_RESIDENT_BYTES, /* shared pages count once for each process */
	PROCESS_ANON_BYTES,
	PROCESS_FILE_BYTES,
	PROCESS_SWAP_BYTES,
	PROCESS_THREADS,
	PROCESS_FIELD_COUNT,
};

#define PROCESS_ALL_FIELDS (BIT(PROCESS_FIELD_COUNT) - 1)

/*
 * A field has a value where it was asked for and its error is 0. Errors are negative errnos:
 *   -EACCES, -EPERM  /proc hides one of the processes, or may do so
 *   -EBUSY           processes were reaped too fast for each to be counted exactly once
 */
struct process_usage {
	uint64_t values[PROCESS_FIELD_COUNT];
	int16_t errors[PROCESS_FIELD_COUNT];
};

struct process_tree {
	uint32_t pid;			   /* comes first, as the key for sorting */
	bool exists;			   /* as a process, rather than a thread or not at all */
	uint64_t start_ns;		   /* of its root, since boot; 0 if that is not known */
	const struct process_tree *parent; /* the nearest that includes this one, or NULL */
	struct process_usage usage;
	bool is_read;
};

struct process_trees;

/* Begins one reading. `proc` is "/proc", pids may repeat, and `fields` has a bit for each. */
struct process_trees *process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids,
					unsigned fields);
void process_trees_free(struct process_trees *trees);

/*
 * Works until the monotonic deadline, and returns whether all trees are read. Lists the host's
 * processes once at most, and holds two descriptors at most between calls.
 */
MUST_CHECK bool process_trees_work(struct process_trees *trees, uint64_t deadline_ns);

/* Returns a result once all are read: one for each distinct pid, lowest first, and then NULL. */
const struct process_tree *process_trees_get(const struct process_trees *trees, size_t index);
