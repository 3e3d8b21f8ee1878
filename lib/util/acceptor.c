/* SPDX-License-Identifier: MIT */
/* Pauses a listener after a few connections, or after a failure, and resumes it from a timer. */
#include "lib/util/acceptor.h"

#include "lib/util/log.h"
#include "lib/util/loop.h"

/* This is no more than the connections that are protected for being new. */
#define ACCEPTS_PER_TURN 8
/* An evicted connection has given back its descriptor long before this. */
#define PAUSE_NS (100 * NS_PER_MS)

void acceptor_note_accept(struct acceptor *acceptor)
{
	if (++acceptor->n_accepted == ACCEPTS_PER_TURN)
		evconnlistener_disable(acceptor->listener);
	loop_start_timer(acceptor->resume_timer, 0);
}

/* This callback gets no context of ours, so on_readable() is what ends the pause. */
static void on_accept_error(struct evconnlistener *listener, void *unused)
{
	evconnlistener_disable(listener);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct acceptor *acceptor = context;

	if (acceptor->n_accepted == 0)
		loop_start_timer(acceptor->resume_timer, PAUSE_NS);
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
	struct acceptor *acceptor = context;

	if (TAKE(acceptor->n_accepted, 0) == 0) {
		if (log_is_due(&acceptor->warned_ns))
			log_warning(acceptor->log_topic,
				    "cannot accept %s; raise LimitNOFILE= or ulimit -n",
				    acceptor->client_kind);
		acceptor->evict(acceptor->context);
	}
	evconnlistener_enable(acceptor->listener);
	event_add(acceptor->readable, NULL);
}

void acceptor_start(struct acceptor *acceptor)
{
	struct event_base *base = evconnlistener_get_base(acceptor->listener);

	acceptor->readable = event_new(base, evconnlistener_get_fd(acceptor->listener), EV_READ,
				       on_readable, acceptor);
	acceptor->resume_timer = evtimer_new(base, on_resume, acceptor);
	evconnlistener_set_error_cb(acceptor->listener, on_accept_error);
	event_add(acceptor->readable, NULL);
}

void acceptor_done(struct acceptor *acceptor)
{
	event_free(acceptor->readable);
	event_free(acceptor->resume_timer);
}
