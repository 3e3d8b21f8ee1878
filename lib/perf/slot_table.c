/* SPDX-License-Identifier: MIT */
/* Hands out the BPF program's slots, sums their counts over subtrees, and reports waits. */
#include "lib/perf/slot_table.h"

#include <bpf/bpf.h>

#include "lib/util/clock.h"
#include "lib/util/hash.h"
#include "lib/util/prefetch.h"

/* Between ticks, a table of waits is emptied once this part of it is in use. */
#define EARLY_DRAIN_DIVISOR 4

struct slot {
	struct engine_totals totals; /* first, so that slot_of() can cast */
	struct slot *parent, *children, *prev, *next;
	struct slot *list_prev, *list_next; /* while it is pending or retired */

	uint64_t cgroup_id;
	uint32_t index; /* in the BPF array */
	uint32_t epoch; /* in which its birth was read */
	bool is_tracked, is_counted, is_tenant;
	void *data;	   /* of the listener for waits, which it holds; or NULL */
	UT_hash_handle hh; /* by cgroup id, until it retires */

	/* These have an element for each event, and follow the struct in memory. */
	struct counter_reading *offsets;   /* counts of slots that left, less those that joined */
	struct counter_reading *collected; /* the subtree's sum at the last collection */
};

struct slot_table {
	const struct charge_loader *loader;
	const struct engine_wait_listener *listener;
	size_t n_events, entry_bytes;
	event_mask software; /* the events that may be untimed; see struct charge_cpu */
	struct slot *by_id, *by_index[CHARGE_SLOTS];
	struct slot *pending, *retired; /* oldest first */
	uint32_t free_indexes[CHARGE_SLOTS];
	size_t n_free;
	size_t n_spare;	   /* given to the BPF program, and not yet seen in a birth */
	uint64_t n_births; /* read so far */
	bool uncommitted;  /* some CPU may still charge a newly tracked cgroup to its former slot */
};

static struct slot *slot_of(struct engine_totals *totals)
{
	return (struct slot *)totals;
}

static void set_parent(struct slot *slot, struct slot *parent)
{
	if (slot->parent)
		DL_DELETE(slot->parent->children, slot);
	if (parent)
		DL_APPEND(parent->children, slot);
	slot->parent = parent;
}

static const struct slot *nearest_counted(const struct slot *slot)
{
	while (slot && !slot->is_counted)
		slot = slot->parent;
	return slot;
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

	table->uncommitted |= TAKE(shared->is_outside, is_outside) != is_outside;
	if (slot->parent)
		tenant = charge_loader_slot(table->loader, slot->parent->index)->tenant;
	if (tenant == CHARGE_NO_SLOT && slot->is_tenant)
		tenant = slot->index;

	shared->tenant = tenant;
	DL_FOREACH (slot->children, child)
		publish_subtree(table, child);
}

static struct slot *add_pending(struct slot_table *table, uint64_t cgroup_id, uint32_t index,
				struct slot *parent)
{
	struct slot *slot = xcalloc(1, table->entry_bytes);

	slot->totals.counts = (struct counter_total *)(slot + 1);
	slot->offsets = (struct counter_reading *)(slot->totals.counts + table->n_events);
	slot->collected = slot->offsets + table->n_events;
	slot->cgroup_id = cgroup_id;
	slot->index = index;
	slot->epoch = table->loader->globals->epoch;

	HASH_ADD(hh, table->by_id, cgroup_id, sizeof(cgroup_id), slot);
	DL_APPEND2(table->pending, slot, list_prev, list_next);
	table->by_index[index] = slot;
	set_parent(slot, parent);
	return slot;
}

static void free_index(struct slot_table *table, uint32_t index)
{
	table->by_index[index] = NULL;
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

/*
 * Adds the slots that the BPF program gave to new cgroups, and replaces its spares. It makes no
 * system call unless there is something to do.
 */
static void read_births(struct slot_table *table)
{
	const struct charge_loader *loader = table->loader;
	struct slot *slot;
	struct charge_birth birth;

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
	}

	while (table->n_spare < CHARGE_SPARE_SLOTS &&
	       publish_free_index(table, loader->spares_fd, NULL, BPF_ANY) >= 0)
		table->n_spare++;
}

static struct slot *find_slot(struct slot_table *table, uint64_t cgroup_id)
{
	struct slot *slot;

	/* A birth is queued before its directory appears, so this finds any that a caller knows. */
	read_births(table);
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

	/* The cgroup is older than the daemon, got no spare slot, or has lost its slot again. */
	if (!slot) {
		int index = publish_free_index(table, table->loader->slot_of_fd,
					       &request->cgroup_id, BPF_NOEXIST);
		if (index < 0)
			return index;
		slot = add_pending(table, request->cgroup_id, index, slot_above(table, request));
		slot->totals.since_ns = monotonic_ns();
		table->uncommitted = true;
	}
	DL_DELETE2(table->pending, slot, list_prev, list_next);
	slot->is_tracked = true;
	slot->is_counted = request->flags & ENGINE_TRACK_COUNT;
	if (table->loader->wait_table_size && slot->is_counted)
		table->listener->hold(slot->data = request->data);
	slot->is_tenant = request->flags & ENGINE_TRACK_TENANT;
	publish_subtree(table, slot);

