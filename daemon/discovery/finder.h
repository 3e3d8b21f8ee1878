/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/discovery/name_lookup.h"

/*
 * Looks for containers' names on a thread of its own, so that no file can hold up the caller. All
 * functions, and the callback, are for the caller's thread.
 */
struct finder;

/* The finder's, and valid until its last answer. */
struct inquiry;

/* Takes over the names, which only an inquiry's last answer may lack. */
typedef void finder_callback(void *context, void *subject, struct names *names, bool is_last);

/* Copies the roots. Returns 0 or a negative errno. */
MUST_CHECK int finder_new(const struct source_roots *roots, finder_callback *answer, void *context,
			  struct finder **ret);

/* Gives every inquiry its last answer, unless the thread is stuck in a file system. */
void finder_free(struct finder *finder);

/*
 * Starts the thread, which has the capabilities that the caller has now. Waits, but no longer than
 * the monotonic deadline, for one look for all inquiries so far. Returns 0 or a negative errno.
 */
MUST_CHECK int finder_start(struct finder *finder, uint64_t deadline_ns);

/* Returns NULL if no file would name such a container, or for lack of room or memory (ENOMEM). */
struct inquiry *finder_ask(struct finder *finder, const struct recognition *container,
			   void *subject);

/* Ends an inquiry, after one more look. */
void finder_withdraw(struct finder *finder, struct inquiry *inquiry);

/* Readable while there are answers to deliver. */
int finder_fd(const struct finder *finder);

/* Calls back with answers, until the monotonic deadline. */
void finder_deliver(struct finder *finder, uint64_t deadline_ns);

/* When to look again, at now_ns, for a container that appeared at asked_ns. */
uint64_t finder_next_look(uint64_t asked_ns, uint64_t now_ns);
