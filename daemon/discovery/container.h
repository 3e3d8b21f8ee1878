/* SPDX-License-Identifier: MIT */
/* A container as discovery knows it: who it is, where its cgroup is, and what counts its events. */
#pragma once

#include "daemon/discovery/names.h"
#include "daemon/discovery/recognition.h"
#include "lib/cgroup/mounts.h"
#include "lib/util/hash.h"
#include "lib/util/tenant_quota.h"

/*
 * A container, or the host. It is reference-counted, since a snapshot may need it after it has left
 * the table. The fields that every snapshot reads come last, to share cache lines with the data.
 */
struct container {
	/* These belong to the container table. */
	UT_hash_handle by_id, by_cgroup;
	struct container_name_index *name_index; /* while it is listed by its name */
	struct container *same_name_prev, *same_name_next;
	struct container *prev, *next; /* among the exited */
	struct tenant_quota_entry exit_quota;

	struct name_query *name_query; /* while the runtime's files may still change its names */
	void (*data_done)(struct container *container);
	struct cgroup_ref ref; /* also keeps the ids of directories that are gone */

	unsigned references;
	unsigned revision;	  /* grows when its names or its cgroup_id may have changed */
	uint64_t selection_stamp; /* of the last selection that took it */

	/* These are escaped, and fixed but for a pod that becomes its parent. The host has none. */
	char *id;
	char *cgroup;
	char *tenant;		  /* a cgroup, or NULL */
	const char *runtime;	  /* or NULL */
	struct container *parent; /* the nearest above it, with a reference; or NULL */
	bool nested;		  /* in a subtree whose names a tenant chooses */

	struct names *names; /* may be NULL, and may be replaced on any turn of the loop */
	uint64_t cgroup_id;
	struct cgroup_node *node;     /* NULL once it is no longer live */
	struct engine_totals *totals; /* borrowed; NULL if it has no counters */
	int count_error;	      /* why it has none, as a negative errno; or 0 */
	uint64_t exited_ns;	      /* monotonic; 0 while it lives */
	uint64_t exit_serial;	      /* counts the table's exits, from 1 */

	_Alignas(8) char data[];
};

/* The zeroed room that each container has for the user of discovery, and its destructor. */
struct container_data_type {
	size_t size;
	void (*done)(struct container *container); /* or NULL */
};

/* Who started a nested container, and so may name it: a user, or a service of the host. */
struct container_owner {
	uid_t uid;		     /* whose runtime has its files */
	char service[NAME_MAX + 1];  /* empty for a user */
	char instance[NAME_MAX + 1]; /* if it is directly in a unit NAME@INSTANCE.service */
};

/* What a new container is made from. */
struct container_identity {
	const char *path;		       /* as the kernel has it */
	const struct recognition *recognition; /* NULL for a cgroup that only a glob chose */
	struct container *parent;
	const char *tenant; /* the path of its cgroup, or NULL */
	bool nested;
	bool id_taken;			     /* by another live container */
	const struct container_owner *owner; /* or NULL */
};

/* Makes a container with one reference. A NULL identity makes the host. */
struct container *container_new(const struct container_identity *identity,
				const struct container_data_type *data_type);
void container_unref(struct container *container);
DEFINE_CLEANUP(struct container *, container_unref)

static inline struct container *container_ref(struct container *container)
{
	container->references++;
	return container;
}

/* Returns NULL while it has no name. That of a nested container is OWNER//NAME. */
static inline const char *container_name(const struct container *container)
{
	return names_get(container->names, NAMES_NAME);
}

static inline bool container_is_host(const struct container *container)
{
	return !container->id;
}

/* A growing array that holds a reference to each of its containers. Starts out zeroed. */
struct container_array {
	struct container **items;
	size_t n, capacity;
};

void container_array_add(struct container_array *array, struct container *container);

/* Fills an empty array with the containers of another. */
void container_array_copy(const struct container_array *array, struct container_array *ret);

/* Leaves the array empty, and fit for use. */
void container_array_done(struct container_array *array);
