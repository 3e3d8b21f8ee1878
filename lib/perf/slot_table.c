/* SPDX-License-Identifier: MIT */
/* Hands out the BPF program's slots, keeps them in a tree, and takes them back. */
#include "lib/perf/slot_table.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "lib/perf/slot.h"
#include "lib/perf/wait_log.h"
#include "lib/util/clock.h"

/* Between ticks, a table of waits is emptied once this part of it is in use. */
#define EARLY_DRAIN_DIVISOR 4

struct slot_birth {
	struct engine_birth base;
	uint32_t epoch; /* in which it was read */
	struct slot_birth *prev, *next;
	char name[];
};

static void set_parent(struct slot *slot, struct slot *parent)
{
	if (slot->parent)
		DL_DELETE(slot->parent->children, slot);
	if (parent)
		DL_APPEND(parent->children, slot);
	slot->parent = parent;
	slot->parent_index = parent ? parent->index : CHARGE_NO_SLOT;
}

static const struct slot *nearest_counted(const struct slot *slot)
{
	while (slot && !slot->is_counted)
		slot = slot->parent;
	return slot;
}

static void publish_victim(const struct slot_table *table, const struct slot *slot)
{
	const struct slot *nearest = nearest_counted(slot), *outermost = nearest;

	for (const struct slot *above = nearest; above; above = nearest_counted(above->parent))
		outermost = above;
	wait_log_set_slot(table->wait_log, slot->index, nearest ? nearest->data : NULL,
			  outermost ? outermost->index : CHARGE_NO_SLOT);
}

/* Makes every CPU forget the owners that it has looked up. */
static void note_new_owners(const struct slot_table *table)
{
	__atomic_add_fetch(&table->loader->globals->generation, 1, __ATOMIC_SEQ_CST);
}

/*
 * Tells the BPF program whose quota pays for births in a subtree, which is the outermost tenant's,
 * and which of its slots nobody needs the counts of.
 */
static void publish_subtree(struct slot_table *table, struct slot *slot)
{
	struct charge_slot *shared = charge_loader_slot(table->loader, slot->index);
	uint32_t tenant = CHARGE_NO_SLOT, is_outside = slot->is_tracked && !nearest_counted(slot);
	struct slot *child;

	if (TAKE(slot->is_outside, is_outside) != is_outside) {
		shared->is_outside = is_outside;
		note_new_owners(table);
		table->uncommitted = true;
	}
	if (slot->parent)
		tenant = charge_loader_slot(table->loader, slot->parent->index)->tenant;
	if (tenant == CHARGE_NO_SLOT && slot->is_tenant)
		tenant = slot->index;

	shared->tenant = tenant;
	publish_victim(table, slot);
	DL_FOREACH (slot->children, child)
		publish_subtree(table, child);
}

/* Gives a slot its parts of the arrays, and lists it as pending unless it has retired. */
static void enter(struct slot_table *table, struct slot *slot)
{
	size_t position = slot - table->slots;

	slot->totals.counts = table->counts + position * table->n_events;
	slot->seen = table->seen + position * table->n_events;
	slot->totals.note =
		table->notes ? (uint64_t *)(table->notes + position * table->backend->note_bytes) :
			       NULL;
	table->by_index[slot->index] = slot;
	if (slot->is_retired) {
		DL_APPEND2(table->retired, slot, list_prev, list_next);
		return;
	}
	slot->epoch = table->loader->globals ? table->loader->globals->epoch : 0;
	HASH_ADD(hh, table->by_id, cgroup_id, sizeof(slot->cgroup_id), slot);
	DL_APPEND2(table->pending, slot, list_prev, list_next);
}

static bool has_note(const struct slot *slot)
{
	return slot->totals.note && *slot->totals.note;
}

static void clear_note(const struct slot *slot)
{
	if (slot->totals.note)
		*slot->totals.note = 0;
}

static struct slot *add_pending(struct slot_table *table, uint64_t cgroup_id, uint32_t index,
				struct slot *parent)
{
	struct slot *slot = table->unused ?: &table->slots[table->n_positions++];

