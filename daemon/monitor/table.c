/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/table.h"

#include <assert.h>

int table_add(struct table *table, struct container *container)
{
	size_t n = table_live(table);

	table->live = table->live ?: calloc(MAX_CONTAINERS, sizeof(struct container *));
	if (!table->live)
		return -ENOMEM;
	assert(n < MAX_CONTAINERS);
	table->live[n] = container;

	HASH_ADD_KEYPTR(by_id, table->by_id, container->id, strlen(container->id), container);
	if (!HASH_ADDED(container->by_id))
		return -ENOMEM;

	HASH_ADD_KEYPTR(by_cgroup, table->by_cgroup, container->cgroup, strlen(container->cgroup),
			container);
	if (!HASH_ADDED(container->by_cgroup)) {
		HASH_DELETE(by_id, table->by_id, container);
		return -ENOMEM;
	}
	container_ref(container);
	return 0;
}

static void forget(struct table *table, struct container *exited)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
	DL_DELETE(table->exited, exited);
	exited->prev = NULL;
	table->n_exited--;
	table->n_exited_nested -= exited->nested;
	container_unref(exited);
}

static bool have_one_tenant(const struct container *a, const struct container *b)
{
	return a->tenant_bytes == b->tenant_bytes && memcmp(a->path, b->path, a->tenant_bytes) == 0;
}

/*
 * A tenant can make nested containers exit at will. So they have a room of their own, and there the
 * oldest of the tenant with the most makes way. A tenant's leave only from the oldest on.
 */
static void add_nested_exit(struct table *table, struct container *container)
{
	struct container *exited, *surplus = container;

	DL_FOREACH (table->exited, exited) {
		if (!exited->nested || exited == container)
			continue;
		exited->later_exits += have_one_tenant(exited, container);
		if (surplus == container || exited->later_exits > surplus->later_exits)
			surplus = exited;
	}
	if (++table->n_exited_nested > MAX_EXITED)
		forget(table, surplus);
}

static void add_top_exit(struct table *table)
{
	struct container *oldest = table->exited;

	if (table->n_exited - table->n_exited_nested <= MAX_EXITED)
		return;
	while (oldest->nested && oldest->next)
		oldest = oldest->next;
	forget(table, oldest);
}

void table_remove(struct table *table, struct container *container)
{
	size_t n = table_live(table), i = n - 1;

	while (table->live[i] != container)
		i--;
	memmove(&table->live[i], &table->live[i + 1], (n - 1 - i) * sizeof(struct container *));

	HASH_DELETE(by_id, table->by_id, container);
	assert(table->by_cgroup);
	HASH_DELETE(by_cgroup, table->by_cgroup, container);
	if (!container->exited_ns) {
		container_unref(container);
		return;
	}

	container->exit_serial = ++table->last_exit_serial;
	DL_APPEND(table->exited, container);
	table->n_exited++;
	if (container->nested)
		add_nested_exit(table, container);
	else
		add_top_exit(table);
}

void table_expire(struct table *table, uint64_t now_ns)
{
	while (table->exited && now_ns - table->exited->exited_ns >= EXITED_KEPT_NS)
		forget(table, table->exited);
}

struct container *table_find_id(const struct table *table, const char *id)
{
	struct container *found;

	HASH_FIND(by_id, table->by_id, id, strlen(id), found);
	return found;
}

struct container *table_find_cgroup(const struct table *table, const char *cgroup)
{
	struct container *found;

	HASH_FIND(by_cgroup, table->by_cgroup, cgroup, strlen(cgroup), found);
	return found;
}

size_t table_live(const struct table *table)
{
	return HASH_CNT(by_id, table->by_id);
}

void table_done(struct table *table)
{
	while (table->by_id)
		table_remove(table, table->live[table_live(table) - 1]);
	free(TAKE_PTR(table->live));
	while (table->exited)
		forget(table, table->exited);
}
