/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/output/intern.h"
#include "lib/util/problem.h"

/* What is profiled: a cgroup or a process. */
struct profile_target {
	int cgroup_fd; /* -1 for a process */
	uint32_t pid;
	bool children; /* the cgroups below it, or the process's descendants */

	struct intern_entry *cgroups; /* by id: whether each is part of the target */
	struct arena arena;
};

#define PROFILE_TARGET_NONE ((struct profile_target){ .cgroup_fd = -1 })

/*
 * The path is as in /proc/PID/cgroup. Unless id is 0, the cgroup must have it. Each returns 0, or
 * why not and a negative errno, which is -ENOENT if there is no such cgroup.
 */
MUST_CHECK int profile_target_init_cgroup(const char *path, uint64_t id, bool children,
					  struct problem *why, struct profile_target *ret);
/* The same for a path as cgperfd shows it, with escapes. */
MUST_CHECK int profile_target_init_escaped(const char *shown, uint64_t id, bool children,
					   struct problem *why, struct profile_target *ret);
MUST_CHECK int profile_target_init_pid(uint32_t pid, bool children, struct problem *why,
				       struct profile_target *ret);
void profile_target_done(struct profile_target *target);

/* Calls visit for each process that is part of it now. Returns 0, or the first error. */
MUST_CHECK int profile_target_visit_threads(struct profile_target *target,
					    int (*visit)(void *context, uint32_t pid),
					    void *context);

/* Whether a sample that came from the target's events is the target's own. */
bool profile_target_owns(struct profile_target *target, uint32_t pid, uint64_t cgroup_id,
			 bool in_user_mode);

/* This is for a cgroup. */
bool profile_target_is_removed(const struct profile_target *target);
