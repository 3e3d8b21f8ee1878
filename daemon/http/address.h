/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/socket.h>

#include "common/problem.h"

struct http_address {
	struct sockaddr_storage socket;
	socklen_t size;
};

/* Parses HOST:PORT, or a bare port, which means loopback. Returns 0, or -EINVAL and why. */
MUST_CHECK int http_address_parse(const char *text, struct problem *why, struct http_address *ret);
