/* SPDX-License-Identifier: MIT */
/* What both engines share: the host's own counters, and following CPUs that come and go. */
#include "lib/perf/backend.h"

#include "lib/perf/engine_handover.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* An event is starved if it did not run for this long. Multiplexing gives it a turn far sooner. */
#define STARVED_AFTER_NS (500 * NS_PER_MS)
/* A counter's time enabled may lag the clock by this much, since the two clocks drift apart. */
#define MAX_LAG_PERCENT 1

static void close_cpu(struct backend *backend, int cpu)
{
	backend->info.descriptors -= counter_set_descriptors(backend->host_sets[cpu]);
	counter_set_free(TAKE_PTR(backend->host_sets[cpu]));
}

static int add_cpu(struct engine *engine, int cpu)
{
	struct backend *backend = &engine->backend;
	event_mask unwanted = engine->yielded | backend->fit.left_out;
	struct counter_set *set =
		counter_set_new(backend->events, &backend->pmus, ~unwanted, cpu, -1);
	int *errors = engine->cpus[cpu].errors, r = 0;

	backend->host_sets[cpu] = set;
	backend->info.descriptors += counter_set_descriptors(set);
	engine->cpus[cpu].read_ns = monotonic_ns();

	for (size_t i = 0; i < backend->events->n; i++) {
		errors[i] = set->open & BIT(i) ? 0 : set->counters[i].fd;
		if (unwanted & BIT(i))
			errors[i] = engine->yielded & BIT(i) ? -ECANCELED : -ENOSPC;
		/* These errors are temporary, so the CPU is left for the next sync to try again. */
		if (errors[i] == -EMFILE || errors[i] == -ENFILE || errors[i] == -ENOMEM)
			r = errors[i];
	}

	if (r == 0)
		r = engine->ops->add_cpu(backend, cpu);
	if (r < 0)
		close_cpu(backend, cpu);
	if (r == 0)
		engine_handover_keep_cpu(backend, cpu);
	return r;
}

static void remove_cpu(struct engine *engine, int cpu)
{
	struct backend *backend = &engine->backend;

	if (!backend->is_left) {
		engine->ops->remove_cpu(backend, cpu);
		engine_handover_forget_cpu(backend, cpu);
	}
	close_cpu(backend, cpu);
}

/*
 * A CPU's counters stop for good when it goes offline, and nothing else shows that if it is already
 * back. A time enabled that lags the clock suggests it, and a second reading confirms it.
 */
static bool has_stopped(const struct counter_set *set, const struct counter_reading *now,
			uint64_t elapsed_ns, bool after_hotplug)
{
	int i = __builtin_ffs((int)set->open) - 1;
	struct counter_reading again[MAX_EVENTS];

	/* No event is open if the CPU was offline just when they were opened. */
	if (i < 0)
		return after_hotplug;
	if (!after_hotplug && now[i].enabled_ns - set->counters[i].last.enabled_ns >=
				      elapsed_ns - elapsed_ns / 100 * MAX_LAG_PERCENT)
		return false;
	return counter_set_read(set, again) < 0 || again[i].enabled_ns == now[i].enabled_ns;
}

/* Returns 0, -ESTALE if the CPU's counters have stopped, or another negative errno. */
static int read_cpu(struct engine *engine, int cpu, unsigned flags, struct counter_reading *sums)
{
	struct counter_set *set = engine->backend.host_sets[cpu];
	uint64_t elapsed_ns = monotonic_ns() - engine->cpus[cpu].read_ns;
	struct counter_reading now[MAX_EVENTS];
	int r = engine->ops->sync_cpu(&engine->backend, cpu, flags, now);

	if (r < 0)
		return r;
	r = r == 0 && has_stopped(set, now, elapsed_ns, flags & BACKEND_SYNC_INTERRUPT) ? -ESTALE :
											  0;
	counter_set_advance(set, now, sums);
	engine->cpus[cpu].read_ns = monotonic_ns();
	return r;
}

