/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/util.h"

/*
 * Gives up for good every capability that a running daemon does not need. Whether it needs
 * CAP_SYS_ADMIN or CAP_BPF depends on the kernel, so that is found out by asking still_works()
 * without them. Returns 0 or a negative errno.
 */
MUST_CHECK int privileges_drop(bool (*still_works)(void *context), void *context);
