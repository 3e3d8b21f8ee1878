/* SPDX-License-Identifier: MIT */
/* Turns a sample into the list of code sites on its stack. */
#pragma once

#include "lib/profiler/task_table.h"

/* This bounds the work for one sample of runaway recursion. */
#define UNWIND_MAX_FRAMES 1024

/* Why a stack ends where it does. */
enum unwind_result {
	UNWIND_COMPLETE,
	UNWIND_COPY_TOO_SMALL,	 /* the stack continues beyond the copy */
	UNWIND_MISSING_PAGE,	 /* the copy stopped at a page that was not in memory */
	UNWIND_TOO_DEEP,	 /* more than UNWIND_MAX_FRAMES */
	UNWIND_CHAIN_LIMIT,	 /* the kernel stopped following frame pointers */
	UNWIND_NO_FRAME_POINTER, /* the kernel's chain led into code that keeps none */
	UNWIND_NO_RULES,	 /* nothing says where the caller is */
	UNWIND_DENIED,		 /* the process's mappings may not be read */
};

/* The struct has no padding, so the part of it that is in use can be a hash key. */
struct unwind_trace {
	uint32_t result; /* an enum unwind_result */
	uint32_t n;
	struct binary_site *sites[UNWIND_MAX_FRAMES]; /* the leaf first */
};

/*
 * Finds a sample's frames, first the kernel's and then the program's. It uses the copy of the stack
 * of a 64-bit process, and otherwise the call chain, which the kernel cuts at max_chain.
 */
void unwind_sample(struct task_table *tasks, struct task_process *process,
		   const struct perf_record_sample *sample, unsigned max_chain,
		   struct unwind_trace *ret);
