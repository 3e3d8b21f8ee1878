/* SPDX-License-Identifier: MIT */
/*
 * Paces a libevent listener. By itself, one accepts all who wait, so a burst would hold up the loop
 * and evict its own first clients unheard. It would also spin when descriptors run out.
 */
#pragma once

#include <event2/listener.h>

#include "lib/util/util.h"

/* Set the first five fields, and zero the rest. */
struct acceptor {
	struct evconnlistener *listener;     /* borrowed */
	const char *log_topic, *client_kind; /* such as "a client" */
	void (*evict)(void *context);	     /* closes a connection, for a client that waits */
	void *context;

	struct event *readable, *resume_timer;
	size_t n_accepted; /* since the listener was last resumed */
	uint64_t warned_ns;
};

void acceptor_start(struct acceptor *acceptor);
void acceptor_done(struct acceptor *acceptor);

/* Call it for each connection that the listener has accepted. */
void acceptor_note_accept(struct acceptor *acceptor);
