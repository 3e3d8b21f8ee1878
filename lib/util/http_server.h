/* SPDX-License-Identifier: MIT */
/* libevent's HTTP server, with the limits that it lacks: on connections, input and time. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "lib/util/util.h"

/* The limit on connections, unless http_server_set_max_clients() changes it. */
#define HTTP_MAX_CLIENTS 32

struct http_server;

/* One connection, which has at most one request at a time. */
struct http_client;

/* A handler must answer the request, either at once or after http_client_hold(). */
typedef void http_server_handler(struct http_client *client, struct evhttp_request *request,
				 void *context);

/* Starts serving on a listening socket, which it then owns. The base comes from loop_new(). */
void http_server_new(struct event_base *base, int listen_fd, http_server_handler *handler,
		     void *context, struct http_server **ret);

/* Drops every client and closes the socket. Call it once the event loop has ended. */
void http_server_free(struct http_server *server);

void http_server_set_max_clients(struct http_server *server, size_t n);

/*
 * Arranges for on_lost() to be called if the connection ends before http_client_release(). After
 * that call, neither the client nor its request may be used.
 */
void http_client_hold(struct http_client *client, void (*on_lost)(void *context), void *context);
void http_client_release(struct http_client *client);

/* Allows the response this long from now, in place of the usual time. */
void http_client_set_timeout(struct http_client *client, uint64_t duration_ns);

/* Records that the client has read some output, so that it is evicted later than others. */
void http_client_touch(struct http_client *client);

/*
 * Stops reading from the client. Call it after sending each part of a response: libevent reads
 * while it sends, and would mistake a client that has only finished sending for one that has left.
 */
void http_client_pause_input(struct http_client *client);

/* Closes the connection at once, with a reset if a response is under way. */
void http_client_drop(struct http_client *client);
