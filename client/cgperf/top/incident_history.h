/* SPDX-License-Identifier: MIT */
/* The incidents that the detector finds in a recording, as of any snapshot that has been read. */
#pragma once

#include "lib/detector/incident_log.h"

/* Starts out zeroed. It must not move. */
struct incident_history {
	struct detector *detector;
	struct incident_history_update *updates;
	size_t n_updates;
	uint64_t n_snapshots;
	bool is_full; /* No more of the recording is analysed. */

	struct incident_log log; /* as of the position last sought */
	size_t n_logged;
};

/* Analyses the recording's next snapshot. One that is out of order is skipped. */
void incident_history_add(struct incident_history *history, const Cgperf__V1__Snapshot *snapshot);

/*
 * Sets the log to what was known after the snapshot at a position, from 1. Returns false, and
 * empties the log, if the history was full by then.
 */
bool incident_history_seek(struct incident_history *history, uint64_t position);

void incident_history_done(struct incident_history *history);
