/* SPDX-License-Identifier: MIT */
/* Turns the totals of the host and of all containers into a message, and takes them up from one. */
#pragma once

#include "daemon/monitor/snapshot_batch_reader.h"
#include "proto/state.pb-c.h"

/*
 * Reads everything a last time. Nothing may be sent after that, or the next daemon's totals could
 * be lower. The message borrows from the arena and from the containers.
 */
Cgperf__State__Totals *saved_totals_make(const struct snapshot_sources *sources,
					 struct arena *arena);

/*
 * Returns 0, -ESTALE if other things were counted, so that only the exits can be taken up, or
 * -EBADMSG if nothing can.
 */
int saved_totals_check(const struct snapshot_sources *sources, const Cgperf__State__Totals *saved);

/*
 * Lets the totals go on of the containers that are still there, and adds the others to the exited.
 * Call it between the first scan and the first tick. If the check returns 0, the table must have
 * had the saved last_exit_serial before that scan. The names of runtimes are kept in the arena.
 */
void saved_totals_take_up(const struct snapshot_sources *sources,
			  const Cgperf__State__Totals *saved, bool is_stale, struct arena *arena);
