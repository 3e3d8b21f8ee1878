/* SPDX-License-Identifier: MIT */
/* Identifies what is profiled: a cgroup or a process, with or without its descendants. */
#pragma once

#include "lib/profiler/output/intern.h"
#include "lib/util/problem.h"

struct profile_target_thread {
	uint32_t pid, tid;
};

struct profile_target {
	int cgroup_fd; /* -1 for a process */
	uint32_t pid;
	bool children; /* the cgroups below it, or the process's descendants */

	struct profile_target_thread *threads; /* as last listed */
	size_t n_threads;
	bool has_foreign; /* processes outside this pid namespace, which only v2 lists */

	struct intern_entry *cgroups; /* by id: whether each is part of the target */
	struct arena arena;
};

#define PROFILE_TARGET_NONE ((struct profile_target){ .cgroup_fd = -1 })

/*
 * Opens a cgroup by its path in /proc/PID/cgroup. Unless id is 0, the cgroup must have that id.
 * Returns 0, or a negative errno and why: -ENOENT if there is no such cgroup.
 */
MUST_CHECK int profile_target_init_cgroup(const char *path, uint64_t id, bool children,
					  struct problem *why, struct profile_target *ret);
/* Does the same for a path as cgperfd shows it, with %XX escapes. */
MUST_CHECK int profile_target_init_escaped(const char *shown, uint64_t id, bool children,
					   struct problem *why, struct profile_target *ret);
MUST_CHECK int profile_target_init_pid(uint32_t pid, bool children, struct problem *why,
				       struct profile_target *ret);
void profile_target_done(struct profile_target *target);

/* Fills in `threads` with those that the target has now. Returns 0 or a negative errno. */
MUST_CHECK int profile_target_list_threads(struct profile_target *target);

/* Returns whether a sample from the target's events really belongs to the target. */
bool profile_target_owns(struct profile_target *target, uint32_t pid, uint64_t cgroup_id,
			 bool in_user_mode);

/* Returns whether the target, which must be a cgroup, has been removed. */
bool profile_target_is_removed(const struct profile_target *target);
