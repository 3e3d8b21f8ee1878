/* SPDX-License-Identifier: MIT */
/* Requests and subscriptions on a connection, which is reopened when needed. */
#include <poll.h>

#include "client/libcgperf/internal.h"
#include "client/libcgperf/ledger.h"
#include "lib/util/clock.h"
#include "lib/util/problem.h"
#include "proto/compact_decoder.h"
#include "proto/frame.h"

#define DEFAULT_TIMEOUT_MS 30000
/* Deadlines are monotonic. After its deadline, a call still does whatever needs no waiting. */
#define NO_DEADLINE UINT64_MAX

/* Makes a request, given the kind of its body and that field's initializer. */
#define REQUEST(kind, body)                                                                \
	((Cgperf__V1__Request){ PROTOBUF_C_MESSAGE_INIT(&cgperf__v1__request__descriptor), \
				.body_case = CGPERF__V1__REQUEST__BODY_##kind, body })

struct cgperf {
	struct sockaddr_un address;
	int fd;		/* -1 while closed */
	uint8_t *frame; /* as much of the next one as has arrived */
	size_t received;
	struct compact_decoder decoder;
	int timeout_ms;
	uint64_t last_id;
	uint64_t subscription_id;	       /* 0 for none */
	Cgperf__V1__Response__BodyCase pushed; /* the type of the subscription's replies */
	bool cancelled;
	struct ledger ledger; /* outlives the connection */
	struct problem error;
};

static uint64_t deadline_in(int timeout_ms)
{
	return timeout_ms < 0 ? NO_DEADLINE : monotonic_ns() + timeout_ms * NS_PER_MS;
}

static int open_socket(struct cgperf *client, uint64_t deadline_ns)
{
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* This bounds connect(), which waits while the backlog is full. 0 would mean for ever. */
	struct timeval limit =
		timeval_of(deadline_ns == NO_DEADLINE ?
				   0 :
				   saturating_sub(deadline_ns, monotonic_ns()) + NS_PER_US);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return last_error();
	if (TEMP_FAILURE_RETRY(
		    connect(fd, (struct sockaddr *)&client->address, sizeof(client->address))) < 0)
		return errno == EAGAIN ? -ETIMEDOUT : last_error();

	client->fd = TAKE_FD(fd);
	return 0;
}

static void close_socket(struct cgperf *client)
{
	closep(&client->fd);
	free(TAKE_PTR(client->frame));
	compact_decoder_done(&client->decoder);
	client->received = client->subscription_id = 0;
}

/* Fails a request. The next one reconnects, since stale replies could still arrive here. */
static int disconnect(struct cgperf *client, int error, const char *text)
{
	close_socket(client);
	return problem_set(&client->error, error, "%s", text ?: strerror(-error));
}

/* Sends or receives until *done is size. */
static int transfer(int fd, short direction, uint8_t *data, size_t size, uint64_t deadline_ns,
		    size_t *done)
{
	while (*done < size) {
		ssize_t n =
			direction == POLLOUT ?
				send(fd, data + *done, size - *done, MSG_DONTWAIT | MSG_NOSIGNAL) :
				recv(fd, data + *done, size - *done, MSG_DONTWAIT);
		if (n > 0) {
			*done += n;
			continue;
		}
		if (n == 0)
			return -ECONNRESET;
		if (errno != EAGAIN)
			return last_error();

		uint64_t left_ns = saturating_sub(deadline_ns, monotonic_ns());
		if (left_ns == 0)
			return -ETIMEDOUT;
		if (poll(&(struct pollfd){ fd, direction }, 1,
			 deadline_ns == NO_DEADLINE ?
				 -1 :
				 (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS)) < 0)
			return last_error();
	}
	return 0;
}

/* Gives a request the next id, and sends it. */
static int transmit(struct cgperf *client, Cgperf__V1__Request *request, uint64_t deadline_ns)
{
	CLEANUP(freep) uint8_t *frame = NULL;
	size_t size, prefix, sent = 0;
	int r;

	PROTO_SET(request, id, ++client->last_id);
	PROTO_SET(request, compact, true);
	size = cgperf__v1__request__get_packed_size(request);
	if (size > REQUEST_MAX_BYTES)
		return problem_set(&client->error, -E2BIG, "a request may have at most 1 MiB");
	frame = malloc(VARINT_MAX_BYTES + size);
	if (!frame)
		return disconnect(client, -ENOMEM, NULL);
	prefix = frame_put_varint(size, frame);
	cgperf__v1__request__pack(request, frame + prefix);

	r = client->fd < 0 ? open_socket(client, deadline_ns) : 0;
	while ((r == 0 && sent < prefix + size) || r == -EINTR)
		r = transfer(client->fd, POLLOUT, frame, prefix + size, deadline_ns, &sent);
	return r < 0 ? disconnect(client, r, NULL) : 0;
}

/* Makes a reply of the frame that has arrived, or of the plain one that it stands for. */
static int take_reply(struct cgperf *client, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	uint8_t *frame;
	size_t size;
	int r = reply_new(TAKE_PTR(client->frame), TAKE(client->received, 0), &reply);

	if (r < 0)
		return r;
	if (!reply->response->compact) {
		*ret = TAKE_PTR(reply);
		return 0;
	}
	r = compact_decoder_expand(&client->decoder, reply->response, RESPONSE_MAX_BYTES, &frame,
				   &size);
	return r < 0 ? r : reply_new(frame, size, ret);
}

/*
 * After -ETIMEDOUT or -EINTR, the next call continues the same frame. It takes the prefix byte by
 * byte and never reads past a frame, so the socket is readable whenever more is waiting.
 */
static int receive(struct cgperf *client, uint64_t deadline_ns, struct cgperf_reply **ret)
{
	for (;;) {
		struct frame parts;
		int r = frame_parse(client->frame, client->received, RESPONSE_MAX_BYTES, &parts);
		size_t size = r == 0 ? parts.prefix_bytes + parts.body_bytes : client->received + 1;
		uint8_t *frame;

		if (r < 0 && r != -EAGAIN)
			return -EPROTO;
		if (client->received == size)
			return take_reply(client, ret);
		frame = realloc(client->frame, size);
		if (!frame)
			return -ENOMEM;
		client->frame = frame;
		r = transfer(client->fd, POLLIN, frame, size, deadline_ns, &client->received);
		if (r < 0)
			return r;
	}
}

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
	*client = (struct cgperf){ .fd = -1, .timeout_ms = DEFAULT_TIMEOUT_MS };

	r = frame_socket_address(path ?: cgperf_default_socket(), &client->address);
	if (r == 0)
		r = open_socket(client, deadline_in(client->timeout_ms));
	if (r < 0)
		return r;

	*ret = TAKE_PTR(client);
	return 0;
}

void cgperf_close(struct cgperf *client)
{
	if (!client)
		return;
	close_socket(client);
	ledger_done(&client->ledger);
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
	return client->subscription_id ? client->fd : -ENOTCONN;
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
	client->error.text[0] = '\0';
	if (client->subscription_id)
		return problem_set(&client->error, -EBUSY, "the handle has a subscription");

	/* Between requests, only a daemon that has closed the connection makes it readable. */
	if (client->fd >= 0 && poll(&(struct pollfd){ client->fd, POLLIN }, 1, 0) != 0)
		close_socket(client);
	return transmit(client, request, deadline_ns);
}

/* Passes on a reply if it is the expected answer, and otherwise frees it. */
static int accept_reply(struct cgperf *client, struct cgperf_reply *received, uint64_t id,
			Cgperf__V1__Response__BodyCase expected, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = received;
	const Cgperf__V1__Response *response = reply->response;
	/* A response without a body ends a list of incidents, or follows a cancel. */
	bool is_end = client->subscription_id &&
		      response->body_case == CGPERF__V1__RESPONSE__BODY__NOT_SET;
	bool fits = is_end ? expected == CGPERF__V1__RESPONSE__BODY_INCIDENT :
			     expected == response->body_case;

	if (response->body_case == CGPERF__V1__RESPONSE__BODY_ERROR)
		return handle_refusal(client, response->error);
	if (is_end && response->done && client->cancelled)
		return disconnect(client, -ECANCELED, NULL);
	if (response->id != id || !fits)
		return disconnect(client, -EPROTO, "the answer does not fit the request");
	if (is_end && response->done)
		client->subscription_id = 0;
	if (is_end)
		return -ENODATA;

	*ret = TAKE_PTR(reply);
	return 0;
}

static int round_trip(struct cgperf *client, Cgperf__V1__Request *request,
		      Cgperf__V1__Response__BodyCase expected, struct cgperf_reply **ret)
{
	uint64_t deadline_ns = deadline_in(client->timeout_ms);
	struct cgperf_reply *reply;
	int r;

	r = send_request(client, request, deadline_ns);
	if (r < 0)
		return r;
	do
		r = receive(client, deadline_ns, &reply);
	while (r == -EINTR);
	return r < 0 ? disconnect(client, r, NULL) :
		       accept_reply(client, reply, request->id, expected, ret);
}

int cgperf_snapshot(struct cgperf *client, const struct cgperf_query *query,
		    struct cgperf_reply **ret)
{
	Cgperf__V1__SnapshotRequest snapshot = CGPERF__V1__SNAPSHOT_REQUEST__INIT;

	if (query)
		snapshot = query->request;
	return round_trip(client, &REQUEST(SNAPSHOT, .snapshot = &snapshot),
			  CGPERF__V1__RESPONSE__BODY_SNAPSHOT, ret);
}

int cgperf_status(struct cgperf *client, struct cgperf_reply **ret)
{
	Cgperf__V1__StatusRequest status = CGPERF__V1__STATUS_REQUEST__INIT;

	return round_trip(client, &REQUEST(STATUS, .status = &status),
			  CGPERF__V1__RESPONSE__BODY_STATUS, ret);
}

int connection_ask_history(struct cgperf *client, const Cgperf__V1__Segment *segment,
			   struct cgperf_reply **ret)
{
	Cgperf__V1__HistoryRequest history = CGPERF__V1__HISTORY_REQUEST__INIT;

	history.segment = (Cgperf__V1__Segment *)segment;
	return round_trip(client, &REQUEST(HISTORY, .history = &history),
			  CGPERF__V1__RESPONSE__BODY_HISTORY, ret);
}

static int begin_subscription(struct cgperf *client, Cgperf__V1__Request *request,
			      Cgperf__V1__Response__BodyCase pushed)
{
	int r = send_request(client, request, deadline_in(client->timeout_ms));

	if (r < 0)
		return r;
	client->subscription_id = request->id;
	client->pushed = pushed;
	client->cancelled = false;
	return 0;
}

int cgperf_resume(struct cgperf *client, const struct cgperf_query *query, uint64_t interval_ns)
{
	Cgperf__V1__SubscribeRequest subscribe = CGPERF__V1__SUBSCRIBE_REQUEST__INIT;

	if (query && query->request.n_pids > 0)
		return problem_set(&client->error, -EINVAL, "a subscription cannot follow pids");
	if (query) {
		subscribe.selectors = query->request.selectors;
		subscribe.n_selectors = query->request.n_selectors;
		subscribe.fields = query->request.fields;
		subscribe.n_fields = query->request.n_fields;
	}
	PROTO_SET(&subscribe, interval_ns, interval_ns);
	if (!client->subscription_id)
		subscribe.resume = ledger_resume(&client->ledger);
	return begin_subscription(client, &REQUEST(SUBSCRIBE, .subscribe = &subscribe),
				  CGPERF__V1__RESPONSE__BODY_SNAPSHOT);
}

int cgperf_subscribe(struct cgperf *client, const struct cgperf_query *query, uint64_t interval_ns)
{
	if (!client->subscription_id)
		ledger_done(&client->ledger);
	return cgperf_resume(client, query, interval_ns);
}

int cgperf_incidents(struct cgperf *client, bool follow)
{
	Cgperf__V1__IncidentsRequest incidents = CGPERF__V1__INCIDENTS_REQUEST__INIT;

	PROTO_SET(&incidents, follow, follow);
	return begin_subscription(client, &REQUEST(INCIDENTS, .incidents = &incidents),
				  CGPERF__V1__RESPONSE__BODY_INCIDENT);
}

/* Passes on a subscription's snapshot once it is in the ledger, and otherwise frees it. */
static int deliver_snapshot(struct cgperf *client, struct cgperf_reply *received,
			    struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = received;
	int r = ledger_adjust(&client->ledger, reply->response->snapshot);

	if (r > 0)
		r = reply_repack(reply);
	if (r < 0)
		return disconnect(client, r, NULL);
	ledger_commit(&client->ledger, reply->response->snapshot);
	*ret = TAKE_PTR(reply);
	return 0;
}

int cgperf_next(struct cgperf *client, int timeout_ms, struct cgperf_reply **ret)
{
	struct cgperf_reply *reply;
	int r;

	if (!client->subscription_id)
		return problem_set(&client->error, -ENOTCONN, "the handle has no subscription");

	r = receive(client, deadline_in(timeout_ms), &reply);
	if (r == -ETIMEDOUT || r == -EINTR)
		return r == -EINTR ? r : -EAGAIN;
	if (r < 0)
		return disconnect(client, r, NULL);
	if (client->pushed != CGPERF__V1__RESPONSE__BODY_SNAPSHOT)
		return accept_reply(client, reply, client->subscription_id, client->pushed, ret);
	r = accept_reply(client, reply, client->subscription_id, client->pushed, &reply);
	return r ?: deliver_snapshot(client, reply, ret);
}

int cgperf_cancel(struct cgperf *client)
{
	Cgperf__V1__CancelRequest cancel = CGPERF__V1__CANCEL_REQUEST__INIT;

	if (!client->subscription_id)
		return problem_set(&client->error, -ENOTCONN, "the handle has no subscription");
	if (client->cancelled)
		return 0;

	client->cancelled = true;
	PROTO_SET(&cancel, id, client->subscription_id);
	return transmit(client, &REQUEST(CANCEL, .cancel = &cancel),
			deadline_in(client->timeout_ms));
}