	table->unused = slot->list_next;
	table->probes[slot - table->slots].index = index;
	slot->cgroup_id = cgroup_id;
	slot->index = index;
	enter(table, slot);
	memset(slot->totals.counts, 0, table->n_events * sizeof(*table->counts));
	memset(slot->seen, 0, table->n_events * sizeof(*table->seen));
	set_parent(slot, parent);
	publish_victim(table, slot);
	return slot;
}

static void free_index(struct slot_table *table, uint32_t index)
{
	table->by_index[index] = NULL;
	wait_log_set_slot(table->wait_log, index, NULL, CHARGE_NO_SLOT);
	table->free_indexes[table->n_free++] = index;
}

/* Clears a free slot and stores its index in a BPF map. Returns the index or a negative errno. */
static int publish_free_index(struct slot_table *table, int map_fd, const void *key, int flags)
{
	uint32_t index;
	int r;

	if (table->n_free == 0)
		return -ENOSPC;
	index = table->free_indexes[table->n_free - 1];
	memset(charge_loader_slot(table->loader, index), 0, table->loader->slot_bytes);

	r = bpf_map_update_elem(map_fd, key, &index, flags);
	if (r < 0)
		return r == -E2BIG ? -ENOSPC : r;
	table->n_free--;
	return (int)index;
}

static void keep_birth(struct slot_table *table, const struct charge_birth *birth)
{
	size_t length = strnlen(birth->name, sizeof(birth->name));
	struct slot_birth *kept = xcalloc(1, sizeof(*kept) + length + 1);

	kept->base = (struct engine_birth){ birth->cgroup_id, birth->parent_id,
					    memcpy(kept->name, birth->name, length) };
	kept->epoch = table->loader->globals->epoch;
	DL_APPEND(table->births, kept);
}

static void drop_oldest_birth(struct slot_table *table)
{
	struct slot_birth *oldest = table->births;

	DL_DELETE(table->births, oldest);
	free(oldest);
}

void slot_read_births(struct slot_table *table)
{
	const struct charge_loader *loader = table->loader;
	struct slot *slot;
	struct charge_birth birth;

	if (table->backend->is_left)
		return;
	while (table->n_births != loader->globals->queued_births &&
	       bpf_map_lookup_and_delete_elem(loader->births_fd, NULL, &birth) == 0) {
		table->n_births++;
		table->n_spare--;
		if (birth.cgroup_id == 0) {
			free_index(table, birth.slot);
			continue;
		}
		slot = add_pending(table, birth.cgroup_id, birth.slot,
				   table->by_index[birth.parent_slot]);
		slot->totals.since_ns = birth.monotonic_ns;
		slot->totals.from_birth = true;
		keep_birth(table, &birth);
	}

	while (table->n_spare < CHARGE_SPARE_SLOTS &&
	       publish_free_index(table, loader->spares_fd, NULL, BPF_ANY) >= 0)
		table->n_spare++;
}

const struct engine_birth *slot_table_oldest_birth(struct backend *backend)
{
	struct slot_table *table = backend->slots;

	slot_read_births(table);
	return table->births ? &table->births->base : NULL;
}

void slot_table_drop_oldest_birth(struct backend *backend)
{
	drop_oldest_birth(backend->slots);
}

static struct slot *find_slot(struct slot_table *table, uint64_t cgroup_id)
{
	struct slot *slot;

	/* A birth is queued before its directory appears, so this finds any that a caller knows. */
	slot_read_births(table);
	HASH_FIND(hh, table->by_id, &cgroup_id, sizeof(cgroup_id), slot);
	return slot;
}

/* The nearest slot may still be pending, and must miss nothing in case it is adopted. */
static struct slot *slot_above(struct slot_table *table, const struct engine_track_request *request)
{
	struct slot *slot = NULL;

	for (const uint64_t *id = request->ancestor_ids; id && *id && !slot; id++)
		slot = find_slot(table, *id);
	return slot ?: slot_of(request->parent);
}

static size_t count_used(const struct slot_table *table)
{
	return CHARGE_SLOTS - 1 - table->n_free - table->n_spare;
}

int slot_table_track(struct backend *backend, const struct engine_track_request *request,
		     struct engine_totals **ret)
{
	struct slot_table *table = backend->slots;
	struct slot *slot = find_slot(table, request->cgroup_id);

