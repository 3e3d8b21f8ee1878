/* SPDX-License-Identifier: MIT */
/* The perf descriptors that count some events on one CPU, for the host or for one cgroup. */
#pragma once

#include "lib/perf/events.h"

struct counter_set {
	const struct event_list *events;
	event_mask open;
	event_mask paused; /* see counter_set_pause() */
	struct {
		int fd;			     /* or a negative errno */
		int leader;		     /* index of the event that leads its group */
		event_mask members;	     /* of the group that it leads, with itself; or 0 */
		struct counter_reading last; /* as of counter_set_advance() */
	} counters[];
};

/* Opens those wanted events that it can. Borrows events and cgroup_fd, which is -1 for the host. */
struct counter_set *counter_set_new(const struct event_list *events, const struct cpu_pmus *pmus,
				    event_mask wanted, int cpu, int cgroup_fd);
void counter_set_free(struct counter_set *set);
DEFINE_CLEANUP(struct counter_set *, counter_set_free)

/* Reads the lifetime counts of the open events. Returns 0 or a negative errno. */
MUST_CHECK int counter_set_read(const struct counter_set *set,
				struct counter_reading ret[MAX_EVENTS]);

/* Adds to sums what the counters advanced from their last readings to now. */
void counter_set_advance(struct counter_set *set, const struct counter_reading now[MAX_EVENTS],
			 struct counter_reading sums[MAX_EVENTS]);

/* Reads, and then advances. Returns 0 or a negative errno. */
MUST_CHECK int counter_set_collect(struct counter_set *set, struct counter_reading *sums);

/*
 * Pauses each group of several events that one of the leaders leads, and resumes the others. A
 * paused event advances as enabled but not running. One group always stays on, to measure that.
 */
void counter_set_pause(struct counter_set *set, event_mask leaders);

static inline size_t counter_set_descriptors(const struct counter_set *set)
{
	return set ? __builtin_popcount(set->open) : 0;
}

/* How the hardware events fit the PMU, beside the NMI watchdog. */
struct counter_fit {
	event_mask
		left_out; /* the optional events without which the rest fit, the last ones first */
	bool takes_turns; /* they would not fit even then, so none is left out */
};

/* Asks the kernel about one CPU, since a guest may have fewer counters than its model. */
struct counter_fit counter_set_fit(const struct event_list *events, const struct cpu_pmus *pmus,
				   int cpu);

/* Tries to open a counter, for a cgroup or with -1 for the host. Returns 0 or a negative errno. */
MUST_CHECK int counter_probe(int cgroup_fd);
