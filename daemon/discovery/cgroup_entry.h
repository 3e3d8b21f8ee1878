/* SPDX-License-Identifier: MIT */
/* What discovery knows of each cgroup, and what follows from the cgroups above it. */
#pragma once

#include "daemon/discovery/container.h"
#include "lib/cgroup/tree.h"

/* What is known of a node of the tree, for as long as its cgroup exists. */
struct cgroup_entry {
	struct cgroup_node *node;
	uint64_t ids[MOUNTS_MAX_HIERARCHIES]; /* the node's, and those that it has lost */
	uint64_t seen_ns;		      /* when it was first seen; or 0 for long ago */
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

/* A tenant is an outermost cgroup below which somebody other than the host makes the cgroups. */
bool cgroup_entry_is_tenant(const struct cgroup_entry *entry, const struct cgroup_ancestry *above,
			    const char *root);

/* A pod can become a container at any time. This makes it the parent, and so keeps the totals. */
void cgroup_entry_adopt_pod(struct cgroup_entry *entry, const struct cgroup_ancestry *above);

/* Does what recognition_from_cgroup() does, with the host's files only where the host made it. */
bool cgroup_entry_recognise(const struct mounts *mounts, struct runtime_folders *folders,
			    const struct cgroup_node *node, const struct cgroup_ancestry *above,
			    struct recognition *ret);

/*
 * Returns whether a cgroup that is not nested, and no runtime's container, has a pod's overhead. If
 * it only lacks a task for that, the tree will report it as changed when one joins.
 */
bool cgroup_entry_is_overhead(const struct mounts *mounts, struct cgroup_tree *tree,
			      struct cgroup_node *node, struct recognition *ret);

/* Returns whether a user or a host's service started what is here, with no container between. */
bool cgroup_entry_find_owner(const struct mounts *mounts, const struct cgroup_node *node,
			     const struct cgroup_ancestry *above, struct container_owner *ret);

/*
 * Whether the cgroup that an entry stood for has ended. The directory that counts decides where
 * there is one, since managers add and remove those of other v1 controllers while a container runs.
 */
bool cgroup_entry_has_ended(const struct cgroup_entry *entry, int counting);
bool cgroup_entry_has_lost_a_directory(const struct cgroup_entry *entry);

/* Whether a live container is in a pod of which any container has a name. */
bool cgroup_entry_is_in_named_pod(const struct container *container);
