/* SPDX-License-Identifier: MIT */
/* Answers the HTTP requests that need a snapshot, within limits on CPU time and memory. */
#pragma once

#include "daemon/server/http/renderer.h"
#include "lib/util/http_server.h"

struct scraper;

struct scraper_options {
	enum renderer_format format;
	bool gzip;
	uint64_t window_ns; /* 0 for one interval */
};

/* Borrows the monitor, and the detection, which may be NULL. */
struct scraper *scraper_new(struct event_base *base, struct monitor *monitor,
			    const struct detection *detection);

/* The HTTP server must be freed first. */
void scraper_free(struct scraper *scraper);

/* Takes over a request whose response headers are set, and answers it in due course. */
void scraper_add(struct scraper *scraper, struct http_client *client,
		 struct evhttp_request *request, const struct scraper_options *options);
