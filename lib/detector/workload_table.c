/* SPDX-License-Identifier: MIT */
/* Adds, finds and evicts the entries and workloads of the table. */
#include "lib/detector/workload_table.h"

#include <assert.h>
#include <math.h>

static void free_workload(struct workload_table *table, struct workload *workload)
{
	if (workload->entry)
		workload->entry->workload = NULL;
	tenant_quota_remove(&table->tenants, &workload->quota);
	DL_DELETE(table->all, workload);
	table->n_workloads--;
	series_done(&workload->series);
	free(workload->who.id);
	free(workload->who.name);
	free(workload->who.job);
	free(workload->who.cgroup);
	free(workload->who.parent);
	free(workload->who.tenant);
	free(workload);
}

void workload_table_done(struct workload_table *table)
{
	while (table->all)
		free_workload(table, table->all);
	while (table->entries)
		workload_table_remove(table, table->entries);
	series_done(&table->outside.series);
	*table = (struct workload_table){ 0 };
}

struct workload_entry *workload_table_find(const struct workload_table *table, const char *id)
{
	struct workload_entry *entry = NULL;

	if (id)
		HASH_FIND_STR(table->by_id, id, entry);
	return entry;
}

struct workload *workload_table_workload(const struct workload_table *table, const char *id)
{
	const struct workload_entry *entry = workload_table_find(table, id);

	return entry ? entry->workload : NULL;
}

struct workload_entry *workload_table_add(struct workload_table *table, const char *id,
					  uint64_t now_ns)
{
	size_t length = strlen(id);
	struct workload_entry *entry;

	if (HASH_COUNT(table->by_id) >= WORKLOAD_TABLE_MAX_ENTRIES) {
		if (table->entries->previous.read_ns == now_ns || table->entries->ran_ns == now_ns)
			return NULL;
		workload_table_remove(table, table->entries);
	}
	entry = xcalloc(1, sizeof(*entry) + length + 1);
	memcpy(entry->id, id, length + 1);
	HASH_ADD_KEYPTR(hh, table->by_id, entry->id, length, entry);
	DL_APPEND(table->entries, entry);
	return entry;
}

void workload_table_remove(struct workload_table *table, struct workload_entry *entry)
{
	if (entry->workload)
		entry->workload->entry = NULL;
	assert(table->by_id);
	HASH_DEL(table->by_id, entry);
	DL_DELETE(table->entries, entry);
	metrics_previous_done(&entry->previous);
	free(entry);
}

void workload_table_note_run(struct workload_table *table, struct workload_entry *entry,
			     uint64_t now_ns)
{
	entry->ran_ns = now_ns;
	DL_DELETE(table->entries, entry);
	DL_APPEND(table->entries, entry);
}

/* Only a far busier container can evict one that is active. */
static bool is_active(const struct workload *workload, uint64_t now_ns)
{
	return (workload->entry && workload->entry->ran_ns == now_ns) ||
	       workload_has_incident(workload);
}

/* A job that runs again and again under new ids takes over the workload of its latest run. */
static struct workload *find_predecessor(const struct workload_table *table, const char *job)
{
	struct workload *workload, *latest = NULL;

	DL_FOREACH (table->all, workload)
		if (!workload->entry && !workload_has_incident(workload) && workload->who.job &&
		    streq(workload->who.job, job))
			latest = workload;
	return latest;
}

/* Returns the first of a tenant's workloads, from this one on, that may be evicted; or NULL. */
static struct workload *first_inactive(struct tenant_quota_entry *entry, uint64_t now_ns)
{
	while (entry && is_active(CONTAINER_OF(entry, struct workload, quota), now_ns))
		entry = entry->next;
	return entry ? CONTAINER_OF(entry, struct workload, quota) : NULL;
}

static struct workload *far_less_busy(struct workload_table *table, float cpus)
{
	struct workload *workload, *least = NULL;

	if (cpus < WORKLOAD_EVICTION_RATIO * table->least_cpus)
		return NULL;
	DL_FOREACH (table->all, workload)
		if (!workload_has_incident(workload) &&
		    (!least || workload->metrics.cpus < least->metrics.cpus))
			least = workload;
	table->least_cpus = least ? least->metrics.cpus : INFINITY;
	return cpus >= WORKLOAD_EVICTION_RATIO * table->least_cpus ? least : NULL;
}

static bool make_room(struct workload_table *table, const char *tenant, float cpus, uint64_t now_ns)
{
	struct workload *evicted = NULL;

	if (tenant_quota_held(&table->tenants, tenant) >= WORKLOAD_TABLE_MAX_PER_TENANT) {
		evicted = first_inactive(tenant_quota_own_victim(&table->tenants, tenant), now_ns);
	} else if (table->n_workloads < WORKLOAD_TABLE_MAX_WORKLOADS) {
		return true;
	} else {
		if (tenant)
			evicted = first_inactive(tenant_quota_victim(&table->tenants, tenant),
						 now_ns);
		for (struct workload *old = table->all;
		     old && !evicted && table->all_active_ns != now_ns; old = old->next)
			evicted = is_active(old, now_ns) ? NULL : old;
		if (!evicted)
			table->all_active_ns = now_ns;
		if (!evicted && !tenant)
			evicted = far_less_busy(table, cpus);
	}
	if (!evicted)
		return false;
	free_workload(table, evicted);
	return true;
}

bool workload_table_has_spare_room(const struct workload_table *table, const char *tenant)
{
	return table->n_workloads < WORKLOAD_TABLE_MAX_WORKLOADS / WORKLOAD_TABLE_LIGHT_DIVISOR &&
	       tenant_quota_held(&table->tenants, tenant) <
		       WORKLOAD_TABLE_MAX_PER_TENANT / WORKLOAD_TABLE_LIGHT_DIVISOR;
}

void workload_table_note_busy(struct workload_table *table, struct workload_entry *entry,
			      const Cgperf__V1__Container *row, float cpus, uint64_t now_ns)
{
	struct workload *workload = entry->workload;

	if (!workload && row->job && table->all_active_ns != now_ns)
		workload = find_predecessor(table, row->job);
	if (workload) {
		DL_DELETE(table->all, workload);
	} else if (make_room(table, row->tenant, cpus, now_ns)) {
		workload = xcalloc(1, sizeof(*workload));
		workload->metrics.cpus = cpus;
		workload->full_ancestor = -1;
		for (enum harm harm = 0; harm < N_HARMS; harm++)
			workload->signals[harm] = (struct workload_signal){ workload, harm };
		table->n_workloads++;
	} else {
		return;
	}
	if (!entry->workload) {
		tenant_quota_remove(&table->tenants, &workload->quota);
		tenant_quota_add(&table->tenants, &workload->quota, row->tenant);
	}
	tenant_quota_touch(&workload->quota);
	DL_APPEND(table->all, workload);
	workload->busy_ns = now_ns;
	workload->entry = entry;
	entry->workload = workload;
}

bool workload_table_expire(struct workload_table *table)
{
	struct workload *oldest = table->all;

	if (!oldest || oldest->busy_ns >= series_axis_oldest_ns(&table->axis) ||
	    workload_has_incident(oldest))
		return false;
	free_workload(table, oldest);
	return true;
}

bool workload_table_contains(const struct workload_table *table, const struct workload *outer,
			     const struct workload *inner)
{
	for (int depth = 0; inner && inner->who.parent && depth < WORKLOAD_TABLE_MAX_NESTING;
	     depth++) {
		if (streq(inner->who.parent, outer->who.id))
			return true;
		inner = workload_table_workload(table, inner->who.parent);
	}
	return false;
}
