/* SPDX-License-Identifier: MIT */
/* What slot_table.c, which hands out slots, shares with slot_totals.c, which adds them up. */
#pragma once

#include "lib/perf/estimator.h"
#include "lib/perf/slot_table.h"
#include "lib/util/hash.h"

/* What a charge needs comes first, and the totals before all, so that slot_of() can cast. */
struct slot {
	struct engine_totals totals; /* of its subtree */
	struct slot *parent;
	void *data;	/* of a counted cgroup; the listener for waits, if any, holds it */
	uint32_t index; /* in the BPF array */
	uint32_t seen_stalls, seen_exits;
	bool is_tracked, is_counted, is_tenant, is_outside, is_retired;
	bool has_changed; /* it is listed as such */
	struct slot *children;
	struct charge_counter *seen; /* what it had been charged when it was last collected */

	struct slot *prev, *next;
	struct slot *list_prev, *list_next; /* while it is pending or retired */
	uint64_t cgroup_id;
	uint32_t parent_index;
	uint32_t epoch;	   /* in which its birth was read */
	UT_hash_handle hh; /* by cgroup id, until it retires */
};

/* It is in the handover's memory, as are the arrays that it points to. */
struct slot_table {
	const struct backend *backend;
	const struct charge_loader *loader;
	const struct engine_wait_listener *listener;
	struct wait_log *wait_log;
	struct estimator *estimator;
	size_t n_events;
	event_mask software; /* the events that keep no time; see struct charge_cpu */
	struct cpu_mask isolated;

	/* These are by position, so that a tick goes through memory in order. */
	struct slot slots[CHARGE_SLOTS];
	struct charge_counter *seen;
	struct counter_total *counts;
	char *notes;	    /* or NULL */
	struct slot_probe { /* is apart, so that an idle slot costs a scan only one cache line */
		uint32_t index; /* CHARGE_NO_SLOT where a position is free */
		uint64_t seen_cpu_ns;
	} probes[CHARGE_SLOTS];
	size_t n_positions;  /* that were ever used */
	struct slot *unused; /* among those; linked by list_next */

	struct slot *by_id, *by_index[CHARGE_SLOTS];
	struct slot *pending, *retired; /* oldest first */
	struct slot_birth *births;	/* likewise */
	uint32_t free_indexes[CHARGE_SLOTS];
	size_t n_free;
	size_t n_spare;	   /* given to the BPF program, and not yet seen in a birth */
	uint64_t n_births; /* read so far */
	bool uncommitted;  /* some CPU may still charge a newly tracked cgroup to its former slot */

	struct slot *changed[CHARGE_SLOTS]; /* whose totals have, since they were last listed */
	struct slot *charged[CHARGE_SLOTS]; /* those that collect_all() has found */
	void *changed_data[CHARGE_SLOTS];
	size_t n_changed;
};

static inline struct slot *slot_of(struct engine_totals *totals)
{
	return (struct slot *)totals;
}

static inline void slot_note_change(struct slot_table *table, struct slot *slot)
{
	if (!TAKE(slot->has_changed, true))
		table->changed[table->n_changed++] = slot;
}

/*
 * Adds the slots that the BPF program gave to new cgroups, and replaces its spares. It makes no
 * system call unless there is something to do.
 */
void slot_read_births(struct slot_table *table);

/* Adds what a slot was charged since the last time to its own totals and to its ancestors'. */
void slot_collect(struct slot_table *table, struct slot *slot);
void slot_collect_subtree(struct slot_table *table, struct slot *slot);

/* Adds what was skipped to keep the budget. That is estimated for all slots at once. */
void slot_collect_estimates(struct slot_table *table);
