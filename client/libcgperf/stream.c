/* SPDX-License-Identifier: MIT */
/* Sends and receives frames on the daemon's socket, with deadlines. */
#include "client/libcgperf/stream.h"

#include <poll.h>

#include "lib/util/clock.h"

uint64_t stream_deadline_in(int timeout_ms)
{
	return timeout_ms < 0 ? STREAM_NO_DEADLINE : monotonic_ns() + timeout_ms * NS_PER_MS;
}

int stream_open(struct stream *stream, const struct sockaddr_un *address, uint64_t deadline_ns)
{
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* This bounds connect(), which waits while the backlog is full. 0 would mean for ever. */
	struct timeval limit =
		timeval_of(deadline_ns == STREAM_NO_DEADLINE ?
				   0 :
				   saturating_sub(deadline_ns, monotonic_ns()) + NS_PER_US);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return last_error();
	if (TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)address, sizeof(*address))) < 0)
		return errno == EAGAIN ? -ETIMEDOUT : last_error();

	*stream = (struct stream){ .fd = TAKE_FD(fd) };
	return 0;
}

void stream_close(struct stream *stream)
{
	closep(&stream->fd);
	free(TAKE_PTR(stream->bytes));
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
			 deadline_ns == STREAM_NO_DEADLINE ?
				 -1 :
				 (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS)) < 0)
			return last_error();
	}
	return 0;
}

int stream_send(const struct stream *stream, const Cgperf__V1__Request *request,
		uint64_t deadline_ns)
{
	size_t size = cgperf__v1__request__get_packed_size(request), prefix, sent = 0;
	CLEANUP(freep) uint8_t *frame = malloc(VARINT_MAX_BYTES + size);
	int r;

	if (!frame)
		return -ENOMEM;
	prefix = frame_put_varint(size, frame);
	cgperf__v1__request__pack(request, frame + prefix);

	do
		r = transfer(stream->fd, POLLOUT, frame, prefix + size, deadline_ns, &sent);
	while (r == -EINTR);
	return r;
}

static int receive_prefix(struct stream *stream, uint64_t deadline_ns)
{
	int r;

	while ((r = frame_parse(stream->prefix, stream->received, RESPONSE_MAX_BYTES,
				&stream->frame)) == -EAGAIN) {
		r = transfer(stream->fd, POLLIN, stream->prefix, stream->received + 1, deadline_ns,
			     &stream->received);
		if (r < 0)
			return r;
	}
	if (r < 0)
		return -EPROTO;

	stream->bytes = malloc(stream->frame.prefix_bytes + stream->frame.body_bytes);
	if (!stream->bytes)
		return -ENOMEM;
	memcpy(stream->bytes, stream->prefix, stream->received);
	return 0;
}

int stream_receive(struct stream *stream, uint64_t deadline_ns, struct cgperf_reply **ret)
{
	int r = stream->bytes ? 0 : receive_prefix(stream, deadline_ns);

	if (r == 0)
		r = transfer(stream->fd, POLLIN, stream->bytes,
			     stream->frame.prefix_bytes + stream->frame.body_bytes, deadline_ns,
			     &stream->received);
	if (r < 0)
		return r;
	return reply_new(TAKE_PTR(stream->bytes), TAKE(stream->received, 0), ret);
}
