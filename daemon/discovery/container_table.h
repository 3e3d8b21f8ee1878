/* SPDX-License-Identifier: MIT */
/* The live containers, indexed by id, cgroup and name, and those that exited lately. */
#pragma once

#include "daemon/discovery/container.h"
#include "daemon/discovery/limits.h"

/* Starts out zeroed. */
struct container_table {
	struct container_array live; /* in the order of their discovery */
	struct container *exited;    /* oldest first */
	uint64_t last_exit_serial;
	uint64_t last_selection_stamp;

	/* The user may set this, to keep more exits while somebody is about to read them. */
	bool (*is_awaited)(void *context, uint64_t exit_serial);
	void *context;

	/* The rest is private. */
	struct container *by_id, *by_cgroup;
	struct container_name_index *by_name;
	size_t n_exited[2]; /* indexed by whether they are nested */
	struct tenant_quota exit_quota;
};

/* Adds a container whose id and cgroup are free. The table takes a reference of its own. */
void container_table_add(struct container_table *table, struct container *container);

/* Removes a live container. If its exited_ns is set, it is kept among the exited. */
void container_table_remove(struct container_table *table, struct container *container);

/*
 * Adds a container that has exited without having been in the table, and takes a reference. It
 * keeps its exit_serial if it has one, which must be no later than the table's last.
 */
void container_table_add_exited(struct container_table *table, struct container *container);

/* Counts exits of which nothing is kept. Subscribers miss their serials, and so count them too. */
static inline void container_table_count_lost_exits(struct container_table *table, uint64_t n)
{
	table->last_exit_serial += n;
}

/* Gives any container new names, which it takes over, and keeps the index up to date. */
void container_table_rename(struct container_table *table, struct container *container,
			    struct names *names);

/* Forgets those that exited long before the monotonic time, and those that are too many. */
void container_table_expire(struct container_table *table, uint64_t now_ns);

/* These find a live container, or return NULL. Others of that name follow by same_name_next. */
struct container *container_table_find_id(const struct container_table *table, const char *id);
struct container *container_table_find_cgroup(const struct container_table *table,
					      const char *cgroup);
struct container *container_table_find_name(const struct container_table *table, const char *name);

void container_table_done(struct container_table *table);

/* Whether a container that has exited is still in its table. */
static inline bool container_table_remembers(const struct container *container)
{
	return container->prev;
}
