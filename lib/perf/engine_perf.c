/* SPDX-License-Identifier: MIT */
/* The perf engine: the kernel's own cgroup events, with counters for each cgroup on each CPU. */
#include <fcntl.h>

#include "lib/perf/backend.h"
#include "lib/util/clock.h"
#include "lib/util/hash.h"

struct backend_cgroup {
	struct engine_totals totals; /* first, so that cgroup_of() can cast */
	struct backend_cgroup *prev, *next;
	int fd;			   /* for CPUs that come online later */
	struct counter_set **sets; /* by CPU */
	struct counter_total counts[];
};

/*
 * Stands for every cgroup that is tracked but not counted, since this engine has no use for those.
 */
static struct engine_totals uncounted;

static struct backend_cgroup *cgroup_of(struct engine_totals *totals)
{
	return (struct backend_cgroup *)totals;
}

static bool has_room_for(const struct backend *backend, size_t descriptors)
{
	return backend->info.descriptors + descriptors <= backend->max_descriptors;
}

/*
 * The kernel stops assigning hardware counters at the first group that does not fit, and never
 * rotates a cgroup's group out of that position. A starved group would therefore starve all that
 * follow it. The host's copy of the group stays enabled, and shows when it fits again.
 */
static void pause_starved(const struct backend *backend, struct counter_set *set)
{
	event_mask starved = 0;

	for (size_t i = 0; i < backend->events->n; i++)
		if (backend->info.events[i].starved)
			starved |= BIT(i);
	counter_set_pause(set, starved);
}

/* Opens for a cgroup all the events that are open for the host on a CPU, or none of them. */
static int open_set(struct backend *backend, struct backend_cgroup *cgroup, int cpu)
{
	CLEANUP(counter_set_freep) struct counter_set *set = NULL;
	event_mask wanted = backend->host_sets[cpu]->open;

	if (!has_room_for(backend, counter_set_descriptors(backend->host_sets[cpu])))
		return -EMFILE;
	set = counter_set_new(backend->events, &backend->pmus, wanted, cpu, cgroup->fd);
	if (set->open != wanted)
		return set->counters[__builtin_ctz(wanted & ~set->open)].fd;

	pause_starved(backend, set);
	backend->info.descriptors += counter_set_descriptors(set);
	cgroup->sets[cpu] = TAKE_PTR(set);
	return 0;
}

static void close_set(struct backend *backend, struct backend_cgroup *cgroup, int cpu)
{
	backend->info.descriptors -= counter_set_descriptors(cgroup->sets[cpu]);
	counter_set_free(TAKE_PTR(cgroup->sets[cpu]));
}

static void perf_read(struct backend *backend, struct engine_totals *totals)
{
	struct backend_cgroup *cgroup = cgroup_of(totals);
	struct counter_reading sums[MAX_EVENTS] = {};
	int error = 0;

	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		if (cgroup->sets[cpu]) {
			error = counter_set_collect(cgroup->sets[cpu], sums) ?: error;
			pause_starved(backend, cgroup->sets[cpu]);
		} else if (backend->host_sets[cpu]) {
			error = open_set(backend, cgroup, cpu) ?: -EAGAIN;
		}
	}
	totals->gaps += error < 0;
	for (size_t i = 0; i < backend->events->n; i++)
		counter_total_add(&totals->counts[i], sums[i]);
}

static void free_cgroup(struct backend *backend, struct backend_cgroup *cgroup)
{
	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		close_set(backend, cgroup, cpu);
	backend->info.descriptors--;
	close(cgroup->fd);
	free(cgroup->sets);
	free(cgroup);
}

static void perf_untrack(struct backend *backend, struct engine_totals *totals)
{
	if (totals == &uncounted)
		return;
	DL_DELETE(backend->cgroups, cgroup_of(totals));
	free_cgroup(backend, cgroup_of(totals));
}

static int perf_track(struct backend *backend, const struct engine_track_request *request,
		      struct engine_totals **ret)
{
	struct counter_reading dropped[MAX_EVENTS] = {};
	struct backend_cgroup *cgroup;
	size_t needed = 1;
	int fd;

	if (!(request->flags & ENGINE_TRACK_COUNT)) {
		*ret = &uncounted;
		return 0;
	}

	/* The budget is checked first, since it is slow to open counters and close them again. */
	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		needed += counter_set_descriptors(backend->host_sets[cpu]);
	if (!has_room_for(backend, needed))
		return -EMFILE;
	fd = fcntl(request->cgroup_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return last_error();

	cgroup = xcalloc(1, sizeof(*cgroup) + backend->events->n * sizeof(cgroup->counts[0]));
	cgroup->fd = fd;
	cgroup->sets = xcalloc(backend->n_cpus, sizeof(struct counter_set *));
	backend->info.descriptors++;

	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		int r = backend->host_sets[cpu] ? open_set(backend, cgroup, cpu) : 0;

		/* -ENODEV means that the CPU has just gone offline. A later read tries it again. */
		if (r < 0 && r != -ENODEV) {
			free_cgroup(backend, cgroup);
			return r;
		}
	}

	/* Opening can block for milliseconds, so drop what the first counters saw meanwhile. */
	cgroup->totals.since_ns = monotonic_ns();
	cgroup->totals.counts = cgroup->counts;
	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		if (cgroup->sets[cpu] && counter_set_collect(cgroup->sets[cpu], dropped) < 0)
			cgroup->totals.gaps++;

	DL_APPEND(backend->cgroups, cgroup);
	*ret = &cgroup->totals;
	return 0;
}

/* A cgroup whose counters cannot be opened here is tried again at each read. */
static int perf_add_cpu(struct backend *backend, int cpu)
{
	struct backend_cgroup *cgroup;

	DL_FOREACH (backend->cgroups, cgroup)
		if (open_set(backend, cgroup, cpu) < 0)
			cgroup->totals.gaps++;
	return 0;
}

static void perf_remove_cpu(struct backend *backend, int cpu)
{
	struct backend_cgroup *cgroup;

	DL_FOREACH (backend->cgroups, cgroup) {
		struct counter_reading sums[MAX_EVENTS] = {};

		if (cgroup->sets[cpu] && counter_set_collect(cgroup->sets[cpu], sums) < 0)
			cgroup->totals.gaps++;
		for (size_t i = 0; i < backend->events->n; i++)
			counter_total_add(&cgroup->counts[i], sums[i]);
		close_set(backend, cgroup, cpu);
	}
}

static int perf_sync_cpu(struct backend *backend, int cpu, unsigned flags,
			 struct counter_reading *ret)
{
	return counter_set_read(backend->host_sets[cpu], ret);
}

const struct backend_ops backend_perf_ops = {
	.name = "perf",
	.add_cpu = perf_add_cpu,
	.remove_cpu = perf_remove_cpu,
	.sync_cpu = perf_sync_cpu,
	.track = perf_track,
	.untrack = perf_untrack,
	.read = perf_read,
};
