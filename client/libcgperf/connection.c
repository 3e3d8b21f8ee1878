/* SPDX-License-Identifier: MIT */
/* Requests and subscriptions on a connection, which is reopened when needed. */
#include <poll.h>

#include "client/libcgperf/stream.h"
#include "lib/util/problem.h"

#define DEFAULT_TIMEOUT_MS 30000

struct cgperf {
	struct sockaddr_un address;
	struct stream stream;
	int timeout_ms;
	uint64_t last_id;
	uint64_t subscription_id;	       /* 0 for none */
	Cgperf__V1__Response__BodyCase pushed; /* the type of the subscription's replies */
	bool cancelled;
	struct problem error;
};

DEFINE_CLEANUP(struct cgperf *, cgperf_close)

const char *cgperf_default_socket(void)
{
	const char *path = secure_getenv("CGPERF_SOCKET");

	return path && *path ? path : DEFAULT_SOCKET;
}

int cgperf_connect(const char *path, struct cgperf **ret)
{
	CLEANUP(cgperf_closep) struct cgperf *client = malloc(sizeof(*client));
	int r;

	if (!client)
		return -ENOMEM;
	*client = (struct cgperf){ .stream.fd = -1, .timeout_ms = DEFAULT_TIMEOUT_MS };

	r = frame_socket_address(path ?: cgperf_default_socket(), &client->address);
	if (r == 0)
		r = stream_open(&client->stream, &client->address,
				stream_deadline_in(client->timeout_ms));
	if (r < 0)
		return r;

	*ret = TAKE_PTR(client);
	return 0;
}

void cgperf_close(struct cgperf *client)
{
	if (client)
		stream_close(&client->stream);
	free(client);
}

void cgperf_set_timeout_ms(struct cgperf *client, int timeout_ms)
{
	client->timeout_ms = timeout_ms;
}

const char *cgperf_error(const struct cgperf *client)
{
	return client->error.text;
}

int cgperf_fd(const struct cgperf *client)
{
	return client->subscription_id ? client->stream.fd : -ENOTCONN;
}

/* Fails a request. The next one reconnects, since stale replies could still arrive here. */
static int disconnect(struct cgperf *client, int error, const char *text)
{
	stream_close(&client->stream);
	client->subscription_id = 0;
	return problem_set(&client->error, error, "%s", text ?: strerror(-error));
}

static int handle_refusal(struct cgperf *client, const Cgperf__V1__Error *error)
{
	static const int errors[] = {
		[ERROR_CODE(BAD_REQUEST)] = -EINVAL,
		[ERROR_CODE(UNKNOWN_REQUEST)] = -EOPNOTSUPP,
		[ERROR_CODE(LIMIT_EXCEEDED)] = -E2BIG,
		[ERROR_CODE(TIMED_OUT)] = -ETIMEDOUT,
	};
	int known = (size_t)error->code < ARRAY_SIZE(errors) ? errors[error->code] : 0;

	return disconnect(client, known < 0 ? known : -EREMOTEIO, error->text);
}

static int send_request(struct cgperf *client, Cgperf__V1__Request *request, uint64_t deadline_ns)
{
	struct stream *stream = &client->stream;
	int r;

	PROTO_SET(request, id, ++client->last_id);
	client->error.text[0] = '\0';
	if (client->subscription_id)
		return problem_set(&client->error, -EBUSY, "the handle has a subscription");
	if (cgperf__v1__request__get_packed_size(request) > REQUEST_MAX_BYTES)
		return problem_set(&client->error, -E2BIG, "a request may have at most 1 MiB");

	/* Between requests, only a daemon that has closed the connection makes it readable. */
	if (stream->fd >= 0 && poll(&(struct pollfd){ stream->fd, POLLIN }, 1, 0) != 0)
		stream_close(stream);

	r = stream->fd < 0 ? stream_open(stream, &client->address, deadline_ns) : 0;
	if (r == 0)
		r = stream_send(stream, request, deadline_ns);
	return r < 0 ? disconnect(client, r, NULL) : 0;
}

/* Passes on a reply if it is the expected answer, and otherwise frees it. */
static int accept_reply(struct cgperf *client, struct cgperf_reply *received, uint64_t id,
			Cgperf__V1__Response__BodyCase expected, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = received;
	const Cgperf__V1__Response *response = reply->response;

	if (response->body_case == CGPERF__V1__RESPONSE__BODY_ERROR)
		return handle_refusal(client, response->error);
	if (response->id != id || response->body_case != expected)
		return disconnect(client, -EPROTO, "the answer does not fit the request");

	*ret = TAKE_PTR(reply);
	return 0;
}

static int round_trip(struct cgperf *client, Cgperf__V1__Request *request,
		      Cgperf__V1__Response__BodyCase expected, struct cgperf_reply **ret)
{
	uint64_t deadline_ns = stream_deadline_in(client->timeout_ms);
	struct cgperf_reply *reply;
	int r;

	r = send_request(client, request, deadline_ns);
	if (r < 0)
		return r;
	do
		r = stream_receive(&client->stream, deadline_ns, &reply);
	while (r == -EINTR);
	return r < 0 ? disconnect(client, r, NULL) :
		       accept_reply(client, reply, request->id, expected, ret);
}

