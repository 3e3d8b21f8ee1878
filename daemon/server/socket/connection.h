/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/event.h>

#include "daemon/server/socket/job.h"
#include "proto/schema.h"

/* One client's socket: frames in, bytes out, and the limits on both. */
struct connection;

struct connection_callbacks {
	/* It has sent or taken something, so connection_next_job() may have more to give. */
	void (*stirred)(void *context);
	/* It is over, and must now be freed. */
	void (*ended)(void *context);
	void *context;
};

/* Takes the descriptor, even on failure. Returns NULL if out of memory. */
struct connection *connection_new(struct event_base *base, int fd,
				  const struct connection_callbacks *callbacks);
void connection_free(struct connection *connection);

/*
 * Call it while no job of this connection is under way. Returns 1 and a job that the caller owns,
 * 0 if there is none for now, or a negative errno if the connection is over and must be freed.
 */
MUST_CHECK int connection_next_job(struct connection *connection, struct job **ret);

/* A subscriber is not closed for being slow to read, or for having nothing more to send. */
void connection_set_subscribed(struct connection *connection, bool subscribed);

/* False while the client has much to read, or is being closed. */
bool connection_has_room(const struct connection *connection);

/* What it has sent, and no job has taken yet. */
size_t connection_input_bytes(const struct connection *connection);

/* Where responses go. */
struct evbuffer *connection_output(const struct connection *connection);

/* Without the loop: sends what is queued, and waits for room until the monotonic deadline. */
void connection_flush(struct connection *connection, uint64_t deadline_ns);

/* Tells the client why it is about to be closed, if that takes no waiting. */
void connection_say_goodbye(struct connection *connection, Cgperf__V1__Error__Code code,
			    const char *text);
