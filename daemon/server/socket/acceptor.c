/* SPDX-License-Identifier: MIT */
/* Calls accept(), and backs off when descriptors run out. */
#include "daemon/server/socket/acceptor.h"

#include <sys/socket.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"

/* This is far fewer than the connections that are protected for being new. */
#define ACCEPTS_AT_ONCE 8
/* A closed connection has given back its descriptor long before this. */
#define PAUSE_NS (100 * NS_PER_MS)

struct acceptor {
	struct event *on_readable, *on_resume;
	struct acceptor_callbacks callbacks;
	uint64_t warned_ns; /* that it cannot accept */
};

/* The socket stays readable, so without a pause the loop would spin. */
static void pause_after_failure(struct acceptor *acceptor)
{
	if (log_is_due(&acceptor->warned_ns))
		log_warning("clients",
			    "cannot accept a client: %m; raise LimitNOFILE= or ulimit -n");
	acceptor->callbacks.on_exhausted(acceptor->callbacks.context);
	loop_start_timer(acceptor->on_resume, PAUSE_NS);
	event_del(acceptor->on_readable);
}

static void on_readable(evutil_socket_t listen_fd, short what, void *context)
{
	struct acceptor *acceptor = context;

	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		/* EMFILE comes even if nobody waits, and only the first is known to. */
		if (fd < 0 && i == 0 && errno != EAGAIN && errno != ECONNABORTED)
			pause_after_failure(acceptor);
		if (fd < 0)
			return;
		acceptor->callbacks.on_accept(fd, acceptor->callbacks.context);
	}
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
	const struct acceptor *acceptor = context;

	event_add(acceptor->on_readable, NULL);
}

struct acceptor *acceptor_new(struct event_base *base, int listen_fd,
			      const struct acceptor_callbacks *callbacks)
{
	struct acceptor *acceptor = xmalloc(sizeof(*acceptor));

	*acceptor = (struct acceptor){
		.on_readable =
			event_new(base, listen_fd, EV_READ | EV_PERSIST, on_readable, acceptor),
		.on_resume = evtimer_new(base, on_resume, acceptor),
		.callbacks = *callbacks,
	};
	event_add(acceptor->on_readable, NULL);
	return acceptor;
}

void acceptor_free(struct acceptor *acceptor)
{
	if (!acceptor)
		return;
	event_free(acceptor->on_readable);
	event_free(acceptor->on_resume);
	free(acceptor);
}
