/* SPDX-License-Identifier: MIT */
/* The bpf engine: one set of counters for each CPU, which charge.bpf.c divides among cgroups. */
#include <bpf/bpf.h>

#include "lib/perf/slot_table.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* A kernel that hides switches has nearly always done so within this time. */
#define RESUME_TRIAL_NS (60 * NS_PER_S)

_Static_assert(CHARGE_MAX_EVENTS == MAX_EVENTS, "the BPF program must have room for every event");

struct backend_bpf {
	struct charge_loader loader;
	uint64_t timed_charges, timed_ns; /* of all CPUs, when charge_ns was last computed */
	uint64_t started_ns;
	bool watches_resumes;
	struct backend_bpf_cpu {
		uint32_t failures;
		uint64_t cpu_ns;
		uint64_t reads, owned_ns, skipped_ns; /* these are as of the last gc */
	} synced[];				      /* what each CPU had at its last sync */
};

/* Adds a CPU's time to the host's. What is read from another CPU can be a moment ahead. */
static void add_cpu_time(struct backend *backend, int cpu)
{
	uint64_t now_ns = backend->bpf->loader.cpus[cpu].synced_cpu_ns;
	uint64_t *added_ns = &backend->bpf->synced[cpu].cpu_ns;

	backend->host.cpu_ns += saturating_sub(now_ns, *added_ns);
	*added_ns = max_u64(*added_ns, now_ns);
}

static void bpf_remove_cpu(struct backend *backend, int cpu)
{
	const struct charge_loader *loader = &backend->bpf->loader;

	if (loader->cpus[cpu].active && charge_loader_run_on(loader, cpu, CHARGE_SYNC_REMOTE) >= 0)
		add_cpu_time(backend, cpu);

	/* The run fails if the CPU is offline, and then nothing there can race with the store. */
	charge_loader_run_on(loader, cpu, CHARGE_SYNC_STOP);
	loader->cpus[cpu].active = false;
	slot_table_drain(backend, cpu, loader->cpus[cpu].wait_table);

	for (uint32_t i = 0, key = cpu * backend->events->n; i < backend->events->n; i++, key++)
		bpf_map_delete_elem(loader->counters_fd, &key);
}

static int bpf_add_cpu(struct backend *backend, int cpu)
{
	const struct charge_loader *loader = &backend->bpf->loader;
	const struct counter_set *set = backend->host_sets[cpu];
	struct charge_cpu *shared = &loader->cpus[cpu];
	event_mask software = event_list_software(backend->events);
	int r = 0;

	shared->timed = set->open & ~software;
	shared->software = set->open & software;
	shared->plain = shared->software & ~event_list_clocks(backend->events);
	memset(shared->count_addresses, 0, sizeof(shared->count_addresses));
	shared->slot = CHARGE_NO_SLOT;
	shared->budget.has_skipped = false;
	for (uint32_t i = 0, key = cpu * backend->events->n; i < backend->events->n; i++, key++) {
		uint32_t leader = set->counters[i].leader;

		/* A timed event cannot take its times from a software event, which keeps none. */
		shared->leaders[i] = !(software & BIT(leader)) == !(software & BIT(i)) ? leader : i;
		if (r == 0 && (set->open & BIT(i)))
			r = bpf_map_update_elem(loader->counters_fd, &key, &set->counters[i].fd,
						BPF_ANY);
	}
	if (r == 0)
		r = charge_loader_run_on(loader, cpu, CHARGE_SYNC_START);
	if (r < 0)
		bpf_remove_cpu(backend, cpu);
	backend->bpf->synced[cpu].cpu_ns = shared->synced_cpu_ns;
	return r;
}

static int bpf_sync_cpu(struct backend *backend, int cpu, unsigned flags,
			struct counter_reading *ret)
{
	const volatile struct charge_cpu *shared = &backend->bpf->loader.cpus[cpu];
	int r = slot_table_sync_cpu(backend, cpu, flags);
	struct backend_bpf_cpu *synced = &backend->bpf->synced[cpu];
	uint32_t failures = shared->failures;

	if (r < 0)
		return r == -ENXIO ? -ESTALE : r;
	/* A counter that can no longer be read has to be reopened, like one that has stopped. */
	if (TAKE(synced->failures, failures) != failures)
		return -ESTALE;

	for (size_t i = 0; i < backend->events->n; i++)
		ret[i] = charge_loader_reading(&shared->synced[i]);

	add_cpu_time(backend, cpu);
	backend->info.lagging_reads += r == CHARGE_SYNC_LAGGING;
	return r != CHARGE_SYNC_DONE;
}

