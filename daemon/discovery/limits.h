/* SPDX-License-Identifier: MIT */
/* The limits on what discovery keeps, with their reasons. cgperfd(8) lists them for operators. */
#pragma once

#include "lib/util/clock.h"

/* Live containers. This is half of the BPF map, whose other half is for cgroups that are new. */
#define DISCOVERY_MAX_CONTAINERS 16384

/*
 * What one tenant may have below it, so that it takes several to fill the table or to use up the
 * inotify watches. Further cgroups count only for the tenant itself.
 */
#define DISCOVERY_TENANT_MAX_CONTAINERS 1024
#define DISCOVERY_TENANT_MAX_CGROUPS 2048

/* Exited containers that are kept: this many that the host made, and as many that are nested. */
#define DISCOVERY_MAX_EXITED 1024

/* That rises to this while subscribers await them: 800 a second, if they are served every 10 s. */
#define DISCOVERY_MAX_AWAITED_EXITS 8192

/* How long they are kept, which is longer than the interval of any usual poller. */
#define DISCOVERY_EXITED_KEPT_NS (300 * NS_PER_S)

/* How long a new cgroup is examined again, since a runtime may write its files after the mkdir. */
#define DISCOVERY_YOUNG_CGROUP_NS (10 * NS_PER_S)

/* Listing what went unwatched costs more than the other retries, so it is done less often. */
#define DISCOVERY_GCS_PER_RESCAN 5

/* How long the start waits for the names of the containers that exist, in case a disk hangs. */
#define DISCOVERY_FIRST_NAMES_NS (2 * NS_PER_S)
