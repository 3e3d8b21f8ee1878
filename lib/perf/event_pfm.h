/* SPDX-License-Identifier: MIT */
/* The names of events that libpfm4 knows. */
#pragma once

#include "lib/perf/event_encoding.h"

/*
 * Encodes a name such as "cycles:u" or "skl::INST_RETIRED:ANY_P", for any model of CPU. Returns 0,
 * -ENOENT and libpfm4's few words if it does not know the name, or -EINVAL and why it is refused.
 */
MUST_CHECK int event_pfm_encode(const char *name, struct problem *why, struct event_encoding *ret);
