/* SPDX-License-Identifier: MIT */
/* The framing and the limits of the socket's protocol; see cgperf-protocol(7). */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/util/util.h"

#define DEFAULT_SOCKET "/run/cgperfd/cgperfd.sock"

#define VARINT_MAX_BYTES 10
#define FRAME_TAG(field_number, wire_type) ((field_number) << 3 | (wire_type))
#define REQUEST_MAX_BYTES (1 << 20)
#define REQUEST_MAX_SELECTORS 1024
#define REQUEST_MAX_PIDS 1024

/* Where a message lies in the stream: after a prefix that gives its length. */
struct frame {
	size_t prefix_bytes;
	size_t body_bytes;
};

/*
 * Reads the prefix from the first size bytes of a frame.
 * Returns 0, -EAGAIN if the prefix is incomplete, or -EMSGSIZE if it exceeds max_body_bytes.
 */
MUST_CHECK int frame_parse(const uint8_t *data, size_t size, size_t max_body_bytes,
			   struct frame *ret);

/* Makes a Unix socket's address. Returns 0, -ENAMETOOLONG, or -ENOENT for an empty path. */
MUST_CHECK int frame_socket_address(const char *path, struct sockaddr_un *ret);

/* Writes a varint of at most VARINT_MAX_BYTES, and returns its length. */
static inline size_t frame_put_varint(uint64_t value, uint8_t *out)
{
	size_t n = 0;

	for (; value >= 0x80; value >>= 7)
		out[n++] = (uint8_t)(value | 0x80);
	out[n++] = (uint8_t)value;
	return n;
}
