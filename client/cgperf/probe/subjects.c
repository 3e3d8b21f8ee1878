/* SPDX-License-Identifier: MIT */
/* Finds the victim and the suspects, and decides which of those may be held back. */
#include "client/cgperf/probe/subjects.h"

#include <fnmatch.h>

#include "client/lookup.h"
#include "lib/detector/incident_log.h"
#include "lib/util/escape.h"

/* Neighbours are ranked over this time, which is long enough to show one that works in bursts. */
#define RANKING_WINDOW_NS (10 * NS_PER_S)
/* These many share the rounds of a default probe and still get 15 spells each. */
#define N_BUSIEST 5
/* A neighbour that uses fewer CPUs than this can hardly fill a cache or a memory bus. */
#define MIN_BUSY_CPUS 0.01
/* A quota that holds a container back does so within this time, which spans three periods. */
#define THROTTLING_SAMPLE_NS (300 * NS_PER_MS)

/* The host's own cgroups that only --match makes containers. */
static const char *const host_cgroups[] = { "*/system.slice", "*/init.scope" };

static const Cgperf__V1__Container *find_id(const struct cgperf_reply *reply, const char *id)
{
	const Cgperf__V1__Snapshot *snapshot = reply->response->snapshot;

	for (size_t i = 0; id && i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = snapshot->containers[i];

		if (container->cgroup && streq(container->id ?: "", id))
			return container;
	}
	return NULL;
}

/* Returns 0 or a negative errno. */
static int ask(const struct probe *probe, const char *selector, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = probe_query(selector, "cpu");

	cgperf_query_set_window_ns(query, RANKING_WINDOW_NS);
	return cgperf_snapshot(probe->client, query, ret);
}

int subjects_find_victim(struct probe *probe, const char *selector)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	const Cgperf__V1__Container *victim;
	struct problem why;

	if (ask(probe, selector, &reply) < 0)
		return probe_fail_request(probe);
	if (lookup_one(reply->response->snapshot, selector, &why, &victim) < 0)
		return cli_fail("cannot tell the victim: %s", why.text);

	if (ask(probe, NULL, &probe->host) < 0)
		return probe_fail_request(probe);
	probe->victim = find_id(probe->host, victim->id);
	return probe->victim ? EXIT_SUCCESS : cli_fail("the victim has exited");
}

static bool is_service(const Cgperf__V1__Container *container)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_cgroups); i++)
		if (fnmatch(host_cgroups[i], container->tenant ?: container->cgroup, 0) == 0)
			return true;
	/* Below any other container, or a user's slice, anybody can take a service's name. */
	if (container->tenant)
		return false;
	return streq(schema_label(container, "namespace") ?: "", "kube-system") ||
	       streq(container->runtime ?: "", "systemd");
}

static uint64_t throttled_ns(const Cgperf__V1__Container *container)
{
	return container && container->usage ? container->usage->cpu_throttled_ns : 0;
}

static bool is_related(const Cgperf__V1__Container *a, const Cgperf__V1__Container *b)
{
	return cgroup_path_within(a->cgroup, b->cgroup) || cgroup_path_within(b->cgroup, a->cgroup);
}

/* Returns why a container is not to be held, or NULL. `later` is NULL for one that was named. */
static const char *objection_to(const struct probe *probe, const Cgperf__V1__Container *container,
				const struct cgperf_reply *later)
{
	if (container == probe->victim)
		return "it is the victim";
	if (is_related(container, probe->victim))
		return "it contains the victim, or is a part of it";
	if (later && is_service(container))
		return "it is one of the host's services; name it to probe it";
	if (later && throttled_ns(find_id(later, container->id)) > throttled_ns(container))
		return "its CPU limit is holding it back already; name it to probe it";
	if (probe->n_held == PROBE_MAX_SUSPECTS)
		return "a probe takes at most " STRINGIFY(PROBE_MAX_SUSPECTS) " suspects";
	return NULL;
}

static void add(struct probe *probe, const Cgperf__V1__Container *container,
		const struct cgperf_reply *later)
{
	CLEANUP(freep) char *cgroup = NULL;
	struct probe_suspect suspect = { container };
	const char *reason;
	struct problem why;

	if (!container)
		return;
	for (size_t i = 0; i < probe->n_suspects; i++)
		if (probe->suspects[i].container == container)
			return;

	cgroup = escape_undo(xstrdup(container->cgroup));
	reason = objection_to(probe, container, later);
	if (!reason &&
	    freezer_new(&probe->freezers, cgroup, container->cgroup_id, &why, &suspect.freezer) < 0)
		reason = why.text;
	suspect.reason = reason ? xstrdup(reason) : NULL;

	probe->suspects = xgrow_zeroed(probe->suspects, &probe->capacity, probe->n_suspects + 1,
				       sizeof(*probe->suspects));
	probe->suspects[probe->n_suspects++] = suspect;
	probe->n_held += !reason;
}

