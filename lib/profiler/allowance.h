/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/resource.h>

#include "lib/util/util.h"

/*
 * Bounds the memory that a library takes on behalf of an untrusted file. Five bytes of call frame
 * information can name register 100,000,000, and libdw then makes room for them all. So between
 * allowance_enter() and allowance_leave(), malloc() fails beyond a limit, for the whole process.
 */
struct allowance {
	uint64_t bytes_left;
	int statm_fd; /* -1 without /proc, and then there is no limit */
	struct rlimit usual;
	uint64_t entry_bytes, entry_ns;
};

void allowance_init(uint64_t bytes, struct allowance *ret);
void allowance_done(struct allowance *allowance);

void allowance_enter(struct allowance *allowance);
/* Takes what was kept off bytes_left. Returns the CPU time since the entry. */
uint64_t allowance_leave(struct allowance *allowance);
