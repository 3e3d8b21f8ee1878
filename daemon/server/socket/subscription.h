/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/cursor.h"
#include "proto/schema.h"

#define MAX_SUBSCRIPTIONS 64

struct subscription {
	struct subscription *prev, *next;
	struct arena arena;
	const Cgperf__V1__Request *request; /* in the arena */
	Cgperf__V1__SnapshotRequest wanted; /* what each of its snapshots holds */
	struct cursor cursor;
};

/* One client's subscriptions. Starts out zeroed but for the first three. */
struct subscriptions {
	size_t *n_in_all; /* of all clients */
	void (*on_due)(void *context);
	void *context;
	struct subscription *list; /* the one that has waited longest comes first */
	size_t request_bytes;	   /* that their unpacked requests take */
};

/*
 * Takes the arena that holds the request, on success. Returns 0, -EEXIST if the client has a
 * subscription with that id, -E2BIG at MAX_SUBSCRIPTIONS, or -ENOMEM.
 */
MUST_CHECK int subscriptions_add(struct subscriptions *subscriptions, struct monitor *monitor,
				 const Cgperf__V1__Request *request, struct arena *arena,
				 struct subscription **ret);
void subscriptions_remove(struct subscriptions *subscriptions, struct subscription *subscription);
void subscriptions_done(struct subscriptions *subscriptions);

struct subscription *subscriptions_find(const struct subscriptions *subscriptions, uint64_t id);

/* One that is owed a snapshot, each in its turn; or NULL. */
struct subscription *subscriptions_next_due(struct subscriptions *subscriptions);
