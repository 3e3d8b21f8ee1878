/* SPDX-License-Identifier: MIT */
/* The event loop of a service. */
#pragma once

#include "lib/util/util.h"

struct event_base;

/*
 * Creates the process's event loop. Call it before any other function of libevent, and use those
 * on one thread. From then on libevent aborts rather than fail an allocation. Returns 0 or a
 * negative errno.
 */
MUST_CHECK int loop_new(struct event_base **ret);
