/* SPDX-License-Identifier: MIT */
/* libevent's HTTP server, with the limits that it lacks: on connections, input and time. */
#pragma once

#include <event2/buffer.h>
#include <event2/http.h>

#include "lib/util/loop.h"

/* The usual limit on connections. */
#define HTTP_SERVER_USUAL_CLIENTS 32

/* libevent has no names for these. */
#define HTTP_CONFLICT 409
#define HTTP_UNPROCESSABLE 422
#define HTTP_TOO_MANY_REQUESTS 429
#define HTTP_GATEWAY_TIMEOUT 504

struct http_server;

/* One connection, which has at most one request at a time. */
struct http_client;

/* A handler must answer the request, either at once or after http_client_hold(). */
typedef void http_server_handler(struct http_client *client, struct evhttp_request *request,
				 void *context);

/* Starts serving on a listening socket, which it then owns. The base comes from loop_new(). */
struct http_server *http_server_new(struct event_base *base, int listen_fd, size_t max_clients,
				    http_server_handler *handler, void *context);

/* Drops every client and closes the socket. Call it once the event loop has ended. */
void http_server_free(struct http_server *server);

/* Adds a header to the response. */
void http_server_add_header(struct evhttp_request *request, const char *name, const char *value);

/* Responds with plain text: that in the request's output buffer, and the line unless it is NULL. */
void http_server_send_text(struct evhttp_request *request, int code, const char *line);

/*
 * Arranges for on_lost() to be called when the connection ends, after which neither the client nor
 * its request may be used. Passing NULL undoes that.
 */
void http_client_hold(struct http_client *client, void (*on_lost)(void *context), void *context);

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

/* Drops the held client of a peer's server that has gone longest without reading, if any. */
bool http_client_drop_slowest(const struct http_client *peer);
