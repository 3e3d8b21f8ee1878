/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/monitor.h"

#define MAX_CLIENTS 256

/* Accepts clients, and shares out the loop's time and the memory among them. */
struct server;

/* Borrows the listening descriptor and the monitor. Returns 0 or -ENOMEM. */
MUST_CHECK int server_new(struct event_base *base, int listen_fd, struct monitor *monitor,
			  struct server **ret);
void server_free(struct server *server);
