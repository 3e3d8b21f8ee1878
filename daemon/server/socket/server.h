/* SPDX-License-Identifier: MIT */
/* The server of the Unix socket. It accepts clients, and evicts them at the limits in limits.h. */
#pragma once

#include "daemon/detector/detection.h"
#include "daemon/server/socket/limits.h"

struct server;

/* Borrows the listening descriptor, the monitor and the detection, which may be NULL. */
struct server *server_new(struct event_base *base, int listen_fd, size_t max_clients,
			  struct monitor *monitor, struct detection *detection);
void server_free(struct server *server);

/* Sends followers the last changes to incidents, if they read soon. Call it after the loop ends. */
void server_flush_incidents(struct server *server);
