/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/inotify.h>

#include "lib/cgroup/tree.h"

/* The inotify watches of a tree's nodes. Each stands in its node's array of watches. */
struct watch {
	int wd;
	int index; /* in that array */
	struct cgroup_node *node;
	UT_hash_handle hh;
	struct watch *prev, *next; /* among the expendable */
};

struct watches {
	int fd;
	struct watch *by_wd;
	struct watch *expendable; /* newest first */
};

/* Returns 0 or a negative errno. Either way, watches_done() must follow. */
MUST_CHECK int watches_init(struct watches *watches);
/* Does not touch the nodes. */
void watches_done(struct watches *watches);

/*
 * Watches a directory for children, or from TASKS_WATCH on a file for changes, in place of what the
 * node had there. Returns 1 if the watch is new, 0 if the node had it, or a negative errno.
 */
int watches_add(struct watches *watches, struct cgroup_node *node, int index, const char *path,
		bool expendable);

/* Accepts NULL. Until this, most kernels keep a removed cgroup's watch, and with it the inode. */
void watches_remove(struct watches *watches, struct watch *watch);

/*
 * Hands over the events that are waiting now. The name is a child's, and NULL for a file's event.
 * The watch is NULL where events were lost.
 */
typedef void watch_listener(void *context, struct watch *watch, const char *name);
void watches_read(struct watches *watches, watch_listener *listener, void *context);