static void update_event_states(struct engine *engine)
{
	struct backend *backend = &engine->backend;

	for (size_t i = 0; i < backend->events->n; i++) {
		struct engine_event_state *state = &backend->info.events[i];
		bool open_somewhere = false;
		int error = 0;

		CPU_MASK_FOREACH (cpu, &backend->info.cpus) {
			open_somewhere |= engine->cpus[cpu].errors[i] == 0;
			error = error ?: engine->cpus[cpu].errors[i];
		}
		state->error = open_somewhere ? 0 : (error ?: -ENODEV);
		state->no_pmu = !backend->pmus.any && event_is_hardware(&backend->events->items[i]);
		state->partial = open_somewhere && error;
	}
	backend->info.omits_guests = backend->pmus.mediated;
}

/* Returns whether the event has begun or ceased to starve. */
static bool check_starvation(struct engine *engine, size_t event)
{
	bool *starved = &engine->backend.info.events[event].starved;
	struct counter_reading total = engine->host_counts[event].total;
	struct counter_reading delta =
		counter_reading_sub(total, engine->at_starvation_check[event]);

	if (delta.running_ns == 0 && delta.enabled_ns < STARVED_AFTER_NS)
		return false;
	engine->at_starvation_check[event] = total;
	return TAKE(*starved, delta.running_ns == 0) != (delta.running_ns == 0);
}

/* Chooses the CPUs to count. Returns whether they changed, or a negative errno. */
static int choose_cpus(struct engine *engine)
{
	struct engine_info *info = &engine->backend.info;
	struct cpu_mask online, chosen = {};
	int r = cpu_mask_reread("online", &engine->online_fd, &online);

	if (r < 0)
		return r;

	info->omits_cpus = false;
	CPU_MASK_FOREACH (cpu, &online)
		if (cpu < engine->backend.n_cpus && cpu_mask_has(&engine->allowed, cpu))
			cpu_mask_add(&chosen, cpu);
		else
			info->omits_cpus = true;

	r = memcmp(&chosen, &info->cpus, sizeof(chosen)) != 0;
	info->cpus = chosen;
	return r;
}

/* Opens the chosen CPUs that are not open. Returns how many there were, or a negative errno. */
static int add_cpus(struct engine *engine)
{
	int n = 0, error = 0;

	CPU_MASK_FOREACH (cpu, &engine->backend.info.cpus) {
		if (engine->backend.host_sets[cpu])
			continue;
		/* A PMU lists only those of its CPUs that are online, so the lists have changed. */
		if (n++ == 0)
			cpu_pmus_read(CPU_PMUS_FOLDER, &engine->backend.pmus);
		error = add_cpu(engine, cpu) ?: error;
	}
	return error ?: n;
}

static int sync_cpus(struct engine *engine, unsigned flags)
{
	struct backend *backend = &engine->backend;
	HANDOVER_CHANGE(backend->handover);
	struct counter_reading sums[MAX_EVENTS] = {};
	int changed = choose_cpus(engine);
	int error = changed < 0 ? changed : 0, added;

	backend->sync_ns = monotonic_ns();
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		int r = -ESTALE;

		if (!backend->host_sets[cpu])
			continue;
		if (cpu_mask_has(&backend->info.cpus, cpu))
			r = read_cpu(engine, cpu, flags, sums);
		if (r == -ESTALE || engine->must_reopen) {
			/* The last counts of a CPU can be read even while it is offline. */
			engine->backend.host.gaps +=
				counter_set_collect(backend->host_sets[cpu], sums) < 0;
			remove_cpu(engine, cpu);
		} else if (r < 0) {
			error = r;
		}
	}
	if (engine->ops->add_to_host)
		engine->ops->add_to_host(backend, sums);
	for (size_t i = 0; i < backend->events->n; i++) {
		if (!engine->ops->add_to_host)
			counter_total_add(&engine->host_counts[i], sums[i]);
		if (check_starvation(engine, i) && engine->ops->pause_starved)
			engine->ops->pause_starved(backend);
	}

	/* A CPU that had to be opened has been running uncounted, if only for a moment. */
	engine->must_reopen = false;
	added = add_cpus(engine);
	if (added != 0 || error)
		engine->backend.host.gaps++;
	if (added != 0 || changed)
		update_event_states(engine);
	filtered_check_run(&engine->filtered, backend->events, engine->host_counts, &backend->info);
	engine_handover_update(engine);
	return added < 0 ? added : error;
}

int engine_sync(struct engine *engine)
{
	return sync_cpus(engine, 0);
}

int engine_sync_with_waits(struct engine *engine)
{
	return sync_cpus(engine, BACKEND_SYNC_WAITS);
}

