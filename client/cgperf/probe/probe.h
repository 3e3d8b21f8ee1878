/* SPDX-License-Identifier: MIT */
/* The state of one probe, which its steps fill in turn. */
#pragma once

#include "client/cgperf/common/cli.h"
#include "client/cgperf/probe/estimate.h"
#include "client/cgperf/probe/freezer.h"

/* With more, each would get too few spells in a probe of any bearable length. */
#define PROBE_MAX_SUSPECTS 16

struct probe_suspect {
	const Cgperf__V1__Container *container;
	struct freezer *freezer; /* NULL if it was never to be held */
	char *reason;		 /* why it has no estimate, or NULL */
	struct estimate estimate;
};

struct probe {
	const struct cli *cli;
	struct cgperf *client;
	uint64_t duration_ns;

	/* The daemon's status and a snapshot of all containers, from which the rest is borrowed. */
	struct cgperf_reply *status, *host;
	const char *cost, *work; /* the measure's events, or NULL for cycles and instructions */
	const Cgperf__V1__Container *victim;

	struct freezer_host freezers;
	const char *origin; /* where the suspects come from, as a phrase */
	struct probe_suspect *suspects;
	size_t n_suspects, capacity;
	size_t n_held; /* those with a freezer */
};

static inline const char *probe_name_of(const Cgperf__V1__Container *container)
{
	return container->name ?: container->id;
}

/* Reports that a request to the daemon has failed, and returns an exit status. */
static inline int probe_fail_request(const struct probe *probe)
{
	return cli_fail("the request to %s failed: %s", probe->cli->socket,
			cgperf_error(probe->client));
}

/* Returns a query for one field of what the selector, which may be NULL, matches. */
static inline struct cgperf_query *probe_query(const char *selector, const char *field)
{
	struct cgperf_query *query;

	if (cgperf_query_new(&query) < 0 || cgperf_query_add_field(query, field) < 0 ||
	    (selector && cgperf_query_add_selector(query, selector) < 0))
		alloc_fail();
	return query;
}
DEFINE_CLEANUP(struct cgperf_query *, cgperf_query_free)
