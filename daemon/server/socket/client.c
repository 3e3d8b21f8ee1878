/* SPDX-License-Identifier: MIT */
/* Dispatches a client's requests. Snapshots come from the scheduler, and the rest is quick. */
#include "daemon/server/socket/client.h"

#include "daemon/server/socket/encoder.h"
#include "daemon/server/socket/follower.h"
#include "daemon/server/socket/limits.h"

#define ID_IN_USE "this connection has a subscription with that id"
#define SUBSCRIPTIONS_TEXT(n, kind) \
	"the daemon has its " STRINGIFY(n) " subscriptions" kind "; end one, or poll"

/* A request for a snapshot, or a subscription. */
struct socket_query {
	struct socket_client *client;
	struct arena arena;
	const Cgperf__V1__Request *request; /* in the arena */
	Cgperf__V1__SnapshotRequest wanted; /* what each snapshot holds */
	struct scheduler_query *scheduled;
	struct socket_encoder encoder;
	size_t last_bytes; /* of its last snapshot */
	struct socket_query *prev, *next;
};

struct socket_client {
	struct socket_client_shared *shared;
	struct socket_client_callbacks callbacks;
	struct socket_connection *connection;
	struct work_item work;

	/* The next request is taken only when none of these is under way. */
	struct socket_query *awaited; /* has yet to send its first snapshot */
	struct socket_follower incident_list;
	struct archive_request history;
	Cgperf__V1__Request history_request; /* has only its id */

	struct socket_query *subscriptions; /* the one that was served longest ago comes first */
	size_t request_bytes;		    /* of all its queries */
	uint64_t pushed_ns;
	bool is_backed_up; /* a subscription has filled its output */
	struct socket_follower follower;

	/* Snapshots are built in slices, so only one query at a time can have the compact form. */
	struct compact_encoder compact;
	struct socket_query *compact_query;
	size_t compact_bytes;
	unsigned n_queued_compact; /* snapshots that were added since the output was last empty */
};

static struct evbuffer *output_of(const struct socket_client *client)
{
	return socket_connection_output(client->connection);
}

static bool is_subscription(const struct socket_query *query)
{
	return query->request->body_case == CGPERF__V1__REQUEST__BODY_SUBSCRIBE;
}

static void account_for_compact(struct socket_client *client)
{
	size_t *total = &client->shared->compact_bytes;

	*total -= client->compact_bytes;
	if (*total + compact_encoder_bytes(&client->compact) > SOCKET_MAX_COMPACT_BYTES)
		compact_encoder_done(&client->compact);
	*total += client->compact_bytes = compact_encoder_bytes(&client->compact);
}

static void query_free(struct socket_query *query)
{
	struct socket_client *client = query->client;

	if (client->awaited == query)
		client->awaited = NULL;
	if (is_subscription(query)) {
		DL_DELETE(client->subscriptions, query);
		client->shared->n_subscriptions--;
		client->shared->n_subscriptions_to_all -= query->wanted.n_selectors == 0;
	}
	if (client->compact_query == query) {
		/* The client will never get what has been written of this message. */
		if (client->compact.is_open)
			compact_encoder_done(&client->compact);
		client->compact_query = NULL;
	}
	client->request_bytes -= query->arena.total_bytes;
	scheduler_query_free(query->scheduled);
	socket_encoder_done(&query->encoder);
	arena_done(&query->arena);
	free(query);
}

/* Call it after every response. */
static void note_response(struct socket_client *client)
{
	socket_connection_set_subscribed(client->connection,
					 client->subscriptions || client->follower.log);
	work_item_schedule(&client->work, WORK_INTERACTIVE);
	client->callbacks.on_change(client->callbacks.context, true);
}

/*
 * A subscription waits while the client has much of its subscriptions to read. Answers to requests
 * do not hold it up, or a client that keeps asking would never get it.
 */
static bool is_ready(void *context)
{
	const struct socket_query *query = context;
	const struct socket_client *client = query->client;

	if (client->is_backed_up && !socket_connection_has_room(client->connection))
		return false;
	if (query == client->compact_query &&
	    client->n_queued_compact >= SOCKET_MAX_QUEUED_COMPACT &&
	    evbuffer_get_length(output_of(client)) > 0)
		return false;
	return query->last_bytes <= SOCKET_OUTPUT_PAUSE_BYTES ||
	       client->callbacks.may_push(client->callbacks.context);
}

static void on_container(void *context, const Cgperf__V1__Container *container)
{
	struct socket_query *query = context;

	socket_encoder_add_container(&query->encoder, container);
}

