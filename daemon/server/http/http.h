/* SPDX-License-Identifier: MIT */
/* The daemon's HTTP pages: snapshots for Prometheus and Mesos, incidents, and the health check. */
#pragma once

#include "daemon/detector/detection.h"
#include "daemon/server/http/address.h"
#include "lib/util/http_server.h"

struct http_api;

/*
 * Starts serving on the address. It borrows the monitor, and the detection, which may be NULL.
 * Returns 0, or a negative errno and why.
 */
MUST_CHECK int http_api_new(struct event_base *base, const struct http_address *address,
			    size_t max_clients, struct monitor *monitor,
			    const struct detection *detection, struct problem *why,
			    struct http_api **ret);
void http_api_free(struct http_api *api);
