/* SPDX-License-Identifier: MIT */
/* Runs the detector in the daemon: feeds it snapshots, stores its norms and logs its incidents. */
#pragma once

#include "daemon/monitor/monitor.h"
#include "lib/detector/incident_log.h"
#include "lib/util/arena.h"

struct detection;

struct detection_options {
	const char *state_dir;	 /* borrowed */
	const char *cost, *work; /* NULL for cycles and instructions, by role */
	const char *fleet_norms; /* a path, borrowed until the next options come; or NULL */
	uint64_t interval_ns;
};

/* Borrows the monitor. Takes up the incidents that the last daemon left open. */
void detection_new(struct event_base *base, struct monitor *monitor,
		   const struct detection_options *options, struct detection **ret);
void detection_free(struct detection *detection);

/* Applies the interval, and reads the fleet's norms again. */
void detection_reconfigure(struct detection *detection, const struct detection_options *options);

/*
 * Call these once the loop has ended, in this order. Each may wait some seconds for disk. The first
 * closes the open incidents as interrupted if it cannot save them.
 */
void detection_save_incidents(struct detection *detection);
void detection_save_norms(struct detection *detection);

/* The rest accept NULL, for a daemon whose detector is off. */

/* Has on_change(), unless it is NULL, called after the incident log changes. It must only read. */
void detection_set_listener(struct detection *detection, void (*on_change)(void *context),
			    void *context);
const struct incident_log *detection_incident_log(const struct detection *detection);

/* Adds the detector's part to a status. */
void detection_fill_status(const struct detection *detection, struct arena *arena,
			   Cgperf__V1__Status *status);
