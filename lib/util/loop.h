/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

struct event_base;

/*
 * Makes the process's one event loop. Call it before any other function of libevent, and use those
 * on one thread. From then on libevent aborts rather than fail an allocation. Returns 0 or a
 * negative errno.
 */
MUST_CHECK int loop_new(struct event_base **ret);
