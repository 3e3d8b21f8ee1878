/* SPDX-License-Identifier: MIT */
/* Serves profiles over HTTP on a Unix socket. */
#pragma once

#include "lib/util/problem.h"

#define LOG_TOPIC "profile"

struct profile_server_options {
	const char *socket; /* the path of cgperfd's socket */
	unsigned max_seconds;
};

/*
 * Answers requests for profiles, one at a time, until SIGTERM or SIGINT. Then it closes the
 * listening socket. Returns 0, or a negative errno and why.
 */
MUST_CHECK int profile_server_run(int listen_fd, const struct profile_server_options *options,
				  struct problem *why);
