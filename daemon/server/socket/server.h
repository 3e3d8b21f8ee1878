/* SPDX-License-Identifier: MIT */
/* The server of the Unix socket. It accepts clients, and evicts them at the limits in limits.h. */
#pragma once

#include "daemon/archive/archive.h"
#include "daemon/server/socket/limits.h"

struct socket_server;

/* Borrows the listening descriptor, the monitor, and the last two, which may be NULL. */
struct socket_server *socket_server_new(struct event_base *base, int listen_fd, size_t max_clients,
					struct monitor *monitor, struct detection *detection,
					struct archive *archive);
void socket_server_free(struct socket_server *server);

/* Sends subscribers and followers what is left, if they read soon. Call it after the loop ends. */
void socket_server_flush(struct socket_server *server);
