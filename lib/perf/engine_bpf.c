/* SPDX-License-Identifier: MIT */
/* One set of counters for each CPU, which charge.bpf.c shares out among cgroups. */
#include <bpf/bpf.h>

#include "lib/perf/backend.h"
#include "lib/perf/slot_table.h"
#include "lib/util/prefetch.h"

_Static_assert(CHARGE_MAX_EVENTS == MAX_EVENTS, "the BPF program must have room for every event");

struct bpf_state {
	struct loaded_bpf bpf;
	struct ledger ledger;
	bool uncommitted; /* some CPU may be running a newly tracked cgroup for its former owner */
	uint64_t timed_charges, timed_ns; /* of all CPUs, when the cost was last worked out */
	uint32_t failures[];		  /* each CPU's, at its last sync */
};

static struct account *account_of(struct engine_totals *totals)
{
	return (struct account *)totals;
}

static void bpf_remove_cpu(struct engine *engine, int cpu)
{
	struct bpf_state *state = engine->state;

	/* The run fails if the CPU is offline, and then nothing there can race with the store. */
	loader_run_on(&state->bpf, cpu, false);
	state->bpf.cpus[cpu].active = false;

	for (uint32_t i = 0, key = cpu * engine->events->n; i < engine->events->n; i++, key++)
		bpf_map_delete_elem(state->bpf.counters_fd, &key);
}

static int bpf_add_cpu(struct engine *engine, int cpu)
{
	struct bpf_state *state = engine->state;
	struct charge_cpu *shared = &state->bpf.cpus[cpu];
	const struct counter_set *set = engine->cpus[cpu].set;
	int r = 0;

	for (uint32_t i = 0, key = cpu * engine->events->n; i < engine->events->n; i++, key++)
		if (r == 0 && (set->open & BIT(i)))
			r = bpf_map_update_elem(state->bpf.counters_fd, &key, &set->counters[i].fd,
						BPF_ANY);

	shared->events = set->open;
	for (size_t i = 0; i < engine->events->n; i++)
		shared->leaders[i] = set->counters[i].leader;
	shared->slot = CHARGE_NO_SLOT;
	if (r == 0)
		r = loader_run_on(&state->bpf, cpu, true);
	if (r < 0)
		bpf_remove_cpu(engine, cpu);
	return r;
}

static int bpf_sync_cpu(struct engine *engine, int cpu, struct counter_reading *ret)
{
	struct bpf_state *state = engine->state;
	const volatile struct charge_cpu *shared = &state->bpf.cpus[cpu];
	uint32_t failures;
	int r;

	r = loader_run_on(&state->bpf, cpu, true);
	if (r < 0)
		return r == -ENXIO ? -ESTALE : r;

	/* A counter that can no longer be read is as good as frozen. */
	failures = shared->failures;
	if (TAKE(state->failures[cpu], failures) != failures)
		return -ESTALE;

	for (size_t i = 0; i < engine->events->n; i++)
		ret[i] = reading_of(&shared->synced[i]);
	return 0;
}

/* Returns whether every CPU has looked up its owner anew. */
static bool run_everywhere(struct engine *engine)
{
	struct bpf_state *state = engine->state;
	bool all = true;

	for (int cpu = 0; cpu < engine->n_cpus; cpu++)
		if (engine->cpus[cpu].set && loader_run_on(&state->bpf, cpu, true) < 0)
			all = false;
	return all;
}

static int bpf_track(struct engine *engine, const struct engine_track_request *request,
		     struct engine_totals **ret)
{
	struct bpf_state *state = engine->state;
	struct account *account;
	int r;

	r = ledger_track(&state->ledger, request->cgroup_id, account_of(request->parent),
			 request->roles & TRACK_TENANT, &account);
	if (r < 0)
		return r;

	state->uncommitted |= !account->totals.from_birth;
	engine->info.map_entries = ledger_accounts(&state->ledger);
	*ret = &account->totals;
	return 0;
}

static void bpf_commit(struct engine *engine)
{
	struct bpf_state *state = engine->state;

	if (TAKE(state->uncommitted, false))
		run_everywhere(engine);
}

static int bpf_collect(struct engine *engine, struct engine_totals *totals,
		       struct counter_reading *sums)
{
	struct bpf_state *state = engine->state;
	struct account *account = account_of(totals);
	int r;

