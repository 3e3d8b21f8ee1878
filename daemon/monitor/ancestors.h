/* SPDX-License-Identifier: MIT */
/* The fields of a container's usage that depend on the cgroups above it, as its limits do. */
#pragma once

#include "daemon/monitor/relatives.h"

#define ANCESTORS_FLUSH_CONTAINERS 64

/* What was read of ancestors, which all containers of a batch share. Starts out zeroed. */
struct ancestors_cache {
	struct relatives relatives;
	size_t n_containers; /* that have been flushed for */
	bool flushes;	     /* set it before reading ANCESTORS_FLUSH_CONTAINERS or more */
};

void ancestors_cache_done(struct ancestors_cache *cache);

/*
 * Completes a usage for which usage_read() has been called with the same fields. The node is NULL
 * for a cgroup that is gone, and the cache may be NULL.
 */
void ancestors_read(struct usage_reader *reader, const struct cgroup_node *node,
		    usage_fields fields, struct ancestors_cache *cache, struct usage *usage);

/*
 * Reading a cgroup's CPU time or I/O makes the kernel search a list of all siblings that have run.
 * Reading their parent empties that list. This does so at times, if the cache says that it pays.
 */
void ancestors_flush(struct usage_reader *reader, const struct cgroup_node *node,
		     usage_fields fields, struct ancestors_cache *cache);
