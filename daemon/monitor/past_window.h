/* SPDX-License-Identifier: MIT */
/* Gives the rows of a window that is over, from the ticks in memory. */
#pragma once

#include "daemon/monitor/snapshot_message_builder.h"

/*
 * Hands the sink the host's row, and that of each container that ran, waited or exited between two
 * instants of the timeline. A row has counters, runqueue and `usage.cpu_ns`.
 */
void past_window_visit(const struct snapshot_sources *sources, uint64_t from_ns, uint64_t to_ns,
		       snapshot_message_sink *sink, void *context);
