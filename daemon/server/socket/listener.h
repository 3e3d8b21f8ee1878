/* SPDX-License-Identifier: MIT */
/* The listening Unix socket, and its file. */
#pragma once

#include <sys/types.h>

#include "lib/util/problem.h"

struct socket_listener {
	int fd;
	char *path; /* NULL for one that systemd passed, and owns */
	dev_t device;
	ino_t inode;
};

/*
 * Takes the socket if systemd passed any, or else makes one at path: a stale socket is replaced,
 * and a live one is left alone. Returns 0, or a negative errno and why.
 */
MUST_CHECK int socket_listener_init(const char *path, int n_passed, int passed_fd,
				    struct problem *why, struct socket_listener *ret);

/* Removes the socket's file, unless another has taken its place. */
void socket_listener_done(struct socket_listener *listener);
