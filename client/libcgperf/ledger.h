/* SPDX-License-Identifier: MIT */
/* The totals that a subscription has delivered, so that another can go on from there. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* Starts out zeroed. Times are the daemon's monotonic ones. */
struct ledger {
	Cgperf__V1__Resume last; /* where the last snapshot ended, if it has a monotonic_ns */
	uint64_t before_last_ns;
	bool was_resumed;
	bool awaits_first; /* of a resumed subscription */

	struct ledger_entry *entries; /* a hash table, at most half full */
	size_t n, capacity;
};

/* Leaves it zeroed. */
void ledger_done(struct ledger *ledger);

/* Returns what a request needs to go on from the last snapshot, or NULL if there was none. */
Cgperf__V1__Resume *ledger_resume(struct ledger *ledger);

/*
 * Makes room for an unpacked snapshot. In a resumed subscription, it also makes each window start
 * where that container's last one ended. Returns 1 if it may have changed the snapshot, 0 if not,
 * or -ENOMEM.
 */
MUST_CHECK int ledger_adjust(struct ledger *ledger, Cgperf__V1__Snapshot *snapshot);

/* Notes that the snapshot last given to ledger_adjust() is delivered. This cannot fail. */
void ledger_commit(struct ledger *ledger, const Cgperf__V1__Snapshot *snapshot);