/* Sums up what the CPUs have read and skipped since the last call. */
static void review_budget(struct backend *backend)
{
	struct engine_budget *budget = &backend->info.budget;
	uint64_t reads = 0, reads_ns = 0, owned_ns = 0, skipped_ns = 0;

	budget->exceeded = (struct cpu_mask){};
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		const volatile struct charge_budget *shared =
			&backend->bpf->loader.cpus[cpu].budget;
		struct backend_bpf_cpu *seen = &backend->bpf->synced[cpu], before = *seen;

		seen->reads = shared->reads;
		seen->skipped_ns = shared->skipped_ns;
		seen->owned_ns = shared->owned_ns;
		reads += seen->reads - before.reads;
		reads_ns += (seen->reads - before.reads) * shared->read_ns;
		if (seen->skipped_ns != before.skipped_ns) {
			cpu_mask_add(&budget->exceeded, cpu);
			owned_ns += seen->owned_ns - before.owned_ns;
			skipped_ns += seen->skipped_ns - before.skipped_ns;
		}
	}
	budget->reads += reads;
	budget->read_ns = reads ? reads_ns / reads : budget->read_ns;
	budget->coverage = owned_ns > skipped_ns ? 1 - (double)skipped_ns / (double)owned_ns : 0;
}

/* on_resume() runs at the end of every call of the scheduler, and most kernels never need it. */
static void review_resumes(struct backend_bpf *bpf)
{
	bool watch = bpf->loader.globals->misses_switches ||
		     monotonic_ns() - bpf->started_ns < RESUME_TRIAL_NS;

	if (watch != bpf->watches_resumes)
		bpf->watches_resumes =
			charge_loader_watch_resumes(&bpf->loader, watch) == 0 && watch;
}

static void bpf_gc(struct backend *backend)
{
	struct backend_bpf *bpf = backend->bpf;
	struct engine_info *info = &backend->info;
	uint64_t timed_charges = 0, timed_ns = 0;

	slot_table_gc(backend);
	review_budget(backend);
	review_resumes(bpf);
	info->missed_births = bpf->loader.globals->missed_births;
	info->charges = 0;
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		info->charges += bpf->loader.cpus[cpu].charges;
		timed_charges += bpf->loader.cpus[cpu].timed_charges;
		timed_ns += bpf->loader.cpus[cpu].timed_ns;
	}

	if (timed_charges > bpf->timed_charges)
		info->charge_ns = (timed_ns - bpf->timed_ns) / (timed_charges - bpf->timed_charges);
	bpf->timed_charges = timed_charges;
	bpf->timed_ns = timed_ns;
}

/* Before Linux 5.19, using a map takes a capability even if the map is already open. */
static bool bpf_has_access(struct backend *backend)
{
	uint64_t no_cgroup = 0;
	uint32_t slot;

	return bpf_map_lookup_elem(backend->bpf->loader.slot_of_fd, &no_cgroup, &slot) == -ENOENT;
}

static int bpf_start(struct backend *backend, struct problem *why)
{
	struct charge_loader_options options = { backend->n_cpus,     backend->events->n,
						 backend->cgroup_v1,  backend->waits.on_wait,
						 backend->budget_ppm, backend->handover };
	struct charge_loader *loader;
	int r;

	backend->bpf = handover_alloc(backend->handover, 1,
				      sizeof(*backend->bpf) +
					      backend->n_cpus * sizeof(struct backend_bpf_cpu));
	if (!handover_is_taken_up(backend->handover)) {
		backend->bpf->started_ns = monotonic_ns();
		backend->bpf->watches_resumes = true;
	}
	loader = &backend->bpf->loader;
	r = charge_loader_init(loader, &options, why);
	slot_table_init(backend, loader);
	backend->info.has_cpu_time = r == 0 && backend->allows_all_cpus;
	backend->info.reports_births = r == 0;
	backend->info.budget.ppm = r == 0 ? options.budget_ppm : 0;
	if (r == 0 && options.waits) {
		backend->info.wait_error = loader->wait_table_size ? 0 : -EOPNOTSUPP;
		backend->info.no_waits = loader->no_waits;
	}
	return r;
}

static void bpf_stop(struct backend *backend)
{
	slot_table_done(backend);
	charge_loader_done(&backend->bpf->loader);
	handover_release(backend->handover, TAKE_PTR(backend->bpf));
}

static uint64_t bpf_fingerprint(uint64_t fingerprint)
{
	const size_t sizes[] = { sizeof(struct backend_bpf), sizeof(struct backend_bpf_cpu) };

	return slot_table_fingerprint(
		charge_loader_fingerprint(handover_mix(fingerprint, sizes, sizeof(sizes))));
}

const struct backend_ops backend_bpf_ops = {
	.name = "bpf",
	.add_cpu = bpf_add_cpu,
	.remove_cpu = bpf_remove_cpu,
	.sync_cpu = bpf_sync_cpu,
	.track = slot_table_track,
	.untrack = slot_table_retire,
	.read = slot_table_read,
	.read_changed = slot_table_read_changed,
	.flush = slot_table_flush,
	.oldest_birth = slot_table_oldest_birth,
	.drop_oldest_birth = slot_table_drop_oldest_birth,
	.prefetch = slot_table_prefetch,
	.fingerprint = bpf_fingerprint,
	.start = bpf_start,
	.stop = bpf_stop,
	.deliver_waits = slot_table_deliver_waits,
	.commit = slot_table_commit,
	.reparent = slot_table_reparent,
	.gc = bpf_gc,
	.has_access = bpf_has_access,
};
