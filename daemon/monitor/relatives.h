/* SPDX-License-Identifier: MIT */
/* The cgroups above and below a container, each file of which is read once however often asked. */
#pragma once

#include "lib/cgroup/tree.h"
#include "lib/cgroup/usage.h"
#include "lib/util/arena.h"

struct relative {
	struct relative *parent;
	struct cgroup_ref cgroup;
	usage_fields known;
	struct usage usage;
	struct io_table_builder io_limits;	   /* on all devices, unlike those in usage */
	int16_t has_tasks[MOUNTS_MAX_HIERARCHIES]; /* as relative_has_tasks() has returned it */
	unsigned known_tasks;			   /* a bit for each of those */
	size_t round;				   /* of ancestors_flush(), when it was last read */
	UT_hash_handle hh;
};

/* Starts out zeroed. It borrows nothing from the tree, which may change while it is in use. */
struct relatives {
	struct relative *by_path;
	struct arena arena;
};

/* Takes a container's error for a field. On v2, an ancestor may have a controller that it lacks. */
static inline bool relatives_matter(int own_error)
{
	return own_error == 0 || own_error == -ENOENT;
}

/* Returns how many of the cgroups below a container may be looked at. */
size_t relatives_max_descendants(const struct cgroup_node *container);

void relatives_done(struct relatives *relatives);

/* Returns a node's entry, which has those of its ancestors. Returns NULL for NULL. */
struct relative *relatives_find(struct relatives *relatives, const struct cgroup_node *node);

/* Reads those of the fields that are not known yet. That is cheaper than one by one. */
void relative_read(struct usage_reader *reader, struct relative *relative, usage_fields fields);

/* Returns 1 and the value, 0 if the cgroup lacks the controller, or a negative errno. */
int relative_field(struct usage_reader *reader, struct relative *relative, int field,
		   uint64_t *ret);

/* Returns what usage_has_tasks() does. */
int relative_has_tasks(struct usage_reader *reader, struct relative *relative, int field);
