/* SPDX-License-Identifier: MIT */
/* Sets up the cgroups, the loops and the engine, and reads the counts around each loop. */
#include "client/cgperf/doctor/trial.h"

#include <sched.h>
#include <sys/stat.h>

#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/doctor/machine.h"
#include "client/cgperf/doctor/scratch_cgroups.h"
#include "lib/perf/explain.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"

/* Events that take turns on the PMU have had dozens in this much CPU time. */
#define LOOP_CPU_NS (250 * NS_PER_MS)
/* On a busy CPU a loop ends early, so that all seven runs take under 7 s. */
#define LOOP_WALL_NS (900 * NS_PER_MS)

/* Loads through this many times the L2 mostly miss it. More would not stay in a shared L3. */
#define CACHED_PER_L2 2
/* This exceeds any L1, for a machine that does not tell of an L3 with room for more. */
#define FALLBACK_CACHED_BYTES ((size_t)256 << 10)

static size_t choose_cached_bytes(int cpu)
{
	size_t bytes = CACHED_PER_L2 * machine_cache_bytes(cpu, 2);

	return bytes > 0 && 2 * bytes <= machine_cache_bytes(cpu, 3) ? bytes :
								       FALLBACK_CACHED_BYTES;
}

static int bind_to(int cpu)
{
	cpu_set_t set[MAX_CPUS / CPU_SETSIZE] = {};

	CPU_SET_S(cpu, sizeof(set), set);
	return sched_setaffinity(0, sizeof(set), set) < 0 ? last_error() : 0;
}

static int track(struct engine *engine, const char *folder, struct engine_totals **ret)
{
	CLEANUP(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct engine_track_request request = { .cgroup_fd = fd, .flags = ENGINE_TRACK_COUNT };
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return last_error();
	request.cgroup_id = st.st_ino;
	return engine_track(engine, &request, ret);
}

/* Replaces each count with what was counted since it was read. */
static int read_counts(struct engine *engine, struct engine_totals *totals, size_t n_events,
		       struct counter_reading *counts)
{
	int r = engine_sync(engine);

	engine_read(engine, totals);
	for (size_t i = 0; i < n_events; i++)
		counts[i] = counter_reading_sub(totals->counts[i].total, counts[i]);
	return r;
}

static int count_loop(struct engine *engine, struct engine_totals *totals, size_t n_events,
		      struct loops *loops, enum loop_kind kind, struct trial_loop *ret)
{
	int r;

	/* A first run fills the caches, and lets the engine settle on how much it counts. */
	loops_run(loops, kind, LOOP_CPU_NS / 10, LOOP_WALL_NS / 10);
	r = read_counts(engine, totals, n_events, ret->counts);
	ret->work = loops_run(loops, kind, LOOP_CPU_NS, LOOP_WALL_NS);
	return r ?: read_counts(engine, totals, n_events, ret->counts);
}

static int count_loops(const struct engine_options *options, const struct scratch_cgroups *cgroups,
		       struct loops *loops, struct problem *why, struct trial *trial)
{
	CLEANUP(engine_freep) struct engine *engine = NULL;
	struct engine_totals *totals[SCRATCH_CGROUPS] = {};
	int r = engine_new(options, why, &engine);

	if (r < 0)
		return r;
	for (int i = 0; r == 0 && i < SCRATCH_CGROUPS; i++)
		r = track(engine, cgroups->folders[i], &totals[i]);
	engine_commit(engine);

	for (enum loop_kind kind = 0; r == 0 && kind < LOOP_COUNT; kind++) {
		/* The engine's figures of its own cost run from one of these calls to the next. */
		engine_gc(engine);
		if (shutdown_requested())
			r = -EINTR;
		else if (loops_have(kind))
			r = count_loop(engine, totals[0], options->events->n, loops, kind,
				       &trial->loops[kind]);
	}
	engine_gc(engine);
	trial->info = *engine_info(engine);

	for (int i = 0; i < SCRATCH_CGROUPS; i++)
		engine_untrack(engine, totals[i]);
	return r < 0 ? problem_set(why, r, "cannot count the cgroups: %s", explain_untracked(r)) :
		       0;
}

int trial_run(const struct mounts *mounts, struct engine_options options, struct problem *why,
	      struct trial *ret)
{
	CLEANUP(scratch_cgroups_done) struct scratch_cgroups cgroups = {};
	CLEANUP(loops_done) struct loops loops = {};
	struct trial trial = { .cpu = sched_getcpu() };
	struct cpu_mask cpus = {};
	int r = scratch_cgroups_init(&cgroups, mounts, why);

	if (r < 0)
		return r;
	trial.cached_bytes = choose_cached_bytes(trial.cpu);
	r = bind_to(trial.cpu) ?: loops_init(&loops, trial.cached_bytes);
	r = r ?: scratch_cgroups_move(cgroups.folders[1], loops.partner);
	if (r < 0)
		return problem_set(why, r, "cannot start the loops: %s", strerror(-r));
	trial.uncounted = loops_run(&loops, LOOP_SWITCHES, LOOP_CPU_NS, LOOP_WALL_NS);

	cpu_mask_add(&cpus, trial.cpu);
	options.cpus = &cpus;
	options.cgroup_v1 = mounts->of[CONTROLLER_PERF_EVENT] >= 0;
	options.max_descriptors = SIZE_MAX;
	r = count_loops(&options, &cgroups, &loops, why, &trial);
	if (r == 0)
		*ret = trial;
	return r;
}
