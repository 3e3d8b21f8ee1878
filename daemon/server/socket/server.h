/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/detector/detection.h"

#define MAX_CLIENTS 256

/* Accepts clients, and shares out the loop's time and the memory among them. */
struct server;

/*
 * Borrows the listening descriptor, the monitor and the detection, which may be NULL.
 * Returns 0 or -ENOMEM.
 */
MUST_CHECK int server_new(struct event_base *base, int listen_fd, size_t max_clients,
			  struct monitor *monitor, struct detection *detection,
			  struct server **ret);
void server_free(struct server *server);

/* Once the loop has ended: gives those who follow incidents their last words, if they read soon. */
void server_flush_incidents(struct server *server);
