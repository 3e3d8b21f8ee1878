/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/monitor.h"
#include "lib/detector/incident_log.h"
#include "lib/util/arena.h"

/* The detector at work in the daemon: fed on ticks, its norms kept and its incidents posted. */
struct detection;

struct detection_options {
	const char *state_dir;	 /* borrowed */
	const char *cost, *work; /* NULL for the detector's own */
	const char *fleet_norms; /* a path, borrowed until the next options come; or NULL */
	uint64_t interval_ns;
};

/* Borrows the monitor. Starts no thread before the loop runs. Returns 0 or -ENOMEM. */
MUST_CHECK int detection_new(struct event_base *base, struct monitor *monitor,
			     const struct detection_options *options, struct detection **ret);
void detection_free(struct detection *detection);

/* Takes the interval and the fleet's norms, which it reads again. */
void detection_reconfigure(struct detection *detection, const struct detection_options *options);

/* Once the loop has ended, in this order. The second waits for the disk, for some seconds. */
void detection_close_incidents(struct detection *detection);
void detection_save_norms(struct detection *detection);

/* The rest accept NULL, for a daemon whose detector is off. */

/* posted(), which may be NULL, is called when the board has changed. It must not change it. */
void detection_watch(struct detection *detection, void (*posted)(void *context), void *context);
const struct incident_log *detection_incident_log(const struct detection *detection);

/* Adds its part and its warnings to what status_fill() gave. Returns 0 or -ENOMEM. */
MUST_CHECK int detection_fill_status(const struct detection *detection, struct arena *arena,
				     Cgperf__V1__Status *status);
