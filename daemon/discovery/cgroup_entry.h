/* SPDX-License-Identifier: MIT */
/*
 * Decides what each cgroup is: whether it is a container, whether it is a tenant, which tenant it
 * lies below, and whether the engine tracks it. This is the only place that decides tenancy.
 */
#pragma once

#include "daemon/discovery/naming.h"
#include "lib/cgroup/tree.h"
#include "lib/perf/engine.h"

/* What happens to a container, for whoever measures it. */
enum container_event {
	CONTAINER_FOUND,	      /* It is new, and its counting has started if it can. */
	CONTAINER_COUNTING_RESTARTED, /* It has gained or lost its counters. */
	CONTAINER_TASKS_CHANGED,      /* It may have emptied, or had a task killed for memory. */
	CONTAINER_REMOVAL_BEGUN,      /* Its directory is gone from one of several hierarchies. */
	CONTAINER_EXITED,  /* Its cgroup is gone. Its totals can be read one last time. */
	CONTAINER_DROPPED, /* Its cgroup remains, but is no longer this container. */
};

struct container_listener {
	struct container_data_type data_type;
	void (*on_event)(void *context, struct container *container, enum container_event event);
	void *context;
};

/* Why a container is not in the table. Any other refusal is an error of engine_track(). */
#define CGROUP_REFUSED_TABLE_FULL (-E2BIG)
#define CGROUP_REFUSED_TENANT_FULL (-EDQUOT)

/* A set of refusals, each a negative errno. */
struct cgroup_refusals {
	int errors[8];
	size_t n;
};

/* An entry for each node of a cgroup tree, kept in the node's data. */
struct cgroup_entries;

/* All of these are borrowed. */
struct cgroup_entries_options {
	const char *root, *host_root;
	const struct strv *match;
	const struct mounts *mounts;
	struct cgroup_tree *tree;
	struct engine *engine;
	struct container_table *table;
	struct naming *naming;
	struct container_listener listener;
};

struct cgroup_entries *cgroup_entries_new(const struct cgroup_entries_options *options);

/* Drops every container. Call it before the tree is freed. */
void cgroup_entries_free(struct cgroup_entries *entries);

/* These take the two callbacks of the tree. */
void cgroup_entries_update(struct cgroup_entries *entries, struct cgroup_node *node);
void cgroup_entries_note_tasks(struct cgroup_entries *entries, const struct cgroup_node *node);

/* Decides anew for every cgroup, after the globs have changed. */
void cgroup_entries_review(struct cgroup_entries *entries);

/* Decides anew for the refused cgroups, in turn: that long for the host's, and again for tenants'.
 */
void cgroup_entries_retry(struct cgroup_entries *entries, uint64_t duration_ns);

struct cgroup_refusals cgroup_entries_refusals(const struct cgroup_entries *entries);
