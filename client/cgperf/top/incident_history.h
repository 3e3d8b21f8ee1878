/* SPDX-License-Identifier: MIT */
/* The incidents of a recording, as the detector finds them, at any snapshot that has been read. */
#pragma once

#include "cgperf.h"
#include "lib/detector/incident_log.h"

/* Past this, no more of the recording is judged. */
#define CHRONICLE_MAX_WORDS 50000

/* Starts out zeroed. It must not move. */
struct incident_history {
	struct detector *detector;
	struct word {
		uint64_t position; /* of the snapshot that brought it, from 1 */
		Cgperf__V1__Incident *incident;
	} * words;
	size_t n_words;
	uint64_t n_snapshots;
	bool is_full; /* or out of memory */

	struct incident_log incident_log; /* as of the position last shown */
	size_t n_posted;
};

/* Judges the recording's next snapshot. One that is out of order is passed over. */
void incident_history_add(struct incident_history *history, const struct cgperf_record *snapshot);

/* False from the snapshot at which it became full. */
bool incident_history_knows(const struct incident_history *history, uint64_t position);

/* Sets the board to what was known after that snapshot, if anything is. Returns 0 or -ENOMEM. */
MUST_CHECK int incident_history_seek(struct incident_history *history, uint64_t position);

void incident_history_done(struct incident_history *history);
