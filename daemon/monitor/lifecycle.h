/* SPDX-License-Identifier: MIT */
/* Starts each container's totals, lets them go on from an earlier daemon's, and ends them. */
#pragma once

#include "daemon/monitor/measure.h"

/* Returns the listener through which discovery starts and ends each container's history. */
struct container_listener lifecycle_listener(struct measure_source *source);

/* Makes the container that stands for the whole host, and starts its history. */
struct container *lifecycle_new_host(struct measure_source *source);

/* What an earlier daemon had measured of a container. The samples' gaps are ignored. */
struct lifecycle_past {
	const struct history_sample *first, *last;
	uint64_t since_wall_ns;
	uint64_t gaps;		 /* between those samples */
	bool has_ended;		 /* the last sample is that of its exit */
	const uint64_t *waiting; /* a total for each wait_figure; or NULL */
	uint64_t gap_cpu_ns;	 /* what it is known to have run since */
};

/* Lets the totals of a container that has just been found, or of the host, go on from the past. */
void lifecycle_continue(struct measure_source *source, struct container *container,
			const struct lifecycle_past *past);

/*
 * Gives the past to a new container that has exited and that discovery has never seen, with what
 * the engine may have counted since. It must have its final usage, if any, and its waiting comes
 * later.
 */
void lifecycle_restore_exited(struct measure_source *source, struct container *container,
			      const struct lifecycle_past *past);
