/* SPDX-License-Identifier: MIT */
/*
 * Finds containers. It follows the cgroup tree, recognises containers by their paths (layout.h),
 * decides which tenant each belongs to (cgroup_entry.h), has the engine count them, looks up their
 * names (naming.h), and keeps them in a table (container_table.h).
 */
#pragma once

#include "daemon/discovery/cgroup_entry.h"

struct discovery;

/* The strings and the globs are copied, and the rest is borrowed. */
struct discovery_options {
	const char *root;
	const char *host_root;
	const char *mesos_work_dir; /* below host_root */
	const struct strv *match;
	const struct mounts *mounts;
	struct engine *engine;
	struct container_listener listener;
	/* Called by discovery_poll(), whose caller may give up before the changes are applied. */
	void (*on_queued)(void *context);
	void *context;
};

/* Nothing is found before discovery_work(). Returns 0, or a negative errno and why. */
MUST_CHECK int discovery_new(struct event_base *base, const struct discovery_options *options,
			     struct problem *why, struct discovery **ret);
void discovery_free(struct discovery *discovery);

/* Returns a descriptor that is readable when discovery_poll() has something to take in. */
int discovery_fd(const struct discovery *discovery);

/* Queues the changes that the kernel has reported, and returns a ticket that stands for them. */
uint64_t discovery_poll(struct discovery *discovery);

/*
 * Applies changes until those of the ticket are done, and then returns true, or until the monotonic
 * deadline. The ticket may be TREE_EVERYTHING.
 */
bool discovery_work(struct discovery *discovery, uint64_t ticket, uint64_t deadline_ns);

/*
 * Retries, for about that long, whatever was refused or could not be watched. The engine then gives
 * up on new cgroups that are no containers. Call it once a second, when a fresh ticket is done.
 */
void discovery_gc(struct discovery *discovery, uint64_t duration_ns);

/* Changes the globs. Containers that stay what they were keep their totals. */
void discovery_set_match(struct discovery *discovery, const struct strv *match);

/* These stay valid, and up to date, for as long as the discovery. */
struct container_table *discovery_table(struct discovery *discovery);
const char *discovery_root(const struct discovery *discovery);
const struct strv *discovery_match(const struct discovery *discovery);

struct tree_stats discovery_tree_stats(const struct discovery *discovery);

/* Returns the distinct reasons for which cgroups are refused now; see cgroup_entry.h. */
struct cgroup_refusals discovery_refusals(const struct discovery *discovery);
