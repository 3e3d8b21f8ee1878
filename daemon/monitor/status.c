/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/status.h"

#include "daemon/monitor/derive.h"
#include "daemon/monitor/discover.h"
#include "lib/perf/explain.h"
#include "lib/util/escape.h"
#include "lib/util/log.h"

#define CPU_MARK_EVERY_NS (60 * NS_PER_S)

/* How long something that happened once stays among the warnings. */
#define MISHAP_SHOWN_NS (600 * NS_PER_S)
/* How often a warning that comes and goes may be logged. */

/* Warnings are logged when their text is new, so they hold no number that keeps changing. */

static bool is_recent(const struct mishaps *mishaps)
{
	return mishaps->n > 0 && monotonic_ns() - mishaps->last_ns < MISHAP_SHOWN_NS;
}

/* One warning for all events that share a cause. */
static int warn_of_events(const struct monitor *monitor, struct strv *warnings)
{
	const struct event_state *states = engine_info(monitor->engine)->events;
	const struct event_list *events = &monitor->events;
	const char *causes[MAX_EVENTS];
	int r = 0;

	for (size_t i = 0; i < events->n; i++)
		causes[i] = explain_event(&events->items[i], &states[i]);

	for (size_t i = 0; r == 0 && i < events->n; i++) {
		struct problem names;

		if (!causes[i])
			continue;
		problem_format(&names, "%s", events->items[i].name);
		for (size_t j = i + 1; j < events->n; j++)
			if (causes[j] && streq(causes[i], causes[j])) {
				problem_format(&names, "%s, %s", names.text, events->items[j].name);
				causes[j] = NULL;
			}
		r = strv_addf(warnings, "%s: %s", names.text, causes[i]);
	}
	return r;
}

static int warn_of_refusal(int refusal, struct strv *warnings)
{
	if (refusal == REFUSED_FOR_NOW)
		return 0;
	if (refusal == REFUSED_TABLE_FULL)
		return strv_addf(warnings,
				 "some containers are not listed: the limit is %d; "
				 "narrow the settings root and match",
				 MAX_CONTAINERS);
	if (refusal == REFUSED_TENANT_FULL)
		return strv_addf(warnings,
				 "a tenant has more than %d nested containers; "
				 "the rest count only for the tenant",
				 TENANT_MAX_CONTAINERS);
	return strv_addf(warnings, "some containers have no counters: %s",
			 explain_untracked(refusal));
}

static int warn_of_refusals(const struct monitor *monitor, struct strv *warnings)
{
	bool seen[256] = {};
	const struct place *place;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(monitor->refused); i++)
		DL_FOREACH (monitor->refused[i], place)
			if (r == 0 && !TAKE(seen[(uint8_t)-place->refusal], true))
				r = warn_of_refusal(place->refusal, warnings);
	return r;
}

static int warn_of_tree(const struct monitor *monitor, struct strv *warnings)
{
	struct tree_stats stats = tree_stats(monitor->tree);
	const char *partial = mounts_partial(&monitor->mounts);
	int r = 0;

	if (partial)
		r = strv_addf(warnings, "%s" MOUNTS_PARTIAL_ADVICE, partial);
	if (r == 0 && stats.error == -ENOSPC)
		r = strv_add(warnings, "out of inotify watches, so new containers are found late; "
				       "raise fs.inotify.max_user_watches");
	else if (r == 0 && stats.error)
		r = strv_addf(warnings, "some cgroups cannot be watched or listed: %s%s",
			      strerror(-stats.error),
			      stats.error == -EACCES ? "; grant CAP_DAC_READ_SEARCH" : "");
	if (r == 0 && is_recent(&monitor->health.overflows))
		r = strv_add(warnings, "the inotify queue overflowed, and all cgroups were scanned "
				       "again; raise fs.inotify.max_queued_events");
	if (r == 0 && stats.truncated)
		r = strv_addf(warnings,
			      "%s has more than %d cgroups below it; the rest count only for it",
			      stats.truncated, TENANT_MAX_CGROUPS);
	if (r == 0 && stats.flooding)
		r = strv_addf(warnings,
			      "%s changes its cgroups more than %d times a second; "
			      "containers nested in it are found late, or count only for it",
			      stats.flooding, TENANT_MAX_CHANGES_PER_S);
	return r;
}

