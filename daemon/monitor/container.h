/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/discovery/layout.h"
#include "daemon/discovery/names.h"
#include "daemon/monitor/history.h"
#include "lib/cgroup/usage.h"
#include "lib/util/arena.h"
#include "lib/util/hash.h"
#include "lib/util/prefetch.h"
#include "proto/schema.h"

/* A container, or the host. It is shared, since a batch may outlast its place in the table. */
struct container {
	unsigned references;

	/* Fixed for its life, and escaped. The host has none of them. */
	char *id;
	char *cgroup;
	char *parent;		 /* an id, or NULL */
	char *tenant;		 /* a cgroup, or NULL */
	const char *runtime;	 /* or NULL */
	bool nested;		 /* in a subtree whose names a tenant chooses */
	struct container *above; /* the parent, with a reference; or NULL */

	/* May be NULL, and may be replaced on any turn of the loop. */
	struct names *names;
	struct inquiry *inquiry; /* while the runtime's files may have news */

	uint64_t cgroup_id;
	struct cgroup_node *node; /* NULL once it has left the table's live part */

	struct engine_totals *totals; /* borrowed */
	int count_error;	      /* why it has no counters, as a negative errno; or 0 */
	uint64_t since_wall_ns;
	struct history history;

	uint64_t exited_ns;   /* monotonic; 0 while it lives */
	uint64_t exit_serial; /* counts the table's exits, from 1 */

	/* Counters need nothing from here on. */
	struct cgroup_ref ref; /* keeps the ids of directories that are gone */

	/* Usage as it was when the last task left: a removed cgroup can no longer be asked. */
	struct usage *last_usage;
	uint64_t last_usage_ran_ns;

	UT_hash_handle by_id, by_cgroup;
	struct container *prev, *next; /* among the exited */
	unsigned tenant_bytes;	       /* of its path that are its tenant's; 0 below none */
	unsigned later_exits;	       /* of that tenant's containers */
	struct namesakes *namesakes;   /* while it is listed by its name */
	struct container *namesake_prev, *namesake_next;

	char path[];
};

struct container_identity {
	const char *path;		       /* as the kernel has it */
	const struct recognition *recognition; /* NULL for a cgroup that only a glob chose */
	struct container *parent;
	const char *tenant; /* the path of the one above it, or NULL */
	bool nested;
	bool id_taken; /* by another live container */
};

/* Starts with one reference. A NULL identity makes the host. Returns 0 or -ENOMEM. */
MUST_CHECK int container_new(const struct container_identity *identity, struct container **ret);

/*
 * Sets who it is in an initialised message, which stays valid while both the container and the
 * arena do. Returns 0 or -ENOMEM.
 */
MUST_CHECK int container_describe(struct container *container, struct arena *arena,
				  Cgperf__V1__Container *message);

/* Begins to fetch what container_describe() reads. */
void container_prefetch_names(const struct container *container);

/* Closes the files that it has kept open, if any, and stops keeping them. */
void container_release_files(struct container *container);

struct container *container_ref(struct container *container);
void container_unref(struct container *container);
DEFINE_CLEANUP(struct container *, container_unref)

/* NULL while it has none. A nested container never has one. */
static inline const char *container_name(const struct container *container)
{
	return names_get(container->names, NAMES_NAME);
}

static inline bool container_is_host(const struct container *container)
{
	return !container->id;
}
