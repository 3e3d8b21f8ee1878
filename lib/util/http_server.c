/* SPDX-License-Identifier: MIT */
/*
 * Tracks the connections of an evhttp server, to evict them and to enforce deadlines.
 *
 * libevent 2.1 does not expose a connection before its first request. So we supply each
 * connection's bufferevent, and keep a reference through which we can watch and close it.
 */
#include "lib/util/http_server.h"

#include <event2/bufferevent.h>

#include "lib/util/acceptor.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/connection_list.h"

/* No page takes more than a short query, so these leave ample room for what proxies add. */
#define MAX_HEADER_BYTES (16 << 10)
#define MAX_BODY_BYTES (4 << 10)
/* libevent's own limits miss some input, such as the line that gives a chunk's size. */
#define MAX_UNPARSED_BYTES (64 << 10)
/* libevent's default of 16 KiB would take many turns of the loop for a large response. */
#define MAX_WRITE_BYTES (256 << 10)

/* Each covers a whole phase, whereas libevent's timeouts start again with every byte. */
#define REQUEST_TIMEOUT_NS (5 * NS_PER_S)
#define RESPONSE_TIMEOUT_NS (60 * NS_PER_S)
#define KEEP_ALIVE_TIMEOUT_NS (300 * NS_PER_S)

struct http_client {
	struct connection_list_entry entry;
	struct http_server *server;
	struct bufferevent *stream;
	struct evhttp_connection *connection; /* NULL before the first request */
	struct evhttp_request *request;	      /* NULL unless it is being answered */
	bool is_between_requests;
	struct event *deadline;
	void (*on_lost)(void *context);
	void *context;
};

struct http_server {
	struct evhttp *evhttp;
	http_server_handler *handler;
	void *context;
	struct connection_list clients;
	size_t max_clients;
	struct acceptor acceptor;
};

static struct http_client *client_of(const struct connection_list_entry *entry)
{
	return CONTAINER_OF(entry, struct http_client, entry);
}

void http_server_add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void http_server_send_text(struct evhttp_request *request, int code, const char *line)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	const char *phrase = code == HTTP_TOO_MANY_REQUESTS ? "Too Many Requests" :
			     code == HTTP_UNPROCESSABLE	    ? "Unprocessable Content" :
							      NULL;

	if (line)
		evbuffer_add_printf(body, "%s\n", line);
	/* libevent 2.1 would send a body even in answer to HEAD. */
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evbuffer_drain(body, evbuffer_get_length(body));
	http_server_add_header(request, "Content-Type", "text/plain; charset=utf-8");
	evhttp_send_reply(request, code, phrase, NULL);
}

void http_client_hold(struct http_client *client, void (*on_lost)(void *context), void *context)
{
	client->on_lost = on_lost;
	client->context = context;
}

void http_client_set_timeout(struct http_client *client, uint64_t duration_ns)
{
	loop_start_timer(client->deadline, duration_ns);
}

void http_client_touch(struct http_client *client)
{
	connection_list_touch(&client->server->clients, &client->entry);
}

void http_client_pause_input(struct http_client *client)
{
	bufferevent_disable(client->stream, EV_READ);
}

static void begin_phase(struct http_client *client, uint64_t timeout_ns)
{
	client->entry.state = client->request ? CONNECTION_BUSY : CONNECTION_IDLE;
	client->is_between_requests = timeout_ns == KEEP_ALIVE_TIMEOUT_NS;
	http_client_touch(client);
	http_client_set_timeout(client, timeout_ns);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
	struct http_client *client = context;

	if (evbuffer_get_length(input) > MAX_UNPARSED_BYTES)
		event_active(client->deadline, EV_TIMEOUT, 0);
	else if (change->n_added > 0 && client->is_between_requests)
		begin_phase(client, REQUEST_TIMEOUT_NS);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
	struct http_client *client = context;

	if (client->on_lost)
		client->on_lost(client->context);
	/* When the client hangs up, libevent leaves an unanswered request for us to free. */
	if (client->request && !evhttp_request_get_connection(client->request))
		evhttp_request_free(client->request);

	connection_list_remove(&client->server->clients, &client->entry);
	evbuffer_remove_cb(bufferevent_get_input(client->stream), on_input, client);
	bufferevent_decref(client->stream);
	event_free(client->deadline);
	free(client);
}