	backend->info.map_entries = count_used(table);
	*ret = &slot->totals;
	return 0;
}

static void *data_at(const struct slot_table *table, uint32_t index)
{
	const struct slot *slot = nearest_counted(table->by_index[index]);

	return slot ? slot->data : NULL;
}

static void report(const struct slot_table *table, uint32_t key, uint64_t value)
{
	struct engine_wait wait = { data_at(table, WAIT_KEY_VICTIM(key)), WAIT_KEY_KIND(key),
				    .value = value };

	if (wait.kind == WAIT_BEHIND || wait.kind == WAIT_THROTTLED)
		wait.other = data_at(table, WAIT_KEY_OTHER(key));
	else
		wait.detail = WAIT_KEY_OTHER(key);
	if (value > 0)
		table->listener->on_wait(table->listener->context, &wait);
}

static void report_overflow(const struct slot_table *table, uint32_t victim,
			    struct wait_overflow *overflow)
{
	const uint32_t keys[] = {
		WAIT_KEY(victim, WAIT_OTHER, WAIT_UNDIVIDED),
		WAIT_KEY(victim, WAIT_THROTTLED, victim),
		WAIT_KEY(victim, WAIT_ENDED, WAIT_BUCKET_UNKNOWN),
		WAIT_KEY(victim, WAIT_ENDED, WAIT_BUCKET_UNKNOWN | WAIT_WAS_PREEMPTED),
	};
	__u64 *sums[] = { overflow->ns, overflow->ns + 1, overflow->waits, overflow->waits + 1 };

	/* Other CPUs may be adding to them. */
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (*sums[i])
			report(table, keys[i], __atomic_exchange_n(sums[i], 0, __ATOMIC_RELAXED));
}

void slot_table_drain(struct backend *backend, int cpu, unsigned which)
{
	struct slot_table *table = backend->slots;
	const struct charge_loader *loader = table->loader;
	struct wait_table waits = TAKE(loader->cpus[cpu].wait_tables[which], (struct wait_table){});
	struct wait_entry *entries =
		loader->wait_entries + (2 * cpu + which) * loader->wait_table_size;

	read_births(table);
	for (uint32_t i = 0; i < waits.n; i++) {
		struct wait_entry *entry = &entries[entries[i].listed];

		if (i + PREFETCH_AHEAD < waits.n)
			prefetch(&entries[entries[i + PREFETCH_AHEAD].listed], sizeof(*entry));
		report(table, TAKE(entry->key, 0), TAKE(entry->value, 0));
	}
	if (!waits.has_overflowed)
		return;

	report_overflow(table, CHARGE_NO_SLOT, &loader->wait_overflows[CHARGE_SLOTS + cpu]);
	for (uint32_t index = 0; index < CHARGE_SLOTS; index++)
		if (table->by_index[index])
			report_overflow(table, index, &loader->wait_overflows[index]);
}

int slot_table_sync_cpu(struct backend *backend, int cpu, bool with_waits)
{
	const struct charge_loader *loader = backend->slots->loader;
	unsigned filled = loader->cpus[cpu].wait_table;
	int r = charge_loader_run_on(loader, cpu, with_waits ? CHARGE_SYNC_WAITS : 0);

	if (loader->cpus[cpu].wait_table != filled)
		slot_table_drain(backend, cpu, filled);
	return r;
}

/* Has every CPU charge its running task and look up its slot again. Returns whether all did. */
static bool sync_all_cpus(struct backend *backend, bool with_waits)
{
	bool all = true;

	for (int cpu = 0; cpu < backend->n_cpus; cpu++)
		if (backend->host_sets[cpu] && slot_table_sync_cpu(backend, cpu, with_waits) < 0)
			all = false;
	return all;
}

void slot_table_commit(struct backend *backend)
{
	if (TAKE(backend->slots->uncommitted, false))
		sync_all_cpus(backend, false);
}

static void add_slot(const struct slot_table *table, const struct slot *slot,
		     struct counter_reading *sums)
{
	const struct charge_slot *shared = charge_loader_slot(table->loader, slot->index);
	uint64_t untimed_ns = *(const volatile __u64 *)&shared->clock_ns;

	for (size_t i = 0; i < table->n_events; i++) {
		counter_reading_add(&sums[i], charge_loader_reading(&shared->counters[i]));
		if (table->software & BIT(i))
			counter_reading_add(&sums[i],
					    (struct counter_reading){ 0, untimed_ns, untimed_ns });
		counter_reading_add(&sums[i], slot->offsets[i]);
	}
}

static void add_subtree(const struct slot_table *table, const struct slot *slot,
			struct counter_reading *sums)
{
	const struct slot *child;

	add_slot(table, slot, sums);
	DL_FOREACH (slot->children, child)
		add_subtree(table, child, sums);
}

