/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/profiler/profile_target.h"

/* The cheapest query for what a selector names. Returns 0 or -ENOMEM. */
MUST_CHECK int lookup_query(const char *selector, struct cgperf_query **ret);

/*
 * Opens the one container in cgperfd's reply to that query, and lends its name from the reply.
 * Returns 0, or why not and a negative errno: -ENOENT or -ESTALE if there is no such container, and
 * -ENOTUNIQ if there are several.
 */
MUST_CHECK int lookup_target(const struct cgperf_reply *reply, const char *selector, bool children,
			     struct problem *why, const char **ret_name,
			     struct profile_target *ret);
