/* SPDX-License-Identifier: MIT */
#include <poll.h>

#include "client/lib/internal.h"
#include "common/clock.h"
#include "common/problem.h"
#include "proto/frame.h"

#define DEFAULT_TIMEOUT_MS 30000
#define RESPONSE_MAX_BYTES (512 << 20)

struct cgperf {
	struct sockaddr_un address;
	int fd; /* -1 once the stream has ended or lost its place */
	int timeout_ms;
	uint64_t deadline_ns; /* of the request under way; 0 for none */
	uint64_t last_id;
	struct problem error;
};

struct cgperf_reply {
	uint8_t *frame;
	size_t size;
	Cgperf__V1__Response *response;
};

DEFINE_CLEANUP(struct cgperf *, cgperf_close)
DEFINE_CLEANUP(struct cgperf_reply *, cgperf_reply_free)

const char *cgperf_default_socket(void)
{
	const char *path = secure_getenv("CGPERF_SOCKET");

	return path && *path ? path : DEFAULT_SOCKET;
}

static int open_socket(struct cgperf *client)
{
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* This bounds connect(), which waits while the backlog is full. */
	struct timeval limit =
		timeval_of(client->timeout_ms < 0 ? 0 : client->timeout_ms * NS_PER_MS + NS_PER_US);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return last_error();
	if (TEMP_FAILURE_RETRY(
		    connect(fd, (struct sockaddr *)&client->address, sizeof(client->address))) < 0)
		return errno == EAGAIN ? -ETIMEDOUT : last_error();

	client->fd = TAKE_FD(fd);
	return 0;
}

int cgperf_connect(const char *path, struct cgperf **ret)
{
	CLEANUP(cgperf_closep) struct cgperf *client = malloc(sizeof(*client));
	int r;

	if (!client)
		return -ENOMEM;
	*client = (struct cgperf){ .fd = -1, .timeout_ms = DEFAULT_TIMEOUT_MS };

	r = socket_address(path ?: cgperf_default_socket(), &client->address) ?:
		    open_socket(client);
	if (r < 0)
		return r;

	*ret = TAKE_PTR(client);
	return 0;
}

