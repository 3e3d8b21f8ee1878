/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/resource.h>

#include "lib/util/util.h"

/*
 * Bounds the memory that a library takes on behalf of an untrusted file. Five bytes of call frame
 * information can name register 100,000,000, and libdw then makes room for them all. So between
 * memory_budget_enter() and memory_budget_leave(), malloc() fails beyond a limit, for the whole
 * process.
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
/* Takes what was kept off bytes_left. Returns the CPU time since the entry. */
uint64_t memory_budget_leave(struct memory_budget *budget);
