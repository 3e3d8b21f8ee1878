/* SPDX-License-Identifier: MIT */
/* Parses the length in front of a message, and makes the socket's address. */
#include "proto/frame.h"

int frame_parse(const uint8_t *data, size_t size, size_t max_body_bytes, struct frame *ret)
{
	uint64_t length = 0;

	for (size_t i = 0; i < VARINT_MAX_BYTES; i++) {
		if (i == size)
			return -EAGAIN;

		uint64_t bits = data[i] & 0x7f;
		if (bits > (uint64_t)max_body_bytes >> (7 * i))
			return -EMSGSIZE;
		length |= bits << (7 * i);
		if (length > max_body_bytes)
			return -EMSGSIZE;

		if (!(data[i] & 0x80)) {
			*ret = (struct frame){ i + 1, length };
			return 0;
		}
	}
	return -EMSGSIZE;
}

int frame_socket_address(const char *path, struct sockaddr_un *ret)
{
	size_t length = strlen(path);

	if (length == 0 || length >= sizeof(ret->sun_path))
		return length == 0 ? -ENOENT : -ENAMETOOLONG;

	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(ret->sun_path, path, length);
	return 0;
}
