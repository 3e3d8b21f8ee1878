/* SPDX-License-Identifier: MIT */
/* Finds the events that a hypervisor filters: they open and seem to run, but never count. */
#pragma once

#include "lib/perf/engine.h"

struct filtered_check {
	struct cpu_busy at_start;
	event_mask silent; /* those that are still 0 after the host has been busy */
};

/* Call this when the host's counts start from 0. */
void filtered_check_start(struct filtered_check *check, const struct cpu_mask *cpus);

/*
 * Updates the states of the events from the host's counts. It reads /proc/stat, but only while some
 * event is 0 and still in doubt.
 */
void filtered_check_run(struct filtered_check *check, const struct event_list *events,
			const struct counter_total *counts, struct engine_info *info);