	if (slot && slot->is_tracked)
		return -EEXIST;
	if (!slot && request->cgroup_fd < 0)
		return -ENODEV;

	/* The cgroup is older than the daemon, got no spare slot, or has lost its slot again. */
	if (!slot) {
		int index = publish_free_index(table, table->loader->slot_of_fd,
					       &request->cgroup_id, BPF_NOEXIST);
		if (index < 0)
			return index;
		slot = add_pending(table, request->cgroup_id, index, slot_above(table, request));
		slot->totals.since_ns = monotonic_ns();
		note_new_owners(table);
		table->uncommitted = true;
	}
	DL_DELETE2(table->pending, slot, list_prev, list_next);
	slot->is_tracked = true;
	slot->is_counted = request->flags & ENGINE_TRACK_COUNT;
	backend->info.unclaimed_notes -= has_note(slot);
	if (!slot->is_counted)
		clear_note(slot);
	slot_note_change(table, slot);
	slot->data = slot->is_counted ? request->data : NULL;
	if (table->loader->wait_table_size && slot->data)
		table->listener->hold(slot->data);
	slot->is_tenant = request->flags & ENGINE_TRACK_TENANT;
	publish_subtree(table, slot);

	backend->info.map_entries = count_used(table);
	*ret = &slot->totals;
	return 0;
}

void slot_table_drain(struct backend *backend, int cpu, unsigned which)
{
	wait_log_drain(backend->slots->wait_log, cpu, which, backend->sync_ns);
}

/* A wait may name a slot whose birth has not been read. */
static void deliver_waits(struct slot_table *table, bool only_if_full)
{
	slot_read_births(table);
	wait_log_deliver(table->wait_log, only_if_full);
}

void slot_table_deliver_waits(struct backend *backend)
{
	deliver_waits(backend->slots, false);
}

int slot_table_sync_cpu(struct backend *backend, int cpu, unsigned flags)
{
	struct slot_table *table = backend->slots;
	const struct charge_loader *loader = table->loader;
	unsigned filled = loader->cpus[cpu].wait_table;
	unsigned wanted = (flags & BACKEND_SYNC_WAITS ? CHARGE_SYNC_WAITS : 0) |
			  (cpu_mask_has(&table->isolated, cpu) ? CHARGE_SYNC_ISOLATED : 0);
	int r = CHARGE_SYNC_INTERRUPT;

	if (!(flags & BACKEND_SYNC_INTERRUPT) && cpu != sched_getcpu())
		r = charge_loader_run_on(loader, cpu, wanted | CHARGE_SYNC_REMOTE);
	if (r < 0 || r == CHARGE_SYNC_INTERRUPT)
		r = charge_loader_run_on(loader, cpu, wanted);

	estimator_note_sync(table->estimator, cpu);
	if (loader->cpus[cpu].wait_table != filled)
		slot_table_drain(backend, cpu, filled);
	else if (flags & BACKEND_SYNC_WAITS)
		wait_log_take_in_place(table->wait_log, cpu, backend->sync_ns);
	deliver_waits(table, true);
	return r;
}

/* Has every CPU charge its running task and look up its slot again. Returns whether all did. */
static bool sync_all_cpus(struct backend *backend, unsigned flags)
{
	bool all = true;

	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		if (backend->host_sets[cpu] && slot_table_sync_cpu(backend, cpu, flags) < 0)
			all = false;
	return all;
}

/* A task that seems to be in no container may be in one of the new ones, so no CPU is spared. */
void slot_table_commit(struct backend *backend)
{
	if (TAKE(backend->slots->uncommitted, false))
		sync_all_cpus(backend, BACKEND_SYNC_INTERRUPT);
}

static bool is_within(const struct slot *slot, const struct slot *top)
{
	while (slot && slot != top)
		slot = slot->parent;
	return slot;
}

