/* SPDX-License-Identifier: MIT */
/* Keeps the list of clients, and holds their number and their memory within bounds. */
#include "daemon/server/socket/server.h"

#include "daemon/server/socket/client.h"
#include "lib/util/acceptor.h"
#include "lib/util/log.h"

#define MIB ((size_t)1 << 20)
#define TOO_MANY_REQUESTS                                         \
	"closed since all clients together have over " STRINGIFY( \
		SOCKET_MAX_REQUEST_MIB) " MiB of requests; ask for less, or later"

enum socket_budget {
	BUDGET_REQUESTS,
	BUDGET_RESPONSES,
	BUDGET_COUNT,
};

static const size_t budget_bytes[BUDGET_COUNT] = {
	[BUDGET_REQUESTS] = SOCKET_MAX_REQUEST_MIB * MIB,
	[BUDGET_RESPONSES] = SOCKET_MAX_RESPONSE_MIB * MIB,
};

/* The server's record of one client. */
struct socket_peer {
	struct connection_list_entry entry;
	struct socket_server *server;
	struct socket_client *client;
	size_t bytes[BUDGET_COUNT]; /* as of the last update_load() */
	bool is_candidate;	    /* for the eviction that is being chosen */
};

struct socket_server {
	struct socket_client_shared shared;
	struct acceptor acceptor;
	struct connection_list peers;
	size_t max_clients;
	size_t bytes[BUDGET_COUNT]; /* the sums of the peers' */
	struct work_item evict_stalled;
};

static struct socket_peer *peer_of(const struct connection_list_entry *entry)
{
	return CONTAINER_OF(entry, struct socket_peer, entry);
}

static void peer_free(struct socket_peer *peer, const char *text)
{
	for (enum socket_budget budget = 0; budget < BUDGET_COUNT; budget++)
		peer->server->bytes[budget] -= peer->bytes[budget];
	connection_list_remove(&peer->server->peers, &peer->entry);
	socket_client_free(peer->client, text);
	free(peer);
}

static struct socket_client_load update_load(struct socket_peer *peer)
{
	struct socket_client_load load = socket_client_load(peer->client);
	size_t bytes[BUDGET_COUNT] = { load.request_bytes, load.response_bytes };

	peer->entry.state = load.state;
	for (enum socket_budget budget = 0; budget < BUDGET_COUNT; budget++)
		peer->server->bytes[budget] +=
			bytes[budget] - TAKE(peer->bytes[budget], bytes[budget]);
	return load;
}

static bool is_candidate(const struct connection_list_entry *entry)
{
	return peer_of(entry)->is_candidate;
}

static bool is_subscribed_candidate(const struct connection_list_entry *entry)
{
	return is_candidate(entry) && entry->state == CONNECTION_SUBSCRIBED;
}

/*
 * Whether subscribers hold more than their share of a budget. It brings every load up to date,
 * since loads fall unnoticed, as when a client reads a part of its responses.
 */
static bool subscribers_exceed_share(struct socket_server *server, enum socket_budget budget)
{
	struct connection_list_entry *entry;
	size_t bytes = 0;

	DL_FOREACH (server->peers.entries, entry)
		if (update_load(peer_of(entry)).state == CONNECTION_SUBSCRIBED)
			bytes += peer_of(entry)->bytes[budget];
	return bytes > budget_bytes[budget] / SOCKET_SUBSCRIBERS_SHARE;
}

/* Returns a client that holds more than an equal share of a budget, or NULL. */
static struct connection_list_entry *find_heavy(struct socket_server *server,
						enum socket_budget budget,
						const struct socket_peer *spared)
{
	bool takes_subscriber = subscribers_exceed_share(server, budget);
	struct connection_list_entry *entry;

	DL_FOREACH (server->peers.entries, entry)
		peer_of(entry)->is_candidate =
			entry != &spared->entry &&
			peer_of(entry)->bytes[budget] > budget_bytes[budget] / SOCKET_MAX_CLIENTS;
	entry = takes_subscriber ? connection_list_victim(&server->peers, is_subscribed_candidate) :
				   NULL;
	return entry ?: connection_list_victim(&server->peers, is_candidate);
}

static void enforce_budget(struct socket_server *server, enum socket_budget budget,
			   const struct socket_peer *spared)
{
	while (server->bytes[budget] > budget_bytes[budget]) {
		struct connection_list_entry *entry = find_heavy(server, budget, spared);

		if (!entry || server->bytes[budget] <= budget_bytes[budget])
			return;
		log_debug("clients", "dropped a client with %zu bytes of %s",
			  peer_of(entry)->bytes[budget],
			  budget == BUDGET_REQUESTS ? "requests" : "responses");

		/* A client that has responses to read cannot be told, so one text is enough. */
		peer_free(peer_of(entry), TOO_MANY_REQUESTS);
	}
}

