/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/acceptor.h"

#include <sys/socket.h>

#include "lib/util/clock.h"
#include "lib/util/log.h"

#define ACCEPTS_AT_ONCE 8
#define PAUSE_NS (100 * NS_PER_MS)

struct acceptor {
	struct event *on_knock, *on_resume;
	struct acceptor_callbacks callbacks;
	uint64_t warned_ns; /* that it cannot accept */
};

/* The socket stays readable, so without a pause the loop would spin. */
static void pause_after_failure(struct acceptor *acceptor)
{
	struct timeval pause = timeval_of(PAUSE_NS);

	if (log_is_due(&acceptor->warned_ns))
		log_warning("clients",
			    "cannot accept a client: %m; raise LimitNOFILE= or ulimit -n");
	acceptor->callbacks.make_way(acceptor->callbacks.context);
	if (evtimer_add(acceptor->on_resume, &pause) == 0)
		event_del(acceptor->on_knock);
}

static void on_knock(evutil_socket_t listen_fd, short what, void *context)
{
	struct acceptor *acceptor = context;

	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		/* EMFILE comes even if nobody waits, which is known only of the first. */
		if (fd < 0 && i == 0 && errno != EAGAIN && errno != ECONNABORTED)
			pause_after_failure(acceptor);
		if (fd < 0)
			return;
		acceptor->callbacks.accepted(fd, acceptor->callbacks.context);
	}
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
	struct timeval pause = timeval_of(PAUSE_NS);
	const struct acceptor *acceptor = context;

	if (event_add(acceptor->on_knock, NULL) < 0)
		evtimer_add(acceptor->on_resume, &pause);
}

DEFINE_CLEANUP(struct acceptor *, acceptor_free)

struct acceptor *acceptor_new(struct event_base *base, int listen_fd,
			      const struct acceptor_callbacks *callbacks)
{
	CLEANUP(acceptor_freep) struct acceptor *acceptor = malloc(sizeof(*acceptor));

	if (!acceptor)
		return NULL;
	*acceptor = (struct acceptor){
		.on_knock = event_new(base, listen_fd, EV_READ | EV_PERSIST, on_knock, acceptor),
		.on_resume = evtimer_new(base, on_resume, acceptor),
		.callbacks = *callbacks,
	};
	if (!acceptor->on_knock || !acceptor->on_resume || event_add(acceptor->on_knock, NULL) < 0)
		return NULL;
	return TAKE_PTR(acceptor);
}

void acceptor_free(struct acceptor *acceptor)
{
	if (!acceptor)
		return;
	if (acceptor->on_knock)
		event_free(acceptor->on_knock);
	if (acceptor->on_resume)
		event_free(acceptor->on_resume);
	free(acceptor);
}
