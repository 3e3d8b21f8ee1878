/* SPDX-License-Identifier: MIT */
/* Keeps the last time on each CPU, which gives the CPUs of any window that ends now. */
#include "daemon/monitor/placement.h"

#include "lib/util/alloc.h"

void placement_log_done(struct placement_log *log)
{
	free(TAKE(*log, (struct placement_log){}).ran_ns);
}

void placement_log_add(struct placement_log *log, int cpu, uint64_t at_ns)
{
	if ((size_t)cpu >= log->n_cpus)
		log->ran_ns = xgrow_zeroed(log->ran_ns, &log->n_cpus, cpu + 1, sizeof(at_ns));
	log->ran_ns[cpu] = at_ns;
}

static char *format(const struct cpu_mask *cpus, struct arena *arena)
{
	CLEANUP(freep) char *text = cpu_mask_format(cpus);

	return arena_strdup(arena, text);
}

Cgperf__V1__Placement *placement_message(const struct placement_log *log, uint64_t from_ns,
					 const struct topology *topology, struct arena *arena)
{
	uint64_t masks[TOPOLOGY_KINDS] = {};
	Cgperf__V1__Placement *message;
	struct cpu_mask cpus = {};

	for (int cpu = 0; cpu < topology->n_cpus && (size_t)cpu < log->n_cpus; cpu++) {
		if (log->ran_ns[cpu] < max_u64(from_ns, 1) || !cpu_mask_has(&topology->cpus, cpu))
			continue;
		cpu_mask_add(&cpus, cpu);
		for (enum topology_kind kind = 0; kind < TOPOLOGY_KINDS; kind++)
			masks[kind] |= BIT(topology->groups[cpu][kind] % 64);
	}
	if (!masks[TOPOLOGY_CORE])
		return NULL;

	message = arena_alloc(arena, 1, sizeof(*message));
	cgperf__v1__placement__init(message);
	message->cpus = format(&cpus, arena);
	PROTO_SET(message, cores, masks[TOPOLOGY_CORE]);
	PROTO_SET(message, caches, masks[TOPOLOGY_CACHE]);
	PROTO_SET(message, nodes, masks[TOPOLOGY_NODE]);
	return message;
}

static char **list_groups(const struct topology *topology, enum topology_kind kind,
			  struct arena *arena, size_t *ret_n)
{
	char **lists = arena_alloc(arena, topology->n_groups[kind], sizeof(*lists));

	for (size_t i = 0; i < topology->n_groups[kind]; i++) {
		struct cpu_mask group = topology_group(topology, kind, i);

		lists[i] = format(&group, arena);
	}
	*ret_n = topology->n_groups[kind];
	return lists;
}

Cgperf__V1__Topology *placement_topology_message(const struct topology *topology,
						 struct arena *arena)
{
	Cgperf__V1__Topology *message = arena_alloc(arena, 1, sizeof(*message));

	cgperf__v1__topology__init(message);
	message->cores = list_groups(topology, TOPOLOGY_CORE, arena, &message->n_cores);
	message->caches = list_groups(topology, TOPOLOGY_CACHE, arena, &message->n_caches);
	message->nodes = list_groups(topology, TOPOLOGY_NODE, arena, &message->n_nodes);
	return message;
}