void http_client_drop(struct http_client *client)
{
	static const struct linger reset = { .l_onoff = true };

	/*
	 * After a plain close, the kernel would keep unsent data for minutes, and a client of
	 * HTTP/1.0 would take part of the response for the whole.
	 */
	if (client->request)
		setsockopt(bufferevent_getfd(client->stream), SOL_SOCKET, SO_LINGER, &reset,
			   sizeof(reset));

	if (client->connection) {
		evhttp_connection_free(client->connection);
	} else {
		bufferevent_trigger_event(client->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
		on_closed(NULL, client);
	}
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	http_client_drop(context);
}

static void on_answered(struct evhttp_request *request, void *context)
{
	struct http_client *client = context;
	bool has_input = evbuffer_get_length(bufferevent_get_input(client->stream)) > 0;

	client->request = NULL;
	begin_phase(client, has_input ? REQUEST_TIMEOUT_NS : KEEP_ALIVE_TIMEOUT_NS);
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(request);
	struct bufferevent *stream = evhttp_connection_get_bufferevent(connection);
	struct http_server *server = context;
	struct http_client *client = client_of(server->clients.entries);

	while (client->stream != stream)
		client = client_of(client->entry.next);
	client->connection = connection;
	client->request = request;
	evhttp_connection_set_closecb(connection, on_closed, client);
	evhttp_request_set_on_complete_cb(request, on_answered, client);
	begin_phase(client, RESPONSE_TIMEOUT_NS);
	http_server_add_header(request, "Cache-Control", "no-store");

	/* Pipelined requests must wait for their turn. The handler may drop the client. */
	bufferevent_incref(stream);
	server->handler(client, request, server->context);
	bufferevent_disable(stream, EV_READ);
	bufferevent_decref(stream);
}

/* Nothing tells us if libevent gives up a connection before its first request, as after a 400. */
static bool is_being_sent_to(const struct connection_list_entry *entry)
{
	const struct http_client *client = client_of(entry);

	return client->on_lost && evbuffer_get_length(bufferevent_get_output(client->stream)) > 0;
}

bool http_client_drop_slowest(const struct http_client *peer)
{
	struct connection_list_entry *victim =
		connection_list_victim(&peer->server->clients, is_being_sent_to);

	if (victim)
		http_client_drop(client_of(victim));
	return victim;
}

static bool is_abandoned(const struct connection_list_entry *entry)
{
	bufferevent_event_cb on_event;

	bufferevent_getcb(client_of(entry)->stream, NULL, NULL, &on_event, NULL);
	return !on_event;
}

static bool is_between_requests(const struct connection_list_entry *entry)
{
	return client_of(entry)->is_between_requests;
}

static void evict(void *context)
{
	const struct http_server *server = context;
	struct connection_list_entry *victim =
		connection_list_victim(&server->clients, is_abandoned) ?:
			connection_list_victim(&server->clients, NULL);

	/* The newest clients are spared so that they can send a request, which these have done. */
	if (victim && victim->state == CONNECTION_BUSY)
		victim = connection_list_victim(&server->clients, is_between_requests) ?: victim;
	if (victim)
		http_client_drop(client_of(victim));
}

/* libevent calls this for each connection that it has accepted. */
static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
	struct http_client *client = xmalloc(sizeof(*client));
	struct http_server *server = context;

	acceptor_note_accept(&server->acceptor);
	if (server->clients.n >= server->max_clients)
		evict(server);

	*client = (struct http_client){
		.server = server,
		.stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE),
		.deadline = evtimer_new(base, on_deadline, client),
	};
	bufferevent_incref(client->stream);
	bufferevent_set_max_single_write(client->stream, MAX_WRITE_BYTES);
	evbuffer_add_cb(bufferevent_get_input(client->stream), on_input, client);
	connection_list_add(&server->clients, &client->entry);
	begin_phase(client, REQUEST_TIMEOUT_NS);
	return client->stream;
}

struct http_server *http_server_new(struct event_base *base, int listen_fd, size_t max_clients,
				    http_server_handler *handler, void *context)
{
	struct evconnlistener *listener = evconnlistener_new(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, listen_fd);
	struct http_server *server = xmalloc(sizeof(*server));

	*server = (struct http_server){
		.evhttp = evhttp_new(base),
		.handler = handler,
		.context = context,
		.max_clients = max_clients,
		.acceptor = { listener, "http", "an HTTP client", evict, server },
	};
	evhttp_bind_listener(server->evhttp, listener);
	acceptor_start(&server->acceptor);

	evhttp_set_bevcb(server->evhttp, on_accepted, server);
	evhttp_set_gencb(server->evhttp, on_request, server);
	evhttp_set_max_headers_size(server->evhttp, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(server->evhttp, MAX_BODY_BYTES);
	/* The handler refuses methods, since libevent would not say which ones are allowed. */
	evhttp_set_allowed_methods(server->evhttp, UINT16_MAX);
	return server;
}

void http_server_free(struct http_server *server)
{
	while (server->clients.entries)
		http_client_drop(client_of(server->clients.entries));
	acceptor_done(&server->acceptor);
	evhttp_free(server->evhttp);
	free(server);
}
