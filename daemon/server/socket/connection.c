/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/connection.h"

#include <event2/bufferevent.h>
#include <poll.h>

#include "daemon/server/socket/encoder.h"
#include "proto/frame.h"

#define REQUEST_TIME_S 5
#define STALLED_WRITE_S 30
#define HANG_UP_CHECK_S 1

/* Requests wait while a client has more than this to read. */
#define OUTPUT_PAUSE_BYTES (256 << 10)
#define MAX_WRITE_BYTES (256 << 10)

/* Once the next request is whole, those behind it wait in the kernel past this. */
#define READ_AHEAD_BYTES (64 << 10)

struct connection {
	struct bufferevent *socket;
	struct event *deadline; /* for a request that has begun to arrive */
	/* Once input has ended, nothing else tells that the client has left. */
	struct event *hang_up_check;
	struct connection_callbacks callbacks;
	bool input_ended; /* what is buffered is all that will be served */
	bool given_up;
	bool subscribed;
};

struct evbuffer *connection_output(const struct connection *connection)
{
	return bufferevent_get_output(connection->socket);
}

size_t connection_input_bytes(const struct connection *connection)
{
	return evbuffer_get_length(bufferevent_get_input(connection->socket));
}

bool connection_has_room(const struct connection *connection)
{
	return !connection->given_up &&
	       evbuffer_get_length(connection_output(connection)) <= OUTPUT_PAUSE_BYTES;
}

static void set_write_timeout(struct connection *connection)
{
	static const struct timeval stalled = { STALLED_WRITE_S };

	bufferevent_set_timeouts(connection->socket, NULL,
				 connection->subscribed ? NULL : &stalled);
}

void connection_set_subscribed(struct connection *connection, bool subscribed)
{
	subscribed &= !connection->given_up;
	if (TAKE(connection->subscribed, subscribed) != subscribed)
		set_write_timeout(connection);
}

static bool has_hung_up(struct bufferevent *socket)
{
	return poll(&(struct pollfd){ .fd = bufferevent_getfd(socket) }, 1, 0) > 0;
}

/* Returns 0 if the next request is whole, -EAGAIN if not yet, or -EMSGSIZE. */
static int peek_frame(const struct connection *connection, struct frame *ret)
{
	size_t buffered = connection_input_bytes(connection);
	uint8_t prefix[VARINT_MAX_BYTES];
	size_t size = min_u64(buffered, sizeof(prefix));
	int r;

	evbuffer_copyout(bufferevent_get_input(connection->socket), prefix, size);
	r = frame_parse(prefix, size, REQUEST_MAX_BYTES, ret);
	return r == 0 && buffered < ret->prefix_bytes + ret->body_bytes ? -EAGAIN : r;
}

/* libevent has a watermark for this, but calls back without end while the input is at it. */
static void pace_input(const struct connection *connection)
{
	bool reading = bufferevent_get_enabled(connection->socket) & EV_READ;
	bool awaited = peek_frame(connection, &(struct frame){}) == -EAGAIN;
	bool wanted = awaited || connection_input_bytes(connection) < READ_AHEAD_BYTES;

	/* It has come in time, however long it now waits for its turn. */
	if (!awaited)
		evtimer_del(connection->deadline);

	if (reading && !wanted)
		bufferevent_disable(connection->socket, EV_READ);
	else if (!reading && wanted && !connection->input_ended)
		bufferevent_enable(connection->socket, EV_READ);
}

static void on_input(struct bufferevent *socket, void *context)
{
	struct connection *connection = context;

	pace_input(connection);
	connection->callbacks.stirred(connection->callbacks.context);
}

static void on_progress(struct bufferevent *socket, void *context)
{
	struct connection *connection = context;

	connection->callbacks.stirred(connection->callbacks.context);
}

static void on_hang_up_check(evutil_socket_t fd, short what, void *context)
{
	struct connection *connection = context;

	if (has_hung_up(connection->socket))
		connection->callbacks.ended(connection->callbacks.context);
}

static void on_trouble(struct bufferevent *socket, short what, void *context)
{
	static const struct timeval period = { HANG_UP_CHECK_S };
	struct connection *connection = context;

	/* A client may shut down its sending side, and wait for the answers. */
	if (what == (BEV_EVENT_READING | BEV_EVENT_EOF) && !has_hung_up(socket)) {
		connection->input_ended = true;
		event_add(connection->hang_up_check, &period);
		on_progress(socket, context);
	} else {
		connection->callbacks.ended(connection->callbacks.context);
	}
}

