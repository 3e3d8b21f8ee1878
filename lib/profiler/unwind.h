/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/record.h"
#include "lib/profiler/tasks.h"

#define MAX_FRAMES 1024

/* Why a stack ends where it does. */
enum ending {
	ENDING_WHOLE,
	ENDING_COPY,	 /* it goes on beyond what was copied */
	ENDING_HOLE,	 /* the copy stopped at a page that was not in memory */
	ENDING_DEPTH,	 /* too many frames */
	ENDING_NO_RULES, /* nothing says where the caller is */
	N_ENDINGS,
};

/* The part of this that is in use can be a key. */
struct trace {
	uintptr_t ending;
	struct site *sites[MAX_FRAMES]; /* the leaf first */
};

/*
 * Finds a sample's frames, the kernel's and then the program's: in the copy of its stack if it has
 * one, else in its chain, which the kernel cuts at max_chain. Returns their number, or -ENOMEM.
 */
MUST_CHECK int unwind(struct tasks *tasks, struct process *process, const struct sample *sample,
		      unsigned max_chain, struct trace *ret);
