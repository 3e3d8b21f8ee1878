/* SPDX-License-Identifier: MIT */
/*
 * Finds containers. It follows the cgroup tree, recognises containers by their paths
 * (recognition.h), has the engine count them, looks up their names (naming.h), and keeps them in a
 * table (container_table.h). This is also the only place that decides who is a tenant.
 */
#pragma once

#include "daemon/discovery/naming.h"
#include "lib/cgroup/tree.h"
#include "lib/perf/engine.h"

struct discovery;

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

/* The globs are copied, and the rest is borrowed. */
struct discovery_options {
	const char *root;
	struct name_lookup_roots name_roots;
	const struct strv *match;
	const struct mounts *mounts;
	struct engine *engine;
	struct container_listener listener;
	/* Called when discovery_poll() leaves changes to apply, since its caller may give up. */
	void (*on_queued)(void *context);
	void *context;
};

/* Why a container is not in the table. Any other refusal is an error of engine_track(). */
#define DISCOVERY_TABLE_FULL (-E2BIG)
#define DISCOVERY_TENANT_FULL (-EDQUOT)

/* How discovery is doing. */
struct discovery_state {
	const char *root;
	const struct strv *match;
	struct tree_stats tree;
	int refusals[8]; /* the distinct reasons for which cgroups are refused now */
	size_t n_refusals;
	const char *host_root;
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
 * deadline. The ticket may be TREE_ALL_WORK.
 */
bool discovery_work(struct discovery *discovery, uint64_t ticket, uint64_t deadline_ns);

/*
 * Retries, for about that long, whatever was refused or could not be watched. The engine then gives
 * up on new cgroups that are no containers. Call it once a second, when a fresh ticket is done.
 */
void discovery_gc(struct discovery *discovery, uint64_t duration_ns);

/* Changes the globs. Containers that stay what they were keep their totals. */
void discovery_set_match(struct discovery *discovery, const struct strv *match);

/* The table stays valid, and up to date, for as long as the discovery. */
struct container_table *discovery_table(struct discovery *discovery);
struct discovery_state discovery_state(const struct discovery *discovery);
