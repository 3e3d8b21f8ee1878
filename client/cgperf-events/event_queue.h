/* SPDX-License-Identifier: MIT */
/* The Events that the API server has yet to get, with their repeats folded. */
#pragma once

#include "client/cgperf-events/party.h"
#include "lib/util/hash.h"
#include "lib/util/tenant_quota.h"

/* Several for each container of a full node. They take about 2 KiB each. */
#define EVENT_QUEUE_MAX 2000
/* More than one victim can have in the hour for which Kubernetes keeps an Event. */
#define EVENT_MAX_INCIDENTS 100

struct event_reason {
	const char *name, *type;
};

struct queued_event {
	char *name, *namespace, *pod, *pod_uid, *message;
	const struct event_reason *reason;
	uint64_t first_ns, last_ns; /* wall clock */

	/* The incidents that it counts, each known by its since_ns. */
	uint64_t incidents[EVENT_MAX_INCIDENTS];
	size_t n_incidents;

	uint64_t retry_ns; /* monotonic; 0 unless it has failed */
	struct tenant_quota_entry quota;
	UT_hash_handle hh;
};

/* Starts out zeroed. */
struct event_queue {
	struct queued_event *events; /* by name, oldest first */
	struct tenant_quota namespaces;
	uint64_t warned_ns;
};

/* What one message of the daemon means to one pod. */
struct event_news {
	const struct party *party;
	const struct event_reason *reason;
	const char *topic; /* With the same container and reason, news on one topic is one Event. */
	const char *message;
	uint64_t since_ns, time_ns;
};

/* Copies news. In a full queue, the namespace with the most Events loses its oldest. */
void event_queue_add(struct event_queue *queue, const struct event_news *news);

/* Returns the oldest Event that has not failed, else the first to be tried again, else NULL. */
struct queued_event *event_queue_next(const struct event_queue *queue);

void event_queue_remove(struct event_queue *queue, struct queued_event *event);
void event_queue_done(struct event_queue *queue);
