/* SPDX-License-Identifier: MIT */
/* On which CPUs a container has run, and the messages that say so. */
#pragma once

#include "lib/perf/topology.h"
#include "lib/util/arena.h"
#include "proto/schema.h"

/* Starts out zeroed. */
struct placement_log {
	uint64_t *ran_ns; /* by CPU: when it was last found to have run there; monotonic */
	size_t n_cpus;
};

void placement_log_done(struct placement_log *log);
void placement_log_add(struct placement_log *log, int cpu, uint64_t at_ns);

/* Returns where it has run since an instant, or NULL if nowhere. */
Cgperf__V1__Placement *placement_message(const struct placement_log *log, uint64_t from_ns,
					 const struct topology *topology, struct arena *arena);

Cgperf__V1__Topology *placement_topology_message(const struct topology *topology,
						 struct arena *arena);
