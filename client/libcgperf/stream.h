/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/libcgperf/internal.h"
#include "proto/frame.h"

/* A socket to the daemon, and as much of the next frame as has come. */
struct stream {
	int fd; /* -1 while closed */
	uint8_t prefix[VARINT_MAX_BYTES];
	struct frame frame;
	uint8_t *bytes; /* of the whole frame; NULL while its prefix is still coming */
	size_t received;
};

/* Deadlines are monotonic. A call whose deadline has passed still does what takes no waiting. */
#define NO_DEADLINE UINT64_MAX
uint64_t deadline_in(int timeout_ms);

/* Each returns 0, -ETIMEDOUT, or the socket's error. */
MUST_CHECK int stream_open(struct stream *stream, const struct sockaddr_un *address,
			   uint64_t deadline_ns);
MUST_CHECK int stream_send(const struct stream *stream, const Cgperf__V1__Request *request,
			   uint64_t deadline_ns);

/*
 * Also gives -EINTR, and -EPROTO for what is no Response. After -ETIMEDOUT and -EINTR the next
 * call carries on. It never reads past a frame, so the socket is readable whenever there is more.
 */
MUST_CHECK int stream_receive(struct stream *stream, uint64_t deadline_ns,
			      struct cgperf_reply **ret);

void stream_close(struct stream *stream);
