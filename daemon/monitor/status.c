/* SPDX-License-Identifier: MIT */
/* Reports the state of the engine, discovery, ticks and the health conditions. */
#include "daemon/monitor/status.h"

#include "lib/perf/explain.h"
#include "lib/util/escape.h"

/* This is long enough to even out scrapes and the detector's evaluations. */
#define CPU_WINDOW_NS (60 * NS_PER_S)

static double rate_since(struct status_reading before, struct status_reading now)
{
	return (double)(now.total - before.total) / (double)(now.at_ns - before.at_ns);
}

static struct status_reading read_cpu_time(void)
{
	return (struct status_reading){ monotonic_ns(), clock_ns(CLOCK_PROCESS_CPUTIME_ID) };
}

void status_rates_update(struct status_rates *rates, uint64_t charges)
{
	struct status_reading now = { monotonic_ns(), charges };

	rates->are_known = rates->charges.at_ns != 0;
	if (rates->are_known)
		rates->charges_per_second = rate_since(rates->charges, now) * NS_PER_S;
	else
		rates->older_cpu = rates->newer_cpu = read_cpu_time();
	rates->charges = now;

	if (saturating_sub(now.at_ns, rates->newer_cpu.at_ns) >= CPU_WINDOW_NS)
		rates->older_cpu = TAKE(rates->newer_cpu, read_cpu_time());
}

static void fill_events(const struct measure_source *source, struct arena *arena,
			Cgperf__V1__Status *status)
{
	const struct engine_event_state *states = engine_info(source->engine)->events;
	const struct event_list *events = source->events;

	status->event_lists = events->lists.items;
	status->n_event_lists = events->lists.n;
	status->cpu_family = (char *)events->cpu.name;
	status->events = arena_alloc(arena, events->n, sizeof(Cgperf__V1__EventStatus *));
	for (size_t i = 0; i < events->n; i++) {
		Cgperf__V1__EventStatus *item = arena_alloc(arena, 1, sizeof(*item));

		cgperf__v1__event_status__init(item);
		item->event = events->items[i].name;
		if (events->items[i].role)
			PROTO_SET(item, role, (int)events->items[i].role);
		item->meaning = (char *)events->items[i].meaning;
		if (!events->items[i].encoding.foreign)
			item->encoding = arena_strdup(
				arena, event_encoding_format(&events->items[i].encoding).text);
		if (event_is_generic_cache(events, &events->items[i]))
			PROTO_SET(item, generic, true);
		item->detail = (char *)explain_event(&events->items[i], &states[i]);
		if (!item->detail && states[i].silent)
			item->detail = (char *)EXPLAIN_SILENT;
		if (states[i].error)
			PROTO_SET(item, missing, derive_event_missing(states[i].error));
		else if (states[i].starved)
			PROTO_SET(item, missing, MISSING(NOT_COUNTED));
		status->events[status->n_events++] = item;
	}
}

static void fill_budget(const struct engine_budget *budget, struct arena *arena,
			Cgperf__V1__Status *status)
{
	CLEANUP(freep) char *exceeded = cpu_mask_format(&budget->exceeded);

	if (budget->ppm)
		PROTO_SET(status, budget, (double)budget->ppm / ENGINE_PPM);
	if (budget->reads) {
		PROTO_SET(status, reads, budget->reads);
		PROTO_SET(status, read_ns, budget->read_ns);
	}
	if (*exceeded) {
		status->cpus_over_budget = arena_strdup(arena, exceeded);
		PROTO_SET(status, budget_coverage, budget->coverage);
	}
}

static void fill_engine(const struct engine_info *info, const struct status_rates *rates,
			struct arena *arena, Cgperf__V1__Status *status)
{
	CLEANUP(freep) char *cpus = cpu_mask_format(&info->cpus);

	status->engine = (char *)info->name;
	status->engine_reason = info->no_bpf.text[0] ? (char *)info->no_bpf.text : NULL;
	status->runqueue_reason = info->wait_error ? (char *)info->no_waits.text : NULL;
	status->guests_reason = info->omits_guests ? (char *)EXPLAIN_NO_GUESTS : NULL;
	status->counted_cpus = arena_strdup(arena, cpus);
	CPU_MASK_FOREACH (cpu, &info->cpus)
		PROTO_SET(status, cpus, status->cpus + 1);
	PROTO_SET(status, counter_descriptors, info->descriptors);
	if (info->map_capacity) {
		PROTO_SET(status, map_entries, info->map_entries);
		PROTO_SET(status, map_capacity, info->map_capacity);
	}
	fill_budget(&info->budget, arena, status);
	if (info->charge_ns)
		PROTO_SET(status, charge_ns, info->charge_ns);
	if (info->map_capacity && rates->are_known)
		PROTO_SET(status, charges_per_second, rates->charges_per_second);
}

static void fill_discovery(struct discovery *discovery, struct arena *arena,
			   Cgperf__V1__Status *status)
{
	const struct container_array *live = &discovery_table(discovery)->live;
	struct discovery_state state = discovery_state(discovery);
	CLEANUP(freep) char *root = escape(state.root);

	status->root = arena_strdup(arena, root);
	PROTO_SET(status, containers, live->n);
	PROTO_SET(status, watches, state.tree.watches);

	status->left_out = arena_alloc(arena, live->n, sizeof(Cgperf__V1__LeftOut *));
	for (size_t i = 0; i < live->n; i++) {
		if (!live->items[i]->count_error)
			continue;

		Cgperf__V1__LeftOut *item = arena_alloc(arena, 1, sizeof(*item));
		cgperf__v1__left_out__init(item);
		item->id = live->items[i]->id;
		PROTO_SET(item, missing, derive_missing(live->items[i]->count_error));
		status->left_out[status->n_left_out++] = item;
	}
}

static void fill_ticks(const struct ticker_state *ticks, Cgperf__V1__Status *status)
{
	PROTO_SET(status, interval_ns, ticks->interval_ns);
	PROTO_SET(status, ticks, ticks->ticks);
	PROTO_SET(status, failed_ticks, ticks->failed_ticks);
	if (ticks->last_success_ns)
		PROTO_SET(status, last_success_ns, wall_ns_at(ticks->last_success_ns));
}

static void fill_warnings(struct health *health, struct arena *arena, Cgperf__V1__Status *status)
{
	CLEANUP(strv_done) struct strv warnings = {};

	health_list(health, &warnings);
	status->warnings = arena_alloc(arena, warnings.n, sizeof(char *));
	for (size_t i = 0; i < warnings.n; i++)
		status->warnings[status->n_warnings++] = arena_strdup(arena, warnings.items[i]);
}

void status_fill(const struct snapshot_sources *sources, const struct status_rates *rates,
		 struct health *health, struct arena *arena, Cgperf__V1__Status *status)
{
	status->version = PACKAGE_VERSION;
	status->cgroup_layout = (char *)mounts_layout(sources->measure->usage_reader.mounts);
	PROTO_SET(status, uptime_ns, monotonic_ns() - sources->ticks->started_ns);
	PROTO_SET(status, pid, getpid());
	if (rates->are_known)
		PROTO_SET(status, daemon_cpus, rate_since(rates->older_cpu, read_cpu_time()));

	fill_events(sources->measure, arena, status);
	fill_engine(engine_info(sources->measure->engine), rates, arena, status);
	fill_discovery(sources->discovery, arena, status);
	fill_ticks(sources->ticks, status);
	fill_warnings(health, arena, status);
	status->topology = placement_topology_message(&sources->measure->topology, arena);
}
