/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/history.h"
#include "lib/cgroup/usage.h"
#include "lib/perf/engine.h"
#include "lib/util/arena.h"
#include "proto/schema.h"

/* From readings to a Container message. Nothing here reads a file or a clock. */

struct window {
	const struct sample *start, *end;
	int count_error; /* why the container has no counters, as a negative errno; or 0 */
	int cpu_error;	 /* why the end has no CPU time */
};

/* What is the same for all containers of a batch. */
struct deriver {
	struct arena *arena; /* for the parts of messages */
	const struct event_list *events;
	struct engine_info info; /* as it was when the counters were read */
	const ProtobufCFieldDescriptor *usage_fields[USAGE_MAX_FIELDS];
	usage_fields groups[USAGE_GROUP_COUNT];
};

/* Borrows arena and events. */
void deriver_init(struct deriver *deriver, struct arena *arena, const struct event_list *events,
		  const struct engine_info *info);

/* Whether there are so few instructions that derive_counters() needs the CPU time to judge them. */
bool derive_needs_cpu_time(const struct deriver *deriver, const struct window *window);

/* Sets the counters and their ratios. Returns 0 or -ENOMEM. */
MUST_CHECK int derive_counters(const struct deriver *deriver, const struct window *window,
			       Cgperf__V1__Container *message);

void derive_cpus(const struct window *window, Cgperf__V1__Container *message);

/* Sets the given fields of usage, or the reasons for their absence. Returns 0 or -ENOMEM. */
MUST_CHECK int derive_usage(const struct deriver *deriver, const struct usage *usage,
			    usage_fields fields, Cgperf__V1__Container *message);

/* The reason that an error of the cgroup readers or of engine_track() stands for. */
Cgperf__V1__Missing missing_from_error(int error);

/* The same for an event that could not be opened. */
Cgperf__V1__Missing missing_from_event_error(int error);
