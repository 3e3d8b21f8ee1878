/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "lib/util/util.h"

#define HTTP_MAX_CLIENTS 32

/* libevent's HTTP server, with the limits that it lacks: on connections, input and time. */
struct http_server;

/* One connection, which has at most one request at a time. */
struct http_client;

/* Must answer the request, at once or after http_client_hold(). */
typedef void http_server_handler(struct http_client *peer, struct evhttp_request *request,
				 void *context);

/* Takes the listening socket, even on failure. Returns 0 or -ENOMEM. */
MUST_CHECK int http_server_new(struct event_base *base, int listen_fd, http_server_handler *handler,
			       void *context, struct http_server **ret);
/* Drops every peer. */
void http_server_free(struct http_server *pool);

/* Has lost() called if the connection ends before http_client_release(). The request is then gone.
 */
void http_client_hold(struct http_client *peer, void (*lost)(void *context), void *context);
void http_client_release(struct http_client *peer);

/* Gives the answer this long from now, in place of the usual time. */
void http_client_set_timeout(struct http_client *peer, uint64_t duration_ns);

/* Notes that it has taken some output, and so is not the one to make way. */
void http_client_touch(struct http_client *peer);

/*
 * libevent reads while it sends, and takes the end of the input for a hang-up. Call this after each
 * part of a response, so that a client that has only finished sending gets the rest.
 */
void http_client_pause_input(struct http_client *peer);

/* Closes the connection at once, and resets it if a response is under way. */
void http_client_drop(struct http_client *peer);
