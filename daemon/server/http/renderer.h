/* SPDX-License-Identifier: MIT */
/* Turns one snapshot into the body of a response, a slice at a time. */
#pragma once

#include <event2/buffer.h>

#include "daemon/detector/detection.h"
#include "daemon/server/http/job_totals.h"

enum renderer_format {
	RENDERER_PROMETHEUS,
	RENDERER_MESOS,
	RENDERER_INCIDENTS, /* needs a detection, and shows nothing of the snapshot */
	RENDERER_FORMAT_COUNT,
};

struct renderer;

/* Starts on a snapshot, to which it keeps a reference. The detection may be NULL. */
struct renderer *renderer_new(struct monitor *monitor, const struct detection *detection,
			      struct job_totals *jobs, struct snapshot_message *snapshot,
			      enum renderer_format format, bool gzip);
void renderer_free(struct renderer *renderer);

/*
 * Renders until the monotonic deadline or a full chunk, and tells whether the body is complete.
 * Returns a chunk for the caller to drain, or NULL if none is ready.
 */
struct evbuffer *renderer_work(struct renderer *renderer, uint64_t deadline_ns,
			       bool *ret_is_complete);