/* The stream cannot be followed any further, so answer with an error and close after it. */
static int give_up(struct connection *connection, Cgperf__V1__Error__Code code, const char *text)
{
	struct evbuffer *input = bufferevent_get_input(connection->socket);

	connection->input_ended = true;
	connection->given_up = true;
	connection_set_subscribed(connection, false);
	evtimer_del(connection->deadline);
	bufferevent_disable(connection->socket, EV_READ);
	evbuffer_drain(input, evbuffer_get_length(input));
	return encode_error(NULL, code, text, connection_output(connection));
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	struct connection *connection = context;

	if (give_up(connection, ERROR_CODE(TIMED_OUT),
		    "a request must arrive whole within " STRINGIFY(REQUEST_TIME_S) " s") < 0)
		connection->callbacks.ended(connection->callbacks.context);
}

static int wait_for_more(struct connection *connection)
{
	static const struct timeval allowed = { REQUEST_TIME_S };
	size_t buffered = connection_input_bytes(connection);

	if (connection->input_ended && buffered > 0)
		return give_up(connection, ERROR_CODE(BAD_REQUEST),
			       "the last request was cut short");
	if (connection->input_ended && !connection->subscribed)
		return evbuffer_get_length(connection_output(connection)) > 0 ? 0 : -EPIPE;

	/* Not libevent's read timeout, which every byte of a trickle would renew. */
	if (buffered > 0 && !evtimer_pending(connection->deadline, NULL))
		evtimer_add(connection->deadline, &allowed);
	return 0;
}

int connection_next_job(struct connection *connection, struct job **ret)
{
	struct evbuffer *input = bufferevent_get_input(connection->socket);
	struct frame frame;
	struct job *job;
	uint8_t *bytes;
	size_t size;
	int r;

	if (evbuffer_get_length(connection_output(connection)) > OUTPUT_PAUSE_BYTES)
		return 0;

	r = peek_frame(connection, &frame);
	if (r == -EMSGSIZE)
		return give_up(connection, ERROR_CODE(LIMIT_EXCEEDED),
			       "a request may have at most 1 MiB");
	if (r < 0)
		return wait_for_more(connection);

	size = frame.prefix_bytes + frame.body_bytes;
	bytes = evbuffer_pullup(input, (ev_ssize_t)size);
	job = bytes ? job_new(bytes + frame.prefix_bytes, frame.body_bytes) : NULL;
	if (!job)
		return -ENOMEM;
	evbuffer_drain(input, size);
	pace_input(connection);

	*ret = job;
	return 1;
}

void connection_flush(struct connection *connection, uint64_t deadline_ns)
{
	struct pollfd room = { bufferevent_getfd(connection->socket), POLLOUT };
	struct evbuffer *output = connection_output(connection);

	/* libevent keeps the front of the buffer for itself. */
	evbuffer_unfreeze(output, true);
	while (evbuffer_get_length(output) > 0 &&
	       poll(&room, 1, (int)(saturating_sub(deadline_ns, monotonic_ns()) / NS_PER_MS)) > 0 &&
	       evbuffer_write(output, room.fd) > 0)
		continue;
}

void connection_say_goodbye(struct connection *connection, Cgperf__V1__Error__Code code,
			    const char *text)
{
	CLEANUP(evbuffer_freep) struct evbuffer *frame = evbuffer_new();

	if (frame && evbuffer_get_length(connection_output(connection)) == 0 &&
	    encode_error(NULL, code, text, frame) == 0)
		evbuffer_write(frame, bufferevent_getfd(connection->socket));
}

DEFINE_CLEANUP(struct connection *, connection_free)

struct connection *connection_new(struct event_base *base, int fd,
				  const struct connection_callbacks *callbacks)
{
	CLEANUP(connection_freep) struct connection *connection = calloc(1, sizeof(*connection));

	if (connection)
		connection->socket = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!connection || !connection->socket) {
		close(fd);
		return NULL;
	}
	connection->callbacks = *callbacks;
	connection->deadline = evtimer_new(base, on_deadline, connection);
	connection->hang_up_check = event_new(base, -1, EV_PERSIST, on_hang_up_check, connection);

	bufferevent_setcb(connection->socket, on_input, on_progress, on_trouble, connection);
	bufferevent_set_max_single_write(connection->socket, MAX_WRITE_BYTES);
	set_write_timeout(connection);
	if (!connection->deadline || !connection->hang_up_check ||
	    bufferevent_enable(connection->socket, EV_READ) < 0)
		return NULL;
	return TAKE_PTR(connection);
}

void connection_free(struct connection *connection)
{
	if (!connection)
		return;
	if (connection->deadline)
		event_free(connection->deadline);
	if (connection->hang_up_check)
		event_free(connection->hang_up_check);
	if (connection->socket)
		bufferevent_free(connection->socket);
	free(connection);
}
