/* SPDX-License-Identifier: MIT */
/* Adds what the BPF program has charged to the totals of subtrees. */
#include "lib/perf/slot.h"

#include "lib/util/prefetch.h"

/* A scan of all slots does little for each, so it prefetches further ahead. */
#define SCAN_AHEAD (4 * PREFETCH_AHEAD)

void slot_collect(struct slot_table *table, struct slot *slot)
{
	const volatile struct charge_slot *shared = charge_loader_slot(table->loader, slot->index);
	uint64_t *seen_cpu_ns = &table->probes[slot - table->slots].seen_cpu_ns;
	uint64_t cpu_ns = __atomic_load_n(&shared->cpu_ns, __ATOMIC_ACQUIRE) - *seen_cpu_ns;
	uint32_t stalls = shared->stalls - slot->seen_stalls;
	uint32_t exits = shared->exits - slot->seen_exits;
	struct counter_reading advances[MAX_EVENTS];
	const size_t n_events = table->n_events;

	if (cpu_ns == 0)
		return;
	*seen_cpu_ns += cpu_ns;
	slot->seen_stalls += stalls;
	slot->seen_exits += exits;
	for (size_t i = 0; i < n_events; i++) {
		struct charge_counter now = shared->counters[i], before = TAKE(slot->seen[i], now);

		advances[i] = counter_reading_sub(charge_loader_reading(&now),
						  charge_loader_reading(&before));
		if (table->software & BIT(i))
			advances[i].enabled_ns = advances[i].running_ns = cpu_ns;
	}

	for (; slot; slot = slot->parent) {
		if (slot->is_outside)
			continue;
		slot->totals.cpu_ns += cpu_ns;
		slot->totals.stalls += stalls;
		slot->totals.exits += exits;
		for (size_t i = 0; i < n_events; i++)
			counter_total_add(&slot->totals.counts[i], advances[i]);
		slot_note_change(table, slot);
	}
}

static void add_estimate(struct slot_table *table, const struct estimate *estimate)
{
	for (struct slot *slot = table->by_index[estimate->slot]; slot; slot = slot->parent) {
		if (slot->is_outside)
			continue;
		for (size_t i = 0; i < table->n_events; i++)
			if (!(table->software & BIT(i)))
				counter_reading_add(
					&slot->totals.counts[i].total,
					(struct counter_reading){ (uint64_t)estimate->values[i],
								  estimate->skipped_ns });
		slot_note_change(table, slot);
	}
}

void slot_collect_estimates(struct slot_table *table)
{
	if (!estimator_is_due(table->estimator))
		return;
	for (size_t i = 0; i < table->n_positions; i++)
		estimator_add(table->estimator, table->probes[i].index);
	for (const struct estimate *each = estimator_finish(table->estimator); each;
	     each = each->next)
		add_estimate(table, each);
}

void slot_collect_subtree(struct slot_table *table, struct slot *slot)
{
	struct slot *child;

	slot_collect(table, slot);
	DL_FOREACH (slot->children, child)
		slot_collect_subtree(table, child);
}

void slot_table_read(struct backend *backend, struct engine_totals *totals)
{
	/* Some of the counts may be in the slots of children that were just born. */
	slot_read_births(backend->slots);
	slot_collect_estimates(backend->slots);
	slot_collect_subtree(backend->slots, slot_of(totals));
}

static void prefetch_slot(const struct slot_table *table, const struct slot *slot)
{
	size_t position = slot - table->slots, n = table->n_events;

	prefetch(slot, offsetof(struct slot, prev));
	prefetch(charge_loader_slot(table->loader, table->probes[position].index),
		 table->loader->slot_bytes);
	prefetch(table->seen + position * n, n * sizeof(*table->seen));
	prefetch(table->counts + position * n, n * sizeof(*table->counts));
}

void slot_table_prefetch(const struct backend *backend, const struct engine_totals *totals)
{
	prefetch_slot(backend->slots, (const struct slot *)totals);
}

static void collect_all(struct slot_table *table)
{
	const struct slot_probe *probes = table->probes;
	struct slot **charged = table->charged;
	size_t n = 0;

	for (size_t i = 0; i < table->n_positions; i++) {
		const volatile struct charge_slot *shared =
			charge_loader_slot(table->loader, probes[i].index);

		if (i + SCAN_AHEAD < table->n_positions)
			__builtin_prefetch(
				charge_loader_slot(table->loader, probes[i + SCAN_AHEAD].index));
		if (shared->cpu_ns != probes[i].seen_cpu_ns)
			charged[n++] = &table->slots[i];
	}
	for (size_t i = 0; i < n; i++) {
		if (i + PREFETCH_AHEAD < n)
			prefetch_slot(table, charged[i + PREFETCH_AHEAD]);
		slot_collect(table, charged[i]);
	}
}

size_t slot_table_read_changed(struct backend *backend, void *const **ret)
{
	struct slot_table *table = backend->slots;
	size_t n = 0;

	slot_read_births(table);
	slot_collect_estimates(table);
	collect_all(table);
	for (size_t i = 0; i < table->n_changed; i++) {
		struct slot *slot = table->changed[i];

		slot->has_changed = false;
		if (slot->is_counted && !slot->is_retired)
			table->changed_data[n++] = slot->data;
	}
	table->n_changed = 0;
	*ret = table->changed_data;
	return n;
}
