/* SPDX-License-Identifier: MIT */
/* Keeps the host's counters in the store, and a copy of their state in the handover's memory. */
#include "lib/perf/engine_handover.h"

#include "lib/util/alloc.h"

/* Raise this when anything in the handover's memory changes its place or meaning, but no size. */
#define HANDOVER_VERSION 1

/* A copy of the host's part of an engine, in the handover's memory. */
struct engine_copy {
	struct engine_totals host;
	struct counter_total host_counts[MAX_EVENTS];
	struct counter_fit fit;
	event_mask yielded;
	uint64_t sync_ns, lagging_reads;
	struct engine_cpu_copy {
		bool is_open;
		struct engine_cpu cpu;
		uint64_t set[(sizeof(struct counter_set) +
			      MAX_EVENTS * sizeof(((struct counter_set *)0)->counters[0])) /
			     sizeof(uint64_t)];
	} cpus[];
};

struct counter_name {
	char text[32];
};

static struct counter_name name_of_counter(int cpu, size_t event)
{
	struct counter_name name;

	snprintf(name.text, sizeof(name.text), "%d.%zu", cpu, event);
	return name;
}

void engine_handover_keep_cpu(const struct backend *backend, int cpu)
{
	for (size_t i = 0; i < backend->events->n; i++)
		handover_keep_fd(backend->handover, name_of_counter(cpu, i).text,
				 backend->host_sets[cpu]->counters[i].fd);
}

void engine_handover_forget_cpu(const struct backend *backend, int cpu)
{
	for (size_t i = 0; i < backend->events->n; i++)
		handover_forget_fd(backend->handover, name_of_counter(cpu, i).text);
}

static size_t set_bytes(const struct backend *backend)
{
	return sizeof(struct counter_set) +
	       backend->events->n * sizeof(backend->host_sets[0]->counters[0]);
}

void engine_handover_update(const struct engine *engine)
{
	const struct backend *backend = &engine->backend;
	struct engine_copy *copy = engine->copy;

	if (!copy)
		return;
	copy->host = backend->host;
	memcpy(copy->host_counts, engine->host_counts,
	       backend->events->n * sizeof(copy->host_counts[0]));
	copy->fit = backend->fit;
	copy->yielded = engine->yielded;
	copy->sync_ns = backend->sync_ns;
	copy->lagging_reads = backend->info.lagging_reads;
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		copy->cpus[cpu].is_open = backend->host_sets[cpu];
		if (!backend->host_sets[cpu])
			continue;
		copy->cpus[cpu].cpu = engine->cpus[cpu];
		memcpy(copy->cpus[cpu].set, backend->host_sets[cpu], set_bytes(backend));
	}
}

void engine_handover_take_up(struct engine *engine)
{
	struct backend *backend = &engine->backend;
	const struct engine_copy *copy = engine->copy;

	backend->host = copy->host;
	memcpy(engine->host_counts, copy->host_counts, sizeof(copy->host_counts));
	backend->fit = copy->fit;
	engine->must_reopen = copy->yielded;
	backend->info.taken_up_ns = backend->sync_ns = copy->sync_ns;
	backend->info.lagging_reads = copy->lagging_reads;
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		struct counter_set *set;

		if (!copy->cpus[cpu].is_open)
			continue;
		engine->cpus[cpu] = copy->cpus[cpu].cpu;
		set = memcpy(xmalloc(set_bytes(backend)), copy->cpus[cpu].set, set_bytes(backend));
		set->events = backend->events;
		for (size_t i = 0; i < backend->events->n; i++)
			if (set->open & BIT(i))
				set->counters[i].fd = handover_take_fd(
					backend->handover, name_of_counter(cpu, i).text);
		backend->host_sets[cpu] = set;
		backend->info.descriptors += counter_set_descriptors(set);
	}
}

/* It covers all that decides what is counted, and how the handover's memory is laid out. */
static uint64_t fingerprint_of(const struct engine *engine, const struct backend_ops *ops)
{
	const struct backend *backend = &engine->backend;
	const uint64_t numbers[] = { HANDOVER_VERSION,
				     sizeof(struct engine_copy),
				     sizeof(struct engine_cpu_copy),
				     backend->note_bytes,
				     backend->n_cpus,
				     backend->cgroup_v1,
				     backend->budget_ppm,
				     !backend->waits.on_wait };
	uint64_t sum = handover_mix(ops->fingerprint(0), numbers, sizeof(numbers));

	for (size_t i = 0; i < backend->events->n; i++) {
		const struct counted_event *event = &backend->events->items[i];
		const uint64_t parts[] = { event->encoding.type, event->encoding.excludes,
					   event->group };

		sum = handover_mix(sum, parts, sizeof(parts));
		sum = handover_mix(sum, event->encoding.config, sizeof(event->encoding.config));
		sum = handover_mix(sum, event->name, strlen(event->name) + 1);
	}
	return handover_mix(sum, &engine->allowed, sizeof(engine->allowed));
}

void engine_handover_open(struct engine *engine, const struct backend_ops *ops)
{
	struct backend *backend = &engine->backend;

	if (!engine->store)
		return;
	if (!ops->fingerprint) {
		if (engine->store->n_fds > 0)
			problem_format(&backend->info.not_taken_up, "it needs the bpf engine");
		handover_empty_store(engine->store);
		return;
	}
	backend->handover = handover_new(engine->store, fingerprint_of(engine, ops),
					 &backend->info.not_taken_up);
	if (backend->handover)
		engine->copy = handover_alloc(
			backend->handover, 1,
			sizeof(*engine->copy) + backend->n_cpus * sizeof(engine->copy->cpus[0]));
}

void engine_handover_close(struct engine *engine)
{
	if (engine->backend.handover && !engine->backend.is_left)
		handover_empty_store(engine->backend.handover->store);
	handover_release(engine->backend.handover, TAKE_PTR(engine->copy));
	handover_release(engine->backend.handover, TAKE_PTR(engine->backend.host.note));
	handover_free(TAKE_PTR(engine->backend.handover));
	engine->backend.info.taken_up_ns = 0;
}
