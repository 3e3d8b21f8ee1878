/* SPDX-License-Identifier: MIT */
/* Decides which pods hear of an incident, and what each may be told. */
#pragma once

#include "client/cgperf-events/event_queue.h"
#include "proto/schema.h"

struct pod_events {
	const char *socket;
	bool names_other_namespaces;
	struct event_queue *queue;
};

/* Queues the Events for a message. `known` is the last on the same incident, or NULL. */
void pod_events_add(const struct pod_events *events, const Cgperf__V1__Incident *known,
		    const Cgperf__V1__Incident *incident);
