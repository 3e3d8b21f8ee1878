/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/container.h"

#define MAX_CONTAINERS 16384
#define MAX_EXITED 1024 /* and as many again that are nested */
#define EXITED_KEPT_NS (300 * NS_PER_S)

/* The live containers, and those that exited lately. Starts out zeroed. */
struct table {
	struct container **live; /* in the order of their discovery, as is the next */
	struct container *by_id;
	struct container *by_cgroup;
	struct namesakes *by_name; /* of the live; naming.c keeps it */
	struct container *exited;  /* oldest first */
	size_t n_exited, n_exited_nested;
	uint64_t last_exit_serial;
};

#define TABLE_FOREACH(container, table) \
	for (container = (table)->by_id; container; container = (container)->by_id.next)

/* Takes a reference of its own. The id and the cgroup must be free. Returns 0 or -ENOMEM. */
MUST_CHECK int table_add(struct table *table, struct container *container);

/* A container whose exited_ns is set is kept among the exited. */
void table_remove(struct table *table, struct container *container);

/* Whether a container that has exited is still among the exited. */
static inline bool table_remembers(const struct container *container)
{
	return container->prev;
}

/* Forgets those that exited long before the monotonic time. */
void table_expire(struct table *table, uint64_t now_ns);

struct container *table_find_id(const struct table *table, const char *id);
struct container *table_find_cgroup(const struct table *table, const char *cgroup);
size_t table_live(const struct table *table);
void table_done(struct table *table);