static void on_snapshot(void *context, struct snapshot_message *snapshot)
{
	struct socket_query *query = context;
	struct socket_client *client = query->client;
	size_t bytes_before = evbuffer_get_length(output_of(client));

	socket_encoder_put_snapshot(&query->encoder, query->request, snapshot_message_get(snapshot),
				    output_of(client));
	if (client->compact_query == query) {
		client->n_queued_compact = bytes_before ? client->n_queued_compact + 1 : 1;
		account_for_compact(client);
	}
	if (client->awaited == query)
		client->awaited = NULL;

	if (is_subscription(query)) {
		query->last_bytes = evbuffer_get_length(output_of(client)) - bytes_before;
		client->pushed_ns = monotonic_ns();
		client->is_backed_up = !socket_connection_has_room(client->connection);
		DL_DELETE(client->subscriptions, query);
		DL_APPEND(client->subscriptions, query);
	} else {
		query_free(query);
	}
	note_response(client);
}

static void on_error(void *context, const char *text)
{
	struct socket_query *query = context;
	struct socket_client *client = query->client;

	socket_encoder_put_error(query->request, ERROR_CODE(LIMIT_EXCEEDED), text,
				 output_of(client));
	query_free(query);
	note_response(client);
}

/* Takes over the arena, which holds the request. Returns 0, or an error and why. */
static int start_query(struct socket_client *client, const Cgperf__V1__Request *request,
		       struct arena *arena, struct problem *why)
{
	struct socket_query *query = xmalloc(sizeof(*query));
	struct scheduler_query_options options = {
		.request = &query->wanted,
		.is_ready = is_ready,
		.on_container = on_container,
		.compact = request->compact && !client->compact_query ? &client->compact : NULL,
		.on_snapshot = on_snapshot,
		.on_error = on_error,
		.context = query,
	};
	int r;

	*query = (struct socket_query){ client, .request = request,
					.encoder.compact = options.compact };
	if (is_subscription(query)) {
		cgperf__v1__snapshot_request__init(&query->wanted);
		query->wanted.selectors = request->subscribe->selectors;
		query->wanted.n_selectors = request->subscribe->n_selectors;
		query->wanted.fields = request->subscribe->fields;
		query->wanted.n_fields = request->subscribe->n_fields;
		options.subscribes = true;
		options.interval_ns = request->subscribe->interval_ns;
		options.resume = request->subscribe->resume;
	} else {
		query->wanted = *request->snapshot;
	}

	r = scheduler_query_new(monitor_scheduler(client->shared->monitor), &options, why,
				&query->scheduled);
	if (r < 0) {
		free(query);
		return r;
	}

	query->arena = TAKE(*arena, (struct arena){});
	client->request_bytes += query->arena.total_bytes;
	client->awaited = query;
	if (options.compact)
		client->compact_query = query;
	if (is_subscription(query)) {
		DL_APPEND(client->subscriptions, query);
		client->shared->n_subscriptions++;
		client->shared->n_subscriptions_to_all += query->wanted.n_selectors == 0;
	}
	return 0;
}

static struct socket_query *find_subscription(const struct socket_client *client, uint64_t id)
{
	struct socket_query *query = client->subscriptions;

	while (query && query->request->id != id)
		query = query->next;
	return query;
}

static bool follows_as(const struct socket_client *client, uint64_t id)
{
	return client->follower.log && client->follower.last.id == id;
}

static int subscribe(struct socket_client *client, const Cgperf__V1__Request *request,
		     struct arena *arena, struct problem *why)
{
	if (find_subscription(client, request->id) || follows_as(client, request->id))
		return problem_set(why, -EINVAL, ID_IN_USE);
	if (client->shared->n_subscriptions == SOCKET_MAX_SUBSCRIPTIONS)
		return problem_set(why, -E2BIG, SUBSCRIPTIONS_TEXT(SOCKET_MAX_SUBSCRIPTIONS, ""));
	if (request->subscribe->n_selectors == 0 &&
	    client->shared->n_subscriptions_to_all == SOCKET_MAX_SUBSCRIPTIONS_TO_ALL)
		return problem_set(
			why, -E2BIG,
			SUBSCRIPTIONS_TEXT(SOCKET_MAX_SUBSCRIPTIONS_TO_ALL, " to all containers"));
	return start_query(client, request, arena, why);
}

static int cancel(struct socket_client *client, const Cgperf__V1__Request *request,
		  struct problem *why)
{
	struct socket_query *subscription = find_subscription(client, request->cancel->id);
	Cgperf__V1__Response last, own = socket_encoder_response_to(request);