/* A glob or a label does not name what it matches. Names go first, so that they prevail. */
static int add_selected(struct probe *probe, char *const *selectors, size_t n,
			const struct cgperf_reply *later)
{
	for (size_t i = 0; i < n; i++) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
		bool is_name = !strpbrk(selectors[i], "*?[=");
		const Cgperf__V1__Snapshot *matches;
		struct problem why;

		if (is_name != !later)
			continue;
		if (ask(probe, selectors[i], &reply) < 0)
			return probe_fail_request(probe);
		matches = reply->response->snapshot;
		if (lookup_check(matches, &why) < 0)
			return cli_fail("%s", why.text);
		for (size_t j = 0; j < matches->n_containers; j++)
			if (matches->containers[j]->cpus >= MIN_BUSY_CPUS ||
			    !lookup_is_spare_sandbox(matches, matches->containers[j]))
				add(probe, find_id(probe->host, matches->containers[j]->id), later);
	}
	return EXIT_SUCCESS;
}

/* Adds the suspects of the open incidents that are about efficiency, or of all others. */
static int add_accused(struct probe *probe, bool of_efficiency, const struct cgperf_reply *later)
{
	int r = cgperf_incidents(probe->client, false);

	while (r == 0) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
		const Cgperf__V1__Incident *incident;

		r = cgperf_next(probe->client, CLI_ANSWER_TIMEOUT_S * 1000, &reply);
		incident = r == 0 ? reply->response->incident : NULL;
		if (!incident || !incident_is_open(incident) ||
		    !streq(incident->victim ?: "", probe->victim->id) ||
		    (incident->harm == CGPERF__V1__INCIDENT__HARM__EFFICIENCY) != of_efficiency)
			continue;
		for (size_t i = 0; i < incident->n_suspects; i++)
			add(probe, find_id(probe->host, incident->suspects[i]->id), later);
	}
	return r == -ENODATA || r == -EOPNOTSUPP ? EXIT_SUCCESS : probe_fail_request(probe);
}

/* A container uses at least as much as any within it, and goes before those. */
static int compare_busiest_first(const void *a, const void *b)
{
	const Cgperf__V1__Container *x = *(Cgperf__V1__Container *const *)a;
	const Cgperf__V1__Container *y = *(Cgperf__V1__Container *const *)b;

	return (x->cpus < y->cpus) - (x->cpus > y->cpus) ?:
							   strcmp(x->cgroup ?: "", y->cgroup ?: "");
}

static void add_busiest(struct probe *probe, const struct cgperf_reply *later)
{
	const Cgperf__V1__Snapshot *host = probe->host->response->snapshot;

	qsort(host->containers, host->n_containers, sizeof(Cgperf__V1__Container *),
	      compare_busiest_first);
	for (size_t i = 0; i < host->n_containers && probe->n_held < N_BUSIEST; i++) {
		const Cgperf__V1__Container *container = host->containers[i];

		if (container->cpus >= MIN_BUSY_CPUS && container->id && container->cgroup &&
		    !is_related(container, probe->victim))
			add(probe, container, later);
	}
}

int subjects_find_suspects(struct probe *probe, char *const *selectors, size_t n)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *later = NULL;

	usleep(THROTTLING_SAMPLE_NS / NS_PER_US);
	if (ask(probe, NULL, &later) < 0)
		return probe_fail_request(probe);

	probe->origin = "as given";
	if (n > 0)
		return add_selected(probe, selectors, n, NULL) ?:
			       add_selected(probe, selectors, n, later);

	probe->origin = "from its open incidents";
	if (add_accused(probe, true, later) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (probe->n_held > 0)
		return EXIT_SUCCESS;

	/* Whoever makes it wait need not be the one who raises its CPI. */
	if (add_accused(probe, false, later) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	probe->origin = probe->n_held > 0 ? "from its open incidents and its busiest neighbours" :
					    "its busiest neighbours";
	add_busiest(probe, later);
	return EXIT_SUCCESS;
}
