/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/problem.h"

struct event_base;

/* Work that may block on a disk, done on a thread of its own while the loop goes on. */
struct errand;

/* Who is told, on the loop, once an errand is back. */
struct errand_owner {
	struct event_base *base;
	void (*wake)(void *context);
	void *context;
};

/*
 * Takes the data, even on failure. run() may touch nothing else, since it can outlive the errand.
 * The thread has the capabilities that the caller has now. Returns 0 or a negative errno.
 */
MUST_CHECK int errand_start(const struct errand_owner *owner, void (*run)(void *data),
			    void (*free_data)(void *data), void *data, struct errand **ret);

/* Waits for nothing. The data is freed once run() has returned, if it ever does. */
void errand_free(struct errand *errand);
DEFINE_CLEANUP(struct errand *, errand_free)

/* Lends the data if the errand is back, or comes back before the monotonic deadline; else NULL. */
void *errand_result(struct errand *errand, uint64_t deadline_ns);

/* Whether it has been out for longer than any sound disk takes. */
bool errand_is_overdue(const struct errand *errand);
