/* SPDX-License-Identifier: MIT */
/* Walks up from a cgroup, and reads each file of an ancestor once for a batch. */
#include "daemon/monitor/ancestors.h"

#include "daemon/monitor/limits.h"
#include "proto/schema.h"

/* Containers go on running while a batch is read, and so fill the kernel's list again. */
#define CONTAINERS_PER_FLUSH 128

void ancestors_cache_done(struct ancestors_cache *cache)
{
	relatives_done(&cache->relatives);
}

/*
 * Each of these gives a field from the ancestors and the container's own usage. It returns 1, 0 if
 * the ancestors have no say in it, or a negative errno.
 */
typedef int ancestors_fn(struct usage_reader *reader, struct relative *ancestor,
			 const struct usage *own, uint64_t *ret);

static int sum_throttling(struct usage_reader *reader, struct relative *ancestor,
			  const struct usage *own, uint64_t *ret)
{
	uint64_t sum_ns = 0;
	int found = 0;

	for (; ancestor; ancestor = ancestor->parent) {
		uint64_t throttled_ns = 0;
		int r = relative_field(reader, ancestor, USAGE_CPU_THROTTLED, &throttled_ns);

		if (r < 0)
			return r;
		found |= r;
		sum_ns += throttled_ns;
	}
	*ret = sum_ns;
	return found;
}

/* A weight counts only among siblings, but a low one marks all below it as best-effort work. */
static int lower_weight(struct usage_reader *reader, struct relative *ancestor,
			const struct usage *own, uint64_t *ret)
{
	uint64_t lowest = USAGE_DEFAULT_WEIGHT;

	for (; ancestor; ancestor = ancestor->parent) {
		uint64_t weight = USAGE_DEFAULT_WEIGHT;
		int r = relative_field(reader, ancestor, USAGE_CPU_WEIGHT, &weight);

		if (r < 0)
			return r;
		lowest = min_u64(lowest, weight);
	}
	if (lowest == USAGE_DEFAULT_WEIGHT)
		return 0;
	*ret = own->errors[USAGE_CPU_WEIGHT] ? lowest :
					       min_u64(lowest, own->values[USAGE_CPU_WEIGHT]);
	return 1;
}

static int find_full_ancestor(struct usage_reader *reader, struct relative *ancestor,
			      const struct usage *own, uint64_t *ret)
{
	int found = 0;

	*ret = 0;
	for (uint64_t level = 1; ancestor && !*ret; ancestor = ancestor->parent, level++) {
		uint64_t limit = USAGE_UNLIMITED, high = USAGE_UNLIMITED, used = 0;
		int r = relative_field(reader, ancestor, USAGE_MEMORY_LIMIT, &limit);

		/* v1 has no memory.high, so an error there spoils nothing. */
		if (r > 0 && relative_field(reader, ancestor, USAGE_MEMORY_HIGH, &high) > 0)
			limit = min_u64(limit, high);
		if (limit != USAGE_UNLIMITED)
			r = relative_field(reader, ancestor, USAGE_MEMORY, &used);
		if (r < 0)
			return r;
		found |= r;
		if (used > 0 && (double)used >= MEMORY_FULL_SHARE * (double)limit)
			*ret = level;
	}
	return found;
}

static const struct ancestors_field {
	int field;
	int own_field; /* tells whether the container is in the controller's hierarchy */
	ancestors_fn *compute;
	usage_fields needs; /* of each ancestor */
} table[] = {
	{ USAGE_CPU_THROTTLED_ABOVE, USAGE_CPU_THROTTLED, sum_throttling,
	  BIT(USAGE_CPU_THROTTLED) },
	{ USAGE_CPU_WEIGHT, USAGE_CPU_WEIGHT, lower_weight, BIT(USAGE_CPU_WEIGHT) },
	{ USAGE_MEMORY_FULL_ANCESTOR, USAGE_MEMORY, find_full_ancestor,
	  BIT(USAGE_MEMORY_LIMIT) | BIT(USAGE_MEMORY_HIGH) },
};

static void flush_from_the_top(struct usage_reader *reader, struct relative *ancestor, int field,
			       size_t round)
{
	uint64_t unused;

	if (!ancestor || !ancestor->parent)
		return;
	if (TAKE(ancestor->round, round) != round)
		ancestor->known &= ~(BIT(USAGE_CPU) | BIT(USAGE_IO_SUMS));
	if (ancestor->known & BIT(field))
		return;
	flush_from_the_top(reader, ancestor->parent, field, round);
	relative_field(reader, ancestor, field, &unused);
}

void ancestors_flush(struct usage_reader *reader, const struct cgroup_node *node,
		     usage_fields fields, struct ancestors_cache *cache)
{
	size_t round;

	if (!node || !cache || !cache->flushes)
		return;
	round = cache->n_containers++ / CONTAINERS_PER_FLUSH;
	if (fields & (BIT(USAGE_CPU) | BIT(USAGE_CPU_THROTTLED)))
		flush_from_the_top(reader, relatives_find(&cache->relatives, node->parent),
				   USAGE_CPU, round);
	if (fields & BIT(USAGE_IO_SUMS))
		flush_from_the_top(reader, relatives_find(&cache->relatives, node->parent),
				   USAGE_IO_SUMS, round);
}

/* Returns the parent, having read what the fields need of it and of each cgroup above. */
static struct relative *read_ahead(struct usage_reader *reader, const struct cgroup_node *node,
				   usage_fields fields, const struct usage *own,
				   struct relatives *relatives)
{
	usage_fields needs = limits_of_ancestors(fields, own);
	struct relative *parent;

	for (const struct ancestors_field *row = table; row < table + ARRAY_SIZE(table); row++)
		if ((fields & BIT(row->field)) && relatives_matter(own->errors[row->own_field]))
			needs |= row->needs;
	parent = node && needs ? relatives_find(relatives, node->parent) : NULL;
	for (struct relative *ancestor = parent; ancestor; ancestor = ancestor->parent)
		relative_read(reader, ancestor, needs);
	return parent;
}

void ancestors_read(struct usage_reader *reader, const struct cgroup_node *node,
		    usage_fields fields, struct ancestors_cache *cache, struct usage *usage)
{
	CLEANUP(relatives_done) struct relatives own_cache = {};
	struct relatives *relatives = cache ? &cache->relatives : &own_cache;
	struct relative *parent = read_ahead(reader, node, fields, usage, relatives);

	for (const struct ancestors_field *row = table; row < table + ARRAY_SIZE(table); row++) {
		int own_error, r = 0;

		if (!(fields & BIT(row->field)))
			continue;
		own_error = node ? usage->errors[row->own_field] : -ENODEV;
		if (relatives_matter(own_error))
			r = row->compute(reader, parent, usage, &usage->values[row->field]);
		usage->errors[row->field] = (int16_t)(r > 0 ? 0 : r ?: own_error);
	}
	limits_read(reader, node, fields, relatives, usage);
}