	if (subscription) {
		last = socket_encoder_response_to(subscription->request);
		query_free(subscription);
	} else if (follows_as(client, request->cancel->id)) {
		last = TAKE(client->follower, (struct socket_follower){}).last;
	} else {
		return problem_set(why, -EINVAL,
				   "this connection has no subscription with that id");
	}
	socket_encoder_put_response(&last, output_of(client));
	socket_encoder_put_response(&own, output_of(client));
	return 0;
}

static int send_status(struct socket_client *client, const Cgperf__V1__Request *request)
{
	Cgperf__V1__Response response = socket_encoder_response_to(request);
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};

	PROTO_SET(&status, clients, client->shared->connections->n);
	PROTO_SET(&status, subscriptions, client->shared->n_subscriptions);
	archive_fill_status(client->shared->archive, &status);
	monitor_fill_status(client->shared->monitor, &arena, &status);
	detection_fill_status(client->shared->detection, &arena, &status);

	response.body_case = CGPERF__V1__RESPONSE__BODY_STATUS;
	response.status = &status;
	socket_encoder_put_response(&response, output_of(client));
	return 0;
}

static int list_incidents(struct socket_client *client, const Cgperf__V1__Request *request,
			  struct problem *why)
{
	const struct incident_log *log = detection_incident_log(client->shared->detection);

	if (!log)
		return problem_set(why, -EOPNOTSUPP,
				   "the detector is off; set detect = on, and restart cgperfd");
	if (request->incidents->follow && client->follower.log)
		return problem_set(why, -EINVAL, "this connection follows incidents already");
	if (request->incidents->follow && find_subscription(client, request->id))
		return problem_set(why, -EINVAL, ID_IN_USE);

	socket_follower_init(&client->incident_list, log, request);
	return 0;
}

static void on_history(void *context, const Cgperf__V1__History *history, const char *why)
{
	struct socket_client *client = context;
	Cgperf__V1__Response response = socket_encoder_response_to(&client->history_request);

	response.body_case = CGPERF__V1__RESPONSE__BODY_HISTORY;
	response.history = (Cgperf__V1__History *)history;
	if (history)
		socket_encoder_put_response(&response, output_of(client));
	else
		socket_encoder_put_error(&client->history_request, ERROR_CODE(INTERNAL), why,
					 output_of(client));
	note_response(client);
}

static int read_history(struct socket_client *client, const Cgperf__V1__Request *request,
			struct problem *why)
{
	const Cgperf__V1__Segment *segment = request->history->segment;
	int r;

	if (!client->shared->archive)
		return problem_set(why, -EOPNOTSUPP,
				   "no history is stored; set history = on, and restart cgperfd");
	if (segment && !(segment->has_kind && (unsigned)segment->kind - 1 < SEGMENT_KINDS - 1))
		return problem_set(why, -EINVAL, "the segment is of no known kind");

	client->history = (struct archive_request){ .on_answer = on_history, .context = client };
	if (segment)
		client->history.segment = *segment;
	client->history_request =
		(Cgperf__V1__Request){ .has_id = request->has_id, .id = request->id };
	r = archive_requests_add(archive_requests(client->shared->archive), &client->history);
	return r < 0 ? problem_set(why, -E2BIG, "cannot read the history: %s", strerror(-r)) : 0;
}

/* Answers a request, or begins to. Returns 0, or why and -EINVAL, -E2BIG or -EOPNOTSUPP. */
static int dispatch(struct socket_client *client, const Cgperf__V1__Request *request,
		    struct arena *arena, struct problem *why)
{
	switch (request->body_case) {
	case CGPERF__V1__REQUEST__BODY_SNAPSHOT:
		if (request->snapshot->n_pids && socket_connection_is_foreign(client->connection))
			return problem_set(why, -EINVAL,
					   "cgperfd has other pids than you; "
					   "run it in the host's pid namespace");
		return start_query(client, request, arena, why);
	case CGPERF__V1__REQUEST__BODY_SUBSCRIBE:
		return subscribe(client, request, arena, why);
	case CGPERF__V1__REQUEST__BODY_CANCEL:
		return cancel(client, request, why);
	case CGPERF__V1__REQUEST__BODY_STATUS:
		return send_status(client, request);
	case CGPERF__V1__REQUEST__BODY_INCIDENTS:
		return list_incidents(client, request, why);
	case CGPERF__V1__REQUEST__BODY_HISTORY:
		return read_history(client, request, why);
	default:
		return problem_set(
			why, -EOPNOTSUPP,
			"cgperfd " PACKAGE_VERSION
			" serves snapshot, subscribe, cancel, status, incidents and history");
	}
}

static Cgperf__V1__Error__Code code_of(int error)
{
	if (error == -E2BIG)
		return ERROR_CODE(LIMIT_EXCEEDED);
	return error == -EINVAL ? ERROR_CODE(BAD_REQUEST) : ERROR_CODE(UNKNOWN_REQUEST);
}

