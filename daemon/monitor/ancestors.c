/* SPDX-License-Identifier: MIT */
/* Walks up from a cgroup, and reads each ancestor once for a batch. */
#include "daemon/monitor/ancestors.h"

#include "lib/util/hash.h"

/* The time for which a cgroup and its ancestors were throttled. */
struct ancestors_throttle {
	uint64_t sum_ns;
	int error; /* -ENOENT if none of them has the cpu controller */
	UT_hash_handle hh;
};

static struct ancestors_throttle throttle_of(struct usage_reader *reader,
					     const struct cgroup_node *node,
					     struct ancestors_cache *cache)
{
	struct ancestors_throttle *throttle;
	struct usage own;
	const char *path;
	int error;

	if (!node)
		return (struct ancestors_throttle){ .error = -ENOENT };
	HASH_FIND_STR(cache->by_path, node->path, throttle);
	if (throttle)
		return *throttle;

	throttle = arena_alloc(&cache->arena, 1, sizeof(*throttle));
	*throttle = throttle_of(reader, node->parent, cache);
	usage_read(reader, &node->cgroup, BIT(USAGE_CPU_THROTTLED), &own);
	error = own.errors[USAGE_CPU_THROTTLED];
	if (error == 0)
		throttle->sum_ns += own.values[USAGE_CPU_THROTTLED];

	/* A cgroup without the controller adds nothing. Any other error spoils the sum. */
	if (error ? error != -ENOENT && error != -ENXIO : throttle->error == -ENOENT)
		throttle->error = error;

	path = arena_strdup(&cache->arena, node->path);
	HASH_ADD_KEYPTR(hh, cache->by_path, path, strlen(path), throttle);
	return *throttle;
}

void ancestors_cache_done(struct ancestors_cache *cache)
{
	HASH_CLEAR(hh, cache->by_path);
	arena_done(&cache->arena);
}

/* The usage must have the container's own throttling already. */
static void read_throttled_above(struct usage_reader *reader, const struct cgroup_node *node,
				 struct ancestors_cache *cache, struct usage *usage)
{
	CLEANUP(ancestors_cache_done) struct ancestors_cache own_cache = {};
	int own_error = node ? usage->errors[USAGE_CPU_THROTTLED] : -ENODEV;
	struct ancestors_throttle above = { .error = own_error };

	/* On v2, an ancestor may have the controller although the container does not. */
	if (own_error == 0 || own_error == -ENOENT)
		above = throttle_of(reader, node->parent, cache ?: &own_cache);
	usage->values[USAGE_CPU_THROTTLED_ABOVE] = above.sum_ns;
	usage->errors[USAGE_CPU_THROTTLED_ABOVE] =
		(int16_t)(above.error == -ENOENT ? own_error : above.error);
}

void ancestors_read(struct usage_reader *reader, const struct cgroup_node *node,
		    usage_fields fields, struct ancestors_cache *cache, struct usage *usage)
{
	if (fields & BIT(USAGE_CPU_THROTTLED_ABOVE))
		read_throttled_above(reader, node, cache, usage);
}
