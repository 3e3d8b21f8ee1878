/* SPDX-License-Identifier: MIT */
/* Turns a selector into a profile's target by asking cgperfd. Both profiling programs use it. */
#pragma once

#include "cgperf.h"
#include "lib/profiler/profile_target.h"

/* Returns the cheapest query for what a selector names. The caller frees it. */
struct cgperf_query *lookup_query(const char *selector);

/*
 * Opens the one container in cgperfd's reply to that query. The name is borrowed from the reply.
 * Returns 0, or a negative errno and why: -ENOENT or -ESTALE if there is no such container, and
 * -ENOTUNIQ if there are several.
 */
MUST_CHECK int lookup_target(const struct cgperf_reply *reply, const char *selector, bool children,
			     struct problem *why, const char **ret_name,
			     struct profile_target *ret);
