/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/buffer.h>

#include "lib/detector/incident_log.h"

/* Where an incidents request has got to. Nothing is queued for it: it reads on from the board. */
struct follower {
	const struct incident_log *incident_log; /* NULL once the request is over */
	Cgperf__V1__Response head;		 /* the last response, with the request's id */
	bool stays;				 /* after the list */
	bool has_list;
	uint64_t asked_serial, serial;
};

void follower_init(struct follower *follower, const struct incident_log *incident_log,
		   const Cgperf__V1__Request *request);

/* Whether it is owed a response. */
bool follower_is_due(const struct follower *follower);

/* Appends responses until none is owed, or the monotonic deadline. Returns 0 or -ENOMEM. */
MUST_CHECK int follower_work(struct follower *follower, uint64_t deadline_ns, struct evbuffer *out);
