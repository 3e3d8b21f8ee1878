/* SPDX-License-Identifier: MIT */
/* Answers a request for incidents. Nothing is queued for it: it reads on from the incident log. */
#pragma once

#include <event2/buffer.h>

#include "lib/detector/incident_log.h"

struct socket_follower {
	const struct incident_log *log; /* NULL once the request is over */
	Cgperf__V1__Response last;	/* the last response, which has the request's id */
	bool follows;			/* it goes on after the list */
	bool has_list;
	bool has_missed;       /* an incident that the log has forgotten */
	uint64_t asked_serial; /* of the log, when the request came */
	uint64_t serial;       /* of the last entry that was sent */
};

void socket_follower_init(struct socket_follower *follower, const struct incident_log *log,
			  const Cgperf__V1__Request *request);

/* Whether it has a response to send. */
bool socket_follower_is_due(const struct socket_follower *follower);

/* Appends responses until none is due, or until the monotonic deadline. */
void socket_follower_work(struct socket_follower *follower, uint64_t deadline_ns,
			  struct evbuffer *out);
