/* SPDX-License-Identifier: MIT */
/* What both engines share: the host's own counters, and following the CPUs. */
#include "lib/perf/backend.h"

#include "lib/util/clock.h"

/* The multiplexer gives every group a turn in far less. */
#define STARVED_AFTER_NS (500 * NS_PER_MS)

static size_t descriptors_of(const struct counter_set *set)
{
	return __builtin_popcount(set->open);
}

static void close_cpu(struct engine *engine, int cpu)
{
	engine->info.descriptors -= descriptors_of(engine->cpus[cpu].set);
	counter_set_free(TAKE_PTR(engine->cpus[cpu].set));
}

static int add_cpu(struct engine *engine, int cpu)
{
	struct engine_cpu *entry = &engine->cpus[cpu];
	int r;

	r = counter_set_new(engine->events, &engine->pmus, ~0U, cpu, -1, entry->errors,
			    &entry->set);
	if (r < 0)
		return r;
	entry->read_ns = monotonic_ns();

	/* Such failures pass, so leave the CPU to be tried again. */
	for (size_t i = 0; i < engine->events->n; i++)
		if (entry->errors[i] == -EMFILE || entry->errors[i] == -ENFILE ||
		    entry->errors[i] == -ENOMEM)
			r = entry->errors[i];

	engine->info.descriptors += descriptors_of(entry->set);
	if (r == 0)
		r = engine->backend->add_cpu(engine, cpu);
	if (r < 0)
		close_cpu(engine, cpu);
	return r;
}

static void remove_cpu(struct engine *engine, int cpu)
{
	engine->backend->remove_cpu(engine, cpu);
	close_cpu(engine, cpu);
}

/* Takes the last counts of a CPU that is or was offline. They need no help from the CPU. */
static void retire_cpu(struct engine *engine, int cpu, struct counter_reading *sums)
{
	struct counter_set *set = engine->cpus[cpu].set;
	struct counter_reading now[MAX_EVENTS];

	if (counter_set_read(set, now) == 0)
		counter_set_advance(set, now, sums);
	else
		engine->host.gaps++;
	remove_cpu(engine, cpu);
}

/*
 * Counters on a CPU that went offline stay frozen for good, and that is all there is to see if it
 * is back already. The sign is time enabled that lags the clock; a second reading is the proof.
 */
static bool is_frozen(const struct engine_cpu *entry, const struct counter_reading *now,
		      uint64_t began_ns, bool suspect)
{
	uint64_t elapsed_ns = began_ns - entry->read_ns;
	int i = counter_set_any(entry->set);
	struct counter_reading again[MAX_EVENTS];

	/* Nothing opens on a CPU that is offline at that very moment. */
	if (i < 0)
		return suspect;
	if (!suspect && now[i].enabled_ns - entry->set->counters[i].last.enabled_ns >=
				elapsed_ns - elapsed_ns / 100)
		return false;
	return counter_set_read(entry->set, again) < 0 || again[i].enabled_ns == now[i].enabled_ns;
}

/* Returns 0, -ESTALE if the CPU's counters have stopped, or another negative errno. */
static int read_cpu(struct engine *engine, int cpu, bool suspect, struct counter_reading *sums)
{
	struct engine_cpu *entry = &engine->cpus[cpu];
	uint64_t began_ns = monotonic_ns();
	struct counter_reading now[MAX_EVENTS];
	bool frozen;
	int r;

	r = engine->backend->sync_cpu(engine, cpu, now);
	if (r < 0)
		return r;

	frozen = is_frozen(entry, now, began_ns, suspect);
	counter_set_advance(entry->set, now, sums);
	entry->read_ns = monotonic_ns();
	return frozen ? -ESTALE : 0;
}

static void survey_events(struct engine *engine)
{
	for (size_t i = 0; i < engine->events->n; i++) {
		struct event_state *state = &engine->info.events[i];
		bool open_somewhere = false;
		int error = 0;

		CPU_MASK_FOREACH (cpu, &engine->info.cpus) {
			open_somewhere |= engine->cpus[cpu].errors[i] == 0;
			error = error ?: engine->cpus[cpu].errors[i];
		}
		state->error = open_somewhere ? 0 : (error ?: -ENODEV);
		state->no_pmu = !engine->pmus.any && event_is_hardware(&engine->events->items[i]);
		state->partial = open_somewhere && error;
	}
}

