/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/processes.h"

#include <inttypes.h>

#include "lib/procfs/process_trees.h"
#include "lib/util/clock.h"

/* What becomes NO_CGROUP: only a cgroup has the other fields, and counters. */
#define NEEDS_CGROUP (-ENXIO)

static const char *const field_names[PROCESS_FIGURE_COUNT] = {
	[PROCESS_CPU_NS] = "cpu_ns",
	[PROCESS_USER_NS] = "cpu_user_ns",
	[PROCESS_SYSTEM_NS] = "cpu_system_ns",
	[PROCESS_RESIDENT_BYTES] = "memory_bytes",
	[PROCESS_ANON_BYTES] = "memory_anon_bytes",
	[PROCESS_FILE_BYTES] = "memory_file_bytes",
	[PROCESS_SWAP_BYTES] = "memory_swap_bytes",
	[PROCESS_THREADS] = "tasks",
};

struct processes {
	struct process_trees *trees;
	size_t next; /* tree to describe */
	usage_fields fields;
	bool wants_counters;
	int field_of[PROCESS_FIGURE_COUNT];
	uint64_t boot_wall_ns;
};

static int field_named(const char *name)
{
	int field = 0;

	while (!streq(usage_field_name(field), name))
		field++;
	return field;
}

/*
 * In whole seconds, as ps(1) has it, so that every request gets the same. Losing the CPU between
 * the two clocks makes a sample too early, so the latest is the best.
 */
static uint64_t boot_wall_ns(void)
{
	uint64_t latest_ns = 0;

	for (int i = 0; i < 3; i++) {
		uint64_t wall_ns = clock_ns(CLOCK_REALTIME);

		latest_ns = max_u64(latest_ns, saturating_sub(wall_ns, clock_ns(CLOCK_BOOTTIME)));
	}
	return latest_ns - latest_ns % NS_PER_S;
}

DEFINE_CLEANUP(struct processes *, processes_free)

int processes_new(const uint32_t *pids, size_t n_pids, usage_fields fields, bool wants_counters,
		  struct processes **ret)
{
	CLEANUP(processes_freep) struct processes *processes = malloc(sizeof(*processes));
	unsigned figures = 0;
	int r;

	if (!processes)
		return -ENOMEM;
	*processes = (struct processes){ .fields = fields,
					 .wants_counters = wants_counters,
					 .boot_wall_ns = boot_wall_ns() };

	for (int i = 0; i < PROCESS_FIGURE_COUNT; i++) {
		processes->field_of[i] = field_named(field_names[i]);
		if (fields & BIT(processes->field_of[i]))
			figures |= BIT(i);
	}
	r = process_trees_new("/proc", pids, n_pids, figures, &processes->trees);
	if (r < 0)
		return r;

	*ret = TAKE_PTR(processes);
	return 0;
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	process_trees_free(processes->trees);
	free(processes);
}

static char *name_of(struct arena *arena, const char *prefix, const struct process_tree *tree)
{
	char text[sizeof("pid:4294967295")];

	snprintf(text, sizeof(text), "%s%" PRIu32, prefix, tree->pid);
	return arena_strdup(arena, text);
}

static int set_figures(const struct processes *processes, const struct deriver *deriver,
		       const struct process_tree *tree, Cgperf__V1__Container *message)
{
	static const union sample_buffer nothing;
	const struct window window = { &nothing.sample, &nothing.sample, NEEDS_CGROUP,
				       NEEDS_CGROUP };
	struct usage usage;
	int r;

	usage_fail(processes->fields, NEEDS_CGROUP, &usage);
	for (int i = 0; i < PROCESS_FIGURE_COUNT; i++) {
		usage.values[processes->field_of[i]] = tree->usage.values[i];
		usage.errors[processes->field_of[i]] = tree->usage.errors[i];
	}

	if (processes->fields & BIT(USAGE_CPU))
		derive_cpus(&window, message);
	r = processes->wants_counters ? derive_counters(deriver, &window, message) : 0;
	if (r < 0 || !processes->fields)
		return r;
	return derive_usage(deriver, &usage, processes->fields, message);
}

static int add_container(const struct processes *processes, const struct deriver *deriver,
			 const struct process_tree *tree, Cgperf__V1__Snapshot *snapshot)
{
	Cgperf__V1__Container *message = arena_alloc(deriver->arena, 1, sizeof(*message));

	if (!message)
		return -ENOMEM;
	cgperf__v1__container__init(message);
	PROTO_SET(message, pid, tree->pid);
	if (tree->start_ns)
		PROTO_SET(message, since_ns, processes->boot_wall_ns + tree->start_ns);

	message->id = name_of(deriver->arena, "pid:", tree);
	message->parent = tree->parent ? name_of(deriver->arena, "pid:", tree->parent) : NULL;
	if (!message->id || (tree->parent && !message->parent))
		return -ENOMEM;

	snapshot->containers[snapshot->n_containers++] = message;
	return set_figures(processes, deriver, tree, message);
}

static int add_unmatched(struct arena *arena, const struct process_tree *tree,
			 Cgperf__V1__Snapshot *snapshot)
{
	char *pid = name_of(arena, "", tree);

	if (!pid)
		return -ENOMEM;
	snapshot->unmatched[snapshot->n_unmatched++] = pid;
	return 0;
}

int processes_work(struct processes *processes, const struct deriver *deriver, uint64_t deadline_ns,
		   Cgperf__V1__Snapshot *snapshot)
{
	const struct process_tree *tree;

	if (!process_trees_work(processes->trees, deadline_ns))
		return 0;

	for (; (tree = process_trees_get(processes->trees, processes->next)); processes->next++) {
		if (monotonic_ns() >= deadline_ns)
			return 0;

		int r = tree->exists ? add_container(processes, deriver, tree, snapshot) :
				       add_unmatched(deriver->arena, tree, snapshot);
		if (r < 0)
			return r;
	}
	return 1;
}
