/* SPDX-License-Identifier: MIT */
/* Runs the detector once, keeps its updates, and replays them into the log for each seek. */
#include "client/cgperf/top/incident_history.h"

#include "lib/detector/detector.h"

/* This bounds the memory that a recording can take, and the time of a seek backward. */
#define MAX_UPDATES 50000

struct incident_history_update {
	uint64_t position; /* of the snapshot that brought it */
	Cgperf__V1__Incident *incident;
};

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct incident_history *history = context;

	history->is_full = history->n_updates == MAX_UPDATES;
	if (!history->is_full)
		history->updates[history->n_updates++] =
			(struct incident_history_update){ history->n_snapshots,
							  incident_message_copy(incident) };
}

void incident_history_add(struct incident_history *history, const Cgperf__V1__Snapshot *snapshot)
{
	struct detector_options options = { .on_incident = on_incident, .context = history };

	if (history->is_full)
		return;
	if (history->n_snapshots++ == 0) {
		/* Pages that are never written take no memory. */
		history->updates = xcalloc(MAX_UPDATES, sizeof(*history->updates));
		detector_new(&options, &history->detector);
	}
	if (detector_begin(history->detector, snapshot) == 0)
		while (detector_work(history->detector) == 0)
			continue;
}

bool incident_history_seek(struct incident_history *history, uint64_t position)
{
	const struct incident_history_update *updates = history->updates;
	bool is_known = !history->is_full || position < history->n_snapshots;
	size_t *n = &history->n_logged;

	if (*n > 0 && (!is_known || updates[*n - 1].position > position)) {
		incident_log_done(&history->log);
		*n = 0;
	}
	while (is_known && *n < history->n_updates && updates[*n].position <= position)
		incident_log_add(&history->log, updates[(*n)++].incident);
	return is_known;
}

void incident_history_done(struct incident_history *history)
{
	while (history->n_updates > 0)
		incident_message_free(history->updates[--history->n_updates].incident);
	free(history->updates);
	incident_log_done(&history->log);
	detector_free(history->detector);
}
