/* SPDX-License-Identifier: MIT */
/* Turns a window of a container's waiting into its Runqueue message. */
#pragma once

#include "daemon/monitor/wait_history.h"

/* Returns the message for the time between two instants of the timeline. */
Cgperf__V1__Runqueue *runqueue_message(const struct wait_history *history, uint64_t from_ns,
				       uint64_t to_ns, struct arena *arena);

/* Adds the totals, as they are now. They may be NULL. */
void runqueue_add_totals(const struct wait_totals *totals, struct arena *arena,
			 Cgperf__V1__Runqueue *message);
