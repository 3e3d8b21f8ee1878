/* SPDX-License-Identifier: MIT */
/* Steps through the stored snapshots in order, and if wanted through the seconds between them. */
#pragma once

#include "client/cgperf/archive/catalog.h"
#include "client/cgperf/archive/window.h"

/* One kind of segments, as far as it has been read. */
struct playback_stream {
	size_t next; /* segment in the catalog */
	struct segment_reader reader;
	struct playback_decoder *decoder;
	Cgperf__V1__ArchiveRecord *record; /* that has been read, but not its rows; or NULL */
};

/* Set the first three fields, and zero the rest. */
struct playback {
	struct catalog *catalog;
	size_t segment; /* of snapshots: the one to start with, and then that of the last step */
	bool has_seconds;

	size_t n_steps;
	uint64_t step_ns;	  /* the length of the last one, or 0 if that is unknown */
	uint64_t window_start_ns; /* on the wall clock; 0 until the window is restarted */
	struct window window;	  /* ends at the last step */

	struct playback_stream snapshots, seconds;
	const Cgperf__V1__Snapshot *head; /* of the snapshot that the last step leads to; or NULL */
	struct playback_decoder *retired;
};

/* Leaves the first three fields, and zeroes the rest. */
void playback_done(struct playback *playback);

/* Extends the window by a step. Returns 1, 0 at the end, or an error of the catalog's. */
MUST_CHECK int playback_step(struct playback *playback);

/* Makes the window empty, so that it starts at the last step. */
void playback_restart_window(struct playback *playback);

/* Returns the window as a snapshot, which is valid until one of the above is called. */
Cgperf__V1__Snapshot *playback_snapshot(const struct playback *playback, struct arena *arena);
