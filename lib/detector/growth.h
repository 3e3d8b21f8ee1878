/* SPDX-License-Identifier: MIT */
/* Finds who shares a victim's limit on memory, and how each grew before its stalls. */
#pragma once

#include "lib/detector/workload_table.h"

/* An unbroken spell of growth in memory, which may have paused since. */
struct growth {
	float bytes;
	float pause_s; /* from its end to the start of the harm; 0 if it went on until then */
};

/* An ancestor may be full of page cache while it is the host that has run out. */
bool growth_is_ancestor_limited(const struct workload_table *workloads,
				const struct workload *victim);

/*
 * Returns the latest spell that began before the harm, or with it. As much of it as the workload
 * has in page cache is taken to be page cache.
 */
struct growth growth_before(const struct series_axis *axis, const struct workload *workload,
			    uint64_t harm_ns);

/* Returns whether that spell was under the victim's limit, and large and late enough to matter. */
bool growth_can_harm(const struct workload_table *workloads, const struct workload *victim,
		     const struct workload *workload, uint64_t harm_ns, struct growth *ret);
