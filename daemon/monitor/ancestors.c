/* SPDX-License-Identifier: MIT */
/* Walks up from a cgroup, and reads each file of an ancestor once for a batch. */
#include "daemon/monitor/ancestors.h"

#include "lib/util/hash.h"
#include "proto/schema.h"

/* Containers go on running while a batch is read, and so fill the kernel's list again. */
#define CONTAINERS_PER_FLUSH 128

struct ancestor {
	struct ancestor *parent;
	struct cgroup_ref cgroup;
	usage_fields known;
	size_t round; /* of flushing, in which it was last read for that */
	struct usage usage;
	UT_hash_handle hh;
};

static struct ancestor *find_ancestor(struct ancestors_cache *cache, const struct cgroup_node *node)
{
	struct ancestor *ancestor;

	if (!node)
		return NULL;
	HASH_FIND_STR(cache->by_path, node->path, ancestor);
	if (ancestor)
		return ancestor;

	/* The node may be gone by the batch's next slice, so nothing of it is borrowed. */
	ancestor = arena_alloc(&cache->arena, 1, sizeof(*ancestor));
	ancestor->parent = find_ancestor(cache, node->parent);
	ancestor->cgroup = node->cgroup;
	ancestor->cgroup.path = arena_strdup(&cache->arena, node->path);
	ancestor->cgroup.fd_cache = NULL;
	ancestor->known = ancestor->round = 0;
	HASH_ADD_KEYPTR(hh, cache->by_path, ancestor->cgroup.path, strlen(node->path), ancestor);
	return ancestor;
}

void ancestors_cache_done(struct ancestors_cache *cache)
{
	HASH_CLEAR(hh, cache->by_path);
	arena_done(&cache->arena);
}

/* Returns 1 and the value, 0 if the ancestor lacks the controller, or a negative errno. */
static int read_field(struct usage_reader *reader, struct ancestor *ancestor, int field,
		      uint64_t *ret)
{
	int error;

	if (!(ancestor->known & BIT(field)))
		usage_read(reader, &ancestor->cgroup, BIT(field), &ancestor->usage);
	ancestor->known |= BIT(field);
	error = ancestor->usage.errors[field];
	if (error)
		return error == -ENOENT || error == -ENXIO ? 0 : error;
	*ret = ancestor->usage.values[field];
	return 1;
}

/*
 * Each of these gives a field from the ancestors and the container's own usage. It returns 1, 0 if
 * the ancestors have no say in it, or a negative errno.
 */
typedef int ancestors_fn(struct usage_reader *reader, struct ancestor *ancestor,
			 const struct usage *own, uint64_t *ret);

static int sum_throttling(struct usage_reader *reader, struct ancestor *ancestor,
			  const struct usage *own, uint64_t *ret)
{
	uint64_t sum_ns = 0;
	int found = 0;

	for (; ancestor; ancestor = ancestor->parent) {
		uint64_t throttled_ns = 0;
		int r = read_field(reader, ancestor, USAGE_CPU_THROTTLED, &throttled_ns);

		if (r < 0)
			return r;
		found |= r;
		sum_ns += throttled_ns;
	}
	*ret = sum_ns;
	return found;
}

/* A weight counts only among siblings, but a low one marks all below it as best-effort work. */
static int lower_weight(struct usage_reader *reader, struct ancestor *ancestor,
			const struct usage *own, uint64_t *ret)
{
	uint64_t lowest = USAGE_DEFAULT_WEIGHT;

	for (; ancestor; ancestor = ancestor->parent) {
		uint64_t weight = USAGE_DEFAULT_WEIGHT;
		int r = read_field(reader, ancestor, USAGE_CPU_WEIGHT, &weight);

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

static int find_full_ancestor(struct usage_reader *reader, struct ancestor *ancestor,
			      const struct usage *own, uint64_t *ret)
{
	int found = 0;

	*ret = 0;
	for (uint64_t level = 1; ancestor && !*ret; ancestor = ancestor->parent, level++) {
		uint64_t limit = USAGE_UNLIMITED, high = USAGE_UNLIMITED, used = 0;
		int r = read_field(reader, ancestor, USAGE_MEMORY_LIMIT, &limit);

		/* v1 has no memory.high, so an error there spoils nothing. */
		if (r > 0 && read_field(reader, ancestor, USAGE_MEMORY_HIGH, &high) > 0)
			limit = min_u64(limit, high);
		if (limit != USAGE_UNLIMITED)
			r = read_field(reader, ancestor, USAGE_MEMORY, &used);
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
} table[] = {
	{ USAGE_CPU_THROTTLED_ABOVE, USAGE_CPU_THROTTLED, sum_throttling },
	{ USAGE_CPU_WEIGHT, USAGE_CPU_WEIGHT, lower_weight },
	{ USAGE_MEMORY_FULL_ANCESTOR, USAGE_MEMORY, find_full_ancestor },
};

static void flush_from_the_top(struct usage_reader *reader, struct ancestor *ancestor, int field,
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
	read_field(reader, ancestor, field, &unused);
}

void ancestors_flush(struct usage_reader *reader, const struct cgroup_node *node,
		     usage_fields fields, struct ancestors_cache *cache)
{
	size_t round;

	if (!node || !cache || !cache->flushes)
		return;
	round = cache->n_containers++ / CONTAINERS_PER_FLUSH;
	if (fields & (BIT(USAGE_CPU) | BIT(USAGE_CPU_THROTTLED)))
		flush_from_the_top(reader, find_ancestor(cache, node->parent), USAGE_CPU, round);
	if (fields & BIT(USAGE_IO_SUMS))
		flush_from_the_top(reader, find_ancestor(cache, node->parent), USAGE_IO_SUMS,
				   round);
}

void ancestors_read(struct usage_reader *reader, const struct cgroup_node *node,
		    usage_fields fields, struct ancestors_cache *cache, struct usage *usage)
{
	CLEANUP(ancestors_cache_done) struct ancestors_cache own_cache = {};

	for (const struct ancestors_field *row = table; row < table + ARRAY_SIZE(table); row++) {
		int own_error, r = 0;

		if (!(fields & BIT(row->field)))
			continue;
		own_error = node ? usage->errors[row->own_field] : -ENODEV;

		/* On v2, an ancestor may have the controller although the container does not. */
		if (own_error == 0 || own_error == -ENOENT)
			r = row->compute(reader, find_ancestor(cache ?: &own_cache, node->parent),
					 usage, &usage->values[row->field]);
		usage->errors[row->field] = (int16_t)(r > 0 ? 0 : r ?: own_error);
	}
}