/* Only what stands before the first wildcard is compared, so this never errs. */
static int warn_of_globs(const struct monitor *monitor, struct strv *warnings)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < monitor->match.n; i++) {
		const char *glob = monitor->match.items[i];
		size_t plain = min_u64(strcspn(glob, "*?["), strlen(monitor->root));

		if (strncmp(glob, monitor->root, plain) != 0)
			r = strv_addf(
				warnings,
				"match = %s fits nothing below root = %s; give the whole path",
				glob, monitor->root);
	}
	return r;
}

static int warn_of_engine(const struct monitor *monitor, struct strv *warnings)
{
	int r = 0;

	if (mounts_counting(&monitor->mounts) < 0)
		r = strv_add(warnings, "containers have no counters: mount cgroup2, "
				       "or the v1 controller perf_event");
	if (r == 0 && monitor->health.tick_error < 0)
		r = strv_addf(warnings,
			      "some CPU's counters cannot be read, so counts are partial: %s",
			      strerror(-monitor->health.tick_error));
	if (r == 0 && is_recent(&monitor->health.missed_births))
		r = strv_add(warnings,
			     "cgroups were made faster than the BPF map, or their tenant's "
			     "share of it, could take them; any that are containers are "
			     "counted from since_ns, not from birth");
	return r;
}

static int add_escaped(struct strv *warnings, const char *raw)
{
	CLEANUP(freep) char *text = escape(raw);

	return text ? strv_add(warnings, text) : -ENOMEM;
}

static int list_warnings(const struct monitor *monitor, struct strv *ret)
{
	static int (*const sources[])(const struct monitor *, struct strv *) = {
		warn_of_events, warn_of_engine, warn_of_globs, warn_of_refusals, warn_of_tree,
	};
	CLEANUP(strv_done) struct strv raw = {};
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sources); i++)
		r = sources[i](monitor, &raw);

	for (size_t i = 0; r == 0 && i < raw.n; i++)
		r = add_escaped(ret, raw.items[i]);
	return r;
}

static void note_mishaps(struct mishaps *mishaps, uint64_t n, uint64_t now_ns)
{
	if (TAKE(mishaps->n, n) != n)
		mishaps->last_ns = now_ns;
}

/* A tenant can make a warning come and go at will, and must not fill the log that way. */
static int log_if_new(struct monitor_health *health, const char *warning)
{
	if (strv_contains(&health->warnings, warning) || strv_contains(&health->logged, warning))
		return 0;
	log_warning("health", "%s", warning);
	return strv_add(&health->logged, warning);
}

static int refresh_warnings(struct monitor *monitor)
{
	CLEANUP(strv_done) struct strv warnings = {};
	struct monitor_health *health = &monitor->health;
	uint64_t now_ns = monotonic_ns();
	int r;

	note_mishaps(&health->overflows, tree_stats(monitor->tree).overflows, now_ns);
	note_mishaps(&health->missed_births, engine_info(monitor->engine)->missed_births, now_ns);
	r = list_warnings(monitor, &warnings);
	if (r < 0)
		return r;

	if (log_is_due(&health->logged_since_ns))
		strv_done(&health->logged);
	for (size_t i = 0; i < warnings.n; i++)
		r = log_if_new(health, warnings.items[i]) ?: r;
	if (health->notice.text[0])
		r = add_escaped(&warnings, health->notice.text) ?: r;
	health_list(monitor->conditions, &warnings);
	SWAP(health->warnings, warnings);
	return r;
}

void status_set_notice(struct monitor *monitor, const struct problem *notice)
{
	monitor->health.notice = *notice;
}

void status_watch(struct monitor *monitor)
{
	struct monitor_health *health = &monitor->health;
	uint64_t charges = engine_info(monitor->engine)->charges, now_ns = monotonic_ns();

	if (health->charges_at_ns)
		health->charges_per_second = (double)(charges - health->charges) * NS_PER_S /
					     (double)(now_ns - health->charges_at_ns);
	health->charges = charges;
	health->charges_at_ns = now_ns;

	if (!health->newer.at_ns || now_ns - health->newer.at_ns >= CPU_MARK_EVERY_NS) {
		struct cpu_mark now = { now_ns, clock_ns(CLOCK_PROCESS_CPUTIME_ID) };

		health->older = health->newer.at_ns ? health->newer : now;
		health->newer = now;
	}

	/* Out of memory, the next call logs what this one could not. */
	refresh_warnings(monitor);
}

