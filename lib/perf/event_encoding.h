/* SPDX-License-Identifier: MIT */
/* Turns an event's name into the numbers that perf_event_open() takes. */
#pragma once

#include "lib/util/problem.h"

/* A generic event may name a PMU in the upper half of its config. */
#define EVENT_PMU_TYPE_SHIFT 32

#define EVENT_IS_UNCORE "it counts a whole socket, not the running task"

enum {
	EVENT_EXCLUDE_USER = 1,
	EVENT_EXCLUDE_KERNEL = 2,
	EVENT_EXCLUDE_HYPERVISOR = 4,
	EVENT_EXCLUDE_HOST = 8,
	EVENT_EXCLUDE_GUEST = 16,
	EVENT_EXCLUDE_IDLE = 32,
};

struct event_encoding {
	uint32_t type;
	uint64_t config[3];
	unsigned excludes; /* the flags above */
	bool foreign;	   /* belongs to another model of CPU */
	bool other_pmu;	   /* of a PMU that is not the core's, such as msr */
	char label[64];	   /* what the term name= calls it; or empty */
};

/* Returns whether two events count at the same levels. libpfm4 varies in the hypervisor's. */
static inline bool event_levels_equal(const struct event_encoding *a,
				      const struct event_encoding *b)
{
	return !((a->excludes ^ b->excludes) & ~EVENT_EXCLUDE_HYPERVISOR);
}

/*
 * Encodes one event as perf or libpfm4 spells it, such as "cycles:uk", "cpu/event=0x3c/u" or
 * "skl::INST_RETIRED:ANY_P". It looks for /sys below root, which is "" for this host. Success does
 * not mean that the host can count the event. Returns 0, or -EINVAL and why.
 */
MUST_CHECK int event_encode_at(const char *root, const char *name, struct problem *why,
			       struct event_encoding *ret);

/* Does the same for this host. */
MUST_CHECK int event_encode(const char *name, struct problem *why, struct event_encoding *ret);

/* Returns text such as "type=4,config=0x4844", with the names that perf_event_attr has. */
struct problem event_encoding_format(const struct event_encoding *encoding);
