/* SPDX-License-Identifier: MIT */
/* Puts who a container is into its message: id, cgroup, parent, tenant, name, job and labels. */
#pragma once

#include "daemon/discovery/container.h"
#include "lib/util/arena.h"
#include "proto/schema.h"

/* Fills in an initialised message, which stays valid while both the container and the arena do. */
void describe_container(const struct container *container, struct arena *arena,
			Cgperf__V1__Container *message);

/* Prefetches the strings that describe_container() reads. */
void describe_prefetch(const struct container *container);

/* Returns a container's job, or NULL. It is valid until the loop runs again. */
const char *describe_job(const struct container *container, struct arena *arena);

/* Returns a number that grows whenever describe_container() would give something else. */
static inline unsigned describe_revision(const struct container *container)
{
	return container->revision + (container->parent ? describe_revision(container->parent) : 0);
}
