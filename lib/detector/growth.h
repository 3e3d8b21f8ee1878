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

/* Returns whether the two compete for memory. A NULL neighbour is the load outside containers. */
bool growth_shares_limit(const struct workload_table *workloads, const struct workload *victim,
			 const struct workload *neighbour);

/* Returns the least growth that could have left the victim short of memory. */
float growth_min_bytes(const struct workload_table *workloads, const struct workload *victim);

/*
 * Returns the latest spell in a series of SERIES_GROWTH that began before the harm, or with it. As
 * much of it as the workload has in page cache is taken to be page cache.
 */
struct growth growth_before(const struct series_axis *axis, const float *rates, float cache_bytes,
			    uint64_t harm_ns);
