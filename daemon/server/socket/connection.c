/* SPDX-License-Identifier: MIT */
/* Splits a client's stream into frames, with flow control in both directions. */
#include "daemon/server/socket/connection.h"

#include <event2/bufferevent.h>
#include <poll.h>

#include "daemon/server/socket/encoder.h"
#include "daemon/server/socket/limits.h"
#include "lib/util/alloc.h"
#include "proto/frame.h"

/* A client that has left keeps its subscriptions for at most this long. */
#define HANG_UP_CHECK_S 1

/* This is about what a socket takes at once. libevent would write only 16 KiB a turn. */
#define MAX_WRITE_BYTES (256 << 10)

/* Once the next request is complete, those behind it wait in the kernel past this. */
#define READ_AHEAD_BYTES (64 << 10)

/* A frame of tiny fields would unpack to some fifty times its size, and take as long. */
#define MAX_UNPACKED_BYTES (3 * REQUEST_MAX_BYTES)

struct socket_connection {
	struct bufferevent *socket;
	struct event *deadline; /* for a request that has begun to arrive */
	/* Once input has ended, nothing else tells that the client has left. */
	struct event *hang_up_check;
	struct socket_connection_callbacks callbacks;
	bool input_ended; /* what is buffered is all that will be served */
	bool is_closing;
	bool subscribed;
};

struct evbuffer *socket_connection_output(const struct socket_connection *connection)
{
	return bufferevent_get_output(connection->socket);
}

size_t socket_connection_input_bytes(const struct socket_connection *connection)
{
	return evbuffer_get_length(bufferevent_get_input(connection->socket));
}

bool socket_connection_is_foreign(const struct socket_connection *connection)
{
	struct ucred peer;

	return getsockopt(bufferevent_getfd(connection->socket), SOL_SOCKET, SO_PEERCRED, &peer,
			  &(socklen_t){ sizeof(peer) }) == 0 &&
	       peer.pid == 0;
}

bool socket_connection_has_room(const struct socket_connection *connection)
{
	return !connection->is_closing &&
	       evbuffer_get_length(socket_connection_output(connection)) <=
		       SOCKET_OUTPUT_PAUSE_BYTES;
}

static void set_write_timeout(struct socket_connection *connection)
{
	static const struct timeval stalled = { SOCKET_WRITE_TIMEOUT_S };

	bufferevent_set_timeouts(connection->socket, NULL,
				 connection->subscribed ? NULL : &stalled);
}

void socket_connection_set_subscribed(struct socket_connection *connection, bool subscribed)
{
	subscribed &= !connection->is_closing;
	if (TAKE(connection->subscribed, subscribed) != subscribed)
		set_write_timeout(connection);
}

static bool has_hung_up(struct bufferevent *socket)
{
	return poll(&(struct pollfd){ .fd = bufferevent_getfd(socket) }, 1, 0) > 0;
}

/* Returns 0 if the next request is complete, -EAGAIN if not yet, or -EMSGSIZE. */
static int peek_frame(const struct socket_connection *connection, struct frame *ret)
{
	size_t buffered = socket_connection_input_bytes(connection);
	uint8_t prefix[VARINT_MAX_BYTES];
	size_t size = min_u64(buffered, sizeof(prefix));
	int r;

	evbuffer_copyout(bufferevent_get_input(connection->socket), prefix, size);
	r = frame_parse(prefix, size, REQUEST_MAX_BYTES, ret);
	return r == 0 && buffered < ret->prefix_bytes + ret->body_bytes ? -EAGAIN : r;
}

/* Stops and resumes reading. libevent has a watermark for this, but then calls back without end. */
static void pace_input(const struct socket_connection *connection)
{
	bool reading = bufferevent_get_enabled(connection->socket) & EV_READ;
	bool awaited = peek_frame(connection, &(struct frame){}) == -EAGAIN;
	bool wanted = awaited || socket_connection_input_bytes(connection) < READ_AHEAD_BYTES;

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
	struct socket_connection *connection = context;

	pace_input(connection);
	connection->callbacks.on_activity(connection->callbacks.context);
}

static void on_drained(struct bufferevent *socket, void *context)
{
	struct socket_connection *connection = context;

	connection->callbacks.on_activity(connection->callbacks.context);
}

static void on_hang_up_check(evutil_socket_t fd, short what, void *context)
{
	struct socket_connection *connection = context;

	if (has_hung_up(connection->socket))
		connection->callbacks.on_end(connection->callbacks.context);
}

static void on_event(struct bufferevent *socket, short what, void *context)
{
	static const struct timeval period = { HANG_UP_CHECK_S };
	struct socket_connection *connection = context;

	/* A client may shut down its sending side, and wait for the answers. */
	if (what == (BEV_EVENT_READING | BEV_EVENT_EOF) && !has_hung_up(socket)) {
		connection->input_ended = true;
		event_add(connection->hang_up_check, &period);
		on_drained(socket, context);
	} else {
		connection->callbacks.on_end(connection->callbacks.context);
	}
}

