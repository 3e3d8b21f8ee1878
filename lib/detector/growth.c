/* SPDX-License-Identifier: MIT */
/* Compares cgroups' paths, and adds rates of growth up to the memory that was held at each time. */
#include "lib/detector/growth.h"

#include <math.h>

/* Returns what follows a cgroup's ancestor in another's path, or NULL if that is not below it. */
static const char *below_ancestor(const char *path, int levels, const char *other)
{
	const char *end = path + strlen(path);

	while (end && levels-- > 0)
		end = memrchr(path, '/', (size_t)(end - path));
	if (!end || strncmp(path, other, (size_t)(end - path) + 1) != 0)
		return NULL;
	return other + (end - path) + 1;
}

bool growth_is_ancestor_limited(const struct workload_table *workloads,
				const struct workload *victim)
{
	return victim->full_ancestor > 0 && !workloads->host_is_short;
}

static bool shares_limit(const struct workload_table *workloads, const struct workload *victim,
			 const struct workload *neighbour)
{
	const char *path = victim->who.cgroup ?: victim->who.id, *rest;
	const char *other = neighbour->who.cgroup ?: neighbour->who.id ?: "";

	if (growth_is_ancestor_limited(workloads, victim))
		return below_ancestor(path, victim->full_ancestor, other);
	if (workloads->full_host_bytes > 0)
		return true;
	if (victim->full_ancestor == 0)
		return false;

	/* The snapshots do not say which ancestor is full, and the parent is the likeliest. */
	rest = below_ancestor(path, 1, other);
	return rest && !strchr(rest, '/');
}

struct growth growth_before(const struct series_axis *axis, const struct workload *workload,
			    uint64_t harm_ns)
{
	const float *rates = series_values(&workload->series, SERIES_GROWTH);
	uint16_t slots[SERIES_SLOTS];
	float gained[SERIES_SLOTS + 1]; /* from the start of each slot to the end of the last */
	size_t n = series_axis_list(axis, slots), first, recent, last;
	uint64_t began_ns = harm_ns;

	while (n > 0 && axis->start_ns[slots[n - 1]] >= harm_ns + GROWTH_AFTER_HARM_NS)
		n--;

	/*
	 * The spell began where the most has been gained since, unless a long plateau follows. That
	 * must not be within the harm, or regaining what was evicted would count.
	 */
	first = n;
	gained[n] = 0;
	for (size_t i = n; i-- && axis->end_ns[slots[i]] + GROWTH_PLATEAU_NS > began_ns;) {
		gained[i] = gained[i + 1] + rates[slots[i]] * series_axis_seconds(axis, slots[i]);
		if (axis->start_ns[slots[i]] <= harm_ns && gained[i] > gained[first]) {
			first = i;
			began_ns = axis->start_ns[slots[i]];
		}
	}
	if (first == n)
		return (struct growth){};
	for (recent = first;
	     recent < n && axis->end_ns[slots[recent]] + GROWTH_CACHE_NS <= harm_ns;)
		recent++;

	/* It ended where less was left to gain than half a slot's worth, at its mean rate. */
	for (last = first; gained[last + 1] > gained[first] / (float)(2 * (n - first));)
		last++;
	return (struct growth){
		fmaxf(gained[first] - workload->cache_bytes, gained[recent]),
		(float)saturating_sub(harm_ns, axis->end_ns[slots[last]]) / NS_PER_S,
	};
}

bool growth_can_harm(const struct workload_table *workloads, const struct workload *victim,
		     const struct workload *workload, uint64_t harm_ns, struct growth *ret)
{
	float host_bytes =
		growth_is_ancestor_limited(workloads, victim) ? 0 : workloads->full_host_bytes;

	if (workload != victim && !shares_limit(workloads, victim, workload))
		return false;
	*ret = growth_before(&workloads->axis, workload, harm_ns);
	return ret->pause_s <= GROWTH_MAX_PAUSE_S && ret->bytes >= ACTIVITY_MIN_GROWTH_BYTES &&
	       ret->bytes >= GROWTH_MIN_HOST_SHARE * host_bytes &&
	       ret->bytes >= GROWTH_MIN_VICTIM_SHARE * victim->metrics.memory_bytes;
}
