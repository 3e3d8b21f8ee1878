/* SPDX-License-Identifier: MIT */
/*
 * Accepts a few connections on each turn of the loop. libevent's own listener takes all that wait,
 * so a burst would hold up the loop and evict its own first clients before they were heard.
 */
#pragma once

#include <event2/event.h>

struct acceptor;

struct acceptor_callbacks {
	/* Takes over a descriptor that does not block. */
	void (*on_accept)(int fd, void *context);
	/* There is no descriptor for a client that waits, so a connection should be closed. */
	void (*on_exhausted)(void *context);
	void *context;
};

/* Borrows the listening descriptor. */
struct acceptor *acceptor_new(struct event_base *base, int listen_fd,
			      const struct acceptor_callbacks *callbacks);
void acceptor_free(struct acceptor *acceptor);
