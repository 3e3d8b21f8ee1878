/* SPDX-License-Identifier: MIT */
/* Stores the history: subscribes to all containers, and writes their rows and the incidents. */
#pragma once

#include "daemon/archive/folder.h"
#include "daemon/archive/requests.h"
#include "daemon/detector/detection.h"

struct archive;

/*
 * Borrows the monitor and the detection, which may be NULL. Starts no thread before the loop runs.
 */
struct archive *archive_new(struct event_base *base, struct monitor *monitor,
			    const struct detection *detection, const char *state_dir,
			    uint64_t interval_ns, const struct archive_limits *limits);

/* The rest accept NULL, for a daemon that stores no history. All requests must have ended. */
void archive_free(struct archive *archive);

/* Waits some seconds for all that has been recorded to be written. The loop must have ended. */
void archive_flush(struct archive *archive);

struct archive_requests *archive_requests(struct archive *archive);
void archive_fill_status(struct archive *archive, Cgperf__V1__Status *status);
