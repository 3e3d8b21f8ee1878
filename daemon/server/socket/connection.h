/* SPDX-License-Identifier: MIT */
/*
 * One client's socket: it unpacks requests, queues responses, and holds both to their time limits.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "lib/util/arena.h"
#include "lib/util/util.h"
#include "proto/schema.h"

struct socket_connection;

struct socket_connection_callbacks {
	/* The client has sent something, or has read all its output. */
	void (*on_activity)(void *context);
	/* The connection is over, and must now be freed. */
	void (*on_end)(void *context);
	void *context;
};

/* Takes over the descriptor. */
struct socket_connection *
socket_connection_new(struct event_base *base, int fd,
		      const struct socket_connection_callbacks *callbacks);
void socket_connection_free(struct socket_connection *connection);

/*
 * Takes the next frame, unless the client has much to read. Returns 0 if there is none for now, or
 * -EPIPE if the connection is over and must be freed. Otherwise it returns 1 and the request,
 * unpacked into the empty arena; that is NULL if the frame was no request, and has had an error in
 * answer.
 */
MUST_CHECK int socket_connection_next_request(struct socket_connection *connection,
					      struct arena *arena, const Cgperf__V1__Request **ret);

/* Keeps a connection open although the client is slow to read, or has nothing more to send. */
void socket_connection_set_subscribed(struct socket_connection *connection, bool subscribed);

/* Returns false while the client has much to read, or is being closed. */
bool socket_connection_has_room(const struct socket_connection *connection);

/* Returns how much the client has sent that has not been taken yet. */
size_t socket_connection_input_bytes(const struct socket_connection *connection);

/* Returns whether the client is outside our pid namespace, as on the host of our container. */
bool socket_connection_is_foreign(const struct socket_connection *connection);

/* Returns the buffer to which responses are appended. */
struct evbuffer *socket_connection_output(const struct socket_connection *connection);

/* Sends the output without the event loop, and waits for room until the monotonic deadline. */
void socket_connection_flush(struct socket_connection *connection, uint64_t deadline_ns);

/* Tells the client why it is about to be evicted, if that takes no waiting. */
void socket_connection_send_eviction(struct socket_connection *connection, const char *text);
