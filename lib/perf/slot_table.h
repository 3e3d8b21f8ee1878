/* SPDX-License-Identifier: MIT */
/*
 * The daemon's side of the BPF program's slots: which cgroup has which, and how they add up.
 *
 * Slots form a tree like that of the cgroups, without those that have no slot. A slot is pending
 * from its cgroup's birth, tracked once the daemon asks for it, and retired until no CPU can still
 * charge it. Callers know a slot by its totals.
 */
#pragma once

#include "lib/perf/backend.h"
#include "lib/perf/charge_loader.h"

/* Adds the layout of a table to a handover's fingerprint. */
uint64_t slot_table_fingerprint(uint64_t fingerprint);

/* Gives the backend a table, which borrows the loader. In one that is taken up, all are pending. */
void slot_table_init(struct backend *backend, const struct charge_loader *loader);
void slot_table_done(struct backend *backend);

/* Adopts a cgroup's pending slot, or gives it a free one. Returns as engine_track() does. */
int slot_table_track(struct backend *backend, const struct engine_track_request *request,
		     struct engine_totals **ret);

/* Syncs one CPU, given backend_sync_flags. Returns as charge_loader_run_on() does. */
int slot_table_sync_cpu(struct backend *backend, int cpu, unsigned flags);

/* Takes the waiting in one of a CPU's tables of waits, which that CPU must have left. */
void slot_table_drain(struct backend *backend, int cpu, unsigned which);

/* Gives the listener all the waiting that has been taken from the CPUs. */
void slot_table_deliver_waits(struct backend *backend);

/* Makes every CPU charge the slots that were given out late. */
void slot_table_commit(struct backend *backend);

/* Moves a cgroup's slot below a parent that it is not below yet, which gets only what follows. */
void slot_table_reparent(struct backend *backend, uint64_t cgroup_id, struct engine_totals *parent);

/* These do what the engine's functions of the same names promise. */
const struct engine_birth *slot_table_oldest_birth(struct backend *backend);
void slot_table_drop_oldest_birth(struct backend *backend);
void slot_table_flush(struct backend *backend, struct engine_totals *totals);
void slot_table_prefetch(const struct backend *backend, const struct engine_totals *totals);
void slot_table_read(struct backend *backend, struct engine_totals *totals);
size_t slot_table_read_changed(struct backend *backend, void *const **ret);

/* Takes a slot from its cgroup, which is then charged to the nearest slot above. */
void slot_table_retire(struct backend *backend, struct engine_totals *totals);

/* Retires the slots that are pending since before the last call, and frees all retired ones. */
void slot_table_gc(struct backend *backend);
