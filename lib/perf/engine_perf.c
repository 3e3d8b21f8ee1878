/* SPDX-License-Identifier: MIT */
/* The kernel's own cgroup events: a set of counters for each cgroup on each CPU. */
#include <fcntl.h>

#include "lib/perf/backend.h"
#include "lib/util/clock.h"
#include "lib/util/hash.h"

struct perf_tally {
	struct engine_totals totals;
	struct perf_tally *prev, *next;
	int cgroup_fd;		   /* for CPUs that come online later; -1 if nothing is counted */
	struct counter_set **sets; /* by CPU */
	struct counter_total counts[];
};

struct perf_state {
	struct perf_tally *tallies;
};

static struct perf_tally *perf_tally_of(struct engine_totals *totals)
{
	return (struct perf_tally *)totals;
}

static bool has_room_for(const struct engine *engine, size_t descriptors)
{
	return engine->info.descriptors + descriptors <= engine->max_descriptors;
}

/*
 * The kernel stops handing out counters at the first group that does not fit, and never rotates a
 * cgroup's group out of that place. So one that starves would starve all others with it. The host's
 * copy stays on, and tells when there is room again.
 */
static void pause_starved(const struct engine *engine, struct counter_set *set)
{
	event_mask starved = 0;

	for (size_t i = 0; i < engine->events->n; i++)
		if (engine->info.events[i].starved)
			starved |= BIT(i);
	counter_set_pause(set, starved);
}

/* Opens for a cgroup all that is open for the host, or nothing. */
static int open_set(struct engine *engine, struct perf_tally *t, int cpu)
{
	CLEANUP(counter_set_freep) struct counter_set *set = NULL;
	event_mask wanted = engine->cpus[cpu].set->open;
	int errors[MAX_EVENTS];
	int r;

	if (!has_room_for(engine, __builtin_popcount(wanted)))
		return -EMFILE;
	r = counter_set_new(engine->events, &engine->pmus, wanted, cpu, t->cgroup_fd, errors, &set);
	if (r < 0)
		return r;
	if (set->open != wanted)
		return errors[__builtin_ctz(wanted & ~set->open)];

	pause_starved(engine, set);
	engine->info.descriptors += __builtin_popcount(wanted);
	t->sets[cpu] = TAKE_PTR(set);
	return 0;
}

static void close_set(struct engine *engine, struct perf_tally *t, int cpu)
{
	if (t->sets[cpu])
		engine->info.descriptors -= __builtin_popcount(t->sets[cpu]->open);
	counter_set_free(TAKE_PTR(t->sets[cpu]));
}

static int collect_set(struct counter_set *set, struct counter_reading *sums)
{
	struct counter_reading now[MAX_EVENTS];
	int r = counter_set_read(set, now);

	if (r == 0)
		counter_set_advance(set, now, sums);
	return r;
}

static int perf_collect(struct engine *engine, struct engine_totals *totals,
			struct counter_reading *sums)
{
	struct perf_tally *t = perf_tally_of(totals);
	int error = 0;

	for (int cpu = 0; cpu < engine->n_cpus; cpu++) {
		if (t->sets[cpu]) {
			error = collect_set(t->sets[cpu], sums) ?: error;
			pause_starved(engine, t->sets[cpu]);
		} else if (engine->cpus[cpu].set) {
			error = open_set(engine, t, cpu) ?: -EAGAIN;
		}
	}
	return error;
}

static void perf_untrack(struct engine *engine, struct engine_totals *totals)
{
	struct perf_state *state = engine->state;
	struct perf_tally *t = perf_tally_of(totals);

	if (t->cgroup_fd >= 0) {
		for (int cpu = 0; t->sets && cpu < engine->n_cpus; cpu++)
			close_set(engine, t, cpu);
		DL_DELETE(state->tallies, t);
		closep(&t->cgroup_fd);
		engine->info.descriptors--;
	}
	free(t->sets);
	free(t);
}

