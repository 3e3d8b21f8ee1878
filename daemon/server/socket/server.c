/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/server.h"

#include "daemon/server/socket/acceptor.h"
#include "daemon/server/socket/connection.h"
#include "lib/util/hash.h"
#include "lib/util/log.h"

/* Each holds a whole snapshot in memory. Only one may be slow, lest they keep others out. */
#define MAX_LARGE_JOBS 2
#define FLUSH_NS (500 * NS_PER_MS)

/* The last to connect may not have had the time to ask for anything. */
#define NEWCOMERS 64

/* What clients keep in the daemon's memory. */
enum load {
	LOAD_REQUESTS,
	LOAD_RESPONSES,
	LOAD_COUNT,
};

/* For all clients together. */
static const size_t max_load_bytes[LOAD_COUNT] = {
	[LOAD_REQUESTS] = 32 << 20,
	[LOAD_RESPONSES] = 64 << 20,
};

/* Why a client should keep its connection when another must make way, weakest first. */
enum claim {
	CLAIM_NONE,
	CLAIM_READING,
	CLAIM_BEING_SERVED,
	CLAIM_FOLLOWING,
	CLAIM_NEW,
	CLAIM_SUBSCRIBED,
};

struct client {
	struct server *server;
	struct connection *connection;
	uint64_t serial;	       /* counts the connections, from 1 */
	size_t load_bytes[LOAD_COUNT]; /* when it was last weighed */
	struct job *job;
	bool large;
	struct subscriptions subscriptions;
	struct follower follower;
	bool pushed_last; /* requests and subscriptions take turns */
	struct client *prev, *next;

	struct client **queue; /* the one that it waits in, or NULL */
	struct client *queue_prev, *queue_next;
};

struct server {
	struct event_base *base;
	struct acceptor *acceptor;
	struct event *on_turn;
	struct monitor *monitor;
	struct detection *detection; /* or NULL */
	size_t n_clients, max_clients, n_subscriptions;
	uint64_t last_serial;
	size_t load_bytes[LOAD_COUNT]; /* the sums of the clients' */

	struct client *clients;	    /* the one that has been idle longest comes first */
	struct client *runnable[2]; /* served in turn; [true] are those with a large job */
	struct client *waiting;	    /* to run a large job */
	bool served_large;	    /* in the last turn */
	size_t n_large;
	const struct client *slow; /* the one whose large job is, or NULL */
};

static void set_queue(struct client *client, struct client **queue)
{
	if (client->queue) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that queue */
		DL_DELETE2(*client->queue, client, queue_prev, queue_next);
	}
	if (queue)
		DL_APPEND2(*queue, client, queue_prev, queue_next);
	client->queue = queue;
}

/* A timer, since an event that is merely made active would run before the loop polls again. */
static void schedule_turn(struct server *server)
{
	static const struct timeval at_once = {};

	if (server->runnable[false] || server->runnable[true])
		evtimer_add(server->on_turn, &at_once);
	else
		evtimer_del(server->on_turn);
}

static void make_runnable(struct client *client)
{
	set_queue(client, &client->server->runnable[client->large]);
	schedule_turn(client->server);
}

static void admit_large_jobs(struct server *server)
{
	struct client *client, *next;

	DL_FOREACH_SAFE2 (server->waiting, client, next, queue_next) {
		if (server->n_large == MAX_LARGE_JOBS)
			break;
		if (job_is_slow(client->job) && server->slow)
			continue;
		if (job_is_slow(client->job))
			server->slow = client;
		server->n_large++;
		client->large = true;
		job_allow_large(client->job);
		make_runnable(client);
	}
}

/* Gives up the client's place among the large jobs, if it has one, and fills the free ones. */
static void pass_on_place(struct client *client)
{
	struct server *server = client->server;

	if (server->slow == client)
		server->slow = NULL;
	server->n_large -= TAKE(client->large, false);
	admit_large_jobs(server);
}

static void end_job(struct client *client)
{
	job_free(TAKE_PTR(client->job));
	pass_on_place(client);
}

static void client_free(struct client *client)
{
	struct server *server = client->server;

	set_queue(client, NULL);
	end_job(client);
	subscriptions_done(&client->subscriptions);
	connection_free(client->connection);
	for (enum load load = 0; load < LOAD_COUNT; load++)
		server->load_bytes[load] -= client->load_bytes[load];
	DL_DELETE(server->clients, client);
	server->n_clients--;
	free(client);
}

static size_t queued_bytes(const struct client *client)
{
	return evbuffer_get_length(connection_output(client->connection));
}

static void note_activity(struct client *client)
{
	DL_DELETE(client->server->clients, client);
	DL_APPEND(client->server->clients, client);
}

