/* SPDX-License-Identifier: MIT */
/* The limit on open files, and a reserve of descriptors for work that must not fail. */
#pragma once

#include "lib/util/problem.h"

/* These descriptors are open only so that nothing else can use them up. Starts out zeroed. */
struct descriptor_reserve {
	int fds[32];
	size_t n;
};

/* Raises the soft limit on open files to the hard limit, and returns the limit in force. */
uint64_t descriptor_limit_raise(void);

/* Opens descriptors until the reserve has n. Returns 0, or a negative errno and why. */
MUST_CHECK int descriptor_reserve_grow(struct descriptor_reserve *reserve, size_t n,
				       struct problem *why);

/* Closes descriptors until the reserve has n. */
void descriptor_reserve_shrink(struct descriptor_reserve *reserve, size_t n);