static void on_change(void *context, bool was_active)
{
	struct socket_peer *peer = context;
	struct socket_server *server = peer->server;

	if (was_active)
		connection_list_touch(&server->peers, &peer->entry);
	update_load(peer);
	for (enum socket_budget budget = 0; budget < BUDGET_COUNT; budget++)
		enforce_budget(server, budget, peer);
}

/* Evicts the subscribers that keep others waiting by not reading, until those can go on. */
static void evict_stalled(void *context, uint64_t deadline_ns)
{
	struct socket_server *server = context;
	struct connection_list_entry *entry;

	DL_FOREACH (server->peers.entries, entry) {
		struct socket_client_load load = update_load(peer_of(entry));

		peer_of(entry)->is_candidate =
			load.state == CONNECTION_SUBSCRIBED &&
			load.response_bytes > SOCKET_OUTPUT_PAUSE_BYTES &&
			monotonic_ns() - load.pushed_ns > SOCKET_SUBSCRIBER_STALL_NS;
	}
	while (subscribers_exceed_share(server, BUDGET_RESPONSES) &&
	       (entry = connection_list_victim(&server->peers, is_candidate)))
		peer_free(peer_of(entry), NULL);
}

/* Snapshots can be made faster than they are read. Waiting loses no counts, but eviction does. */
static bool may_push(void *context)
{
	const struct socket_peer *peer = context;

	if (!subscribers_exceed_share(peer->server, BUDGET_RESPONSES))
		return true;
	work_item_schedule(&peer->server->evict_stalled, WORK_BACKGROUND);
	return false;
}

static void on_end(void *peer)
{
	peer_free(peer, NULL);
}

static void evict_one(void *context)
{
	struct socket_server *server = context;
	struct connection_list_entry *entry;

	DL_FOREACH (server->peers.entries, entry)
		update_load(peer_of(entry));
	entry = connection_list_victim(&server->peers, NULL);
	if (entry)
		peer_free(peer_of(entry), "closed to make room for another client; connect again");
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
		      int address_bytes, void *context)
{
	struct socket_server *server = context;
	struct socket_peer *peer = xcalloc(1, sizeof(*peer));
	struct socket_client_callbacks callbacks = { on_change, may_push, on_end, peer };

	acceptor_note_accept(&server->acceptor);
	if (server->peers.n == server->max_clients)
		evict_one(server);
	peer->server = server;
	peer->client = socket_client_new(fd, &server->shared, &callbacks);
	connection_list_add(&server->peers, &peer->entry);
}

static void on_incidents(void *context)
{
	const struct socket_server *server = context;
	const struct connection_list_entry *entry;

	DL_FOREACH (server->peers.entries, entry)
		socket_client_note_incidents(peer_of(entry)->client);
}

struct socket_server *socket_server_new(struct event_base *base, int listen_fd, size_t max_clients,
					struct monitor *monitor, struct detection *detection,
					struct archive *archive)
{
	struct socket_server *server = xmalloc(sizeof(*server));
	struct evconnlistener *listener =
		evconnlistener_new(base, on_accept, server, LEV_OPT_CLOSE_ON_EXEC, 0, listen_fd);

	*server = (struct socket_server){
		.shared = { base, monitor, detection, archive, &server->peers },
		.acceptor = { listener, "clients", "a client", evict_one, server },
		.max_clients = max_clients,
		.evict_stalled = { monitor_work_queue(monitor), evict_stalled, server },
	};
	acceptor_start(&server->acceptor);
	detection_set_listener(detection, on_incidents, server);
	return server;
}

void socket_server_flush(struct socket_server *server)
{
	uint64_t deadline_ns = monotonic_ns() + SOCKET_FINAL_FLUSH_NS;
	const struct connection_list_entry *entry;

	/* Each gets what its socket takes at once, before any is waited for. */
	DL_FOREACH (server->peers.entries, entry)
		socket_client_flush(peer_of(entry)->client, 0);
	DL_FOREACH (server->peers.entries, entry)
		socket_client_flush(peer_of(entry)->client, deadline_ns);
}

void socket_server_free(struct socket_server *server)
{
	struct connection_list_entry *entry, *next;

	if (!server)
		return;
	detection_set_listener(server->shared.detection, NULL, NULL);
	DL_FOREACH_SAFE (server->peers.entries, entry, next)
		peer_free(peer_of(entry), NULL);
	work_item_cancel(&server->evict_stalled);
	acceptor_done(&server->acceptor);
	evconnlistener_free(server->acceptor.listener);
	compact_identities_done(&server->shared.identities);
	free(server);
}
