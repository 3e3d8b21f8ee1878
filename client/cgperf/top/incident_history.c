/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/incident_history.h"

#include "lib/detector/detector.h"

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct incident_history *history = context;
	Cgperf__V1__Incident *copy;

	/* Pages that are never written take no memory. */
	history->words = history->words ?: calloc(CHRONICLE_MAX_WORDS, sizeof(struct word));
	if (history->words && history->n_words < CHRONICLE_MAX_WORDS &&
	    (copy = incident_message_copy(incident)))
		history->words[history->n_words++] = (struct word){ history->n_snapshots, copy };
	else
		history->is_full = true;
}

void incident_history_add(struct incident_history *history, const struct cgperf_record *snapshot)
{
	struct detector_options options = { .on_incident = on_incident, .context = history };
	int r;

	if (history->is_full)
		return;
	history->n_snapshots++;

	r = history->detector ? 0 : detector_new(&options, &history->detector);
	if (r == 0)
		r = detector_begin(history->detector, (const Cgperf__V1__Snapshot *)snapshot);
	while (r == 0)
		r = detector_work(history->detector);
	history->is_full |= r == -ENOMEM;
}

bool incident_history_knows(const struct incident_history *history, uint64_t position)
{
	return !history->is_full || position < history->n_snapshots;
}

int incident_history_seek(struct incident_history *history, uint64_t position)
{
	const struct word *words = history->words;
	size_t *n = &history->n_posted;
	int r = 0;

	if (!incident_history_knows(history, position))
		position = 0;
	if (*n > 0 && words[*n - 1].position > position) {
		incident_log_done(&history->incident_log);
		*n = 0;
	}
	while (r == 0 && *n < history->n_words && words[*n].position <= position)
		r = incident_log_add(&history->incident_log, words[(*n)++].incident);
	return r;
}

void incident_history_done(struct incident_history *history)
{
	while (history->n_words > 0)
		incident_message_free(history->words[--history->n_words].incident);
	free(history->words);
	incident_log_done(&history->incident_log);
	detector_free(history->detector);
}