	/* Some of what the cgroup did may lie in the slots of children that are new to us. */
	r = ledger_take_births(&state->ledger);
	ledger_sum(&state->ledger, account, sums);
	for (size_t i = 0; i < engine->events->n; i++) {
		sums[i] = counter_reading_sub(sums[i], account->collected[i]);
		counter_reading_add(&account->collected[i], sums[i]);
	}
	return r;
}

static void bpf_prefetch(const struct engine *engine, const struct engine_totals *totals)
{
	prefetch(totals, account_bytes(engine->events->n));
}

static void bpf_untrack(struct engine *engine, struct engine_totals *totals)
{
	struct bpf_state *state = engine->state;

	ledger_retire(&state->ledger, account_of(totals));
}

static void bpf_reparent(struct engine *engine, uint64_t cgroup_id, struct engine_totals *parent)
{
	struct bpf_state *state = engine->state;

	ledger_move(&state->ledger, cgroup_id, account_of(parent));
}

static void update_info(struct engine *engine)
{
	struct bpf_state *state = engine->state;
	struct engine_info *info = &engine->info;
	uint64_t timed_charges = 0, timed_ns = 0;

	info->map_entries = ledger_accounts(&state->ledger);
	info->map_capacity = CHARGE_SLOTS - 1;
	info->missed_births = *state->bpf.missed_births;
	info->charges = 0;
	for (int cpu = 0; cpu < engine->n_cpus; cpu++) {
		info->charges += state->bpf.cpus[cpu].charges;
		timed_charges += state->bpf.cpus[cpu].timed_charges;
		timed_ns += state->bpf.cpus[cpu].timed_ns;
	}

	if (timed_charges > state->timed_charges)
		info->charge_ns =
			(timed_ns - state->timed_ns) / (timed_charges - state->timed_charges);
	state->timed_charges = timed_charges;
	state->timed_ns = timed_ns;
}

static void bpf_tidy(struct engine *engine)
{
	struct bpf_state *state = engine->state;
	struct ledger *ledger = &state->ledger;
	uint32_t epoch = *state->bpf.epoch;
	struct account *oldest;

	ledger_take_births(ledger);
	while ((oldest = ledger->by_state[ACCOUNT_NEWBORN]) && oldest->epoch != epoch)
		ledger_retire(ledger, oldest);
	if (ledger->by_state[ACCOUNT_RETIRED] && run_everywhere(engine))
		ledger_reap(ledger);

	*state->bpf.epoch = epoch + 1 ?: 1;
	update_info(engine);
}

/* Before Linux 5.19, even a map that is already open takes a capability to use. */
static bool bpf_has_access(struct engine *engine)
{
	const struct bpf_state *state = engine->state;
	uint64_t no_cgroup = 0;
	uint32_t slot;

	return bpf_map_lookup_elem(state->bpf.slot_of_fd, &no_cgroup, &slot) == -ENOENT;
}

static int bpf_start(struct engine *engine, struct problem *why)
{
	struct bpf_state *state = calloc(1, sizeof(*state) + engine->n_cpus * sizeof(uint32_t));

	if (!state)
		return problem_set(why, -ENOMEM, "out of memory");
	engine->state = state;

	ledger_init(&state->ledger, &state->bpf, engine->events->n);
	return loader_init(&state->bpf, engine->n_cpus, engine->events->n, engine->cgroup_v1, why);
}

static void bpf_stop(struct engine *engine)
{
	struct bpf_state *state = engine->state;

	if (!state)
		return;
	ledger_done(&state->ledger);
	loader_done(&state->bpf);
	free(state);
}

const struct backend backend_bpf = {
	.name = "bpf",
	.start = bpf_start,
	.stop = bpf_stop,
	.add_cpu = bpf_add_cpu,
	.remove_cpu = bpf_remove_cpu,
	.sync_cpu = bpf_sync_cpu,
	.track = bpf_track,
	.collect = bpf_collect,
	.untrack = bpf_untrack,
	.prefetch = bpf_prefetch,
	.commit = bpf_commit,
	.reparent = bpf_reparent,
	.tidy = bpf_tidy,
	.has_access = bpf_has_access,
};