static int start_counting(struct engine *engine, struct perf_tally *t, int cgroup_fd)
{
	struct perf_state *state = engine->state;
	size_t needed = 1;

	/* Whole containers or none: opening and closing again is slow. */
	for (int cpu = 0; cpu < engine->n_cpus; cpu++)
		needed +=
			engine->cpus[cpu].set ? __builtin_popcount(engine->cpus[cpu].set->open) : 0;
	if (!has_room_for(engine, needed))
		return -EMFILE;

	t->cgroup_fd = fcntl(cgroup_fd, F_DUPFD_CLOEXEC, 0);
	if (t->cgroup_fd < 0)
		return last_error();
	engine->info.descriptors++;
	DL_APPEND(state->tallies, t);

	t->sets = calloc(engine->n_cpus, sizeof(struct counter_set *));
	if (!t->sets)
		return -ENOMEM;
	for (int cpu = 0; cpu < engine->n_cpus; cpu++) {
		int r = engine->cpus[cpu].set ? open_set(engine, t, cpu) : 0;

		/* That is a CPU which has just gone offline. Should it return, a read opens it. */
		if (r < 0 && r != -ENODEV)
			return r;
	}
	return 0;
}

/* Opening can block for milliseconds. What the first counters saw meanwhile is dropped. */
static void begin_tally(const struct engine *engine, struct perf_tally *t)
{
	struct counter_reading early[MAX_EVENTS] = {};

	t->totals = (struct engine_totals){ .since_ns = monotonic_ns(), .counts = t->counts };
	for (int cpu = 0; t->sets && cpu < engine->n_cpus; cpu++)
		if (t->sets[cpu] && collect_set(t->sets[cpu], early) < 0)
			t->totals.gaps++;
}

static int perf_track(struct engine *engine, const struct engine_track_request *request,
		      struct engine_totals **ret)
{
	struct perf_tally *t = calloc(1, sizeof(*t) + engine->events->n * sizeof(t->counts[0]));
	int r;

	if (!t)
		return -ENOMEM;
	t->cgroup_fd = -1;

	r = request->roles & TRACK_COUNT ? start_counting(engine, t, request->cgroup_fd) : 0;
	if (r < 0) {
		perf_untrack(engine, &t->totals);
		return r;
	}

	begin_tally(engine, t);
	*ret = &t->totals;
	return 0;
}

/* A cgroup whose counters cannot be opened here is tried again at each read. */
static int perf_add_cpu(struct engine *engine, int cpu)
{
	struct perf_state *state = engine->state;
	struct perf_tally *t;

	DL_FOREACH (state->tallies, t)
		if (open_set(engine, t, cpu) < 0)
			t->totals.gaps++;
	return 0;
}

static void perf_remove_cpu(struct engine *engine, int cpu)
{
	struct perf_state *state = engine->state;
	struct perf_tally *t;

	DL_FOREACH (state->tallies, t) {
		struct counter_reading sums[MAX_EVENTS] = {};

		if (t->sets[cpu] && collect_set(t->sets[cpu], sums) < 0)
			t->totals.gaps++;
		for (size_t i = 0; i < engine->events->n; i++)
			counter_total_add(&t->counts[i], sums[i]);
		close_set(engine, t, cpu);
	}
}

static int perf_sync_cpu(struct engine *engine, int cpu, struct counter_reading *ret)
{
	return counter_set_read(engine->cpus[cpu].set, ret);
}

static int perf_start(struct engine *engine, struct problem *why)
{
	engine->state = calloc(1, sizeof(struct perf_state));
	return engine->state ? 0 : problem_set(why, -ENOMEM, "out of memory");
}

static void perf_stop(struct engine *engine)
{
	free(engine->state);
}

const struct backend backend_perf = {
	.name = "perf",
	.start = perf_start,
	.stop = perf_stop,
	.add_cpu = perf_add_cpu,
	.remove_cpu = perf_remove_cpu,
	.sync_cpu = perf_sync_cpu,
	.track = perf_track,
	.collect = perf_collect,
	.untrack = perf_untrack,
};
