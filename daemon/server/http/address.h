/* SPDX-License-Identifier: MIT */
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

struct http_address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/*
 * Parses IPV4:PORT, [IPV6]:PORT, :PORT for every address, or a bare port or localhost:PORT for
 * loopback. Looks up no name, since a reload would wait for it. Returns 0, or -EINVAL and why.
 */
MUST_CHECK int http_address_parse(const char *text, struct problem *why, struct http_address *ret);

struct http_address_text http_address_format(const struct http_address *address);

/*
 * Returns a listening socket that the caller owns, or a negative errno and why. Updates the address
 * to the one really bound, as for port 0.
 */
MUST_CHECK int http_address_listen(struct http_address *address, struct problem *why);
