/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/*
 * Gives up for good every capability that a running daemon does not need. What counting needs
 * depends on the kernel, so that is found out by asking works() without each; if it says no even
 * with all, none of those is kept. Capabilities belong to a thread, so call this before there is a
 * second. Returns 0 or a negative errno.
 */
MUST_CHECK int privileges_drop(bool (*works)(void *context), void *context);
