/* SPDX-License-Identifier: MIT */
/* Which CPUs share a core, a last-level cache or a memory node. */
#pragma once

#include "lib/perf/cpus.h"

#define TOPOLOGY_FOLDER "/sys/devices/system/cpu"

enum topology_kind {
	TOPOLOGY_CORE,
	TOPOLOGY_CACHE,
	TOPOLOGY_NODE,
	TOPOLOGY_KINDS,
};

/* Starts out zeroed. */
struct topology {
	struct cpu_mask cpus;		    /* for which it was read */
	int n_cpus;			    /* one more than the highest of those */
	uint16_t (*groups)[TOPOLOGY_KINDS]; /* by CPU: the index of its group of each kind */
	size_t n_groups[TOPOLOGY_KINDS];
};

/*
 * Reads a folder such as TOPOLOGY_FOLDER, unless it has been read for the same CPUs. The CPUs for
 * which the kernel does not tell are taken to be one group.
 */
void topology_update(struct topology *topology, const char *folder, const struct cpu_mask *cpus);
void topology_done(struct topology *topology);

struct cpu_mask topology_group(const struct topology *topology, enum topology_kind kind,
			       size_t index);
