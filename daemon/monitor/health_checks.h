/* SPDX-License-Identifier: MIT */
/* Polls counting, ticks and discovery for what is wrong, and sets their health conditions. */
#pragma once

#include "daemon/discovery/discovery.h"
#include "daemon/monitor/health.h"
#include "daemon/monitor/ticker.h"

/* Set the first five fields, which are borrowed, and started_ns. Zero the rest. */
struct health_checks {
	struct health *health;
	const struct mounts *mounts;
	const struct measure_source *source;
	const struct discovery *discovery;
	const struct ticker_state *ticks;
	uint64_t started_ns; /* monotonic */

	/* These counts should stand still. They are as of the last run. */
	uint64_t inotify_overflows, missed_births;
};

void health_checks_run(struct health_checks *checks);
