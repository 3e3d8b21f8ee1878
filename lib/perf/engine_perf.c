/* SPDX-License-Identifier: MIT */
/* The perf engine: the kernel's own cgroup events, with counters for each cgroup on each CPU. */
#include <fcntl.h>

#include "lib/perf/backend.h"
#include "lib/util/clock.h"
#include "lib/util/hash.h"

/*
 * After the host's counters have lost time, each sync reads all cgroups for this long, which spans
 * the pauses in a container's work.
 */
#define READ_ALL_FOR_NS (60 * NS_PER_S)
/* For this long, what such a sync has read serves the round of reads that follows it. */
#define READ_ALL_IS_FRESH_NS (10 * NS_PER_MS)

struct backend_perf {
	struct backend_cgroup *cgroups;
	uint64_t host_lost_ns, read_all_ns;	      /* when each last happened, or 0 */
	struct counter_reading outermost[MAX_EVENTS]; /* what those cgroups added since the sync */
};

struct backend_cgroup {
	struct engine_totals totals; /* first, so that cgroup_of() can cast */
	UT_hash_handle hh;	     /* by id */
	int fd;			     /* for CPUs that come online later */
	struct counter_set **sets;   /* by CPU */
	uint64_t id, *ancestor_ids;
	bool read_ahead; /* the last sync read it, and nobody has since */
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

/* An idle cgroup may go unread, and has to be ready when it runs. */
static void perf_pause_starved(struct backend *backend)
{
	for (struct backend_cgroup *cgroup = backend->perf->cgroups; cgroup;
	     cgroup = cgroup->hh.next)
		for (int cpu = 0; cpu < backend->n_cpus; cpu++)
			if (cgroup->sets[cpu])
				pause_starved(backend, cgroup->sets[cpu]);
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

static bool is_outermost(const struct backend_perf *perf, const struct backend_cgroup *cgroup)
{
	struct backend_cgroup *above = NULL;

	for (const uint64_t *id = cgroup->ancestor_ids; *id && !above; id++)
		HASH_FIND(hh, perf->cgroups, id, sizeof(*id), above);
	return !above;
}

static void add_counts(struct backend *backend, struct backend_cgroup *cgroup,
		       const struct counter_reading *sums)
{
	bool is_for_host = backend->perf->host_lost_ns && is_outermost(backend->perf, cgroup);

	for (size_t i = 0; i < backend->events->n; i++) {
		struct counter_reading before = cgroup->counts[i].total;

		counter_total_add(&cgroup->counts[i], sums[i]);
		if (is_for_host)
			counter_reading_add(&backend->perf->outermost[i],
					    counter_reading_sub(cgroup->counts[i].total, before));
	}
}

static void read_cgroup(struct backend *backend, struct backend_cgroup *cgroup)
{
	struct counter_reading sums[MAX_EVENTS] = {};
	int error = 0;

	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		if (cgroup->sets[cpu])
			error = counter_set_collect(cgroup->sets[cpu], sums) ?: error;
		else if (backend->host_sets[cpu])
			error = open_set(backend, cgroup, cpu) ?: -EAGAIN;
	}
	cgroup->totals.gaps += error < 0;
	add_counts(backend, cgroup, sums);
}

static void perf_read(struct backend *backend, struct engine_totals *totals)
{
	if (!TAKE(cgroup_of(totals)->read_ahead, false) ||
	    monotonic_ns() - backend->perf->read_all_ns > READ_ALL_IS_FRESH_NS)
		read_cgroup(backend, cgroup_of(totals));
}

/*
 * The host's counters take turns with a cgroup's only while that runs, which is when a CPU counts
 * the most. Scaling by time would take the lost time for average, so it is filled in at the
 * cgroups' own rate. That holds only if the host's counters alone fit the PMU.
 */
static void add_to_host(struct backend *backend, size_t event, struct counter_reading host)
{
	struct counter_reading cgroups = backend->perf->outermost[event];
	struct counter_total *count = &backend->host.counts[event];
	uint64_t lost_ns = saturating_sub(host.enabled_ns, host.running_ns);
	uint64_t before = count->total.value, estimate;

	counter_total_add(count, host);
	if (!event_is_hardware(&backend->events->items[event]) || cgroups.running_ns == 0)
		return;

	estimate = count->total.value - before;
	if (!backend->fit.takes_turns && lost_ns <= cgroups.enabled_ns)
		estimate = host.value + (uint64_t)((double)cgroups.value * (double)lost_ns /
						   (double)cgroups.enabled_ns);
	count->total.value = before + max_u64(estimate, cgroups.value);
	count->uncovered_ns = 0;
}

static void perf_add_to_host(struct backend *backend, const struct counter_reading *sums)
{
	struct backend_perf *perf = backend->perf;
	uint64_t now_ns = monotonic_ns();
	struct backend_cgroup *cgroup;

	if (now_ns - perf->host_lost_ns > READ_ALL_FOR_NS)
		perf->host_lost_ns = 0;
	for (size_t i = 0; i < backend->events->n; i++)
		if (sums[i].running_ns < sums[i].enabled_ns)
			perf->host_lost_ns = now_ns;

	if (perf->host_lost_ns) {
		for (cgroup = perf->cgroups; cgroup; cgroup = cgroup->hh.next)
			if ((cgroup->read_ahead = is_outermost(perf, cgroup)))
				read_cgroup(backend, cgroup);
		perf->read_all_ns = monotonic_ns();
	}
	for (size_t i = 0; i < backend->events->n; i++)
		add_to_host(backend, i, sums[i]);
	memset(perf->outermost, 0, sizeof(perf->outermost));
	backend->info.host_is_biased = perf->host_lost_ns && backend->fit.takes_turns;
}

static uint64_t *copy_ids(const uint64_t *ids)
{
	size_t n = 0;

	while (ids && ids[n])
		n++;
	return memcpy(xcalloc(n + 1, sizeof(*ids)), ids ?: &(uint64_t){ 0 }, n * sizeof(*ids));
}

static void free_cgroup(struct backend *backend, struct backend_cgroup *cgroup)
{
	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		close_set(backend, cgroup, cpu);
	backend->info.descriptors--;
	close(cgroup->fd);
	free(cgroup->sets);
	free(cgroup->ancestor_ids);
	free(cgroup);
}

static void perf_untrack(struct backend *backend, struct engine_totals *totals)
{
	if (totals == &uncounted)
		return;
	HASH_DEL(backend->perf->cgroups, cgroup_of(totals));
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
	cgroup->id = request->cgroup_id;
	cgroup->ancestor_ids = copy_ids(request->ancestor_ids);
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

	HASH_ADD(hh, backend->perf->cgroups, id, sizeof(cgroup->id), cgroup);
	*ret = &cgroup->totals;
	return 0;
}

/* A cgroup whose counters cannot be opened here is tried again at each read. */
static int perf_add_cpu(struct backend *backend, int cpu)
{
	struct backend_cgroup *cgroup;

	for (cgroup = backend->perf->cgroups; cgroup; cgroup = cgroup->hh.next)
		if (open_set(backend, cgroup, cpu) < 0)
			cgroup->totals.gaps++;
	return 0;
}

static void perf_remove_cpu(struct backend *backend, int cpu)
{
	struct backend_cgroup *cgroup;

	for (cgroup = backend->perf->cgroups; cgroup; cgroup = cgroup->hh.next) {
		struct counter_reading sums[MAX_EVENTS] = {};

		if (cgroup->sets[cpu] && counter_set_collect(cgroup->sets[cpu], sums) < 0)
			cgroup->totals.gaps++;
		add_counts(backend, cgroup, sums);
		close_set(backend, cgroup, cpu);
	}
}

static int perf_sync_cpu(struct backend *backend, int cpu, unsigned flags,
			 struct counter_reading *ret)
{
	return counter_set_read(backend->host_sets[cpu], ret);
}

static int perf_start(struct backend *backend, struct problem *why)
{
	backend->perf = xcalloc(1, sizeof(*backend->perf));
	return 0;
}

static void perf_stop(struct backend *backend)
{
	free(TAKE_PTR(backend->perf));
}

const struct backend_ops backend_perf_ops = {
	.name = "perf",
	.add_cpu = perf_add_cpu,
	.remove_cpu = perf_remove_cpu,
	.sync_cpu = perf_sync_cpu,
	.track = perf_track,
	.untrack = perf_untrack,
	.read = perf_read,
	.start = perf_start,
	.stop = perf_stop,
	.add_to_host = perf_add_to_host,
	.pause_starved = perf_pause_starved,
};