static int fill_events(const struct monitor *monitor, struct arena *arena,
		       Cgperf__V1__Status *status)
{
	const struct event_state *states = engine_info(monitor->engine)->events;
	const struct event_list *events = &monitor->events;
	Cgperf__V1__EventStatus *items = arena_alloc(arena, events->n, sizeof(*items));

	status->events = arena_alloc(arena, events->n, sizeof(Cgperf__V1__EventStatus *));
	if (!items || !status->events)
		return -ENOMEM;

	for (size_t i = 0; i < events->n; i++) {
		Cgperf__V1__EventStatus *item = status->events[status->n_events++] = &items[i];

		cgperf__v1__event_status__init(item);
		item->event = events->items[i].name;
		if (events->items[i].role)
			PROTO_SET(item, role, (int)events->items[i].role);
		item->detail = (char *)explain_event(&events->items[i], &states[i]);
		if (states[i].error)
			PROTO_SET(item, missing, missing_from_event_error(states[i].error));
		else if (states[i].starved)
			PROTO_SET(item, missing, MISSING(NOT_COUNTED));
	}
	return 0;
}

static int fill_left_out(const struct monitor *monitor, struct arena *arena,
			 Cgperf__V1__Status *status)
{
	const struct container *container;

	status->left_out =
		arena_alloc(arena, table_live(&monitor->table), sizeof(Cgperf__V1__LeftOut *));
	if (!status->left_out)
		return -ENOMEM;

	TABLE_FOREACH (container, &monitor->table) {
		if (!container->count_error)
			continue;

		Cgperf__V1__LeftOut *item = arena_alloc(arena, 1, sizeof(*item));
		if (!item)
			return -ENOMEM;
		cgperf__v1__left_out__init(item);
		item->id = container->id;
		PROTO_SET(item, missing, missing_from_error(container->count_error));
		status->left_out[status->n_left_out++] = item;
	}
	return 0;
}

static void fill_figures(const struct monitor *monitor, Cgperf__V1__Status *status)
{
	const struct engine_info *info = engine_info(monitor->engine);
	const struct monitor_health *health = &monitor->health;

	PROTO_SET(status, pid, getpid());
	PROTO_SET(status, uptime_ns, monotonic_ns() - health->started_ns);
	PROTO_SET(status, interval_ns, monitor->interval_ns);
	PROTO_SET(status, containers, table_live(&monitor->table));
	PROTO_SET(status, ticks, health->ticks);
	PROTO_SET(status, failed_ticks, health->failed_ticks);
	PROTO_SET(status, watches, tree_stats(monitor->tree).watches);
	PROTO_SET(status, counter_descriptors, info->descriptors);
	if (health->last_success_ns)
		PROTO_SET(status, last_success_ns, wall_ns_at(health->last_success_ns));
	if (health->last_batch_ns)
		PROTO_SET(status, last_batch_duration_ns, health->last_batch_ns);

	if (info->map_capacity) {
		PROTO_SET(status, map_entries, info->map_entries);
		PROTO_SET(status, map_capacity, info->map_capacity);
	}
	if (info->charge_ns)
		PROTO_SET(status, charge_ns, info->charge_ns);
	/* A rate takes two readings. */
	if (monitor->tidies > 1)
		PROTO_SET(status, daemon_cpus,
			  (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - health->older.cpu_ns) /
				  (double)(monotonic_ns() - health->older.at_ns));
	if (info->map_capacity && monitor->tidies > 1)
		PROTO_SET(status, charges_per_second, health->charges_per_second);
}

/* Moves a string, which may be NULL, into the arena. */
static char *adopt(struct arena *arena, char *text)
{
	CLEANUP(freep) char *owned = text;

	return owned ? arena_strdup(arena, owned) : NULL;
}

int status_fill(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status)
{
	const struct engine_info *info = engine_info(monitor->engine);

	status->version = PACKAGE_VERSION;
	status->engine = (char *)info->name;
	status->engine_reason = info->no_bpf.text[0] ? (char *)info->no_bpf.text : NULL;
	status->cgroup_layout = (char *)mounts_layout(&monitor->mounts);
	status->root = adopt(arena, escape(monitor->root));
	status->counted_cpus = adopt(arena, cpu_mask_format(&info->cpus));
	if (!status->root || !status->counted_cpus || refresh_warnings(monitor) < 0)
		return -ENOMEM;

	status->warnings = monitor->health.warnings.items;
	status->n_warnings = monitor->health.warnings.n;
	fill_figures(monitor, status);
	return fill_events(monitor, arena, status) ?: fill_left_out(monitor, arena, status);
}
