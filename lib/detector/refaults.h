/* SPDX-License-Identifier: MIT */
/* Recognizes the stalls on a disk that come from reading back evicted pages. */
#pragma once

#include "lib/detector/metrics.h"

/* What a workload held and read before it lost memory. Starts out zeroed. */
struct refaults {
	float peak_bytes, low_traffic; /* both fade towards the present, unless it is refaulting */
	bool has_lost, reads_more;     /* in the latest window */
	bool is_refaulting;
	bool stands_in; /* the rise in its stalls on a disk was its latest signal for memory */
};

/*
 * Takes in a window of so many seconds, and returns whether the workload is refaulting: it has lost
 * much of its memory to reclaim, and has read more ever since.
 */
bool refaults_update(struct refaults *refaults, const struct metrics *metrics, float seconds);
