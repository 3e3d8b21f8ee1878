/* SPDX-License-Identifier: MIT */
#include "lib/util/http_server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "lib/util/clock.h"
#include "lib/util/log.h"

#define MAX_HEADER_BYTES (16 << 10)
#define MAX_BODY_BYTES (4 << 10)
#define MAX_WRITE_BYTES (256 << 10)
/* libevent's own limits miss some input, such as the line that gives a chunk's size. */
#define MAX_UNPARSED_BYTES (64 << 10)
#define ACCEPT_PAUSE_NS (100 * NS_PER_MS)

/* The last to connect may not have had the time to ask for anything. */
#define NEWCOMERS (HTTP_MAX_CLIENTS / 2)

enum phase {
	PHASE_IDLE,
	PHASE_ASKING,
	PHASE_ANSWERING,
};

/* For the whole phase. libevent's timeouts start again with each byte. */
static const uint64_t deadlines_ns[] = {
	[PHASE_IDLE] = 300 * NS_PER_S,
	[PHASE_ASKING] = 5 * NS_PER_S,
	[PHASE_ANSWERING] = 60 * NS_PER_S,
};

struct http_client {
	struct evhttp_connection *connection; /* NULL while this place is free */
	struct evhttp_request *request;	      /* while it is being answered */
	struct event *on_deadline;
	enum phase phase;
	uint64_t serial; /* counts the connections, from 1 */
	uint64_t stirred_ns;
	void (*lost)(void *context);
	void *context;
};

/*
 * libevent 2.1 accepts all who wait in one go, tells nobody of a connection before its first
 * request, and gives a failed accept no context of ours. So its listener is enabled for one accept
 * at a time: on_knock makes room and enables it, and on_admission looks at what came of that.
 */
struct http_server {
	struct evhttp *server;
	struct evconnlistener *listener;
	struct event *on_knock, *on_admission;
	struct bufferevent *newcomer;
	uint64_t last_serial;
	uint64_t warned_ns; /* that it cannot accept */

	http_server_handler *handler;
	void *context;
	struct http_client peers[HTTP_MAX_CLIENTS];
};

static struct bufferevent *stream_of(const struct http_client *peer)
{
	return evhttp_connection_get_bufferevent(peer->connection);
}

void http_client_hold(struct http_client *peer, void (*lost)(void *context), void *context)
{
	peer->lost = lost;
	peer->context = context;
}

void http_client_release(struct http_client *peer)
{
	peer->lost = NULL;
}

void http_client_touch(struct http_client *peer)
{
	peer->stirred_ns = monotonic_ns();
}

void http_client_pause_input(struct http_client *peer)
{
	bufferevent_disable(stream_of(peer), EV_READ);
}

void http_client_drop(struct http_client *peer)
{
	static const struct linger reset = { .l_onoff = true };

	/*
	 * After a plain close, the kernel would keep what is unsent for minutes, and to a client of
	 * HTTP/1.0 the part would look like the whole.
	 */
	if (peer->request)
		setsockopt(bufferevent_getfd(stream_of(peer)), SOL_SOCKET, SO_LINGER, &reset,
			   sizeof(reset));
	evhttp_connection_free(peer->connection);
}

void http_client_set_timeout(struct http_client *peer, uint64_t duration_ns)
{
	struct timeval deadline = timeval_of(duration_ns);

	evtimer_add(peer->on_deadline, &deadline);
}

static void enter(struct http_client *peer, enum phase phase)
{
	peer->phase = phase;
	http_client_touch(peer);
	http_client_set_timeout(peer, deadlines_ns[phase]);
}

static struct evbuffer *input_of(const struct http_client *peer)
{
	return bufferevent_get_input(stream_of(peer));
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	http_client_drop(context);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
	struct http_client *peer = context;

	if (evbuffer_get_length(input) > MAX_UNPARSED_BYTES)
		event_active(peer->on_deadline, EV_TIMEOUT, 0);
	else if (change->n_added > 0 && peer->phase == PHASE_IDLE)
		enter(peer, PHASE_ASKING);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
	struct http_client *peer = context;

	if (peer->lost)
		peer->lost(peer->context);
	/* When the client hangs up, libevent leaves an unanswered request to us. */
	if (peer->request && !evhttp_request_get_connection(peer->request))
		evhttp_request_free(peer->request);

	evbuffer_remove_cb(input_of(peer), on_input, peer);
	evtimer_del(peer->on_deadline);
	*peer = (struct http_client){ .on_deadline = peer->on_deadline };
}

static void on_answered(struct evhttp_request *request, void *context)
{
	struct http_client *peer = context;

	peer->request = NULL;
	enter(peer, evbuffer_get_length(input_of(peer)) > 0 ? PHASE_ASKING : PHASE_IDLE);
}

/* With NULL, finds a free place. */
static struct http_client *find_peer(struct http_server *pool,
				     const struct evhttp_connection *connection)
{
	for (size_t i = 0; i < ARRAY_SIZE(pool->peers); i++)
		if (pool->peers[i].connection == connection)
			return &pool->peers[i];
	return NULL;
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct http_server *pool = context;
	struct http_client *peer = find_peer(pool, evhttp_request_get_connection(request));

	/* Memory ran out as it was accepted. */
	if (!peer) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
		return;
	}
	peer->request = request;
	enter(peer, PHASE_ANSWERING);
	evhttp_request_set_on_complete_cb(request, on_answered, peer);
	pool->handler(peer, request, pool->context);

	/* Otherwise requests that are pipelined would come faster than they are answered. */
	if (peer->connection)
		http_client_pause_input(peer);
}

