/* SPDX-License-Identifier: MIT */
/* Turns readings into the figures of a Container message. Nothing here reads a file or a clock. */
#pragma once

#include "daemon/monitor/history.h"
#include "lib/cgroup/usage.h"
#include "lib/perf/engine.h"
#include "lib/util/arena.h"
#include "proto/ratios.h"

/* The two samples between which a container's deltas and ratios are taken. */
struct derive_window {
	const struct history_sample *start, *end;
	int count_error; /* why the container has no counters, as a negative errno; or 0 */
	int cpu_error;	 /* why the end has no CPU time */
};

/* What is the same for all containers of a batch. */
struct deriver {
	const struct event_list *events;
	int32_t ratios[RATIO_INDEXES];
	struct engine_info info; /* as it was when the counters were read */
	const ProtobufCFieldDescriptor *usage_fields[USAGE_MAX_FIELDS];
	usage_fields groups[USAGE_GROUP_COUNT];
};

/* Borrows the events. */
void deriver_init(struct deriver *deriver, const struct event_list *events,
		  const struct engine_info *info);

/* Whether there are so few instructions that derive_counters() needs the CPU time to judge them. */
bool derive_needs_cpu_time(const struct deriver *deriver, const struct derive_window *window);

/* Whether instructions are counted in only user or only kernel mode, and judged by its time. */
bool derive_judges_by_mode(const struct event_list *events);

/*
 * Whether the instructions between two samples are too few for their time, however short that is.
 */
bool derive_seems_starved(const struct event_list *events, const struct history_sample *start,
			  const struct history_sample *end);

/* Whether derive_counters() gives only what it does for an idle window, with other values. */
bool derive_is_plain(const struct deriver *deriver, const struct derive_window *window);

/* Sets the counters and their ratios, with memory from the arena. */
void derive_counters(const struct deriver *deriver, const struct derive_window *window,
		     struct arena *arena, Cgperf__V1__Container *message);

/* Sets `cpus`, or the reason for its absence. */
void derive_cpus(const struct derive_window *window, Cgperf__V1__Container *message);

/* Sets the given fields of usage, or the reasons for their absence, with memory from the arena. */
void derive_usage(const struct deriver *deriver, const struct usage *usage, usage_fields fields,
		  struct arena *arena, Cgperf__V1__Container *message);

/* Returns the reason that an error of the cgroup readers or of engine_track() stands for. */
Cgperf__V1__Missing derive_missing(int error);

/* The same for an event that could not be opened. */
Cgperf__V1__Missing derive_event_missing(int error);
