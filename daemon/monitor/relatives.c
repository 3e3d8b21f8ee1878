/* SPDX-License-Identifier: MIT */
/* Keeps what was read of cgroups by their paths. */
#include "daemon/monitor/relatives.h"

#include "daemon/discovery/cgroup_entry.h"

/* A tenant can make thousands of cgroups. */
#define MAX_DESCENDANTS 256
/* It can also put dozens of containers above them, each of which would read them all again. */
#define MAX_DESCENDANTS_NESTED_TWICE 4

size_t relatives_max_descendants(const struct cgroup_node *container)
{
	return cgroup_entry_ancestry(container).n_enclosing < 2 ? MAX_DESCENDANTS :
								  MAX_DESCENDANTS_NESTED_TWICE;
}

struct relative *relatives_find(struct relatives *relatives, const struct cgroup_node *node)
{
	struct relative *relative;

	if (!node)
		return NULL;
	HASH_FIND_STR(relatives->by_path, node->path, relative);
	if (relative)
		return relative;

	relative = arena_alloc(&relatives->arena, 1, sizeof(*relative));
	*relative = (struct relative){ relatives_find(relatives, node->parent), node->cgroup };
	relative->cgroup.path = arena_strdup(&relatives->arena, node->path);
	relative->cgroup.fd_cache = NULL;
	HASH_ADD_KEYPTR(hh, relatives->by_path, relative->cgroup.path, strlen(node->path),
			relative);
	return relative;
}

void relatives_done(struct relatives *relatives)
{
	for (struct relative *each = relatives->by_path; each; each = each->hh.next)
		io_table_builder_done(&each->io_limits);
	HASH_CLEAR(hh, relatives->by_path);
	arena_done(&relatives->arena);
}

void relative_read(struct usage_reader *reader, struct relative *relative, usage_fields fields)
{
	fields &= ~relative->known;
	relative->known |= fields;
	if (fields & BIT(USAGE_IO_LIMITS))
		relative->usage.errors[USAGE_IO_LIMITS] = (int16_t)usage_read_io_limits(
			reader, &relative->cgroup, &relative->io_limits);
	if (fields & ~BIT(USAGE_IO_LIMITS))
		usage_read(reader, &relative->cgroup, fields & ~BIT(USAGE_IO_LIMITS),
			   &relative->usage);
}

int relative_field(struct usage_reader *reader, struct relative *relative, int field, uint64_t *ret)
{
	int error;

	relative_read(reader, relative, BIT(field));
	error = relative->usage.errors[field];
	if (error)
		return error == -ENOENT || error == -ENXIO ? 0 : error;
	*ret = relative->usage.values[field];
	return 1;
}

int relative_has_tasks(struct usage_reader *reader, struct relative *relative, int field)
{
	int h = usage_hierarchy(reader->mounts, field);

	if (!(relative->known_tasks & BIT(h)))
		relative->has_tasks[h] = (int16_t)usage_has_tasks(reader, &relative->cgroup, h);
	relative->known_tasks |= BIT(h);
	return relative->has_tasks[h];
}
