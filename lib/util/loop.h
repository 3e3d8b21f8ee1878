/* SPDX-License-Identifier: MIT */
/* The event loop of a service. */
#pragma once

#include <event2/event.h>

#include "lib/util/problem.h"

/*
 * Creates the process's event loop. Call it before any other function of libevent, and use those
 * on one thread. From then on libevent aborts rather than fail an allocation. Returns 0, or a
 * negative errno and why.
 */
MUST_CHECK int loop_new(struct problem *why, struct event_base **ret);

/* Makes an event pending with a timeout, which replaces any earlier one. */
void loop_start_timer(struct event *timer, uint64_t duration_ns);
