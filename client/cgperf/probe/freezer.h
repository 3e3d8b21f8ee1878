/* SPDX-License-Identifier: MIT */
/* Freezes and thaws one cgroup, and yields to anybody else who freezes or limits it. */
#pragma once

#include "lib/cgroup/mounts.h"

/* The hierarchies in which a cgroup can be held back. */
enum freezer_hierarchy {
	FREEZER_V2,
	FREEZER_V1,
	FREEZER_V1_CPU,
	FREEZER_HIERARCHIES,
};

struct freezer_host {
	struct mounts mounts;
	struct mounts_hierarchy v1_freezer;
	const struct mounts_hierarchy *of[FREEZER_HIERARCHIES]; /* NULL if it is not mounted */
	pid_t daemon;
};

/* Returns 0, or a negative errno and why. The struct starts out zeroed, and must not move. */
MUST_CHECK int freezer_host_init(struct freezer_host *host, pid_t daemon, struct problem *why);
void freezer_host_done(struct freezer_host *host);

/* Moves this process to a cgroup, in each of those hierarchies that allows it. */
void freezer_host_join(const struct freezer_host *host, const char *cgroup);

struct freezer;

/*
 * Claims a cgroup, with all above and below it, against other probes. It refuses one that is empty,
 * frozen, no longer has that inode number, or contains this process or the daemon. Returns 0, or a
 * negative errno and why.
 */
MUST_CHECK int freezer_new(const struct freezer_host *host, const char *cgroup, uint64_t cgroup_id,
			   struct problem *why, struct freezer **ret);
void freezer_free(struct freezer *freezer);

/*
 * A freezer's state is shared with forked processes, so one can thaw what another has frozen. After
 * an error, or a change by somebody else, neither function writes to the cgroup again.
 */
void freezer_freeze(struct freezer *freezer);
void freezer_thaw(struct freezer *freezer);

/* Returns why the freezer has given up its cgroup, or NULL if it has not. */
const char *freezer_problem(const struct freezer *freezer);