void engine_yield(struct engine *engine, bool yields)
{
	event_mask yielded = yields ? event_list_hardware(engine->backend.events) : 0;

	engine->must_reopen = TAKE(engine->yielded, yielded) != yielded;
	engine_sync(engine);
}

int engine_sync_after_hotplug(struct engine *engine)
{
	cpu_pmus_read(CPU_PMUS_FOLDER, &engine->backend.pmus);
	engine->must_reopen = engine->backend.pmus.mediated != engine->backend.info.omits_guests;
	return sync_cpus(engine, BACKEND_SYNC_INTERRUPT);
}

static void stop_backend(struct engine *engine)
{
	for (int cpu = 0; cpu < engine->backend.n_cpus; cpu++)
		if (engine->backend.host_sets[cpu])
			remove_cpu(engine, cpu);
	if (engine->ops && engine->ops->stop)
		engine->ops->stop(&engine->backend);
	engine_handover_close(engine);
	engine->ops = NULL;
	engine->backend.info.has_cpu_time = false;
}

static int start_backend(struct engine *engine, const struct backend_ops *ops, struct problem *why)
{
	int r;

	engine_handover_open(engine, ops);
	engine->ops = ops;
	engine->backend.info.name = ops->name;
	engine->backend.info.wait_error =
		engine->backend.waits.on_wait ?
			problem_set(&engine->backend.info.no_waits, -EOPNOTSUPP,
				    "it needs the bpf engine") :
			problem_set(&engine->backend.info.no_waits, -ECANCELED, "it is turned off");
	r = ops->start ? ops->start(&engine->backend, why) : 0;
	if (r == 0 && handover_is_taken_up(engine->backend.handover)) {
		engine_handover_take_up(engine);
	} else if (r == 0) {
		r = add_cpus(engine);
		if (r < 0)
			problem_set(why, r, "cannot set up the counters: %s%s", strerror(-r),
				    r == -EMFILE ? "; raise LimitNOFILE= or ulimit -n" : "");
	}
	if (r < 0) {
		stop_backend(engine);
		return r;
	}
	update_event_states(engine);
	return 0;
}

static int choose_backend(struct engine *engine, enum engine_kind kind, struct problem *why)
{
	if (kind != ENGINE_PERF) {
#ifdef ENABLE_BPF
		int r = start_backend(engine, &backend_bpf_ops, why);
#else
		int r = problem_set(why, -EOPNOTSUPP,
				    "this build was configured with --disable-bpf");
#endif
		if (r == 0)
			return 0;
		if (kind == ENGINE_BPF)
			return problem_set(why, r, "the bpf engine cannot start: %s", why->text);
		engine->backend.info.no_bpf = *why;
	}
	return start_backend(engine, &backend_perf_ops, why);
}

static void start_host(struct engine *engine)
{
	struct backend *backend = &engine->backend;
	struct counter_reading dropped[MAX_EVENTS] = {};

	/* Only some CPUs were counted while the rest were being opened, so drop those counts. */
	if (!handover_is_taken_up(backend->handover)) {
		backend->host.since_ns = backend->sync_ns = monotonic_ns();
		CPU_MASK_FOREACH (cpu, &backend->info.cpus)
			(void)read_cpu(engine, cpu, 0,
				       dropped); /* the next sync handles a failure */
		backend->host.cpu_ns = 0;
	}
	backend->host.counts = engine->host_counts;
	filtered_check_start(&engine->filtered, &backend->info.cpus);

	backend->host.note = backend->handover ?
				     handover_alloc(backend->handover, 1, backend->note_bytes) :
				     NULL;
	engine_handover_update(engine);
	handover_end_change(&backend->handover);
}

