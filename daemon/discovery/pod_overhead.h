/* SPDX-License-Identifier: MIT */
/*
 * Names the cgroups in which a pod works outside its containers. No runtime has a file for them, so
 * they take their names from the pod's containers, whichever comes first.
 */
#pragma once

#include "daemon/discovery/container_table.h"

/* Starts out zeroed, and holds no memory once it is done. */
struct pod_overhead {
	struct container_array unnamed;
};

/* Names such a container now, or else as soon as pod_overhead_learn() can. */
void pod_overhead_add(struct pod_overhead *overhead, struct container_table *table,
		      struct container *container);

/* Call it when a container has got new names. */
void pod_overhead_learn(struct pod_overhead *overhead, struct container_table *table,
			const struct container *named);

void pod_overhead_done(struct pod_overhead *overhead);
