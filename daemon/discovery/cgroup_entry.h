/* SPDX-License-Identifier: MIT */
/* What discovery knows of each cgroup, and what follows from the cgroups above it. */
#pragma once

#include "daemon/discovery/container.h"
#include "lib/cgroup/tree.h"

/* What is known of a node of the tree, for as long as its cgroup exists. */
struct cgroup_entry {
	struct cgroup_node *node;
	uint64_t ids[MOUNTS_MAX_HIERARCHIES]; /* the node's, and those that it has lost */
	uint64_t seen_ns;     /* when it was first seen, or a pod last grew; or 0 for long ago */
	bool is_half_removed; /* its directory that counts is gone, and only others remain */
	bool is_container;    /* even if it is outside the root, or there was no room for it */
	bool holds_pods;      /* It is containerd's service, and so would count them twice. */

	struct container *container; /* the table holds the reference */
	struct tenant_quota_entry table_quota;
	struct engine_totals *totals;
	struct tenant_quota_entry counter_quota;
	unsigned track_flags;

	int refusal;			  /* why it lacks a container or totals; or 0 */
	struct cgroup_entry **retry_list; /* the list that it is then in */
	struct cgroup_entry *prev, *next;
};

/* What stands above a node: the nearest container and totals, and the one tenant. */
struct cgroup_ancestry {
	struct container *container;
	struct engine_totals *totals;
	const char *tenant; /* a path, or NULL */
	bool nested;
	unsigned n_enclosing; /* containers that could have made it */
};

struct cgroup_ancestry cgroup_entry_ancestry(const struct cgroup_node *node);

/* Whether it is a container that is a whole pod. The host makes the cgroups in that. */
bool cgroup_entry_is_pod(const struct cgroup_entry *entry);

/* Whether any task is in the cgroup itself, and not only below it. */
bool cgroup_entry_has_own_tasks(const struct mounts *mounts, const struct cgroup_node *node);

/* Returns whether a user or a host's service started what is here, with no container between. */
bool cgroup_entry_find_owner(const struct mounts *mounts, const struct cgroup_node *node,
			     const struct cgroup_ancestry *above, struct container_owner *ret);
