/* SPDX-License-Identifier: MIT */
/* Presents trees of processes as containers that have usage, but no cgroup and no counters. */
#include "daemon/monitor/processes.h"

#include <inttypes.h>

#include "lib/procfs/process_trees.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* This becomes NO_CGROUP, since only a cgroup has counters and the other fields. */
#define NEEDS_CGROUP (-ENXIO)

static const char *const field_names[PROCESS_FIELD_COUNT] = {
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
	int field_of[PROCESS_FIELD_COUNT];
	uint64_t boot_wall_ns;
};

/*
 * Returns the time of the boot in whole seconds, as ps(1) has it, so that every request gets the
 * same. Being preempted between the two clocks makes a result too early, so the latest of three is
 * taken.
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

struct processes *processes_new(const uint32_t *pids, size_t n_pids, usage_fields fields,
				bool wants_counters)
{
	struct processes *processes = xmalloc(sizeof(*processes));
	unsigned figures = 0;

	*processes = (struct processes){ .fields = fields,
					 .wants_counters = wants_counters,
					 .boot_wall_ns = boot_wall_ns() };

	for (int i = 0; i < PROCESS_FIELD_COUNT; i++) {
		processes->field_of[i] = __builtin_ctzll(usage_field_named(field_names[i]));
		if (fields & BIT(processes->field_of[i]))
			figures |= BIT(i);
	}
	processes->trees = process_trees_new("/proc", pids, n_pids, figures);
	return processes;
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

static void set_figures(const struct processes *processes, const struct deriver *deriver,
			const struct process_tree *tree, struct arena *arena,
			Cgperf__V1__Container *message)
{
	static const union history_sample_buffer nothing;
	const struct derive_window window = { &nothing.sample, &nothing.sample, NEEDS_CGROUP,
					      NEEDS_CGROUP };
	struct usage usage;

	usage_fail(processes->fields, NEEDS_CGROUP, &usage);
	for (int i = 0; i < PROCESS_FIELD_COUNT; i++) {
		usage.values[processes->field_of[i]] = tree->usage.values[i];
		usage.errors[processes->field_of[i]] = tree->usage.errors[i];
	}

	if (processes->fields & BIT(USAGE_CPU))
		derive_cpus(&window, message);
	if (processes->wants_counters)
		derive_counters(deriver, &window, arena, message);
	if (processes->fields)
		derive_usage(deriver, &usage, processes->fields, arena, message);
}

static Cgperf__V1__Container *message_of(const struct processes *processes,
					 const struct deriver *deriver,
					 const struct process_tree *tree, struct arena *arena)
{
	Cgperf__V1__Container *message = arena_alloc(arena, 1, sizeof(*message));

	cgperf__v1__container__init(message);
	PROTO_SET(message, pid, tree->pid);
	if (tree->start_ns)
		PROTO_SET(message, since_ns, processes->boot_wall_ns + tree->start_ns);
	message->id = name_of(arena, "pid:", tree);
	message->parent = tree->parent ? name_of(arena, "pid:", tree->parent) : NULL;
	set_figures(processes, deriver, tree, arena, message);
	return message;
}

bool processes_work(struct processes *processes, const struct deriver *deriver, struct arena *arena,
		    uint64_t deadline_ns, Cgperf__V1__Snapshot *snapshot)
{
	const struct process_tree *tree;

	if (!process_trees_work(processes->trees, deadline_ns))
		return false;

	for (; (tree = process_trees_get(processes->trees, processes->next)); processes->next++) {
		if (monotonic_ns() >= deadline_ns)
			return false;
		if (tree->exists)
			snapshot->containers[snapshot->n_containers++] =
				message_of(processes, deriver, tree, arena);
		else
			snapshot->unmatched[snapshot->n_unmatched++] = name_of(arena, "", tree);
	}
	return true;
}
