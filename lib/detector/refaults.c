/* SPDX-License-Identifier: MIT */
/*
 * The kernel counts a read as a stall on memory only if the page was evicted lately. A container
 * that has lost half of its cache shows a few percent of those, and several times as much on I/O.
 */
#include "lib/detector/refaults.h"

#include <math.h>

bool refaults_update(struct refaults *refaults, const struct metrics *metrics, float seconds)
{
	float bytes = metrics->memory_bytes, traffic = traffic_peak(&metrics->traffic);
	float fade = refaults->peak_bytes > 0 ? fminf(seconds / REFAULT_MEMORY_S, 1) : 1;
	bool has_lost =
		refaults->peak_bytes - bytes >=
		fmaxf(REFAULT_MIN_LOSS_SHARE * refaults->peak_bytes, ACTIVITY_MIN_GROWTH_BYTES);
	bool reads_more = traffic >= REFAULT_TRAFFIC_RATIO * refaults->low_traffic +
					     ACTIVITY_MIN_TRAFFIC_BYTES_PER_S;
	bool is_reclaimed = metrics->signals[HARM_MEMORY] >= REFAULT_MIN_STALL_SHARE;

	refaults->has_lost = has_lost;
	refaults->reads_more = reads_more;
	if (metrics->traffic.n)
		refaults->is_refaulting =
			has_lost && reads_more && (is_reclaimed || refaults->is_refaulting);
	else
		refaults->is_refaulting = has_lost && is_reclaimed;
	if (refaults->is_refaulting)
		return true;

	refaults->peak_bytes =
		fmaxf(bytes, refaults->peak_bytes + fade * (bytes - refaults->peak_bytes));
	refaults->low_traffic =
		fminf(traffic, refaults->low_traffic + fade * (traffic - refaults->low_traffic));
	return false;
}
