/* SPDX-License-Identifier: MIT */
/* Follows the daemon's incidents across lost connections and restarts. */
#pragma once

#include "cgperf.h"
#include "lib/detector/incident_log.h"

/* No update comes twice, and every incident closes. Set the first four, and zero the rest. */
struct incident_stream {
	struct cgperf *client;						      /* owned */
	void (*on_update)(const Cgperf__V1__Incident *update, void *context); /* or NULL */
	void *context;
	bool lists_only; /* Nothing is to be read after the list. */

	struct incident_log log;
	bool has_list;		/* The daemon has listed its incidents on this connection. */
	size_t n_listed_closed; /* in that list */
	uint64_t asked_serial;	/* the log's serial when this connection began */
};

/*
 * Reads some of the updates that have arrived, and first subscribes if there is no connection.
 * Returns 0 if there are no more for now, 1 if there may be, or an error of cgperf_next(), after
 * which it can be called again.
 */
MUST_CHECK int incident_stream_read(struct incident_stream *stream);

void incident_stream_done(struct incident_stream *stream);
