/* SPDX-License-Identifier: MIT */
/*
 * Gives random access to a recording, which can itself only be read forward: to each snapshot, and
 * to the incidents that were known after it. Positions count from 1.
 */
#pragma once

#include "lib/detector/incident_log.h"

/*
 * Set the file to an empty one, which the timeline then owns, and zero the rest. It must not move.
 */
struct replay_timeline {
	FILE *file;
	struct replay_timeline_extent *extents;
	size_t n, file_bytes;

	struct detector *detector;
	struct replay_timeline_update *updates;
	size_t n_updates;
	size_t full_at; /* the position from which incidents are not known, or 0 */

	struct incident_log log; /* as of the position last sought */
	size_t n_logged;
};

/* Appends a copy of a snapshot, and analyses it. Returns 0, or the error of the write. */
MUST_CHECK int replay_timeline_add(struct replay_timeline *timeline,
				   const Cgperf__V1__Snapshot *snapshot);

/* Returns a snapshot, for snapshot_free(), or NULL if the file cannot be read. */
Cgperf__V1__Snapshot *replay_timeline_snapshot(const struct replay_timeline *timeline,
					       size_t position);

/* Sets the log to what was known at a position. Empties it and returns false, from full_at on. */
bool replay_timeline_seek_incidents(struct replay_timeline *timeline, size_t position);

void replay_timeline_done(struct replay_timeline *timeline);
