/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/feed.h"

#include "client/cgperf/common/cli.h"

#define MAX_WORDS_AT_ONCE 4096

static int take_word(struct feed *feed, const Cgperf__V1__Incident *word)
{
	const Cgperf__V1__Incident *known = incident_log_find(&feed->incident_log, word->id);
	bool is_repeat = !feed->has_list && known && known->time_ns == word->time_ns &&
			 known->state == word->state;

	feed->n_listed_closed += !feed->has_list && !incident_is_open(word);
	if (!is_repeat && feed->on_word)
		feed->on_word(word, feed->context);
	return incident_log_add(&feed->incident_log, word);
}

/*
 * An incident that the daemon no longer lists has ended unseen. Only a daemon with a full list can
 * have forgotten it; any other has been started anew.
 */
static void end_list(struct feed *feed)
{
	struct incident_log *incident_log = &feed->incident_log;
	uint64_t serial = incident_log->serial;

	feed->has_list = true;
	incident_log_interrupt(incident_log, feed->asked_serial, clock_ns(CLOCK_REALTIME));
	for (const struct incident_log_entry *p = incident_log_after(incident_log, serial); p;
	     p = p->next) {
		if (feed->n_listed_closed >= INCIDENT_LOG_MAX_CLOSED)
			p->incident->has_interrupted = p->incident->interrupted = false;
		if (feed->on_word)
			feed->on_word(p->incident, feed->context);
	}
}

int feed_work(struct feed *feed)
{
	int r = 0;

	if (cgperf_fd(feed->client) < 0) {
		/* Those that end_list() closes must not push out any that the daemon lists. */
		feed->incident_log.extra_closed = INCIDENT_LOG_MAX_CLOSED;
		feed->has_list = false;
		feed->n_listed_closed = 0;
		feed->asked_serial = feed->incident_log.serial;
		r = cgperf_incidents(feed->client, true);
	}
	for (size_t i = 0; r == 0 && i < MAX_WORDS_AT_ONCE; i++) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

		r = cgperf_next(feed->client, 0, &reply);
		if (r == -EAGAIN || r == -EINTR)
			return 0;
		if (r == 0) {
			r = take_word(feed, incident_in(reply));
		} else if (r == -ENODATA) {
			end_list(feed);
			r = 0;
		}
	}
	return r ?: 1;
}

void feed_done(struct feed *feed)
{
	incident_log_done(&feed->incident_log);
	cgperf_close(TAKE_PTR(feed->client));
}
