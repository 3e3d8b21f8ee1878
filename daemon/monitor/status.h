/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/monitor.h"
#include "lib/util/arena.h"
#include "proto/schema.h"

/*
 * Fills in an initialised message, but for its clients. It borrows from the arena and the monitor,
 * so pack it before the loop runs again. Returns 0 or -ENOMEM.
 */
MUST_CHECK int status_fill(struct monitor *monitor, struct arena *arena,
			   Cgperf__V1__Status *status);

/* Notes what has gone wrong since the last call, and logs what is new. */
void status_watch(struct monitor *monitor);

/* Shows a warning that the caller has logged, until the next call. An empty one shows nothing. */
void status_set_notice(struct monitor *monitor, const struct problem *notice);
