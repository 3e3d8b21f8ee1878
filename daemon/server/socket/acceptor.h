/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/event.h>

/*
 * Accepts a few connections on each turn of the loop. libevent's listener takes all who wait, so a
 * crowd would hold up the loop and push out its own first members before they were heard.
 */
struct acceptor;

struct acceptor_callbacks {
	/* Takes a descriptor that does not block. */
	void (*accepted)(int fd, void *context);
	/* There is no descriptor or memory for one who waits, so a connection should be closed. */
	void (*make_way)(void *context);
	void *context;
};

/* Borrows the listening descriptor. Returns NULL if out of memory. */
struct acceptor *acceptor_new(struct event_base *base, int listen_fd,
			      const struct acceptor_callbacks *callbacks);
void acceptor_free(struct acceptor *acceptor);