/* Returns 1 if there was a request, 0 if not, or -EPIPE if the connection is over. */
static int take_request(struct socket_client *client)
{
	CLEANUP(arena_done) struct arena arena = {};
	const Cgperf__V1__Request *request;
	struct problem why;
	int r = socket_connection_next_request(client->connection, &arena, &request);

	if (r <= 0 || !request)
		return r;
	r = dispatch(client, request, &arena, &why);
	if (r < 0)
		socket_encoder_put_error(request, code_of(r), why.text, output_of(client));
	return 1;
}

static bool is_due_incidents(const struct socket_client *client)
{
	return socket_follower_is_due(&client->follower) &&
	       socket_connection_has_room(client->connection);
}

static void send_incident_list(struct socket_client *client, uint64_t deadline_ns)
{
	struct socket_follower *list = &client->incident_list;

	socket_follower_work(list, deadline_ns, output_of(client));
	if (list->log && list->has_list)
		client->follower = TAKE(*list, (struct socket_follower){});
}

static void run(void *context, uint64_t deadline_ns)
{
	struct socket_client *client = context;
	bool has_progressed = is_due_incidents(client);
	struct socket_query *subscription;

	if (has_progressed)
		socket_follower_work(&client->follower, deadline_ns, output_of(client));

	if (!client->awaited && !client->incident_list.log && !client->history.queue) {
		int r = take_request(client);

		if (r < 0) {
			client->callbacks.on_end(client->callbacks.context);
			return;
		}
		has_progressed |= r > 0;
	}
	if (client->incident_list.log) {
		send_incident_list(client, deadline_ns);
		has_progressed = true;
	}

	DL_FOREACH (client->subscriptions, subscription)
		scheduler_query_wake(subscription->scheduled);
	if (has_progressed)
		note_response(client);
}

static void on_activity(void *context)
{
	struct socket_client *client = context;

	client->is_backed_up &= !socket_connection_has_room(client->connection);
	work_item_schedule(&client->work, WORK_INTERACTIVE);

	/* A client that leaves its responses unread is idle, whatever it sends. */
	client->callbacks.on_change(client->callbacks.context,
				    evbuffer_get_length(output_of(client)) == 0);
}

static void on_end(void *context)
{
	const struct socket_client *client = context;

	client->callbacks.on_end(client->callbacks.context);
}

struct socket_client *socket_client_new(int fd, struct socket_client_shared *shared,
					const struct socket_client_callbacks *callbacks)
{
	struct socket_client *client = xmalloc(sizeof(*client));
	struct socket_connection_callbacks own = { on_activity, on_end, client };

	*client = (struct socket_client){
		.shared = shared,
		.callbacks = *callbacks,
		.compact.identities = &shared->identities,
		.connection = socket_connection_new(shared->base, fd, &own),
		.work = { monitor_work_queue(shared->monitor), run, client },
	};
	return client;
}

void socket_client_free(struct socket_client *client, const char *text)
{
	struct socket_query *query, *next;

	if (text)
		socket_connection_send_eviction(client->connection, text);
	if (client->awaited && !is_subscription(client->awaited))
		query_free(client->awaited);
	DL_FOREACH_SAFE (client->subscriptions, query, next)
		query_free(query);
	client->shared->compact_bytes -= client->compact_bytes;
	compact_encoder_done(&client->compact);
	archive_request_cancel(&client->history);
	work_item_cancel(&client->work);
	socket_connection_free(client->connection);
	free(client);
}

struct socket_client_load socket_client_load(const struct socket_client *client)
{
	struct socket_client_load load = {
		.request_bytes =
			socket_connection_input_bytes(client->connection) + client->request_bytes,
		.response_bytes = evbuffer_get_length(output_of(client)),
		.pushed_ns = client->pushed_ns,
	};

	if (client->subscriptions)
		load.state = CONNECTION_SUBSCRIBED;
	else if (client->follower.log)
		load.state = CONNECTION_FOLLOWING;
	else if (client->awaited || client->history.queue || client->work.list ||
		 load.response_bytes > 0)
		load.state = CONNECTION_BUSY;
	return load;
}

void socket_client_note_incidents(struct socket_client *client)
{
	if (is_due_incidents(client))
		work_item_schedule(&client->work, WORK_INTERACTIVE);
}

void socket_client_flush(struct socket_client *client, uint64_t deadline_ns)
{
	if (!client->follower.log && !client->subscriptions)
		return;
	if (is_due_incidents(client))
		socket_follower_work(&client->follower, UINT64_MAX, output_of(client));
	socket_connection_flush(client->connection, deadline_ns);
}
