/* SPDX-License-Identifier: MIT */
/* Fills in Counter.role and Container.tenant, which recordings from cgperfd 0.1.0 lack. */
#pragma once

#include "lib/perf/counter.h"
#include "lib/util/arena.h"
#include "lib/util/strv.h"
#include "proto/schema.h"

/* Remembers the roles of the latest list of events, since encoding is slow. Starts out zeroed. */
struct backfill {
	struct strv events;
	Cgperf__V1__Counter__Role roles[MAX_EVENTS]; /* 0 for none */
};

/*
 * Adds the roles and tenants that a current daemon would have sent. A snapshot that has any role or
 * tenant comes from such a daemon, and is left as it is. The tenants' strings are put in the arena.
 */
void backfill_snapshot(struct backfill *backfill, Cgperf__V1__Snapshot *snapshot,
		       struct arena *arena);

void backfill_done(struct backfill *backfill);
