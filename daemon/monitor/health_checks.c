/* SPDX-License-Identifier: MIT */
/* One check for each part of the monitor, with the messages and remedies that operators see. */
#include "daemon/monitor/health_checks.h"

#include "daemon/discovery/cgroup_entry.h"
#include "lib/perf/explain.h"
#include "lib/util/parse.h"

/* One tick that fails or is late is no reason to have the daemon restarted. */
#define GRACE_TICKS 3
#define GRACE_NS (2 * NS_PER_S)

/* Names are checked by going through all containers, so a larger host does that more rarely. */
#define NAMES_CHECKED_PER_S 100

static void check_ticks(const struct health_checks *checks)
{
	const struct ticker_state *ticks = checks->sources->ticks;
	uint64_t age_ns = monotonic_ns() - (ticks->last_success_ns ?: ticks->started_ns);

	health_set_if(checks->health, HEALTH_TICKS_STALLED,
		      age_ns > GRACE_TICKS * ticks->interval_ns + GRACE_NS,
		      "no tick has read every CPU for %s; %ju of %ju have failed",
		      format_duration(age_ns).text, (uintmax_t)ticks->failed_ticks,
		      (uintmax_t)ticks->ticks);
	health_set_if(checks->health, HEALTH_CPU_UNREADABLE, ticks->error < 0,
		      "some CPU's counters cannot be read, so counts are partial: %s",
		      strerror(-ticks->error));
}

/* Events that fail for the same reason share a message. */
static void check_events(const struct health_checks *checks)
{
	const struct engine_event_state *states =
		engine_info(checks->sources->measure->engine)->events;
	const struct event_list *events = checks->sources->measure->events;
	CLEANUP(strv_done) struct strv messages = {};
	const char *causes[MAX_EVENTS];

	for (size_t i = 0; i < events->n; i++)
		causes[i] = explain_event(&events->items[i], &states[i]);

	for (size_t i = 0; i < events->n; i++) {
		struct problem names;

		if (!causes[i])
			continue;
		problem_format(&names, "%s", events->items[i].name);
		for (size_t j = i + 1; j < events->n; j++)
			if (causes[j] && streq(causes[i], causes[j])) {
				problem_format(&names, "%s, %s", names.text, events->items[j].name);
				causes[j] = NULL;
			}
		strv_addf(&messages, "%s: %s", names.text, causes[i]);
	}
	if (engine_info(checks->sources->measure->engine)->host_is_biased)
		strv_add(&messages,
			 "the host's own hardware counts may be too low, since the events "
			 "do not fit the PMU; count fewer, or use the bpf engine");
	health_set(checks->health, HEALTH_EVENTS_NOT_COUNTED, &messages);
}

static void check_engine(struct health_checks *checks)
{
	uint64_t missed_births = engine_info(checks->sources->measure->engine)->missed_births;

	health_set_if(
		checks->health, HEALTH_NO_COUNTING_HIERARCHY,
		mounts_perf_hierarchy(checks->sources->measure->usage_reader.mounts) < 0,
		"containers have no counters: mount cgroup2, or the v1 controller perf_event");
	if (TAKE(checks->missed_births, missed_births) != missed_births)
		health_raise(checks->health, HEALTH_BIRTHS_MISSED,
			     "cgroups were made faster than the BPF map, or their tenant's "
			     "share of it, could take them; any that are containers are "
			     "counted from since_ns, not from birth");
}

/* Only what stands before the first wildcard is compared, so there are no false alarms. */
static void check_globs(const struct health_checks *checks, const char *root,
			const struct strv *match)
{
	CLEANUP(strv_done) struct strv messages = {};

	for (size_t i = 0; i < match->n; i++) {
		const char *glob = match->items[i];

		if (strncmp(glob, root, min_u64(strcspn(glob, "*?["), strlen(root))) != 0)
			strv_addf(&messages,
				  "match = %s fits nothing below root = %s; give the whole path",
				  glob, root);
	}
	health_set(checks->health, HEALTH_GLOBS_OUTSIDE_ROOT, &messages);
}

static void check_refusals(const struct health_checks *checks, const int *refusals, size_t n)
{
	CLEANUP(strv_done) struct strv messages = {};

	for (size_t i = 0; i < n; i++) {
		if (refusals[i] == DISCOVERY_TABLE_FULL)
			strv_addf(&messages,
				  "some containers are not listed: the limit is %d; "
				  "narrow the settings root and match",
				  DISCOVERY_MAX_CONTAINERS);
		else if (refusals[i] == DISCOVERY_TENANT_FULL)
			strv_addf(&messages,
				  "a tenant has more than %d nested containers; "
				  "the rest count only for the tenant",
				  DISCOVERY_TENANT_MAX_CONTAINERS);
		else
			strv_addf(&messages, "some containers have no counters: %s",
				  explain_untracked(refusals[i]));
	}
	health_set(checks->health, HEALTH_CONTAINERS_REFUSED, &messages);
}

