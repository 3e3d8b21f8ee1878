/* SPDX-License-Identifier: MIT */
/* Turns an event's name into the numbers that perf_event_open() takes. */
#pragma once

#include "lib/util/problem.h"

enum {
	EVENT_EXCLUDE_USER = 1,
	EVENT_EXCLUDE_KERNEL = 2,
	EVENT_EXCLUDE_HYPERVISOR = 4,
	EVENT_EXCLUDE_HOST = 8,
	EVENT_EXCLUDE_GUEST = 16,
};

struct event_encoding {
	uint32_t type;
	uint64_t config[3];
	unsigned excludes; /* the flags above */
	bool foreign;	   /* belongs to another model of CPU */
};

/*
 * Encodes a name such as "cycles:u" or "skl::INST_RETIRED:ANY_P". Success does not mean that this
 * host can count it. Returns 0, or -EINVAL and why.
 */
MUST_CHECK int event_encode(const char *name, struct problem *why, struct event_encoding *ret);