/* Of two that could make way, the one with the lower claim does. */
static int claim_of(const struct http_server *pool, const struct http_client *peer)
{
	if (pool->last_serial - peer->serial < NEWCOMERS)
		return 2;
	return peer->request != NULL;
}

static bool goes_before(const struct http_server *pool, const struct http_client *a,
			const struct http_client *b)
{
	int lead = claim_of(pool, b) - claim_of(pool, a);

	return lead > 0 || (lead == 0 && a->stirred_ns < b->stirred_ns);
}

static void make_way(struct http_server *pool)
{
	struct http_client *first = NULL;

	for (struct http_client *peer = pool->peers; peer < pool->peers + ARRAY_SIZE(pool->peers);
	     peer++)
		if (peer->connection && (!first || goes_before(pool, peer, first)))
			first = peer;
	if (first)
		http_client_drop(first);
}

static void on_knock(evutil_socket_t fd, short what, void *context)
{
	struct timeval pause = timeval_of(ACCEPT_PAUSE_NS);
	struct http_server *pool = context;

	if (!find_peer(pool, NULL))
		make_way(pool);
	evconnlistener_enable(pool->listener);
	evtimer_add(pool->on_admission, &pause);
}

/* Called within the accept, for a connection that libevent has yet to set up. */
static struct bufferevent *make_stream(struct event_base *base, void *context)
{
	struct http_server *pool = context;

	evconnlistener_disable(pool->listener);
	event_active(pool->on_admission, EV_TIMEOUT, 0);
	pool->newcomer = bufferevent_socket_new(base, -1, 0);
	if (pool->newcomer)
		bufferevent_incref(pool->newcomer);
	return pool->newcomer;
}

/* The socket stays readable, so the loop would spin. on_admission comes after the pause. */
static void on_accept_error(struct evconnlistener *listener, void *server)
{
	evconnlistener_disable(listener);
}

static void admit(struct http_server *pool, struct bufferevent *stream)
{
	struct http_client *peer = find_peer(pool, NULL);
	void *connection;

	/* libevent's callbacks have the connection as their context, or NULL if it has failed. */
	bufferevent_getcb(stream, NULL, NULL, NULL, &connection);
	if (!connection)
		return;

	peer->connection = connection;
	peer->serial = ++pool->last_serial;
	evhttp_connection_set_closecb(connection, on_closed, peer);
	bufferevent_set_max_single_write(stream, MAX_WRITE_BYTES);
	enter(peer, PHASE_ASKING);
	if (!evbuffer_add_cb(input_of(peer), on_input, peer))
		http_client_drop(peer);
}

static void on_admission(evutil_socket_t fd, short what, void *context)
{
	struct http_server *pool = context;
	struct bufferevent *stream = TAKE_PTR(pool->newcomer);

	if (stream) {
		admit(pool, stream);
		bufferevent_decref(stream);
	} else {
		if (log_is_due(&pool->warned_ns))
			log_warning(
				"http",
				"cannot accept an HTTP client; raise LimitNOFILE= or ulimit -n");
		evconnlistener_disable(pool->listener);
		make_way(pool);
	}
	event_add(pool->on_knock, NULL);
}

static int start_server(struct http_server *pool, struct event_base *base, int listen_fd)
{
	pool->listener = evconnlistener_new(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_DISABLED,
		0, listen_fd);
	if (!pool->listener) {
		close(listen_fd);
		return -ENOMEM;
	}
	pool->server = evhttp_new(base);
	if (!pool->server || !evhttp_bind_listener(pool->server, pool->listener)) {
		evconnlistener_free(pool->listener);
		return -ENOMEM;
	}

	evconnlistener_set_error_cb(pool->listener, on_accept_error);
	evhttp_set_bevcb(pool->server, make_stream, pool);
	evhttp_set_gencb(pool->server, on_request, pool);
	evhttp_set_max_headers_size(pool->server, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(pool->server, MAX_BODY_BYTES);
	/* The handler refuses methods, since libevent would not say which are allowed. */
	evhttp_set_allowed_methods(pool->server, UINT16_MAX);
	return 0;
}

DEFINE_CLEANUP(struct http_server *, http_server_free)

int http_server_new(struct event_base *base, int listen_fd, http_server_handler *handler,
		    void *context, struct http_server **ret)
{
	CLEANUP(http_server_freep) struct http_server *pool = malloc(sizeof(*pool));

	if (!pool) {
		close(listen_fd);
		return -ENOMEM;
	}
	*pool = (struct http_server){
		.on_knock = event_new(base, listen_fd, EV_READ, on_knock, pool),
		.on_admission = evtimer_new(base, on_admission, pool),
		.handler = handler,
		.context = context,
	};
	if (start_server(pool, base, listen_fd) < 0 || !pool->on_knock || !pool->on_admission ||
	    event_add(pool->on_knock, NULL) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < ARRAY_SIZE(pool->peers); i++) {
		pool->peers[i].on_deadline = evtimer_new(base, on_deadline, &pool->peers[i]);
		if (!pool->peers[i].on_deadline)
			return -ENOMEM;
	}

	*ret = TAKE_PTR(pool);
	return 0;
}

void http_server_free(struct http_server *pool)
{
	if (!pool)
		return;

	if (pool->on_knock)
		event_free(pool->on_knock);
	if (pool->on_admission)
		event_free(pool->on_admission);
	if (pool->newcomer)
		bufferevent_decref(pool->newcomer);
	if (pool->server)
		evhttp_free(pool->server);
	for (size_t i = 0; i < ARRAY_SIZE(pool->peers) && pool->peers[i].on_deadline; i++)
		event_free(pool->peers[i].on_deadline);
	free(pool);
}