int cgperf_snapshot(struct cgperf *client, const struct cgperf_query *query,
		    struct cgperf_reply **ret)
{
	Cgperf__V1__SnapshotRequest snapshot = CGPERF__V1__SNAPSHOT_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	if (query)
		snapshot = query->request;
	request.body_case = CGPERF__V1__REQUEST__BODY_SNAPSHOT;
	request.snapshot = &snapshot;
	return round_trip(client, &request, CGPERF__V1__RESPONSE__BODY_SNAPSHOT, ret);
}

int cgperf_status(struct cgperf *client, struct cgperf_reply **ret)
{
	Cgperf__V1__StatusRequest status = CGPERF__V1__STATUS_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	request.body_case = CGPERF__V1__REQUEST__BODY_STATUS;
	request.status = &status;
	return round_trip(client, &request, CGPERF__V1__RESPONSE__BODY_STATUS, ret);
}

static int begin_subscription(struct cgperf *client, Cgperf__V1__Request *request,
			      Cgperf__V1__Response__BodyCase pushed)
{
	int r = send_request(client, request, stream_deadline_in(client->timeout_ms));

	if (r < 0)
		return r;
	client->subscription_id = request->id;
	client->pushed = pushed;
	client->cancelled = false;
	return 0;
}

int cgperf_subscribe(struct cgperf *client, const struct cgperf_query *query, uint64_t interval_ns)
{
	Cgperf__V1__SubscribeRequest subscribe = CGPERF__V1__SUBSCRIBE_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	if (query && query->request.n_pids > 0)
		return problem_set(&client->error, -EINVAL, "a subscription cannot follow pids");
	if (query) {
		subscribe.selectors = query->request.selectors;
		subscribe.n_selectors = query->request.n_selectors;
		subscribe.fields = query->request.fields;
		subscribe.n_fields = query->request.n_fields;
	}
	PROTO_SET(&subscribe, interval_ns, interval_ns);
	request.body_case = CGPERF__V1__REQUEST__BODY_SUBSCRIBE;
	request.subscribe = &subscribe;
	return begin_subscription(client, &request, CGPERF__V1__RESPONSE__BODY_SNAPSHOT);
}

int cgperf_incidents(struct cgperf *client, bool follow)
{
	Cgperf__V1__IncidentsRequest incidents = CGPERF__V1__INCIDENTS_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	PROTO_SET(&incidents, follow, follow);
	request.body_case = CGPERF__V1__REQUEST__BODY_INCIDENTS;
	request.incidents = &incidents;
	return begin_subscription(client, &request, CGPERF__V1__RESPONSE__BODY_INCIDENT);
}

/* A response without a body ends a list of incidents, or follows a cancel. */
static int accept_end(struct cgperf *client, struct cgperf_reply *received)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = received;
	const Cgperf__V1__Response *response = reply->response;

	if (client->cancelled && response->done)
		return disconnect(client, -ECANCELED, NULL);
	if (response->id != client->subscription_id ||
	    client->pushed != CGPERF__V1__RESPONSE__BODY_INCIDENT)
		return disconnect(client, -EPROTO, "the answer does not fit the request");
	if (response->done)
		client->subscription_id = 0;
	return -ENODATA;
}

int cgperf_next(struct cgperf *client, int timeout_ms, struct cgperf_reply **ret)
{
	struct cgperf_reply *reply;
	int r;

	if (!client->subscription_id)
		return problem_set(&client->error, -ENOTCONN, "the handle has no subscription");

	r = stream_receive(&client->stream, stream_deadline_in(timeout_ms), &reply);
	if (r == -ETIMEDOUT || r == -EINTR)
		return r == -EINTR ? r : -EAGAIN;
	if (r < 0)
		return disconnect(client, r, NULL);

	if (reply->response->body_case == CGPERF__V1__RESPONSE__BODY__NOT_SET)
		return accept_end(client, reply);
	return accept_reply(client, reply, client->subscription_id, client->pushed, ret);
}

int cgperf_cancel(struct cgperf *client)
{
	Cgperf__V1__CancelRequest cancel = CGPERF__V1__CANCEL_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;
	int r;

	if (!client->subscription_id)
		return problem_set(&client->error, -ENOTCONN, "the handle has no subscription");
	if (client->cancelled)
		return 0;

	client->cancelled = true;
	PROTO_SET(&cancel, id, client->subscription_id);
	PROTO_SET(&request, id, ++client->last_id);
	request.body_case = CGPERF__V1__REQUEST__BODY_CANCEL;
	request.cancel = &cancel;

	r = stream_send(&client->stream, &request, stream_deadline_in(client->timeout_ms));
	return r < 0 ? disconnect(client, r, NULL) : 0;
}