/* The stream cannot be followed any further, so answer with an error and close after it. */
static void close_with_error(struct socket_connection *connection, Cgperf__V1__Error__Code code,
			     const char *text)
{
	struct evbuffer *input = bufferevent_get_input(connection->socket);

	connection->input_ended = true;
	connection->is_closing = true;
	socket_connection_set_subscribed(connection, false);
	evtimer_del(connection->deadline);
	bufferevent_disable(connection->socket, EV_READ);
	evbuffer_drain(input, evbuffer_get_length(input));
	socket_encoder_put_error(NULL, code, text, socket_connection_output(connection));
}

static void on_deadline(evutil_socket_t fd, short what, void *connection)
{
	close_with_error(
		connection, ERROR_CODE(TIMED_OUT),
		"a request must arrive whole within " STRINGIFY(SOCKET_REQUEST_TIMEOUT_S) " s");
}

static int wait_for_more(struct socket_connection *connection)
{
	static const struct timeval allowed = { SOCKET_REQUEST_TIMEOUT_S };
	bool has_begun = socket_connection_input_bytes(connection) > 0;

	if (connection->input_ended && has_begun)
		close_with_error(connection, ERROR_CODE(BAD_REQUEST),
				 "the last request was cut short");
	if (connection->input_ended && !connection->subscribed)
		return evbuffer_get_length(socket_connection_output(connection)) > 0 ? 0 : -EPIPE;

	/* libevent's read timeout would not do, since every byte of a trickle renews it. */
	if (has_begun && !evtimer_pending(connection->deadline, NULL))
		evtimer_add(connection->deadline, &allowed);
	return 0;
}

static const Cgperf__V1__Request *unpack(const uint8_t *body, size_t size, struct arena *arena,
					 struct evbuffer *out)
{
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(arena);
	const Cgperf__V1__Request *request;

	arena->limit_bytes = MAX_UNPACKED_BYTES;
	request = cgperf__v1__request__unpack(&allocator, size, body);
	if (!request && arena->has_failed)
		socket_encoder_put_error(NULL, ERROR_CODE(LIMIT_EXCEEDED),
					 "the request has too many fields", out);
	else if (!request)
		socket_encoder_put_error(
			NULL, ERROR_CODE(BAD_REQUEST),
			"not a cgperf.v1.Request; each must follow its length, as a varint", out);
	return request;
}

int socket_connection_next_request(struct socket_connection *connection, struct arena *arena,
				   const Cgperf__V1__Request **ret)
{
	struct evbuffer *input = bufferevent_get_input(connection->socket);
	struct evbuffer *output = socket_connection_output(connection);
	struct frame frame;
	size_t size;
	int r;

	if (evbuffer_get_length(output) > SOCKET_OUTPUT_PAUSE_BYTES)
		return 0;

	r = peek_frame(connection, &frame);
	if (r == -EMSGSIZE)
		close_with_error(connection, ERROR_CODE(LIMIT_EXCEEDED),
				 "a request may have at most 1 MiB");
	if (r < 0)
		return wait_for_more(connection);

	size = frame.prefix_bytes + frame.body_bytes;
	*ret = unpack(evbuffer_pullup(input, (ev_ssize_t)size) + frame.prefix_bytes,
		      frame.body_bytes, arena, output);
	evbuffer_drain(input, size);
	pace_input(connection);
	return 1;
}

void socket_connection_flush(struct socket_connection *connection, uint64_t deadline_ns)
{
	struct pollfd room = { bufferevent_getfd(connection->socket), POLLOUT };
	struct evbuffer *output = socket_connection_output(connection);

	/* libevent keeps the front of the buffer for itself. */
	evbuffer_unfreeze(output, true);
	while (evbuffer_get_length(output) > 0 &&
	       poll(&room, 1, (int)(saturating_sub(deadline_ns, monotonic_ns()) / NS_PER_MS)) > 0 &&
	       evbuffer_write(output, room.fd) > 0)
		continue;
}

void socket_connection_send_eviction(struct socket_connection *connection, const char *text)
{
	if (evbuffer_get_length(socket_connection_output(connection)) > 0)
		return;
	socket_encoder_put_error(NULL, ERROR_CODE(LIMIT_EXCEEDED), text,
				 socket_connection_output(connection));
	socket_connection_flush(connection, 0);
}

struct socket_connection *socket_connection_new(struct event_base *base, int fd,
						const struct socket_connection_callbacks *callbacks)
{
	struct socket_connection *connection = xmalloc(sizeof(*connection));

	*connection = (struct socket_connection){
		.socket = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE),
		.deadline = evtimer_new(base, on_deadline, connection),
		.hang_up_check = event_new(base, -1, EV_PERSIST, on_hang_up_check, connection),
		.callbacks = *callbacks,
	};
	bufferevent_setcb(connection->socket, on_input, on_drained, on_event, connection);
	bufferevent_set_max_single_write(connection->socket, MAX_WRITE_BYTES);
	set_write_timeout(connection);
	bufferevent_enable(connection->socket, EV_READ);
	return connection;
}

void socket_connection_free(struct socket_connection *connection)
{
	if (!connection)
		return;
	event_free(connection->deadline);
	event_free(connection->hang_up_check);
	bufferevent_free(connection->socket);
	free(connection);
}
