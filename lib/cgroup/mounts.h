/* SPDX-License-Identifier: MIT */
/* Finds where the cgroup hierarchies are mounted, and opens a cgroup's directory in them. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "lib/util/problem.h"

/* The v2 hierarchy, and the v1 controllers that have something to measure. */
enum mounts_controller {
	CONTROLLER_V2,
	CONTROLLER_PERF_EVENT,
	CONTROLLER_CPU,
	CONTROLLER_CPUACCT,
	CONTROLLER_MEMORY,
	CONTROLLER_BLKIO,
	CONTROLLER_PIDS,
	CONTROLLER_COUNT,
};

#define MOUNTS_MAX_HIERARCHIES CONTROLLER_COUNT

struct mounts_hierarchy {
	char *mount_point;
	char *top; /* the cgroup that is seen at the mount point */
	dev_t device;
	bool partial;	       /* the kernel has cgroups above the mount point */
	bool has_local_events; /* memory.events leaves out the cgroups below */
};

struct mounts {
	struct mounts_hierarchy hierarchies[MOUNTS_MAX_HIERARCHIES];
	int n;
	int of[CONTROLLER_COUNT]; /* index of each controller's hierarchy, or -1 */
};

/* One cgroup across all hierarchies. */
struct cgroup_ref {
	const char *path;		      /* as in /proc/PID/cgroup */
	uint64_t ids[MOUNTS_MAX_HIERARCHIES]; /* inode numbers; 0 where it does not exist */
	struct fd_cache *fd_cache;	      /* where to keep its files open, or NULL */
};

/* Finds this process's cgroup mounts. Returns 0, or a negative errno and why. */
MUST_CHECK int mounts_discover(struct problem *why, struct mounts *ret);

/* Returns whether a mount point leads to this device, rather than to what was mounted over it. */
typedef bool mounts_probe(const char *point, dev_t device);

/*
 * Takes from the text of a mountinfo file the v2 hierarchy and those at v1_points, which has an
 * entry or NULL for each controller. Of several mounts of a hierarchy, the one that shows the most
 * is used. Overwrites separators in the text. Returns 0, or -ENOENT if there is no hierarchy.
 */
MUST_CHECK int mounts_parse(char *mountinfo, char *const v1_points[CONTROLLER_COUNT],
			    mounts_probe *is_reachable, struct mounts *ret);

/*
 * Finds the hierarchy of a v1 controller that measures nothing, such as "freezer". Call it after
 * mounts_discover(), and free both strings. Returns 0 or a negative errno.
 */
MUST_CHECK int mounts_find_v1(const char *controller, struct mounts_hierarchy *ret);

void mounts_done(struct mounts *mounts);

/* Returns "v2", "v1" or "hybrid". */
const char *mounts_layout(const struct mounts *mounts);

/* Returns the hierarchy by which perf events are attributed to cgroups, or -1. */
int mounts_perf_hierarchy(const struct mounts *mounts);

/* Returns the mount point of a hierarchy that is only partly visible, or NULL. */
const char *mounts_partial(const struct mounts *mounts);
#define MOUNTS_PARTIAL_ADVICE                                                                      \
	" shows only part of the host's cgroups; in a container, use the host's cgroup namespace " \
	"and mount its /sys/fs/cgroup"

/* Returns whether any hierarchy shows this cgroup, or one below it. */
bool mounts_contain_cgroup(const struct mounts *mounts, const char *cgroup);

/* Gives a cgroup's directory. Returns 0, -ENOENT if the mount lacks it, or -ENAMETOOLONG. */
MUST_CHECK int mounts_hierarchy_path(const struct mounts_hierarchy *hierarchy, const char *cgroup,
				     char ret[PATH_MAX]);

/*
 * Opens a cgroup's directory in hierarchy h, which may be -1, and checks that its name has not
 * been used again. Returns a descriptor, -ENOENT without such a hierarchy, -ENXIO if the cgroup
 * never was in it, -ENODEV if it is gone, or another negative errno.
 */
MUST_CHECK int cgroup_open(const struct mounts *mounts, const struct cgroup_ref *cgroup, int h,
			   int flags);

/* Returns whether a cgroup path is top or lies below it. */
bool cgroup_path_within(const char *path, const char *top);
