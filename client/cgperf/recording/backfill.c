/* SPDX-License-Identifier: MIT */
/* Derives roles from the events' encodings, and tenants from how containers are nested. */
#include "client/cgperf/recording/backfill.h"

#include <limits.h>

#include "lib/perf/events.h"
#include "lib/util/alloc.h"

/* Bounds the walk through parents, which may form a cycle in a damaged recording. */
#define MAX_NESTING 64

#define USER_SLICES "/user.slice/"
#define CONTAINERD "containerd.service"

static bool has_role_or_tenant(const Cgperf__V1__Container *container)
{
	for (size_t i = 0; container && i < container->n_counters; i++)
		if (container->counters[i]->has_role)
			return true;
	return container && container->tenant;
}

static bool has_same_events(const struct strv *events, const Cgperf__V1__Container *container)
{
	for (size_t i = 0; i < events->n && i < container->n_counters; i++)
		if (!streq(events->items[i], container->counters[i]->event ?: ""))
			return false;
	return events->n == container->n_counters;
}

static void learn_roles(struct backfill *backfill, const Cgperf__V1__Container *container)
{
	struct event_list events = { .n = container->n_counters };
	struct problem why;

	strv_done(&backfill->events);
	for (size_t i = 0; i < events.n; i++) {
		strv_add(&backfill->events, container->counters[i]->event ?: "");
		/* A zeroed encoding would mean cycles. */
		if (event_encode(backfill->events.items[i], &why, &events.items[i].encoding) < 0)
			events.items[i].encoding.type = PERF_TYPE_MAX;
	}
	event_list_assign_roles(&events);
	for (size_t i = 0; i < events.n; i++)
		backfill->roles[i] = (Cgperf__V1__Counter__Role)events.items[i].role;
}

static void fill_roles(struct backfill *backfill, Cgperf__V1__Container *container)
{
	if (!container || container->n_counters == 0 || container->n_counters > MAX_EVENTS)
		return;
	if (!has_same_events(&backfill->events, container))
		learn_roles(backfill, container);
	for (size_t i = 0; i < container->n_counters; i++)
		if (backfill->roles[i])
			PROTO_SET(container->counters[i], role, backfill->roles[i]);
}

/* The daemon gives every container that a tenant has made its cgroup's path as its id. */
static bool is_path(const char *id)
{
	return id && id[0] == '/';
}

static int compare_ids(const void *left, const void *right)
{
	const Cgperf__V1__Container *const *a = left, *const *b = right;

	return strcmp((*a)->id ?: "", (*b)->id ?: "");
}

/* A snapshot's containers, which are sorted by id when the first parent is looked up. */
struct backfill_index {
	const Cgperf__V1__Snapshot *snapshot;
	Cgperf__V1__Container **by_id;
	struct arena *arena;
};

static Cgperf__V1__Container *find_container(struct backfill_index *index, char *id)
{
	Cgperf__V1__Container *key = &(Cgperf__V1__Container){ .id = id }, **found;
	size_t n = index->snapshot->n_containers, size = sizeof(Cgperf__V1__Container *);

	if (!index->by_id) {
		index->by_id = memcpy(xcalloc(n, size), index->snapshot->containers, n * size);
		qsort(index->by_id, n, size, compare_ids);
	}
	found = bsearch(&key, index->by_id, n, size, compare_ids);
	return found ? *found : NULL;
}

/* The start of a string. */
struct backfill_prefix {
	const char *text;
	size_t length;
};

/* Returns a path up to the end of the component that `within` points into. */
static struct backfill_prefix path_through(const char *path, const char *within)
{
	return (struct backfill_prefix){ path, strchrnul(within, '/') - path };
}

/* Returns the slice of the user who made an outermost container, or nothing. */
static struct backfill_prefix user_slice_of(const Cgperf__V1__Container *container)
{
	const char *id = container->id, *rest = is_path(id) ? strstr(id, USER_SLICES) : NULL;

	if (rest)
		return path_through(id, rest + strlen(USER_SLICES));

	/*
	 * Anonymized paths do not show the name user.slice. But only a user's container has its own
	 * path as its job, and systemd puts user.slice at the top of the hierarchy.
	 */
	if (is_path(id) && container->job && streq(container->job, id) &&
	    (rest = strchr(id + 1, '/')))
		return path_through(id, rest + 1);
	return (struct backfill_prefix){};
}

/* Returns the cgroup of a parent that the snapshot does not list, or failing that its id. */
static struct backfill_prefix unlisted_parent_of(const Cgperf__V1__Container *container)
{
	const char *parent = container->parent;
	const char *within = is_path(parent) ? NULL : strstr(container->id, parent);

	return within ? path_through(container->id, within) :
			(struct backfill_prefix){ parent, strlen(parent) };
}

/* Sets the tenant of a container that inherits none: the user's slice, if that lies further out. */
static void set_own_tenant(struct arena *arena, Cgperf__V1__Container *container,
			   struct backfill_prefix tenant)
{
	struct backfill_prefix slice = user_slice_of(container);

	if (slice.text && slice.length < (tenant.text ? tenant.length : strlen(container->id)))
		tenant = slice;
	if (!tenant.text || tenant.length >= PATH_MAX)
		return;
	container->tenant = arena_alloc(arena, 1, tenant.length + 1);
	*(char *)mempcpy(container->tenant, tenant.text, tenant.length) = '\0';
}

/* Follows discovery's rule: the outermost container or user's slice, but never containerd. */
static void fill_tenant(struct backfill_index *index, Cgperf__V1__Container *container, int depth)
{
	Cgperf__V1__Container *parent;
	char *tenant;

	if (container->tenant || !is_path(container->id) || depth > MAX_NESTING)
		return;
	parent = container->parent ? find_container(index, container->parent) : NULL;
	/* Each child repeats its tenant, so a path that is too long for a cgroup is not used. */
	if (container->parent &&
	    (!parent || !parent->cgroup || strnlen(parent->cgroup, PATH_MAX) == PATH_MAX)) {
		set_own_tenant(index->arena, container, unlisted_parent_of(container));
	} else if (!parent || (!parent->parent && streq(basename(parent->cgroup), CONTAINERD))) {
		set_own_tenant(index->arena, container, (struct backfill_prefix){});
	} else {
		fill_tenant(index, parent, depth + 1);
		tenant = parent->tenant ?: parent->cgroup;
		/* In a cycle, the call above has set it already. */
		if (!container->tenant)
			container->tenant = tenant;
	}
}

void backfill_snapshot(struct backfill *backfill, Cgperf__V1__Snapshot *snapshot,
		       struct arena *arena)
{
	struct backfill_index index = { snapshot, .arena = arena };

	if (has_role_or_tenant(snapshot->host))
		return;
	for (size_t i = 0; i < snapshot->n_containers; i++)
		if (has_role_or_tenant(snapshot->containers[i]))
			return;

	fill_roles(backfill, snapshot->host);
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		fill_roles(backfill, snapshot->containers[i]);
		fill_tenant(&index, snapshot->containers[i], 0);
	}
	free(index.by_id);
}

void backfill_done(struct backfill *backfill)
{
	strv_done(&backfill->events);
}
