/* SPDX-License-Identifier: MIT */
/* Writes Events to the Kubernetes API server, with the verbs create and patch. */
#pragma once

#include "client/cgperf-events/event_queue.h"
#include "lib/util/problem.h"

struct api_server {
	const char *url;	 /* https://HOST:PORT, without a slash at the end */
	const char *account_dir; /* has "token" and "ca.crt", which are read for each Event */
	const char *node;

	/* Of the last write. */
	long outcome;		 /* a CURLcode or an HTTP status, or 0 if no request was made */
	uint64_t retry_after_ns; /* what the answer asked for, or 0 */
};

/* Checks that the account's files are there. Returns 0, or a negative errno and why. */
MUST_CHECK int api_server_check(const struct api_server *server, struct problem *why);

/*
 * Creates the Event, or adds to it the incidents that it does not count yet, so this can safely be
 * repeated. It blocks for some seconds at most. Returns 0, or why and: -EINVAL if the Event can
 * never be stored, -EPERM if it is forbidden for now, or another negative errno.
 */
MUST_CHECK int api_server_write(struct api_server *server, const struct queued_event *event,
				struct problem *why);