/* A task that exits or is moved goes on running for a moment after its cgroup can be removed. */
void slot_table_flush(struct backend *backend, struct engine_totals *totals)
{
	struct slot_table *table = backend->slots;

	slot_read_births(table);
	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		if (backend->host_sets[cpu] &&
		    is_within(table->by_index[table->loader->cpus[cpu].slot], slot_of(totals)))
			slot_table_sync_cpu(backend, cpu, BACKEND_SYNC_INTERRUPT);
}

void slot_table_reparent(struct backend *backend, uint64_t cgroup_id, struct engine_totals *parent)
{
	struct slot_table *table = backend->slots;
	struct slot *slot = find_slot(table, cgroup_id), *to = slot_of(parent);

	if (!slot || is_within(slot, to))
		return;
	/* Otherwise the parent would get what a running task did before the parent was tracked. */
	slot_table_commit(backend);
	deliver_waits(table, false);
	slot_collect_estimates(table);
	slot_collect_subtree(table, slot);
	set_parent(slot, to);
	publish_subtree(table, slot);
}

void slot_table_retire(struct backend *backend, struct engine_totals *totals)
{
	struct slot_table *table = backend->slots;
	struct slot *slot = slot_of(totals);

	bpf_map_delete_elem(table->loader->slot_of_fd, &slot->cgroup_id);
	note_new_owners(table);
	slot->is_retired = true;
	HASH_DEL(table->by_id, slot);
	if (!slot->is_tracked)
		DL_DELETE2(table->pending, slot, list_prev, list_next);
	DL_APPEND2(table->retired, slot, list_prev, list_next);
}

static void release_data(const struct slot_table *table, const struct slot *slot)
{
	if (slot->data && table->loader->wait_table_size)
		table->listener->release(slot->data);
}

/* Collects retired slots a last time, and frees them. No CPU may be charging them any more. */
static void fold_retired(struct slot_table *table)
{
	struct slot *slot, *next, *child, *next_child;

	/* Waits may name a retired slot, and so may a birth that is still queued. */
	deliver_waits(table, false);

	slot_collect_estimates(table);
	DL_FOREACH2 (table->retired, slot, list_next)
		slot_collect(table, slot);
	for (size_t i = table->n_changed; i-- > 0;)
		if (table->changed[i]->is_retired)
			table->changed[i] = table->changed[--table->n_changed];

	DL_FOREACH_SAFE2 (table->retired, slot, next, list_next) {
		DL_FOREACH_SAFE (slot->children, child, next_child) {
			set_parent(child, slot->parent);
			publish_subtree(table, child);
		}
		set_parent(slot, NULL);
		release_data(table, slot);
		clear_note(slot);
		estimator_forget(table->estimator, slot->index);
		free_index(table, slot->index);
		table->probes[slot - table->slots] = (struct slot_probe){};
		*slot = (struct slot){ .list_next = TAKE(table->unused, slot) };
	}
	table->retired = NULL;
}

void slot_table_gc(struct backend *backend)
{
	struct slot_table *table = backend->slots;
	volatile __u32 *epoch = &table->loader->globals->epoch;

	slot_read_births(table);
	backend->sync_ns = monotonic_ns();

	/*
	 * Those that are gone have been accounted for, and the next process must not do so again.
	 */
	if (TAKE(backend->info.unclaimed_notes, 0) > 0)
		for (struct slot *slot = table->pending; slot; slot = slot->list_next)
			clear_note(slot);
	while (table->births && table->births->epoch != *epoch)
		drop_oldest_birth(table);
	while (table->pending && table->pending->epoch != *epoch)
		slot_table_retire(backend, &table->pending->totals);
	if (table->retired && sync_all_cpus(backend, BACKEND_SYNC_WAITS))
		fold_retired(table);

	/* Ticks may be minutes apart, which would let the tables of waits fill up. */
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		const struct charge_cpu *shared = &table->loader->cpus[cpu];

		if (shared->wait_tables[shared->wait_table].n >
		    table->loader->wait_table_size / EARLY_DRAIN_DIVISOR)
			slot_table_sync_cpu(backend, cpu,
					    BACKEND_SYNC_WAITS | BACKEND_SYNC_INTERRUPT);
	}

	/* An epoch of 0 would stop new cgroups from getting slots. */
	*epoch = *epoch + 1 ?: 1;
	backend->info.map_entries = count_used(table);
	backend->info.map_capacity = CHARGE_SLOTS - 1;
}

