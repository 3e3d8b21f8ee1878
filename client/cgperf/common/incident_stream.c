/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/incident_stream.h"

#include "client/cgperf/common/cli.h"

#define MAX_WORDS_AT_ONCE 4096

static int take_word(struct incident_stream *stream, const Cgperf__V1__Incident *word)
{
	const Cgperf__V1__Incident *known = incident_log_find(&stream->incident_log, word->id);
	bool is_repeat = !stream->has_list && known && known->time_ns == word->time_ns &&
			 known->state == word->state;

	stream->n_listed_closed += !stream->has_list && !incident_is_open(word);
	if (!is_repeat && stream->on_update)
		stream->on_update(word, stream->context);
	return incident_log_add(&stream->incident_log, word);
}

/*
 * An incident that the daemon no longer lists has ended unseen. Only a daemon with a full list can
 * have forgotten it; any other has been started anew.
 */
static void end_list(struct incident_stream *stream)
{
	struct incident_log *incident_log = &stream->incident_log;
	uint64_t serial = incident_log->serial;

	stream->has_list = true;
	incident_log_interrupt(incident_log, stream->asked_serial, clock_ns(CLOCK_REALTIME));
	for (const struct incident_log_entry *p = incident_log_after(incident_log, serial); p;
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
		/* Those that end_list() closes must not push out any that the daemon lists. */
		stream->incident_log.extra_closed = INCIDENT_LOG_MAX_CLOSED;
		stream->has_list = false;
		stream->n_listed_closed = 0;
		stream->asked_serial = stream->incident_log.serial;
		r = cgperf_incidents(stream->client, true);
	}
	for (size_t i = 0; r == 0 && i < MAX_WORDS_AT_ONCE; i++) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

		r = cgperf_next(stream->client, 0, &reply);
		if (r == -EAGAIN || r == -EINTR)
			return 0;
		if (r == 0) {
			r = take_word(stream, incident_in(reply));
		} else if (r == -ENODATA) {
			end_list(stream);
			r = 0;
		}
	}
	return r ?: 1;
}

void incident_stream_done(struct incident_stream *stream)
{
	incident_log_done(&stream->incident_log);
	cgperf_close(TAKE_PTR(stream->client));
}
