/* SPDX-License-Identifier: MIT */
/*
 * Resolves the names of containers on a thread of its own, so that no file can block the caller.
 * All these functions, and the callback, run on the caller's thread.
 */
#pragma once

#include "daemon/discovery/name_lookup.h"

struct name_resolver;

/* The request for one container's names. The resolver frees it after its last answer. */
struct name_query;

/* Takes an answer, and must free the names. They can be NULL only in a query's last answer. */
typedef void name_resolver_callback(void *context, void *subject, struct names *names,
				    bool is_last);

/* Makes a resolver, which copies the roots. Returns 0 or a negative errno. */
MUST_CHECK int name_resolver_new(const struct name_lookup_roots *roots,
				 name_resolver_callback *answer, void *context,
				 struct name_resolver **ret);

/* Gives every query its last answer and frees all, unless the thread is stuck in a file system. */
void name_resolver_free(struct name_resolver *resolver);

/*
 * Starts the thread, which keeps the capabilities that the caller has now. Waits for its first
 * pass, but not past the monotonic deadline. Returns 0 or a negative errno.
 */
MUST_CHECK int name_resolver_start(struct name_resolver *resolver, uint64_t deadline_ns);

/* Adds a query. Returns NULL if no file would name such a container, or there are too many. */
struct name_query *name_resolver_submit(struct name_resolver *resolver,
					const struct recognition *container, void *subject);

/* Ends a query after one more pass, so that even a short-lived container gets its name. */
void name_resolver_cancel(struct name_resolver *resolver, struct name_query *query);

/* Returns a descriptor that is readable while there are answers to deliver. */
int name_resolver_fd(const struct name_resolver *resolver);

/* Calls back with answers, until the monotonic deadline. */
void name_resolver_deliver(struct name_resolver *resolver, uint64_t deadline_ns);

/* Returns the next time after now_ns to poll the files for a query submitted at submitted_ns. */
uint64_t name_resolver_next_poll(uint64_t submitted_ns, uint64_t now_ns);