uint64_t slot_table_fingerprint(uint64_t fingerprint)
{
	const size_t sizes[] = { sizeof(struct slot), sizeof(struct slot_table) };

	return handover_mix(fingerprint, sizes, sizeof(sizes));
}

/* A slot that was tracked but not counted may not have been charged, so its totals start anew. */
static void take_up_slot(struct backend *backend, struct slot *slot)
{
	bool starts_anew = slot->is_tracked && !slot->is_counted;

	slot->parent = slot->children = NULL;
	slot->data = NULL;
	slot->is_tracked = slot->is_counted = slot->is_tenant = slot->has_changed = false;
	enter(backend->slots, slot);
	backend->info.unclaimed_notes += has_note(slot) && !slot->is_retired;
	if (!starts_anew)
		return;
	memset(slot->totals.counts, 0, backend->events->n * sizeof(*slot->totals.counts));
	slot->totals = (struct engine_totals){ monotonic_ns(), .counts = slot->totals.counts,
					       .note = slot->totals.note };
}

/* Every pointer is one of the earlier process, so all are made anew. */
static void take_up(struct backend *backend)
{
	struct slot_table *table = backend->slots;
	struct slot *slot, *end = table->slots + table->n_positions;

	table->unused = table->by_id = table->pending = table->retired = NULL;
	table->births = NULL;
	table->n_changed = 0;
	for (slot = table->slots; slot < end; slot++)
		if (slot->index != CHARGE_NO_SLOT)
			take_up_slot(backend, slot);
		else
			slot->list_next = TAKE(table->unused, slot);
	for (slot = table->slots; slot < end; slot++)
		if (slot->index != CHARGE_NO_SLOT) {
			set_parent(slot, table->by_index[slot->parent_index]);
			wait_log_set_slot(table->wait_log, slot->index, NULL, CHARGE_NO_SLOT);
		}
}

void slot_table_init(struct backend *backend, const struct charge_loader *loader)
{
	struct handover *handover = backend->handover;
	struct slot_table *table = backend->slots = handover_alloc(handover, 1, sizeof(*table));
	struct cpu_mask nohz_full = {};

	table->backend = backend;
	table->loader = loader;
	table->listener = &backend->waits;
	table->estimator = estimator_new(loader, backend->events);
	table->n_events = backend->events->n;
	table->software = event_list_software(backend->events);
	table->seen =
		handover_alloc(handover, CHARGE_SLOTS, table->n_events * sizeof(*table->seen));
	table->counts =
		handover_alloc(handover, CHARGE_SLOTS, table->n_events * sizeof(*table->counts));
	table->notes =
		handover ? handover_alloc(handover, CHARGE_SLOTS, backend->note_bytes) : NULL;
	table->wait_log = wait_log_new(loader, table->listener, backend->n_cpus, handover);

	/*
	 * A kernel that lacks one of these files, or has no list in it, isolates no CPU that way.
	 */
	if (cpu_mask_read("isolated", &table->isolated) < 0)
		table->isolated = nohz_full;
	if (cpu_mask_read("nohz_full", &nohz_full) == 0)
		CPU_MASK_FOREACH (cpu, &nohz_full)
			cpu_mask_add(&table->isolated, cpu);
	if (handover_is_taken_up(handover)) {
		take_up(backend);
		return;
	}
	for (uint32_t index = CHARGE_SLOTS - 1; index != CHARGE_NO_SLOT; index--)
		table->free_indexes[table->n_free++] = index;
}

void slot_table_done(struct backend *backend)
{
	struct slot_table *table = TAKE_PTR(backend->slots);

	HASH_CLEAR(hh, table->by_id);
	while (table->births)
		drop_oldest_birth(table);
	for (size_t i = 0; i < table->n_positions; i++)
		release_data(table, &table->slots[i]);
	wait_log_free(table->wait_log);
	handover_release(backend->handover, table->seen);
	handover_release(backend->handover, table->counts);
	handover_release(backend->handover, table->notes);
	estimator_free(table->estimator);
	handover_release(backend->handover, table);
}
