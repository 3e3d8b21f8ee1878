/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/output/intern.h"
#include "lib/util/problem.h"

/* What is profiled: a cgroup or a process. */
struct target {
	int cgroup_fd; /* -1 for a process */
	uint32_t pid;
	bool children; /* the cgroups below it, or the process's descendants */

	struct interned *cgroups; /* by id: whether each is part of the target */
	struct arena arena;
};

#define TARGET_NONE ((struct target){ .cgroup_fd = -1 })

/*
 * The path is as in /proc/PID/cgroup. Unless id is 0, the cgroup must have it. Each returns 0, or
 * why not and a negative errno, which is -ENOENT if there is no such cgroup.
 */
MUST_CHECK int target_init_cgroup(const char *path, uint64_t id, bool children, struct problem *why,
				  struct target *ret);
/* The same for a path as cgperfd shows it, with escapes. */
MUST_CHECK int target_init_shown_cgroup(const char *shown, uint64_t id, bool children,
					struct problem *why, struct target *ret);
MUST_CHECK int target_init_pid(uint32_t pid, bool children, struct problem *why,
			       struct target *ret);
void target_done(struct target *target);

/* Calls visit for each process that is part of it now. Returns 0, or the first error. */
MUST_CHECK int target_list(struct target *target, int (*visit)(void *context, uint32_t pid),
			   void *context);

/* Whether a sample that came from the target's events is the target's own. */
bool target_owns(struct target *target, uint32_t pid, uint64_t cgroup_id, bool in_user_mode);

/* This is for a cgroup. */
bool target_is_removed(const struct target *target);
