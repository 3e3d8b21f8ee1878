/* SPDX-License-Identifier: MIT */
/* Finds the container that a selector means in cgperfd's answer, and opens it for a profile. */
#pragma once

#include "cgperf.h"
#include "lib/profiler/profile_target.h"
#include "proto/schema.h"

/* Returns the cheapest query for what a selector names. The caller frees it. */
struct cgperf_query *lookup_query(const char *selector);

/* Returns 0; or -ENOENT or -ENOTUNIQ, and why, if a selector of the snapshot chose nothing. */
MUST_CHECK int lookup_check(const Cgperf__V1__Snapshot *snapshot, struct problem *why);

/* Whether it is a sandbox that came along with the containers of its pod, which do the work. */
bool lookup_is_spare_sandbox(const Cgperf__V1__Snapshot *snapshot,
			     const Cgperf__V1__Container *container);

/* Finds the one container that is no such sandbox. Fails as lookup_target() does. */
MUST_CHECK int lookup_one(const Cgperf__V1__Snapshot *snapshot, const char *selector,
			  struct problem *why, const Cgperf__V1__Container **ret);

/*
 * Opens the one container in cgperfd's reply to that query. The name is borrowed from the reply.
 * Returns 0, or a negative errno and why: -ENOENT or -ESTALE if there is no such container, and
 * -ENOTUNIQ if there are several.
 */
MUST_CHECK int lookup_target(const struct cgperf_reply *reply, const char *selector, bool children,
			     struct problem *why, const char **ret_name,
			     struct profile_target *ret);