int slot_table_collect(struct backend *backend, struct engine_totals *totals,
		       struct counter_reading *sums)
{
	struct slot_table *table = backend->slots;
	struct slot *slot = slot_of(totals);

	/* Some of the counts may be in the slots of children that were just born. */
	read_births(table);
	add_subtree(table, slot, sums);
	for (size_t i = 0; i < table->n_events; i++) {
		sums[i] = counter_reading_sub(sums[i], slot->collected[i]);
		counter_reading_add(&slot->collected[i], sums[i]);
	}
	return 0;
}

static bool is_within(const struct slot *slot, const struct slot *top)
{
	while (slot && slot != top)
		slot = slot->parent;
	return slot;
}

void slot_table_reparent(struct backend *backend, uint64_t cgroup_id, struct engine_totals *parent)
{
	struct slot_table *table = backend->slots;
	struct slot *slot = find_slot(table, cgroup_id), *to = slot_of(parent);
	struct counter_reading sums[MAX_EVENTS] = {};

	if (!slot || is_within(slot, to))
		return;
	/* Otherwise the parent would get what a running task did before the parent was tracked. */
	slot_table_commit(backend);

	/* The offsets leave both parents' sums as they were. They may wrap, but no sum does. */
	add_subtree(table, slot, sums);
	for (size_t i = 0; i < table->n_events; i++) {
		if (slot->parent)
			counter_reading_add(&slot->parent->offsets[i], sums[i]);
		to->offsets[i] = counter_reading_sub(to->offsets[i], sums[i]);
	}
	set_parent(slot, to);
	publish_subtree(table, slot);
}

void slot_table_retire(struct backend *backend, struct engine_totals *totals)
{
	struct slot_table *table = backend->slots;
	struct slot *slot = slot_of(totals);

	bpf_map_delete_elem(table->loader->slot_of_fd, &slot->cgroup_id);
	HASH_DEL(table->by_id, slot);
	if (!slot->is_tracked)
		DL_DELETE2(table->pending, slot, list_prev, list_next);
	DL_APPEND2(table->retired, slot, list_prev, list_next);
}

static void free_slot(const struct slot_table *table, struct slot *slot)
{
	if (slot && slot->data)
		table->listener->release(slot->data);
	free(slot);
}

/* Adds retired slots to their parents, and frees them. No CPU may be charging them any more. */
static void fold_retired(struct slot_table *table)
{
	struct slot *slot, *next, *child, *next_child;

	/* A birth that is still queued may name a retired slot as its parent. */
	read_births(table);

	DL_FOREACH_SAFE2 (table->retired, slot, next, list_next) {
		if (slot->parent)
			add_slot(table, slot, slot->parent->offsets);
		DL_FOREACH_SAFE (slot->children, child, next_child) {
			set_parent(child, slot->parent);
			publish_subtree(table, child);
		}
		set_parent(slot, NULL);
		free_index(table, slot->index);
		free_slot(table, slot);
	}
	table->retired = NULL;
}

void slot_table_gc(struct backend *backend)
{
	struct slot_table *table = backend->slots;
	volatile __u32 *epoch = &table->loader->globals->epoch;

	read_births(table);
	while (table->pending && table->pending->epoch != *epoch)
		slot_table_retire(backend, &table->pending->totals);
	if (table->retired && sync_all_cpus(backend, true))
		fold_retired(table);

	/* Ticks may be minutes apart, which would let the tables of waits fill up. */
	for (int cpu = 0; cpu < backend->n_cpus; cpu++) {
		const struct charge_cpu *shared = &table->loader->cpus[cpu];

		if (shared->wait_tables[shared->wait_table].n >
		    table->loader->wait_table_size / EARLY_DRAIN_DIVISOR)
			slot_table_sync_cpu(backend, cpu, true);
	}

	/* An epoch of 0 would stop new cgroups from getting slots. */
	*epoch = *epoch + 1 ?: 1;
	backend->info.map_entries = count_used(table);
	backend->info.map_capacity = CHARGE_SLOTS - 1;
}

void slot_table_init(struct backend *backend, const struct charge_loader *loader)
{
	struct slot_table *table = backend->slots = xcalloc(1, sizeof(*table));
	size_t event_bytes = sizeof(struct counter_total) + 2 * sizeof(struct counter_reading);

	table->loader = loader;
	table->listener = &backend->waits;
	table->n_events = backend->events->n;
	table->software = event_list_software(backend->events);
	table->entry_bytes = sizeof(struct slot) + table->n_events * event_bytes;
	backend->totals_bytes = table->entry_bytes;
	for (uint32_t index = CHARGE_SLOTS - 1; index != CHARGE_NO_SLOT; index--)
		table->free_indexes[table->n_free++] = index;
}

void slot_table_done(struct backend *backend)
{
	struct slot_table *table = TAKE_PTR(backend->slots);

	HASH_CLEAR(hh, table->by_id);
	for (size_t index = 0; index < CHARGE_SLOTS; index++)
		free_slot(table, table->by_index[index]);
	free(table);
}
