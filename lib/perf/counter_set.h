/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/perf/events.h"

/* A set of events, a bit for each. */
typedef uint32_t event_mask;

/* The descriptors that count some events on one CPU, for the whole host or for one cgroup. */
struct counter_set {
	const struct event_list *events;
	event_mask open;
	event_mask paused; /* see counter_set_pause() */
	struct {
		int fd;
		int leader;		     /* index of the event that leads its group */
		struct counter_reading last; /* for the user of the set */
	} counters[];
};

/*
 * Opens what it can of the wanted events, and sets errors[i] for each of them. Borrows events and
 * cgroup_fd, which is -1 for the whole host. Returns 0 or -ENOMEM.
 */
MUST_CHECK int counter_set_new(const struct event_list *events, const struct core_pmus *pmus,
			       event_mask wanted, int cpu, int cgroup_fd, int errors[MAX_EVENTS],
			       struct counter_set **ret);
void counter_set_free(struct counter_set *set);
DEFINE_CLEANUP(struct counter_set *, counter_set_free)

/* Gives the open events' lifetime readings. Returns 0 or a negative errno. */
MUST_CHECK int counter_set_read(const struct counter_set *set,
				struct counter_reading ret[MAX_EVENTS]);

/* Adds to sums what the counters advanced from their last readings to now. */
void counter_set_advance(struct counter_set *set, const struct counter_reading now[MAX_EVENTS],
			 struct counter_reading sums[MAX_EVENTS]);

/*
 * Pauses the groups of several events that these events lead, and resumes all others. Advances show
 * a paused event as enabled but not running. One group always stays on, to keep that time.
 */
void counter_set_pause(struct counter_set *set, event_mask leaders);

/* The index of an open event, or -1. */
int counter_set_any(const struct counter_set *set);

/* Whether this process may open a counter, for the host or for a cgroup: 0 or a negative errno. */
MUST_CHECK int counter_probe(int cgroup_fd);
