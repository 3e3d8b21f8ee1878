/* SPDX-License-Identifier: MIT */
/* Knows each group by the first CPU in a list that sysfs gives for each of its members. */
#include "lib/perf/topology.h"

#include <glob.h>

#include "lib/util/alloc.h"
#include "lib/util/file.h"

/* Of the files that match, the last counts, which for caches is the highest level. */
static const char *const patterns[TOPOLOGY_KINDS] = {
	[TOPOLOGY_CORE] = "topology/thread_siblings_list",
	[TOPOLOGY_CACHE] = "cache/index[0-9]/shared_cpu_list",
	[TOPOLOGY_NODE] = "node[0-9]*/cpulist",
};

/* Returns the first CPU of a CPU's group, or MAX_CPUS. */
static int first_of_group(const char *folder, int cpu, enum topology_kind kind)
{
	CLEANUP(freep) char *pattern = xasprintf("%s/cpu%d/%s", folder, cpu, patterns[kind]);
	CLEANUP(file_text_done) struct file_text file = {};
	CLEANUP(globfree) glob_t found = {};
	struct cpu_mask group;

	if (glob(pattern, 0, NULL, &found) != 0 ||
	    file_read_attribute(AT_FDCWD, found.gl_pathv[found.gl_pathc - 1], &file) < 0 ||
	    cpu_mask_parse(file.text, &group) < 0 || !cpu_mask_has(&group, cpu))
		return MAX_CPUS;
	return cpu_mask_next(&group, 0);
}

void topology_update(struct topology *topology, const char *folder, const struct cpu_mask *cpus)
{
	if (memcmp(&topology->cpus, cpus, sizeof(*cpus)) == 0)
		return;
	topology_done(topology);
	topology->cpus = *cpus;
	CPU_MASK_FOREACH (cpu, cpus)
		topology->n_cpus = cpu + 1;
	topology->groups = xcalloc(topology->n_cpus, sizeof(*topology->groups));

	for (enum topology_kind kind = 0; kind < TOPOLOGY_KINDS; kind++) {
		uint16_t numbers[MAX_CPUS + 1] = {}; /* by a group's first CPU: 1 + its index */

		CPU_MASK_FOREACH (cpu, cpus) {
			uint16_t *number = &numbers[first_of_group(folder, cpu, kind)];

			*number = *number ?: ++topology->n_groups[kind];
			topology->groups[cpu][kind] = *number - 1;
		}
	}
}

void topology_done(struct topology *topology)
{
	free(TAKE(*topology, (struct topology){}).groups);
}

struct cpu_mask topology_group(const struct topology *topology, enum topology_kind kind,
			       size_t index)
{
	struct cpu_mask group = {};

	CPU_MASK_FOREACH (cpu, &topology->cpus)
		if (topology->groups[cpu][kind] == index)
			cpu_mask_add(&group, cpu);
	return group;
}
