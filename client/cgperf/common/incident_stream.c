/* SPDX-License-Identifier: MIT */
/* Reconciles the list that the daemon sends on each connection with the incidents already known. */
#include "client/cgperf/common/incident_stream.h"

#include "client/cgperf/common/cli.h"

/* The caller gets to its other work even if updates never stop coming. */
#define MAX_UPDATES_AT_ONCE 4096

static int take_update(struct incident_stream *stream, const Cgperf__V1__Incident *update)
{
	const Cgperf__V1__Incident *known = incident_log_find(&stream->log, update->id);
	bool is_repeat = !stream->has_list && known && known->time_ns == update->time_ns &&
			 known->state == update->state;

	stream->n_listed_closed += !stream->has_list && !incident_is_open(update);
	if (!is_repeat && stream->on_update)
		stream->on_update(update, stream->context);
	return incident_log_add(&stream->log, update);
}

/*
 * Closes the incidents that the daemon no longer lists. If its list of closed ones is full, they
 * may have ended normally and been evicted. Otherwise it has restarted, and they were interrupted.
 */
static void end_list(struct incident_stream *stream)
{
	uint64_t serial = stream->log.serial;

	stream->has_list = true;
	incident_log_interrupt(&stream->log, stream->asked_serial, clock_ns(CLOCK_REALTIME));
	for (const struct incident_log_entry *p = incident_log_after(&stream->log, serial); p;
	     p = p->next) {
		if (stream->n_listed_closed >= INCIDENT_LOG_MAX_CLOSED)
			p->incident->has_interrupted = p->incident->interrupted = false;
		if (stream->on_update)
			stream->on_update(p->incident, stream->context);
	}
}

int incident_stream_read(struct incident_stream *stream)
{
	int r = 0;

	if (cgperf_fd(stream->client) < 0) {
		/* The incidents that end_list() closes must not evict any that the daemon lists. */
		stream->log.extra_closed = INCIDENT_LOG_MAX_CLOSED;
		stream->has_list = false;
		stream->n_listed_closed = 0;
		stream->asked_serial = stream->log.serial;
		r = cgperf_incidents(stream->client, !stream->lists_only);
	}
	for (size_t i = 0; r == 0 && i < MAX_UPDATES_AT_ONCE; i++) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

		r = cgperf_next(stream->client, 0, &reply);
		if (r == -EAGAIN || r == -EINTR)
			return 0;
		if (r == -ENODATA) {
			end_list(stream);
			return 1;
		}
		if (r == 0)
			r = take_update(stream, reply->response->incident);
	}
	return r ?: 1;
}

void incident_stream_done(struct incident_stream *stream)
{
	incident_log_done(&stream->log);
	cgperf_close(TAKE_PTR(stream->client));
}
