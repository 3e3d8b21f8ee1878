/* SPDX-License-Identifier: MIT */
/* Drops the capabilities that the daemon needs only to start. */
#pragma once

#include "lib/util/util.h"

/*
 * Permanently drops every capability that the running daemon does not need. What counting needs
 * depends on the kernel, so this calls works() without each optional capability in turn. If works()
 * fails even with all of them, none is kept. Capabilities belong to a thread, so call this while
 * there is only one. Returns 0 or a negative errno.
 */
MUST_CHECK int privileges_drop(bool (*works)(void *context), void *context);
