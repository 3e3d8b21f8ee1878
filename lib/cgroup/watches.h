/* SPDX-License-Identifier: MIT */
/* The inotify watches on cgroups, which are shared fairly among tenants when they run out. */
#pragma once

#include "lib/cgroup/mounts.h"
#include "lib/util/tenant_quota.h"

/* The kinds of watch. A lower number stands for the cgroup's directory in that hierarchy. */
enum {
	WATCHES_TASKS = MOUNTS_MAX_HIERARCHIES, /* on cgroup.events */
	WATCHES_MEMORY,				/* on memory.events */
	WATCHES_JOINS,				/* on cgroup.procs */
	WATCHES_OTHER_JOINS,			/* on tasks, or on v2 on cgroup.events */
	WATCHES_KIND_COUNT,
};

/* The watches of one cgroup, by kind. Starts out zeroed. */
struct watches_slots {
	struct watches_entry *of[WATCHES_KIND_COUNT];
};

struct watches {
	int fd;
	struct watches_entry *by_wd;
	struct tenant_quota quota;
};

/* Returns 0 or a negative errno. */
MUST_CHECK int watches_init(struct watches *watches);

/* Clears all slots that are in use, so they must still exist. */
void watches_done(struct watches *watches);

/*
 * Watches a path in place of what the slot had, and counts that against a tenant, or the host if
 * that is NULL. Returns 1 if the watch is new, 0 if the slot had it already, or a negative errno.
 */
int watches_add(struct watches *watches, struct watches_slots *slots, int kind, const char *path,
		const char *tenant);

/*
 * Removes a watch if it exists; WATCHES_TASKS takes WATCHES_MEMORY with it. Until this is called,
 * most kernels keep the watch of a removed cgroup, and with it the inode.
 */
void watches_remove(struct watches *watches, struct watches_slots *slots, int kind);

/* Frees a watch for the claimant, if a tenant has to give one up. Returns whether it did. */
bool watches_evict(struct watches *watches, const char *claimant);

size_t watches_count(const struct watches *watches);

/* Takes an event. The name is a child's, or NULL for a file. Slots is NULL if events were lost. */
typedef void watches_listener(void *context, struct watches_slots *slots, int kind,
			      const char *name, bool is_creation);

/* Passes on the events that are waiting now, but no later ones, so that it always returns. */
void watches_read(struct watches *watches, watches_listener *listener, void *context);
