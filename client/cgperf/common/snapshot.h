/* SPDX-License-Identifier: MIT */
/* Small helpers for reading a Snapshot, whose every field may be absent. */
#pragma once

#include "lib/util/clock.h"
#include "lib/util/util.h"
#include "proto/schema.h"

/* Allows for the time between the daemon's readings of its two clocks. */
#define SNAPSHOT_CLOCK_SLACK_NS (5 * NS_PER_MS)

/* Stands in for a container that is absent, so that readers need not check for NULL. */
static const Cgperf__V1__Container snapshot_no_container = CGPERF__V1__CONTAINER__INIT;

static inline const Cgperf__V1__Container *snapshot_host(const Cgperf__V1__Snapshot *snapshot)
{
	return snapshot->host ?: &snapshot_no_container;
}

/* Returns the time on the clock that durations are taken from. */
static inline uint64_t snapshot_instant_ns(const Cgperf__V1__Snapshot *snapshot)
{
	return snapshot->has_monotonic_ns ? snapshot->monotonic_ns : snapshot->time_ns;
}

/* Tells whether the rates cover all the time since counting began, as a subscriber's first do. */
static inline bool snapshot_is_whole_life(const Cgperf__V1__Snapshot *snapshot)
{
	const Cgperf__V1__Container *host = snapshot_host(snapshot);

	return host->since_ns > 0 &&
	       host->since_ns + host->window_ns + SNAPSHOT_CLOCK_SLACK_NS >= snapshot->time_ns;
}

/* Orders pointers to containers for qsort(), so that one can be found in another snapshot. */
static inline int snapshot_compare_identity(const void *left, const void *right)
{
	const Cgperf__V1__Container *a = *(void *const *)left, *b = *(void *const *)right;

	return (a->cgroup_id > b->cgroup_id) - (a->cgroup_id < b->cgroup_id) ?:
		       strcmp(a->id ?: "", b->id ?: "");
}

/* Frees a snapshot that protobuf-c has unpacked. Accepts NULL. */
static inline void snapshot_free(Cgperf__V1__Snapshot *snapshot)
{
	cgperf__v1__snapshot__free_unpacked(snapshot, NULL);
}
DEFINE_CLEANUP(Cgperf__V1__Snapshot *, snapshot_free)
