/* SPDX-License-Identifier: MIT */
/* Keeps snapshots in a file as deflated protobuf, and the detector's updates in memory. */
#include "client/cgperf/top/replay_timeline.h"

#include <zlib.h>

#include "lib/detector/detector.h"
#include "lib/util/alloc.h"

/* This bounds the memory that a recording can take, and the time of a seek backward. */
#define MAX_UPDATES 50000

struct replay_timeline_extent {
	off_t offset;
	uLongf stored_bytes, packed_bytes;
};

struct replay_timeline_update {
	size_t position; /* of the snapshot that brought it */
	Cgperf__V1__Incident *incident;
};

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct replay_timeline *timeline = context;

	if (timeline->n_updates == MAX_UPDATES)
		timeline->full_at = timeline->n;
	else
		timeline->updates[timeline->n_updates++] =
			(struct replay_timeline_update){ timeline->n,
							 incident_message_copy(incident) };
}

/* The detector skips a snapshot that is out of order. */
static void analyse(struct replay_timeline *timeline, const Cgperf__V1__Snapshot *snapshot)
{
	struct detector_options options = { .on_incident = on_incident, .context = timeline };

	if (!timeline->detector) {
		/* Pages that are never written take no memory. */
		timeline->updates = xcalloc(MAX_UPDATES, sizeof(*timeline->updates));
		detector_new(&options, &timeline->detector);
	}
	if (detector_begin(timeline->detector, snapshot) == 0)
		while (detector_work(timeline->detector) == 0)
			continue;
}

int replay_timeline_add(struct replay_timeline *timeline, const Cgperf__V1__Snapshot *snapshot)
{
	size_t size = cgperf__v1__snapshot__get_packed_size(snapshot);
	struct replay_timeline_extent extent = { (off_t)timeline->file_bytes, compressBound(size),
						 size };
	CLEANUP(freep) Bytef *packed = xmalloc(size), *stored = xmalloc(extent.stored_bytes);
	ssize_t n;

	cgperf__v1__snapshot__pack(snapshot, packed);
	if (compress2(stored, &extent.stored_bytes, packed, size, Z_BEST_SPEED) != Z_OK)
		alloc_fail();

	/* A regular file takes less than all only when there is no more room. */
	n = write(fileno(timeline->file), stored, extent.stored_bytes);
	if (n != (ssize_t)extent.stored_bytes)
		return n < 0 ? last_error() : -ENOSPC;
	timeline->file_bytes += n;
	timeline->extents = xreallocarray(timeline->extents, timeline->n + 1, sizeof(extent));
	timeline->extents[timeline->n++] = extent;

	if (!timeline->full_at)
		analyse(timeline, snapshot);
	return 0;
}

Cgperf__V1__Snapshot *replay_timeline_snapshot(const struct replay_timeline *timeline,
					       size_t position)
{
	struct replay_timeline_extent extent = timeline->extents[position - 1];
	CLEANUP(freep)
	Bytef *packed = xmalloc(extent.packed_bytes), *stored = xmalloc(extent.stored_bytes);
	ssize_t n = pread(fileno(timeline->file), stored, extent.stored_bytes, extent.offset);

	if (n < 0 || uncompress(packed, &extent.packed_bytes, stored, n) != Z_OK)
		return NULL;
	return cgperf__v1__snapshot__unpack(NULL, extent.packed_bytes, packed);
}

bool replay_timeline_seek_incidents(struct replay_timeline *timeline, size_t position)
{
	const struct replay_timeline_update *updates = timeline->updates;
	bool is_known = !timeline->full_at || position < timeline->full_at;
	size_t *n = &timeline->n_logged;

	if (*n > 0 && (!is_known || updates[*n - 1].position > position)) {
		incident_log_done(&timeline->log);
		*n = 0;
	}
	while (is_known && *n < timeline->n_updates && updates[*n].position <= position)
		incident_log_add(&timeline->log, updates[(*n)++].incident);
	return is_known;
}

void replay_timeline_done(struct replay_timeline *timeline)
{
	while (timeline->n_updates > 0)
		incident_message_free(timeline->updates[--timeline->n_updates].incident);
	free(timeline->updates);
	incident_log_done(&timeline->log);
	detector_free(timeline->detector);
	fclosep(&timeline->file);
	free(timeline->extents);
}
