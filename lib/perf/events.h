/* SPDX-License-Identifier: MIT */
/* The list of events to count: their encodings, their roles and their groups. */
#pragma once

#include <linux/perf_event.h>

#include "lib/perf/counter.h"
#include "lib/perf/cpu_events.h"
#include "lib/perf/cpus.h"
#include "lib/perf/event_encoding.h"
#include "lib/util/strv.h"

/* In a list, this word stands for the default events of the host's CPU. */
#define DEFAULT_EVENTS "default"

/* A set of events, a bit for each. */
typedef uint32_t event_mask;

/* What an event counts, whatever its name. The numbers are those of Counter.Role in the schema. */
enum event_role {
	EVENT_ROLE_NONE,
	EVENT_ROLE_CYCLES,
	EVENT_ROLE_INSTRUCTIONS,
	EVENT_ROLE_CACHE_REFERENCES,
	EVENT_ROLE_CACHE_MISSES,
	EVENT_ROLE_MEMORY_STALLS,
};

struct counted_event {
	char *name;
	struct event_encoding encoding;
	enum event_role role;
	int group;	/* events with the same number are on the PMU at the same times */
	bool in_braces; /* the list gave it its group */
	bool optional;	/* it is left out where it would make the others take turns */
	enum event_role stands_for; /* the role for which the table or the term name= chose it */
	const char *meaning;	    /* what it counts on this CPU, for a person; or NULL */
};

/* The indexes of two events to divide. Both are -1 if the list has no such pair. */
struct event_ratio {
	int dividend, divisor;
};

struct event_list {
	struct counted_event items[MAX_EVENTS];
	size_t n;
	struct event_ratio cpi, misses_per_instruction, miss_ratio;
	struct cpu_events cpu;
	struct strv lists; /* from which it was made */
};

/*
 * Encodes and groups the events of some lists, each as `perf stat -e` takes it. Returns 0, or
 * -EINVAL and why.
 */
MUST_CHECK int event_list_init(const struct strv *lists, struct problem *why,
			       struct event_list *ret);

/* Does the same for the machine whose /proc and /sys are below root. */
MUST_CHECK int event_list_init_at(const char *root, const struct strv *lists, struct problem *why,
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

/* Returns whether it needs a counter of the core's PMU. */
bool event_is_hardware(const struct counted_event *event);

/* Returns the kernel's software events among them, which are opened as one group. */
event_mask event_list_software(const struct event_list *list);

/* Returns cpu-clock and task-clock, where they are among them. */
event_mask event_list_clocks(const struct event_list *list);

/* Returns those for which event_is_hardware() holds. */
event_mask event_list_hardware(const struct event_list *list);

/* Returns whether it is the kernel's cache event, where the CPU's last level needs another. */
bool event_is_generic_cache(const struct event_list *list, const struct counted_event *event);
