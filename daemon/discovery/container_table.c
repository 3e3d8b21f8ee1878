/* SPDX-License-Identifier: MIT */
/* Keeps the indexes of live containers, and a bounded list of exited ones. */
#include "daemon/discovery/container_table.h"

#include <assert.h>

/* The live containers that have one name. */
struct container_name_index {
	struct container *containers;
	UT_hash_handle hh;
	char name[];
};

static void index_name(struct container_table *table, struct container *container)
{
	const char *name = container_name(container);
	struct container_name_index *index;

	if (!name)
		return;
	HASH_FIND_STR(table->by_name, name, index);
	if (!index) {
		size_t size = strlen(name) + 1;

		index = xcalloc(1, sizeof(*index) + size);
		memcpy(index->name, name, size);
		HASH_ADD_STR(table->by_name, name, index);
	}
	container->name_index = index;
	DL_APPEND2(index->containers, container, same_name_prev, same_name_next);
}

static void unindex_name(struct container_table *table, struct container *container)
{
	struct container_name_index *index = TAKE_PTR(container->name_index);

	if (!index)
		return;
	DL_DELETE2(index->containers, container, same_name_prev, same_name_next);
	if (!index->containers) {
		HASH_DEL(table->by_name, index);
		free(index);
	}
}

void container_table_add(struct container_table *table, struct container *container)
{
	container_array_add(&table->live, container);
	HASH_ADD_KEYPTR(by_id, table->by_id, container->id, strlen(container->id), container);
	HASH_ADD_KEYPTR(by_cgroup, table->by_cgroup, container->cgroup, strlen(container->cgroup),
			container);
	index_name(table, container);
}

void container_table_rename(struct container_table *table, struct container *container,
			    struct names *names)
{
	unindex_name(table, container);
	free(TAKE(container->names, names));
	container->revision++;
	if (container_table_find_id(table, container->id) == container)
		index_name(table, container);
}

static void forget(struct container_table *table, struct container *exited)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
	DL_DELETE(table->exited, exited);
	exited->prev = NULL;
	tenant_quota_remove(&table->exit_quota, &exited->exit_quota);
	table->n_exited[exited->nested]--;
	container_unref(exited);
}

/* A tenant can make its containers exit at will, so those push out only other nested ones. */
static struct container *exit_to_forget(const struct container_table *table, bool nested)
{
	struct container *oldest = table->exited;

	if (nested)
		return CONTAINER_OF(tenant_quota_victim(&table->exit_quota, NULL), struct container,
				    exit_quota);
	while (oldest->nested && oldest->next)
		oldest = oldest->next;
	return oldest;
}

static int compare_exits(const struct container *a, const struct container *b)
{
	return a->exit_serial < b->exit_serial ? -1 : 1;
}

static void forget_excess(struct container_table *table, bool nested)
{
	while (table->n_exited[nested] > DISCOVERY_MAX_EXITED) {
		struct container *exited = exit_to_forget(table, nested);

		if (table->n_exited[nested] <= DISCOVERY_MAX_AWAITED_EXITS && table->is_awaited &&
		    table->is_awaited(table->context, exited->exit_serial))
			return;
		forget(table, exited);
	}
}

static void add_exit(struct container_table *table, struct container *container)
{
	if (container->exit_serial) {
		DL_INSERT_INORDER(table->exited, container, compare_exits);
	} else {
		container->exit_serial = ++table->last_exit_serial;
		DL_APPEND(table->exited, container);
	}

	/* A nested container has no tenant if that lies above the daemon's root. */
	if (container->nested)
		tenant_quota_add(&table->exit_quota, &container->exit_quota,
				 container->tenant ?: "");
	table->n_exited[container->nested]++;
	forget_excess(table, container->nested);
}

void container_table_add_exited(struct container_table *table, struct container *container)
{
	add_exit(table, container_ref(container));
}

void container_table_remove(struct container_table *table, struct container *container)
{
	struct container_array *live = &table->live;
	size_t i = --live->n;

	while (live->items[i] != container)
		i--;
	memmove(&live->items[i], &live->items[i + 1], (live->n - i) * sizeof(*live->items));

	assert(table->by_id && table->by_cgroup);
	HASH_DELETE(by_id, table->by_id, container);
	HASH_DELETE(by_cgroup, table->by_cgroup, container);
	unindex_name(table, container);
	if (container->exited_ns)
		add_exit(table, container);
	else
		container_unref(container);
}

void container_table_expire(struct container_table *table, uint64_t now_ns)
{
	forget_excess(table, false);
	forget_excess(table, true);
	while (table->exited && now_ns - table->exited->exited_ns >= DISCOVERY_EXITED_KEPT_NS)
		forget(table, table->exited);
}

struct container *container_table_find_id(const struct container_table *table, const char *id)
{
	struct container *found;

	HASH_FIND(by_id, table->by_id, id, strlen(id), found);
	return found;
}

struct container *container_table_find_cgroup(const struct container_table *table,
					      const char *cgroup)
{
	struct container *found;

	HASH_FIND(by_cgroup, table->by_cgroup, cgroup, strlen(cgroup), found);
	return found;
}

struct container *container_table_find_name(const struct container_table *table, const char *name)
{
	struct container_name_index *index;

	HASH_FIND_STR(table->by_name, name, index);
	return index ? index->containers : NULL;
}

void container_table_done(struct container_table *table)
{
	while (table->live.n > 0)
		container_table_remove(table, table->live.items[table->live.n - 1]);
	container_array_done(&table->live);
	while (table->exited)
		forget(table, table->exited);
}
