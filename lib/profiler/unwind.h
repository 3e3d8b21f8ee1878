/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/perf_record.h"
#include "lib/profiler/task_table.h"

#define UNWIND_MAX_FRAMES 1024

/* Why a stack ends where it does. */
enum unwind_result {
	UNWIND_COMPLETE,
	UNWIND_COPY_TOO_SMALL, /* it goes on beyond what was copied */
	UNWIND_MISSING_PAGE,   /* the copy stopped at a page that was not in memory */
	UNWIND_TOO_DEEP,       /* too many frames */
	UNWIND_NO_RULES,       /* nothing says where the caller is */
	UNWIND_N_RESULTS,
};

/* The part of this that is in use can be a key. */
struct unwind_trace {
	uintptr_t result;
	struct binary_site *sites[UNWIND_MAX_FRAMES]; /* the leaf first */
};

/*
 * Finds a sample's frames, the kernel's and then the program's: in the copy of its stack if it has
 * one, else in its chain, which the kernel cuts at max_chain. Returns their number, or -ENOMEM.
 */
MUST_CHECK int unwind_sample(struct task_table *tasks, struct task_process *process,
			     const struct perf_record_sample *sample, unsigned max_chain,
			     struct unwind_trace *ret);