static void note_starvation(struct engine *engine)
{
	for (size_t i = 0; i < engine->events->n; i++) {
		struct counter_reading total = engine->host_counts[i].total;
		struct counter_reading advance =
			counter_reading_sub(total, engine->starvation_marks[i]);

		if (advance.running_ns == 0 && advance.enabled_ns < STARVED_AFTER_NS)
			continue;
		engine->info.events[i].starved = advance.running_ns == 0;
		engine->starvation_marks[i] = total;
	}
}

/* Learns which CPUs to count. Returns whether they changed, or a negative errno. */
static int choose_cpus(struct engine *engine)
{
	struct cpu_mask online, chosen = {};
	int r = cpu_mask_read("online", &online);

	if (r < 0)
		return r;

	engine->info.omits_cpus = false;
	CPU_MASK_FOREACH (cpu, &online)
		if (cpu < engine->n_cpus && cpu_mask_has(&engine->allowed, cpu))
			cpu_mask_add(&chosen, cpu);
		else
			engine->info.omits_cpus = true;

	r = memcmp(&chosen, &engine->info.cpus, sizeof(chosen)) != 0;
	engine->info.cpus = chosen;
	return r;
}

/* Opens the chosen CPUs that are not open. Returns how many there were, or a negative errno. */
static int add_cpus(struct engine *engine)
{
	int n = 0, error = 0;

	CPU_MASK_FOREACH (cpu, &engine->info.cpus) {
		if (engine->cpus[cpu].set)
			continue;
		/* A PMU lists only those of its CPUs that are online. */
		if (n++ == 0)
			core_pmus_read(SYSFS_PMUS, &engine->pmus);
		error = add_cpu(engine, cpu) ?: error;
	}
	return error ?: n;
}

static int sync_cpus(struct engine *engine, bool suspect)
{
	struct counter_reading sums[MAX_EVENTS] = {};
	int changed = choose_cpus(engine);
	int error = changed < 0 ? changed : 0, added;

	for (int cpu = 0; cpu < engine->n_cpus; cpu++) {
		int r = -ESTALE;

		if (!engine->cpus[cpu].set)
			continue;
		if (cpu_mask_has(&engine->info.cpus, cpu))
			r = read_cpu(engine, cpu, suspect, sums);
		if (r == -ESTALE)
			retire_cpu(engine, cpu, sums);
		else if (r < 0)
			error = r;
	}
	for (size_t i = 0; i < engine->events->n; i++)
		counter_total_add(&engine->host_counts[i], sums[i]);
	note_starvation(engine);

	/* A CPU that had to be opened has been running uncounted, if only for a moment. */
	added = add_cpus(engine);
	if (added != 0 || error)
		engine->host.gaps++;
	if (added != 0 || changed)
		survey_events(engine);
	return added < 0 ? added : error;
}

int engine_sync(struct engine *engine)
{
	return sync_cpus(engine, false);
}

int engine_sync_after_hotplug(struct engine *engine)
{
	return sync_cpus(engine, true);
}

static void stop_backend(struct engine *engine)
{
	if (!engine->backend)
		return;
	for (int cpu = 0; cpu < engine->n_cpus; cpu++)
		if (engine->cpus[cpu].set)
			remove_cpu(engine, cpu);
	engine->backend->stop(engine);
	engine->backend = NULL;
	engine->state = NULL;
}

static int start_backend(struct engine *engine, const struct backend *backend, struct problem *why)
{
	int r;

	engine->backend = backend;
	engine->info.name = backend->name;
	r = backend->start(engine, why);
	if (r == 0) {
		r = add_cpus(engine);
		if (r < 0)
			problem_set(why, r, "cannot set up the counters: %s%s", strerror(-r),
				    r == -EMFILE ? "; raise LimitNOFILE= or ulimit -n" : "");
	}
	if (r < 0) {
		stop_backend(engine);
		return r;
	}
	survey_events(engine);
	return 0;
}

