/* SPDX-License-Identifier: MIT */
/*
 * The daemon's side of the BPF program's slots: which cgroup has which, and how they add up.
 *
 * Slots form a tree like that of the cgroups, without those that have no slot. A slot is pending
 * from its cgroup's birth, tracked once the daemon asks for it, and retired until no CPU can still
 * charge it. Callers know a slot by its totals.
 */
#pragma once

#include "lib/perf/charge_loader.h"
#include "lib/perf/engine.h"

/* Borrows the loader for the table's life. */
struct slot_table *slot_table_new(const struct charge_loader *loader, size_t n_events);
void slot_table_free(struct slot_table *table);

/* Adopts a cgroup's pending slot, or gives it a free one. Returns 0, -ENOSPC or -EEXIST. */
MUST_CHECK int slot_table_track(struct slot_table *table,
				const struct engine_track_request *request,
				struct engine_totals **ret);

/* Returns the cgroup's slot if it has one that is not below the parent, or else NULL. */
struct engine_totals *slot_table_find_outside(struct slot_table *table, uint64_t cgroup_id,
					      struct engine_totals *parent);

/* Moves a slot below a new parent, which gets only what is charged from now on. */
void slot_table_reparent(struct slot_table *table, struct engine_totals *totals,
			 struct engine_totals *parent);

/* Puts in the zeroed sums what a slot and its descendants were charged since the last call. */
void slot_table_collect(struct slot_table *table, struct engine_totals *totals,
			struct counter_reading *sums);
void slot_table_prefetch(const struct slot_table *table, const struct engine_totals *totals);

/* Takes a slot from its cgroup, which is then charged to the nearest slot above. */
void slot_table_retire(struct slot_table *table, struct engine_totals *totals);

/* Retires the slots that are pending since an earlier epoch. Returns whether any is retired. */
bool slot_table_expire_pending(struct slot_table *table);

/* Adds retired slots to their parents and frees them. Every CPU must have synced in between. */
void slot_table_fold_retired(struct slot_table *table);

/* Returns how many slots are pending, tracked or retired. */
size_t slot_table_used(const struct slot_table *table);
