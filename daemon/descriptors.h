/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/problem.h"

/* Descriptors that are held only so that nobody else takes them. Starts out zeroed. */
struct spares {
	int fds[32];
	size_t n;
};

/* Raises the soft limit on open files as far as it goes, and returns it. */
uint64_t descriptors_raise_limit(void);

/* Opens spares until there are n. Returns 0, or a negative errno and why. */
MUST_CHECK int spares_take(struct spares *spares, size_t n, struct problem *why);

/* Closes all but n. */
void spares_release(struct spares *spares, size_t n);
