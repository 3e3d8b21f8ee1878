/* SPDX-License-Identifier: MIT */
/*
 * Follows the cgroups below a root, in all hierarchies at once, through inotify. The user marks
 * some as tenants, and the tree limits the memory and time that their subtrees can take.
 *
 * A cgroup can be gone before the tree looks. A user that knows the births in the hierarchy that
 * counts (mounts_perf_hierarchy()) can add them. Any other can be told how many were missed.
 */
#pragma once

#include "lib/cgroup/mounts.h"
#include "lib/util/hash.h"

/* Deeper cgroups get no node, which bounds recursion. They still count for their ancestors. */
#define TREE_MAX_DEPTH 128

/* Below a tenant, nor do cgroups with a longer path, which bounds the memory of a node. */
#define TREE_TENANT_MAX_PATH_BYTES 1024

/*
 * All tenants share inotify's queue, so one that causes more events of one kind than this is rate
 * limited: it is ignored until tree_retry() lists it again, and its subtree comes after other work.
 */
#define TREE_TENANT_MAX_CHANGES_PER_S 1024

/* A sequence number that stands for all work, even that below a rate-limited tenant. */
#define TREE_ALL_WORK UINT64_MAX

struct cgroup_tree;

/* A path that names a cgroup in at least one hierarchy, or leads to one. */
struct cgroup_node {
	const char *path;
	struct cgroup_ref cgroup;
	struct cgroup_node *parent;
	struct cgroup_node *children, *prev, *next; /* a utlist list, and its links */

	/* The user sets these. */
	void *data;
	size_t tenant_cgroup_limit; /* unless 0, it is a tenant with at most so many nodes below */
};

struct tree_callbacks {
	/*
	 * The node's ids have changed, or see tree_watch_joins(). Parents appear before their
	 * children, and disappear after them. A node whose ids are all 0 may be freed at any time
	 * after this.
	 */
	void (*changed)(void *context, struct cgroup_node *node);
	/* The node may have gained its first task, lost its last, or had an OOM kill. */
	void (*tasks_changed)(void *context, struct cgroup_node *node);
	void *context;

	/* Whether there are births to add. The tree then applies no change. May be NULL. */
	bool (*has_births)(void *context);
	/* So many cgroups at the node's path have come and gone unseen. May be NULL. */
	void (*missed)(void *context, const struct cgroup_node *node, unsigned n);
};

struct tree_stats {
	size_t watches;
	uint64_t overflows;    /* of the inotify queue */
	int error;	       /* why some cgroup is not watched, as a negative errno; or 0 */
	const char *truncated; /* the path of a tenant that is at its cgroup limit, or NULL */
	const char *rate_limited_tenant; /* the path of one, or NULL */
	uint64_t found_without_birth;	 /* directories in the hierarchy that counts */
};

/*
 * Makes a tree, which finds nothing before tree_work(). The ancestors of root get nodes as well,
 * but their other children do not. Borrows mounts. Returns 0 or a negative errno.
 */
MUST_CHECK int tree_new(const struct mounts *mounts, const char *root,
			const struct tree_callbacks *callbacks, struct cgroup_tree **ret);

/* Frees the tree and its nodes without calling back. */
void tree_free(struct cgroup_tree *tree);

/* Returns a descriptor that is readable when tree_poll() has events to read. */
int tree_fd(const struct cgroup_tree *tree);

/* Returns the node of "/". */
struct cgroup_node *tree_top(const struct cgroup_tree *tree);

/*
 * Queues work for the events that the kernel has reported. Returns a sequence number that stands
 * for all work so far, except that below a rate-limited tenant.
 */
uint64_t tree_poll(struct cgroup_tree *tree);

/*
 * Takes a new cgroup to exist, in place of an older one of that name, and queues a check of that.
 * Add births in their order. Returns false if it is left out, for a limit or for lack of a parent.
 */
bool tree_add_birth(struct cgroup_tree *tree, uint64_t parent_id, const char *name, uint64_t id);

/*
 * Does the work up to a sequence number. Returns false if the monotonic deadline came first, or if
 * births must be added first.
 */
bool tree_work(struct cgroup_tree *tree, uint64_t sequence, uint64_t deadline_ns);

/* Queues a rescan of whatever was not watched or was over a limit. Call it now and then. */
void tree_retry(struct cgroup_tree *tree);

/* Asks for tasks_changed() on a node. Returns whether that works, which it does only on v2. */
bool tree_watch_tasks(struct cgroup_tree *tree, struct cgroup_node *node);

/* Returns whether it works right now. Below a tenant, the watch can be lost for a while. */
bool tree_watches_tasks(const struct cgroup_node *node);

/*
 * Asks for changed() whenever a task may have joined the node in hierarchy h, until it loses a
 * directory. This has no rate limit, so it is not for a node below a tenant.
 */
void tree_watch_joins(struct cgroup_tree *tree, struct cgroup_node *node, int h);

/* Returns the nearest ancestor that is a tenant, or NULL. */
struct cgroup_node *tree_enclosing_tenant(const struct cgroup_node *node);

/* Returns whether the cgroup exists in any hierarchy. */
bool tree_node_exists(const struct cgroup_node *node);

struct tree_stats tree_stats(const struct cgroup_tree *tree);
