/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/server/http/body.h"
#include "lib/util/http_server.h"

/*
 * Answers requests with snapshots. Those that wait together share the next batch, and each is then
 * sent its own rendering, as fast as it reads.
 */
struct scraper;

struct scrape_options {
	enum body_format format;
	bool gzip;
	uint64_t window_ns; /* 0 for one interval */
};

/* Borrows the monitor and the detection, which may be NULL. Returns 0 or -ENOMEM. */
MUST_CHECK int scraper_new(struct event_base *base, struct monitor *monitor,
			   const struct detection *detection, struct scraper **ret);
/* The pool must be freed first. */
void scraper_free(struct scraper *scraper);

/* Takes over a request whose response headers are set. */
void scraper_add(struct scraper *scraper, struct http_client *peer, struct evhttp_request *request,
		 const struct scrape_options *options);
