/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "lib/util/util.h"

#define HTTP_MAX_CLIENTS 32

/* libevent's HTTP server, with the limits that it lacks: on connections, input and time. */
struct pool;

/* One connection, which has at most one request at a time. */
struct peer;

/* Must answer the request, at once or after peer_hold(). */
typedef void pool_handler(struct peer *peer, struct evhttp_request *request, void *context);

/* Takes the listening socket, even on failure. Returns 0 or -ENOMEM. */
MUST_CHECK int pool_new(struct event_base *base, int listen_fd, pool_handler *handler,
			void *context, struct pool **ret);
/* Drops every peer. */
void pool_free(struct pool *pool);

/* Has lost() called if the connection ends before peer_release(). The request is then gone. */
void peer_hold(struct peer *peer, void (*lost)(void *context), void *context);
void peer_release(struct peer *peer);

/* Gives the answer this long from now, in place of the usual time. */
void peer_allow(struct peer *peer, uint64_t duration_ns);

/* Notes that it has taken some output, and so is not the one to make way. */
void peer_stir(struct peer *peer);

/*
 * libevent reads while it sends, and takes the end of the input for a hang-up. Call this after each
 * part of a response, so that a client that has only finished sending gets the rest.
 */
void peer_pause_input(struct peer *peer);

/* Closes the connection at once, and resets it if a response is under way. */
void peer_drop(struct peer *peer);