static void weigh(struct client *client, enum load load)
{
	size_t bytes = queued_bytes(client);

	if (load == LOAD_REQUESTS)
		bytes = connection_input_bytes(client->connection) +
			job_request_bytes(client->job) + client->subscriptions.request_bytes;
	client->server->load_bytes[load] += bytes - TAKE(client->load_bytes[load], bytes);
}

/* Drops the idlest of those that have more than an equal share, until the rest fit. */
static void drop_heavy(struct server *server, enum load load, const struct client *spared,
		       bool spares_subscribers)
{
	struct client *client, *next;

	DL_FOREACH_SAFE (server->clients, client, next) {
		if (server->load_bytes[load] <= max_load_bytes[load])
			break;
		if (client == spared || (spares_subscribers && client->subscriptions.list) ||
		    client->load_bytes[load] <= max_load_bytes[load] / MAX_CLIENTS)
			continue;
		log_debug("clients", "dropped a client with %zu bytes of %s",
			  client->load_bytes[load],
			  load == LOAD_REQUESTS ? "requests" : "responses");
		connection_say_goodbye(client->connection, ERROR_CODE(LIMIT_EXCEEDED),
				       "closed since all clients together have over 32 MiB of "
				       "requests; ask for less, or later");
		client_free(client);
	}
}

/* A subscriber that is dropped loses counts, so they go last while they have at most half. */
static void shed(struct server *server, enum load load, const struct client *spared)
{
	size_t subscribed_bytes = 0;
	struct client *client;

	/* Loads fall unnoticed, as when a client reads a part of its responses. */
	DL_FOREACH (server->clients, client) {
		weigh(client, load);
		subscribed_bytes += client->subscriptions.list ? client->load_bytes[load] : 0;
	}
	if (subscribed_bytes <= max_load_bytes[load] / 2)
		drop_heavy(server, load, spared, true);
	drop_heavy(server, load, spared, false);
}

/* Call it when the client's loads may have grown. It may free others, but never this one. */
static void limit_loads(struct client *client)
{
	for (enum load load = 0; load < LOAD_COUNT; load++) {
		weigh(client, load);
		if (client->server->load_bytes[load] > max_load_bytes[load])
			shed(client->server, load, client);
	}
}

/* A subscriber that has no room goes on being owed a snapshot, and gets a longer one later. */
static int next_push(struct client *client)
{
	struct subscription *due;

	if (!connection_has_room(client->connection) ||
	    !(due = subscriptions_next_due(&client->subscriptions)))
		return 0;
	client->job = job_new_push(due);
	client->pushed_last = true;
	return client->job ? 1 : -ENOMEM;
}

/* Returns 1 if the client has a job, 0 if not, or a negative errno if it is to be freed. */
static int next_job(struct client *client)
{
	int r = client->pushed_last ? 0 : next_push(client);

	/* Requests keep their turn until there is room for an answer. */
	if (r == 0 && connection_has_room(client->connection))
		client->pushed_last = false;
	if (r == 0)
		r = connection_next_job(client->connection, &client->job);
	return r ?: next_push(client);
}

static bool is_subscribed(const struct client *client)
{
	return client->subscriptions.list || client->follower.incident_log;
}

static bool is_owed_incidents(const struct client *client)
{
	return follower_is_due(&client->follower) && connection_has_room(client->connection);
}

/* Ahead of any job, and even in the middle of one, since jobs append only whole responses. */
static int push_incidents(struct client *client, uint64_t deadline_ns)
{
	int r;

	if (!is_owed_incidents(client))
		return 0;
	r = follower_work(&client->follower, deadline_ns, connection_output(client->connection));
	connection_set_subscribed(client->connection, is_subscribed(client));
	note_activity(client);
	limit_loads(client);
	if (is_owed_incidents(client))
		make_runnable(client);
	return r;
}

static void serve(struct client *client, uint64_t deadline_ns)
{
	struct server *server = client->server;
	struct job_context context = { server->monitor, server->n_clients, server->detection,
				       &client->subscriptions, &client->follower };
	int r = push_incidents(client, deadline_ns);

	if (r == 0)
		r = client->job ? 1 : next_job(client);
	if (r < 0)
		client_free(client);
	if (r <= 0)
		return;

	switch (job_work(client->job, &context, deadline_ns,
			 connection_output(client->connection))) {
	case JOB_DONE:
		end_job(client);
		connection_set_subscribed(client->connection, is_subscribed(client));
		note_activity(client);
		make_runnable(client);
		break;
	case JOB_MORE:
		make_runnable(client);
		break;
	case JOB_LARGE:
		set_queue(client, &server->waiting);
		pass_on_place(client);
		break;
	case JOB_FAILED:
		client_free(client);
		return;
	}
	limit_loads(client);
}

