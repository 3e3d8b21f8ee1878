/* SPDX-License-Identifier: MIT */
/* Finds who used a container's disk the most between two snapshots. */
#pragma once

#include "client/cgperf/common/snapshot.h"

#define DISK_TRAFFIC_MAX_USERS 3

struct disk_traffic {
	uint64_t major, minor;
	size_t n_users; /* 0 if no traffic is known */
	struct disk_traffic_user {
		const Cgperf__V1__Container *container; /* NULL for all that is in none */
		double bytes_per_s, ops_per_s;
	} users[DISK_TRAFFIC_MAX_USERS]; /* the heaviest first */
};

/*
 * Takes the busiest of the disks that the subject, which may be the host, has ever used. The
 * snapshots must have all containers, and the result points into the later one.
 */
struct disk_traffic disk_traffic_find(const Cgperf__V1__Container *subject,
				      const Cgperf__V1__Snapshot *from,
				      const Cgperf__V1__Snapshot *to);