void cgperf_close(struct cgperf *client)
{
	if (client)
		closep(&client->fd);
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

/* Sends or receives exactly size bytes, by the deadline. */
static int transfer(const struct cgperf *client, short direction, uint8_t *data, size_t size)
{
	while (size > 0) {
		ssize_t n = direction == POLLOUT ?
				    send(client->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL) :
				    recv(client->fd, data, size, MSG_DONTWAIT);
		if (n > 0) {
			data += n;
			size -= n;
			continue;
		}
		if (n == 0)
			return -ECONNRESET;
		if (errno != EAGAIN && errno != EINTR)
			return last_error();

		uint64_t left_ns = excess(client->deadline_ns, monotonic_ns());
		if (client->deadline_ns && left_ns == 0)
			return -ETIMEDOUT;
		poll(&(struct pollfd){ client->fd, direction }, 1,
		     client->deadline_ns ? (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS) : -1);
	}
	return 0;
}

static int send_request(const struct cgperf *client, const Cgperf__V1__Request *request)
{
	size_t size = cgperf__v1__request__get_packed_size(request), prefix;
	CLEANUP(freep) uint8_t *frame = malloc(VARINT_MAX_BYTES + size);

	if (!frame)
		return -ENOMEM;
	prefix = frame_put_varint(size, frame);
	cgperf__v1__request__pack(request, frame + prefix);
	return transfer(client, POLLOUT, frame, prefix + size);
}

static int receive_reply(const struct cgperf *client, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = calloc(1, sizeof(*reply));
	uint8_t prefix[VARINT_MAX_BYTES];
	struct frame frame = {};
	int r = -EAGAIN;

	if (!reply)
		return -ENOMEM;
	for (size_t n = 0; r == -EAGAIN; n++) {
		r = transfer(client, POLLIN, &prefix[n], 1);
		if (r < 0)
			return r;
		r = frame_parse(prefix, n + 1, RESPONSE_MAX_BYTES, &frame);
	}
	if (r < 0)
		return -EPROTO;

	reply->size = frame.prefix_bytes + frame.body_bytes;
	reply->frame = malloc(reply->size);
	if (!reply->frame)
		return -ENOMEM;

	uint8_t *body = mempcpy(reply->frame, prefix, frame.prefix_bytes);
	r = transfer(client, POLLIN, body, frame.body_bytes);
	if (r < 0)
		return r;
	reply->response = cgperf__v1__response__unpack(NULL, frame.body_bytes, body);
	if (!reply->response)
		return -EPROTO;

	*ret = TAKE_PTR(reply);
	return 0;
}

/* After any failure the connection is closed, since what would come next is anyone's guess. */
static int exchange(struct cgperf *client, const Cgperf__V1__Request *request,
		    struct cgperf_reply **ret)
{
	int r;

	/* Between requests there is nothing to read, unless the daemon has restarted or sent us
	 * off. */
	if (client->fd >= 0 && poll(&(struct pollfd){ client->fd, POLLIN }, 1, 0) != 0)
		closep(&client->fd);

	r = client->fd < 0 ? open_socket(client) : 0;
	if (r == 0)
		r = send_request(client, request);
	if (r == 0)
		r = receive_reply(client, ret);
	if (r < 0)
		closep(&client->fd);
	return r;
}

static int errno_of(const Cgperf__V1__Error *error)
{
	switch (error->code) {
	case ERROR_CODE(BAD_REQUEST):
		return -EINVAL;
	case ERROR_CODE(UNKNOWN_REQUEST):
		return -EOPNOTSUPP;
	case ERROR_CODE(LIMIT_EXCEEDED):
		return -E2BIG;
	case ERROR_CODE(TIMED_OUT):
		return -ETIMEDOUT;
	default:
		return -EREMOTEIO;
	}
}

static int ask(struct cgperf *client, Cgperf__V1__Request *request,
	       Cgperf__V1__Response__BodyCase expected, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	const Cgperf__V1__Response *response;
	int r;

	PROTO_SET(request, id, ++client->last_id);
	if (cgperf__v1__request__get_packed_size(request) > REQUEST_MAX_BYTES)
		return problem_set(&client->error, -E2BIG, "a request may have at most 1 MiB");

	client->deadline_ns =
		client->timeout_ms < 0 ? 0 : monotonic_ns() + client->timeout_ms * NS_PER_MS;
	r = exchange(client, request, &reply);
	if (r != 0)
		return problem_set(&client->error, r, "%s", strerror(-r));

	response = reply->response;
	if (response->id != request->id)
		closep(&client->fd);
	if (response->body_case == CGPERF__V1__RESPONSE__BODY_ERROR)
		return problem_set(&client->error, errno_of(response->error), "%s",
				   response->error->text ?: "refused");
	if (response->id != request->id || response->body_case != expected)
		return problem_set(&client->error, -EPROTO, "the answer does not fit the request");

	client->error.text[0] = '\0';
	*ret = TAKE_PTR(reply);
	return 0;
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
	return ask(client, &request, CGPERF__V1__RESPONSE__BODY_SNAPSHOT, ret);
}

int cgperf_status(struct cgperf *client, struct cgperf_reply **ret)
{
	Cgperf__V1__StatusRequest status = CGPERF__V1__STATUS_REQUEST__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;

	request.body_case = CGPERF__V1__REQUEST__BODY_STATUS;
	request.status = &status;
	return ask(client, &request, CGPERF__V1__RESPONSE__BODY_STATUS, ret);
}

const struct cgperf_record *cgperf_reply_record(const struct cgperf_reply *reply)
{
	const Cgperf__V1__Response *response = reply->response;

	if (response->body_case == CGPERF__V1__RESPONSE__BODY_SNAPSHOT)
		return record_of(&response->snapshot->base);
	return record_of(&response->status->base);
}

const void *cgperf_reply_frame(const struct cgperf_reply *reply, size_t *ret_size)
{
	*ret_size = reply->size;
	return reply->frame;
}

void cgperf_reply_free(struct cgperf_reply *reply)
{
	if (!reply)
		return;
	cgperf__v1__response__free_unpacked(reply->response, NULL);
	free(reply->frame);
	free(reply);
}
