/* SPDX-License-Identifier: MIT */
/* Polls counting, ticks and discovery for what is wrong, and sets their health conditions. */
#pragma once

#include "daemon/monitor/health.h"
#include "daemon/monitor/snapshot_batch_reader.h"

/* Set the first two fields, which are borrowed, and zero the rest. */
struct health_checks {
	struct health *health;
	const struct snapshot_sources *sources;
	uint64_t inotify_overflows, missed_births; /* as of the last run; they should not grow */
	uint64_t names_due_ns;
};

void health_checks_run(struct health_checks *checks);
