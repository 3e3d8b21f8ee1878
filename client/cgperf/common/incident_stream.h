/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/detector/incident_log.h"

/*
 * Follows the daemon's incidents across lost connections and restarts, so that no word comes twice
 * and every incident closes. Set the first three, and zero the rest.
 */
struct incident_stream {
	struct cgperf *client;						    /* which it frees */
	void (*on_update)(const Cgperf__V1__Incident *word, void *context); /* or NULL */
	void *context;

	struct incident_log incident_log;
	bool has_list;		/* on this connection */
	size_t n_listed_closed; /* in that list */
	uint64_t asked_serial;	/* the board's, when this connection began */
};

/*
 * Takes some of what has come, and asks first if there is no connection. Returns 0 once there is no
 * more for now, 1 if there may be, or an error of cgperf_next(), after which it can be called
 * again.
 */
MUST_CHECK int incident_stream_read(struct incident_stream *stream);

void incident_stream_done(struct incident_stream *stream);

/* A record is a protobuf-c message under another name. */
static inline const Cgperf__V1__Incident *incident_in(const struct cgperf_reply *reply)
{
	return (const Cgperf__V1__Incident *)cgperf_reply_record(reply);
}