static int start_bpf(struct engine *engine, struct problem *why)
{
#ifdef ENABLE_BPF
	return start_backend(engine, &backend_bpf, why);
#else
	return problem_set(why, -EOPNOTSUPP, "this build was configured with --disable-bpf");
#endif
}

static int start(struct engine *engine, enum engine_kind kind, struct problem *why)
{
	int r;

	if (kind != ENGINE_PERF) {
		r = start_bpf(engine, why);
		if (r == 0)
			return 0;
		if (kind == ENGINE_BPF)
			return problem_set(why, r, "the bpf engine cannot start: %s", why->text);
		engine->info.no_bpf = *why;
	}
	return start_backend(engine, &backend_perf, why);
}

/* Starting takes a while, in which only some CPUs are counted. Those counts are dropped. */
static void begin_host(struct engine *engine)
{
	struct counter_reading early[MAX_EVENTS] = {};

	engine->host =
		(struct engine_totals){ .since_ns = monotonic_ns(), .counts = engine->host_counts };
	CPU_MASK_FOREACH (cpu, &engine->info.cpus)
		(void)read_cpu(engine, cpu, false, early); /* the next sync deals with a fault */
}

int engine_new(const struct engine_options *options, struct problem *why, struct engine **ret)
{
	CLEANUP(engine_freep) struct engine *engine = calloc(1, sizeof(*engine));
	struct cpu_mask possible;
	int r;

	if (!engine)
		return problem_set(why, -ENOMEM, "out of memory");
	r = cpu_mask_read("possible", &possible);
	if (r < 0)
		return problem_set(why, r, "cannot list the CPUs: %s; mount /sys", strerror(-r));

	engine->events = options->events;
	engine->cgroup_v1 = options->cgroup_v1;
	engine->max_descriptors = options->max_descriptors;
	engine->allowed = options->cpus ? *options->cpus : possible;
	CPU_MASK_FOREACH (cpu, &possible)
		engine->n_cpus = cpu + 1;

	engine->cpus = calloc(engine->n_cpus ?: 1, sizeof(*engine->cpus));
	r = engine->cpus ? choose_cpus(engine) : -ENOMEM;
	if (r < 0)
		return problem_set(why, r, "cannot list the online CPUs: %s", strerror(-r));
	r = start(engine, options->kind, why);
	if (r < 0)
		return r;

	begin_host(engine);
	*ret = TAKE_PTR(engine);
	return 0;
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	stop_backend(engine);
	free(engine->cpus);
	free(engine);
}

const struct engine_info *engine_info(const struct engine *engine)
{
	return &engine->info;
}

const struct engine_totals *engine_host(const struct engine *engine)
{
	return &engine->host;
}

void engine_read(struct engine *engine, struct engine_totals *totals)
{
	struct counter_reading sums[MAX_EVENTS];

	memset(sums, 0, engine->events->n * sizeof(sums[0]));
	if (engine->backend->collect(engine, totals, sums) < 0)
		totals->gaps++;
	for (size_t i = 0; i < engine->events->n; i++)
		counter_total_add(&totals->counts[i], sums[i]);
}

void engine_prefetch(const struct engine *engine, const struct engine_totals *totals)
{
	if (engine->backend->prefetch)
		engine->backend->prefetch(engine, totals);
}

int engine_track(struct engine *engine, const struct engine_track_request *request,
		 struct engine_totals **ret)
{
	return engine->backend->track(engine, request, ret);
}

void engine_untrack(struct engine *engine, struct engine_totals *totals)
{
	if (totals)
		engine->backend->untrack(engine, totals);
}

void engine_commit(struct engine *engine)
{
	if (engine->backend->commit)
		engine->backend->commit(engine);
}

void engine_reparent(struct engine *engine, uint64_t cgroup_id, struct engine_totals *parent)
{
	if (engine->backend->reparent)
		engine->backend->reparent(engine, cgroup_id, parent);
}

void engine_gc(struct engine *engine)
{
	if (engine->backend->tidy)
		engine->backend->tidy(engine);
}

bool engine_has_access(struct engine *engine)
{
	return counter_probe(-1) == 0 &&
	       (!engine->backend->has_access || engine->backend->has_access(engine));
}