static char *explain_unnamed(const struct container *container, const char *host_root)
{
	static const char *const usual_folders[][2] = {
		{ "docker", "/var/lib/docker" },
		{ "ecs", "/var/lib/docker" },
		{ "podman", "/var/lib/containers" },
		{ "crio", "/run/containers" },
		{ "mesos", "the agent's work directory, which the setting mesos-work-dir names," },
	};
	const char *runtime = container->runtime,
		   *folder = "/run/containerd or /var/log/containers";

	for (size_t i = 0; i < ARRAY_SIZE(usual_folders); i++)
		if (streq(runtime, usual_folders[i][0]))
			folder = usual_folders[i][1];
	if (container->nested && recognition_is_below_user_slice(container->cgroup))
		folder = "~/.local/share, which ProtectHome=yes in a unit hides,";

	switch (naming_failure(container)) {
	case NAME_LOOKUP_DENIED:
		return xasprintf(
			"permission to read the files of %s below host-root = %s is denied; "
			"run the daemon as root, or grant CAP_DAC_READ_SEARCH",
			runtime, host_root);
	case NAME_LOOKUP_BAD_FILE:
		return xasprintf("the files of %s are invalid, or exceed the limit; "
				 "set log-level = debug to see which",
				 runtime);
	case NAME_LOOKUP_NO_FILE:
		return xasprintf(
			"the folders of %s below host-root = %s have no files for them; "
			"if its data has been moved, name the new folder in its own file of "
			"settings, as FILES in cgperfd(8) lists them, and make that visible to the daemon",
			runtime, host_root);
	default:
		return xasprintf(
			"the files of %s were not found in %s below host-root = %s; if the "
			"daemon runs in a container, mount that folder of the host below host-root",
			runtime, folder, host_root);
	}
}

/* Only containers that can have a name count, and no services, which would outnumber them. */
static void check_names(struct health_checks *checks, const char *host_root)
{
	const struct container_array *live = &discovery_table(checks->sources->discovery)->live;
	const struct container *example = NULL;
	CLEANUP(freep) char *reason = NULL;
	size_t n = 0, n_unnamed = 0;

	if (monotonic_ns() < checks->names_due_ns)
		return;
	checks->names_due_ns = monotonic_ns() + live->n / NAMES_CHECKED_PER_S * NS_PER_S;
	for (size_t i = 0; i < live->n; i++) {
		const struct container *it = live->items[i];

		/* Log links name all of a pod but its sandbox, and that is no fault. */
		if (naming_failure(it) && !cgroup_entry_is_in_named_pod(it)) {
			n_unnamed++;
			if (!example || naming_failure(it) > naming_failure(example))
				example = it;
		}
	}
	for (size_t i = 0; example && i < live->n; i++) {
		const struct container *it = live->items[i];

		n += it->name_query || (container_name(it) && !streq(it->runtime, "systemd"));
	}
	if (example && 2 * n_unnamed > n)
		reason = explain_unnamed(example, host_root);
	health_set_if(checks->health, HEALTH_CONTAINERS_UNNAMED, reason,
		      "most containers have no name: %s", reason ?: "");
}

static void check_tree(struct health_checks *checks, struct tree_stats stats)
{
	const char *partial = mounts_partial(checks->sources->measure->usage_reader.mounts);
	struct health *health = checks->health;

	health_set_if(health, HEALTH_MOUNT_PARTIAL, partial, "%s" MOUNTS_PARTIAL_ADVICE,
		      partial ?: "");
	if (stats.error == -ENOSPC)
		health_raise(health, HEALTH_CGROUPS_UNWATCHED,
			     "out of inotify watches, so new containers are found late; "
			     "raise fs.inotify.max_user_watches");
	else
		health_set_if(health, HEALTH_CGROUPS_UNWATCHED, stats.error,
			      "some cgroups cannot be watched or listed: %s%s",
			      strerror(-stats.error),
			      stats.error == -EACCES ? "; grant CAP_DAC_READ_SEARCH" : "");
	if (TAKE(checks->inotify_overflows, stats.overflows) != stats.overflows)
		health_raise(health, HEALTH_INOTIFY_OVERFLOW,
			     "the inotify queue overflowed, and all cgroups were scanned again; "
			     "raise fs.inotify.max_queued_events");

	health_set_if(health, HEALTH_TENANT_OVER_QUOTA, stats.truncated,
		      "%s has more than %d cgroups below it; the rest count only for it",
		      stats.truncated ?: "", DISCOVERY_TENANT_MAX_CGROUPS);
	health_set_if(health, HEALTH_TENANT_RATE_LIMITED, stats.rate_limited_tenant,
		      "%s changes its cgroups more than %d times a second; "
		      "containers nested in it are found late, or count only for it",
		      stats.rate_limited_tenant ?: "", TREE_TENANT_MAX_CHANGES_PER_S);
}

void health_checks_run(struct health_checks *checks)
{
	struct discovery_state discovery = discovery_state(checks->sources->discovery);

	check_ticks(checks);
	check_events(checks);
	check_engine(checks);
	check_globs(checks, discovery.root, discovery.match);
	check_refusals(checks, discovery.refusals, discovery.n_refusals);
	check_names(checks, discovery.host_root);
	check_tree(checks, discovery.tree);
}
