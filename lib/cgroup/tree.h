/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/cgroup/mounts.h"
#include "lib/util/hash.h"

/* Deeper cgroups get no node. What they do still counts for their ancestors. */
#define TREE_MAX_DEPTH 128

/* Below a tenant, nor do those with a longer path. */
#define TENANT_MAX_PATH_BYTES 1024
/*
 * In any one hierarchy, or of tasks. Past that, a tenant is flooding. It is then not listened to
 * until tree_retry() lists it anew, and what lies below it waits for all other work.
 */
#define TENANT_MAX_CHANGES_PER_S 1024

/* A ticket for all work, even that below a flooding tenant. */
#define TREE_EVERYTHING UINT64_MAX

/* Watches on files, which come after those on a node's directories. */
#define TASKS_WATCH MAX_HIERARCHIES
#define KILLS_WATCH (MAX_HIERARCHIES + 1)

/* Follows the cgroups below a root, in all hierarchies at once, through inotify. */
struct cgroup_tree;

/* A path that names a cgroup in at least one hierarchy, or leads to one. */
struct cgroup_node {
	struct cgroup_ref cgroup;
	struct cgroup_node *parent;
	struct cgroup_node *children; /* linked by next */
	struct cgroup_node *prev, *next;

	/* These two are the user's to set. */
	void *data;
	size_t max_descendants; /* unless 0, it is a tenant, and further ones are ignored */

	/* The rest is private. */
	size_t descendants;
	unsigned depth;
	struct watch *watches[KILLS_WATCH + 1];
	bool wants_tasks;
	bool hushed; /* it has lost its KILLS_WATCH until tree_retry() */

	unsigned stale; /* a bit for each watch to follow up; not 0 while the node is queued */
	bool relist;
	bool deferred;
	uint64_t ticket;
	struct cgroup_node *queue_prev, *queue_next;

	/* Of a tenant. */
	bool truncated; /* reached max_descendants */
	enum flood {
		FLOOD_NONE,
		FLOOD_MUTED,
		FLOOD_CATCHING_UP,
	} flood;
	unsigned changes[KILLS_WATCH + 1]; /* by the kind of watch */
	uint64_t changes_since_ns;

	bool is_limited; /* truncated, flooding or hushed, and so in a list of those */
	struct cgroup_node *limited_prev, *limited_next;

	UT_hash_handle by_path;
	char path[];
};

struct tree_callbacks {
	/*
	 * The node's ids changed. Parents come before their children, and go after them. A node
	 * whose ids are all 0 may be freed at any time after this. For a node that is new it may
	 * return a negative errno, and is then called again after tree_retry().
	 */
	int (*changed)(void *context, struct cgroup_node *node);
	/* It may have gained its first task, lost its last, or had one killed for memory. */
	void (*tasks_changed)(void *context, struct cgroup_node *node);
	void *context;
};

struct tree_stats {
	size_t watches;
	uint64_t overflows;    /* of the inotify queue */
	int error;	       /* why some cgroup is not watched, as a negative errno; or 0 */
	const char *truncated; /* the path of a tenant that is at its limit, or NULL */
	const char *flooding;  /* of one that is flooding, or NULL */
};

/*
 * Borrows mounts. Ancestors of root get nodes as well, but their other children do not.
 * Nothing is found before tree_work(). Returns 0 or a negative errno.
 */
MUST_CHECK int tree_new(const struct mounts *mounts, const char *root,
			const struct tree_callbacks *callbacks, struct cgroup_tree **ret);

/* Calls no callback. */
void tree_free(struct cgroup_tree *tree);

/* Readable when there is something for tree_work() to do. */
int tree_fd(const struct cgroup_tree *tree);

/* The node of "/". */
struct cgroup_node *tree_top(const struct cgroup_tree *tree);

/*
 * Takes note of what the kernel has reported, and returns a ticket that stands for all of it, but
 * for what lies below a flooding tenant.
 */
uint64_t tree_poll(struct cgroup_tree *tree);

/* Works until the ticket is served, which gives true, or until the monotonic deadline. */
bool tree_work(struct cgroup_tree *tree, uint64_t ticket, uint64_t deadline_ns);

/* Queues another look at whatever went unwatched or was over a limit. */
void tree_retry(struct cgroup_tree *tree);

/* Asks for tasks_changed() on a node. Only v2 can tell; returns whether it will. */
bool tree_watch_tasks(struct cgroup_tree *tree, struct cgroup_node *node);

/* Whether it still will, at once: below a tenant, a watch can be lost for a while. */
bool tree_watches_tasks(const struct cgroup_node *node);

/* The tenant that a node lies below, or NULL. */
struct cgroup_node *tree_tenant_above(const struct cgroup_node *node);

bool tree_node_exists(const struct cgroup_node *node);
struct tree_stats tree_stats(const struct cgroup_tree *tree);
