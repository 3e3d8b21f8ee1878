/* SPDX-License-Identifier: MIT */
/* The TCP address on which the daemon serves HTTP. */
#pragma once

#include <netinet/in.h>

#include "lib/util/problem.h"

struct http_address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
};

/* Text that can be returned by value and used as http_address_format(...).text. */
struct http_address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/*
 * Parses IPV4:PORT, [IPV6]:PORT, :PORT for every address, or a bare port or localhost:PORT for
 * loopback. Names are not resolved, since that could block. Returns 0, or -EINVAL and why.
 */
MUST_CHECK int http_address_parse(const char *text, struct problem *why, struct http_address *ret);

struct http_address_text http_address_format(const struct http_address *address);

/*
 * Opens a listening socket, and updates the address with the port that was bound. Returns the
 * descriptor, which the caller owns, or a negative errno and why.
 */
MUST_CHECK int http_address_listen(struct http_address *address, struct problem *why);