/* Large jobs and all others get every second turn, so a small request waits for one slice. */
static void on_turn(evutil_socket_t fd, short what, void *context)
{
	uint64_t end_ns = monotonic_ns() + SLICE_NS, now_ns;
	struct server *server = context;
	bool large = server->served_large ? !server->runnable[false] : !!server->runnable[true];

	server->served_large = large;
	while (server->runnable[large] && (now_ns = monotonic_ns()) < end_ns) {
		struct client *client = server->runnable[large];

		set_queue(client, NULL);
		serve(client, now_ns + SLICE_NS);
	}
	schedule_turn(server);
}

static void on_due(void *context)
{
	struct client *client = context;

	if (!client->queue)
		make_runnable(client);
}

static void on_posted(void *context)
{
	const struct server *server = context;
	struct client *client;

	DL_FOREACH (server->clients, client)
		if (is_owed_incidents(client))
			on_due(client);
}

static void on_stirred(void *context)
{
	struct client *client = context;

	/* One that leaves its responses unread is idle, whatever it sends. */
	if (queued_bytes(client) == 0)
		note_activity(client);
	limit_loads(client);
	on_due(client);
}

static void on_ended(void *context)
{
	client_free(context);
}

static enum claim claim_of(const struct client *client)
{
	if (client->subscriptions.list)
		return CLAIM_SUBSCRIBED;
	if (client->server->last_serial - client->serial < NEWCOMERS)
		return CLAIM_NEW;
	if (client->follower.incident_log)
		return CLAIM_FOLLOWING;
	if (client->queue)
		return CLAIM_BEING_SERVED;
	return queued_bytes(client) > 0 ? CLAIM_READING : CLAIM_NONE;
}

/* Closes the idlest of those with the weakest claim. */
static void make_way(void *context)
{
	const struct server *server = context;
	struct client *weakest = server->clients, *client;

	if (!weakest)
		return;
	for (client = weakest->next; client && claim_of(weakest) > CLAIM_NONE;
	     client = client->next)
		if (claim_of(client) < claim_of(weakest))
			weakest = client;

	connection_say_goodbye(weakest->connection, ERROR_CODE(LIMIT_EXCEEDED),
			       "closed to make way for another client; connect again");
	client_free(weakest);
}

static void on_accept(int fd, void *context)
{
	struct server *server = context;
	struct client *client = calloc(1, sizeof(*client));
	struct connection_callbacks callbacks = { on_stirred, on_ended, client };

	if (!client) {
		close(fd);
		return;
	}
	client->server = server;
	client->serial = ++server->last_serial;
	client->subscriptions = (struct subscriptions){ &server->n_subscriptions, on_due, client };
	client->connection = connection_new(server->base, fd, &callbacks);
	if (!client->connection) {
		free(client);
		return;
	}

	if (server->n_clients == server->max_clients)
		make_way(server);
	DL_APPEND(server->clients, client);
	server->n_clients++;
}

DEFINE_CLEANUP(struct server *, server_free)

int server_new(struct event_base *base, int listen_fd, size_t max_clients, struct monitor *monitor,
	       struct detection *detection, struct server **ret)
{
	CLEANUP(server_freep) struct server *server = malloc(sizeof(*server));

	if (!server)
		return -ENOMEM;
	*server = (struct server){
		.base = base,
		.max_clients = max_clients,
		.monitor = monitor,
		.detection = detection,
		.on_turn = evtimer_new(base, on_turn, server),
		.acceptor =
			acceptor_new(base, listen_fd,
				     &(struct acceptor_callbacks){ on_accept, make_way, server }),
	};
	if (!server->on_turn || !server->acceptor)
		return -ENOMEM;
	detection_watch(detection, on_posted, server);

	*ret = TAKE_PTR(server);
	return 0;
}

void server_flush_incidents(struct server *server)
{
	uint64_t deadline_ns = monotonic_ns() + FLUSH_NS;
	struct client *client;

	DL_FOREACH (server->clients, client)
		if (client->follower.incident_log &&
		    (!is_owed_incidents(client) ||
		     follower_work(&client->follower, monotonic_ns() + FLUSH_NS / 10,
				   connection_output(client->connection)) == 0))
			connection_flush(client->connection, deadline_ns);
}

void server_free(struct server *server)
{
	struct client *client, *next;

	if (!server)
		return;

	detection_watch(server->detection, NULL, NULL);
	DL_FOREACH_SAFE (server->clients, client, next)
		client_free(client);
	acceptor_free(server->acceptor);
	if (server->on_turn)
		event_free(server->on_turn);
	free(server);
}