int engine_new(const struct engine_options *options, struct problem *why, struct engine **ret)
{
	CLEANUP(engine_freep) struct engine *engine = xcalloc(1, sizeof(*engine));
	struct backend *backend = &engine->backend;
	struct cpu_mask possible;
	int r;

	engine->online_fd = -1;
	r = cpu_mask_read("possible", &possible);
	if (r < 0)
		return problem_set(why, r, "cannot list the CPUs: %s; mount /sys", strerror(-r));

	engine->store = options->store;
	backend->note_bytes = options->note_bytes;
	backend->events = options->events;
	backend->cgroup_v1 = options->cgroup_v1;
	backend->budget_ppm = options->budget_ppm;
	backend->max_descriptors = options->max_descriptors;
	if (options->waits)
		backend->waits = *options->waits;
	CPU_MASK_FOREACH (cpu, &possible)
		backend->n_cpus = cpu + 1;
	backend->host_sets = xcalloc(backend->n_cpus, sizeof(struct counter_set *));
	engine->cpus = xcalloc(backend->n_cpus, sizeof(*engine->cpus));
	engine->allowed = options->cpus ? *options->cpus : possible;
	backend->allows_all_cpus = true;
	CPU_MASK_FOREACH (cpu, &possible)
		backend->allows_all_cpus &= cpu_mask_has(&engine->allowed, cpu);

	r = choose_cpus(engine);
	if (r < 0)
		return problem_set(why, r, "cannot list the online CPUs: %s", strerror(-r));
	cpu_pmus_read(CPU_PMUS_FOLDER, &backend->pmus);
	backend->fit = counter_set_fit(backend->events, &backend->pmus,
				       cpu_mask_next(&backend->info.cpus, 0));
	r = choose_backend(engine, options->kind, why);
	if (r < 0)
		return r;

	start_host(engine);
	*ret = TAKE_PTR(engine);
	return 0;
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	stop_backend(engine);
	free(engine->backend.host_sets);
	closep(&engine->online_fd);
	free(engine->cpus);
	free(engine);
}

void engine_leave(struct engine *engine)
{
	engine->backend.is_left = engine->backend.handover;
}

const struct engine_info *engine_info(const struct engine *engine)
{
	return &engine->backend.info;
}

const struct engine_totals *engine_host(const struct engine *engine)
{
	return &engine->backend.host;
}

void engine_read(struct engine *engine, struct engine_totals *totals)
{
	HANDOVER_CHANGE(engine->backend.handover);

	engine->ops->read(&engine->backend, totals);
}

void engine_flush(struct engine *engine, struct engine_totals *totals)
{
	HANDOVER_CHANGE(engine->backend.handover);

	if (engine->ops->flush)
		engine->ops->flush(&engine->backend, totals);
}

size_t engine_read_changed(struct engine *engine, void *const **ret)
{
	HANDOVER_CHANGE(engine->backend.handover);

	return engine->ops->read_changed(&engine->backend, ret);
}

void engine_prefetch(const struct engine *engine, const struct engine_totals *totals)
{
	if (engine->ops->prefetch)
		engine->ops->prefetch(&engine->backend, totals);
}

int engine_track(struct engine *engine, const struct engine_track_request *request,
		 struct engine_totals **ret)
{
	HANDOVER_CHANGE(engine->backend.handover);

	return engine->ops->track(&engine->backend, request, ret);
}

const struct engine_birth *engine_oldest_birth(struct engine *engine)
{
	HANDOVER_CHANGE(engine->backend.handover);

	return engine->ops->oldest_birth ? engine->ops->oldest_birth(&engine->backend) : NULL;
}

void engine_drop_oldest_birth(struct engine *engine)
{
	engine->ops->drop_oldest_birth(&engine->backend);
}

void engine_untrack(struct engine *engine, struct engine_totals *totals)
{
	if (totals && !engine->backend.is_left) {
		HANDOVER_CHANGE(engine->backend.handover);

		engine->ops->untrack(&engine->backend, totals);
	}
}

void engine_deliver_waits(struct engine *engine)
{
	HANDOVER_CHANGE(engine->backend.handover);

	if (engine->ops->deliver_waits)
		engine->ops->deliver_waits(&engine->backend);
}

void engine_commit(struct engine *engine)
{
	HANDOVER_CHANGE(engine->backend.handover);

	if (engine->ops->commit)
		engine->ops->commit(&engine->backend);
}

void engine_reparent(struct engine *engine, uint64_t cgroup_id, struct engine_totals *parent)
{
	HANDOVER_CHANGE(engine->backend.handover);

	if (engine->ops->reparent)
		engine->ops->reparent(&engine->backend, cgroup_id, parent);
}

void engine_gc(struct engine *engine)
{
	HANDOVER_CHANGE(engine->backend.handover);

	if (engine->ops->gc)
		engine->ops->gc(&engine->backend);
}

bool engine_has_access(struct engine *engine)
{
	return counter_probe(-1) == 0 &&
	       (!engine->ops->has_access || engine->ops->has_access(&engine->backend));
}
