/* SPDX-License-Identifier: MIT */
/* Caps the memory that a library allocates while it decodes an untrusted file. */
#pragma once

#include <sys/resource.h>

#include "lib/util/util.h"

/*
 * Five bytes of call frame information can name register 100,000,000, and libdw then allocates room
 * for all the registers below it. So between memory_budget_enter() and memory_budget_leave(),
 * malloc() fails beyond a limit, for the whole process. Code in between must not use alloc.h, nor
 * anything else that aborts when an allocation fails.
 */
struct memory_budget {
	uint64_t bytes_left;
	int statm_fd; /* -1 without /proc, and then there is no limit */
	struct rlimit original_limit;
	uint64_t entry_bytes, entry_ns;
};

void memory_budget_init(uint64_t bytes, struct memory_budget *ret);
void memory_budget_done(struct memory_budget *budget);

void memory_budget_enter(struct memory_budget *budget);
/* Lifts the cap, charges the memory that stays allocated, and returns the CPU time used in ns. */
uint64_t memory_budget_leave(struct memory_budget *budget);
