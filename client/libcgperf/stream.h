/* SPDX-License-Identifier: MIT */
/* A connection to the daemon, which sends requests and receives replies. */
#pragma once

#include "client/libcgperf/internal.h"
#include "proto/frame.h"

/* The socket, and as much of the next frame as has arrived. */
struct stream {
	int fd; /* -1 while closed */
	uint8_t prefix[VARINT_MAX_BYTES];
	struct frame frame;
	uint8_t *bytes; /* of the whole frame; NULL while its prefix is incomplete */
	size_t received;
};

/* Deadlines are monotonic. After its deadline, a call still does whatever needs no waiting. */
#define STREAM_NO_DEADLINE UINT64_MAX
uint64_t stream_deadline_in(int timeout_ms);

/* These connect and send. Each returns 0, -ETIMEDOUT, -ENOMEM or the socket's error. */
MUST_CHECK int stream_open(struct stream *stream, const struct sockaddr_un *address,
			   uint64_t deadline_ns);
MUST_CHECK int stream_send(const struct stream *stream, const Cgperf__V1__Request *request,
			   uint64_t deadline_ns);

/*
 * Receives one reply. It may also return -EINTR, or -EPROTO for bytes that are not a Response.
 * After -ETIMEDOUT or -EINTR, the next call continues the same frame. It never reads past a frame,
 * so the socket is readable whenever more is waiting.
 */
MUST_CHECK int stream_receive(struct stream *stream, uint64_t deadline_ns,
			      struct cgperf_reply **ret);

void stream_close(struct stream *stream);
