/* SPDX-License-Identifier: MIT */
/* The list of events to count: their encodings, their roles and their groups. */
#pragma once

#include <linux/perf_event.h>

#include "lib/perf/counter.h"
#include "lib/perf/cpus.h"
#include "lib/perf/event_encoding.h"
#include "lib/util/strv.h"

#define DEFAULT_EVENTS \
	"cycles,instructions,cache-references,cache-misses,context-switches,page-faults"

/* A set of events, a bit for each. */
typedef uint32_t event_mask;

/* What an event counts, whatever its name. The numbers are those of Counter.Role in the schema. */
enum event_role {
	EVENT_ROLE_NONE,
	EVENT_ROLE_CYCLES,
	EVENT_ROLE_INSTRUCTIONS,
	EVENT_ROLE_CACHE_REFERENCES,
	EVENT_ROLE_CACHE_MISSES,
};

struct counted_event {
	char *name;
	struct event_encoding encoding;
	enum event_role role;
	int group; /* events with the same number are on the PMU at the same times */
};

/* The indexes of two events to divide. Both are -1 if the list has no such pair. */
struct event_ratio {
	int dividend, divisor;
};

struct event_list {
	struct counted_event items[MAX_EVENTS];
	size_t n;
	struct event_ratio cpi, misses_per_instruction, miss_ratio;
};

/* Encodes at most MAX_EVENTS names, and groups them. Returns 0, or a negative errno and why. */
MUST_CHECK int event_list_init(const struct strv *names, struct problem *why,
			       struct event_list *ret);

/*
 * Sets the ratios and the roles of a list whose items have their encodings. This is the only place
 * that decides which event is which; event_list_init() calls it. Where several events could have a
 * role, one that matches its partner wins, then one without modifiers, then the first.
 */
void event_list_assign_roles(struct event_list *events);

void event_list_done(struct event_list *events);

/*
 * Gives the attributes with which to open an event on one CPU. With name_pmu, a generic event names
 * the core's PMU, which only recent kernels understand. Returns 0, or -EOPNOTSUPP if the event is
 * not for that kind of core.
 */
MUST_CHECK int event_attr(const struct counted_event *event, const struct cpu_pmus *pmus, int cpu,
			  bool name_pmu, struct perf_event_attr *ret);

bool event_is_hardware(const struct counted_event *event);

/* Returns the kernel's software events among them, which are opened as one group. */
event_mask event_list_software(const struct event_list *list);

/* Returns cpu-clock and task-clock, where they are among them. */
event_mask event_list_clocks(const struct event_list *list);
