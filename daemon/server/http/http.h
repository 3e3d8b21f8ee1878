/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/detector/detection.h"
#include "daemon/server/http/address.h"
#include "lib/util/http_server.h"

/* Serves snapshots over HTTP, in the shapes of Prometheus and Mesos. */
struct http;

/*
 * Borrows the monitor and the detection, which may be NULL.
 * Returns 0, or a negative errno and why.
 */
MUST_CHECK int http_new(struct event_base *base, const struct http_address *address,
			struct monitor *monitor, const struct detection *detection,
			struct problem *why, struct http **ret);
void http_free(struct http *http);
