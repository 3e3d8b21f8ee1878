/* SPDX-License-Identifier: MIT */
/* The host's containers, in bounded memory: a small entry for each, and a workload if busy. */
#pragma once

#include "lib/detector/workload.h"
#include "lib/util/hash.h"

/* Past one of these, what has been idle longest is evicted. A workload takes about 10 KiB. */
#define WORKLOAD_TABLE_MAX_ENTRIES 20000
#define WORKLOAD_TABLE_MAX_WORKLOADS 2048
#define WORKLOAD_TABLE_MAX_PER_TENANT 128 /* the rest only count in their parents' figures */

/* A light container gets a workload too while this much of those limits is not yet taken. */
#define WORKLOAD_TABLE_LIGHT_DIVISOR 4

/* No chain of parents is followed further, so that a loop of them does no damage. */
#define WORKLOAD_TABLE_MAX_NESTING 32

/* Any container that has been in a snapshot. */
struct workload_entry {
	UT_hash_handle hh;
	struct workload_entry *prev, *next;
	struct metrics_previous previous;
	struct workload *workload; /* or NULL */
	uint64_t ran_ns;
	size_t row; /* its index among those that ran at ran_ns */
	char id[];
};

/* Starts out zeroed. */
struct workload_table {
	struct workload_entry *by_id;
	struct workload_entry *entries; /* the one that ran longest ago is first */
	struct workload *all;		/* the one that was busy longest ago is first */
	size_t n_workloads;
	uint64_t all_active_ns; /* the end of the latest window in which none could be evicted */
	struct tenant_quota tenants;
	uint64_t refused_ns; /* the end of the latest window that had no room for a busy one */
	float refused_peaks[N_ACTIVITIES]; /* the most that one such has done lately */
	float least_cpus; /* of the workloads, as far as that has been looked for in this window */

	struct series_axis axis;
	struct workload outside;       /* the load that is in no container; it has only series */
	uint64_t uncounted_traffic_ns; /* the end of the latest window with uncounted I/O */
	float full_host_bytes;	       /* the host's memory if that is full, or else 0 */
	bool host_is_short;	       /* as in the window */
};

/* Leaves the table empty and fit for use. Open incidents must have been freed. */
void workload_table_done(struct workload_table *table);

/* These return NULL if there is none, or no id. */
struct workload_entry *workload_table_find(const struct workload_table *table, const char *id);
struct workload *workload_table_workload(const struct workload_table *table, const char *id);

/* Adds an entry. Returns NULL if the table is full of those of the window that ends now. */
struct workload_entry *workload_table_add(struct workload_table *table, const char *id,
					  uint64_t now_ns);

/* Removes an entry. Its workload stays, since that may still explain earlier degradation. */
void workload_table_remove(struct workload_table *table, struct workload_entry *entry);

void workload_table_note_run(struct workload_table *table, struct workload_entry *entry,
			     uint64_t now_ns);

/* Returns whether there is room to spare for a container of that tenant, which may be NULL. */
bool workload_table_has_spare_room(const struct workload_table *table, const char *tenant);

/* Gives the entry a workload, if it has none and is worth one, and keeps that from expiring. */
void workload_table_note_busy(struct workload_table *table, struct workload_entry *entry,
			      const Cgperf__V1__Container *row, float cpus, uint64_t now_ns);

/* Frees one workload that was last busy before the series begin. Returns whether there was one. */
bool workload_table_expire(struct workload_table *table);

/* Returns whether the outer workload's figures include the inner one's. */
bool workload_table_contains(const struct workload_table *table, const struct workload *outer,
			     const struct workload *inner);
