/* SPDX-License-Identifier: MIT */
/* Two cgroups below this process's own, which are removed even if the process is killed. */
#pragma once

#include "lib/cgroup/mounts.h"

#define SCRATCH_CGROUPS 2

/* It starts out zeroed. */
struct scratch_cgroups {
	char *home; /* the folder of the cgroup that the process came from */
	char *folders[SCRATCH_CGROUPS];
	pid_t remover;
	int remover_fd; /* the remover acts once every process has closed this */
};

/*
 * Makes them in the hierarchy that counts, and moves this process into the first. Returns 0, or a
 * negative errno and why. scratch_cgroups_done() must follow either.
 */
MUST_CHECK int scratch_cgroups_init(struct scratch_cgroups *cgroups, const struct mounts *mounts,
				    struct problem *why);

/* Moves this process back, and waits until they are gone. Its children must have exited. */
void scratch_cgroups_done(struct scratch_cgroups *cgroups);

/* Moves a process into the cgroup at a folder. Returns 0 or a negative errno. */
int scratch_cgroups_move(const char *folder, pid_t pid);
