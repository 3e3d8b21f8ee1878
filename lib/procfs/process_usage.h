/* SPDX-License-Identifier: MIT */
/* The result of reading a process together with all its descendants. */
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

/* Sets the error of those of the given fields that have none yet. */
static inline void process_usage_fail(struct process_usage *usage, unsigned fields, int error)
{
	for (int i = 0; i < PROCESS_FIELD_COUNT; i++)
		if ((fields & BIT(i)) && !usage->errors[i])
			usage->errors[i] = (int16_t)error;
}
