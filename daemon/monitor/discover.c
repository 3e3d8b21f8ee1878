/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/discover.h"

#include <fcntl.h>

#include "daemon/monitor/measure.h"
#include "daemon/monitor/naming.h"
#include "lib/util/escape.h"
#include "lib/util/log.h"

/* How long a new cgroup is looked at again, in case a runtime's files come after it. */
#define YOUNG_NS (10 * NS_PER_S)

/* What stands above a node. Each is the nearest, but for the tenant. */
struct ancestry {
	struct container *container;
	struct engine_totals *totals;
	const struct place *tenant;
	bool nested;
};

static void review(struct monitor *monitor, struct cgroup_node *node);

static struct ancestry ancestry_of(const struct cgroup_node *node)
{
	struct ancestry above = { .nested = layout_is_users(node->path) };
	const struct cgroup_node *trusted =
		layout_is_containerds_own(node->path) ? node->parent : NULL;

	while ((node = node->parent)) {
		const struct place *place = node->data;

		if (!place)
			continue;
		above.container = above.container ?: place->container;
		above.totals = above.totals ?: place->totals;
		above.tenant = node->max_descendants ? place : above.tenant;
		above.nested |= place->is_container && node != trusted;
	}
	return above;
}

static void count_in_ancestors(struct cgroup_node *node, bool added)
{
	while ((node = node->parent)) {
		struct place *place = node->data;

		if (place)
			place->containers_below =
				added ? place->containers_below + 1 :
					saturating_sub(place->containers_below, 1);
	}
}

static void set_refusal(struct monitor *monitor, struct place *place, int refusal)
{
	if (place->refusal)
		DL_DELETE(*place->refused_in, place);
	if (refusal) {
		place->refused_in = &monitor->refused[tree_tenant_above(place->node) != NULL];
		DL_APPEND(*place->refused_in, place);
	}
	place->refusal = refusal;
}

static void drop_tally(struct monitor *monitor, struct place *place)
{
	engine_untrack(monitor->engine, TAKE_PTR(place->totals));
	if (place->container)
		place->container->totals = NULL;
}

static void drop_container(struct monitor *monitor, struct place *place, bool exited)
{
	struct container *container = place->container;

	if (!container)
		return;
	log_write(LOG_DEBUG, "containers", container->cgroup, "%s %s",
		  exited ? "exited:" : "no longer a container:", container->id);

	if (exited)
		measure_end(monitor, container);
	drop_tally(monitor, place);
	container_release_files(container);
	container->node = NULL;
	place->container = NULL;
	count_in_ancestors(place->node, false);
	if (place->lodger_prev)
		DL_DELETE2(monitor->lodgers, place, lodger_prev, lodger_next);
	place->lodger_prev = NULL;
	naming_remove(monitor->naming, container);
	table_remove(&monitor->table, container);
}

static size_t lodgers_of(const struct cgroup_node *tenant)
{
	const struct place *place = tenant ? tenant->data : NULL;

	return place ? place->containers_below : 0;
}

/*
 * Room is short for a container. Finds who has to make way: the newest below the tenant that has
 * the most, if that is more than the claimant's own tenant will have.
 */
static struct place *find_lodger(struct monitor *monitor, const struct cgroup_node *claimant,
				 bool for_counters)
{
	const struct cgroup_node *own = tree_tenant_above(claimant);
	size_t needed = own ? lodgers_of(own) + 1 : 0, most = 0;
	size_t *bound = &monitor->most_lodgers[for_counters];
	struct place *found = NULL;

	if (*bound <= needed)
		return NULL;
	for (struct place *place = monitor->lodgers; place && most < *bound;
	     place = place->lodger_next) {
		bool can_give = for_counters ? place->totals != NULL : !place->containers_below;
		size_t n = can_give ? lodgers_of(tree_tenant_above(place->node)) : 0;

		if (n > most) {
			most = n;
			found = place;
		}
	}
	*bound = most;
	return most > needed ? found : NULL;
}

/* Call it when a lodger has come, or got counters. */
static void raise_most_lodgers(struct monitor *monitor, const struct place *lodger)
{
	size_t n = lodgers_of(tree_tenant_above(lodger->node));

	for (size_t i = 0; i < ARRAY_SIZE(monitor->most_lodgers); i++)
		monitor->most_lodgers[i] = max_u64(monitor->most_lodgers[i], n);
}

static bool make_room_in_table(struct monitor *monitor, const struct cgroup_node *claimant)
{
	struct place *lodger = find_lodger(monitor, claimant, false);

	if (!lodger)
		return false;
	drop_container(monitor, lodger, false);
	set_refusal(monitor, lodger, REFUSED_TABLE_FULL);
	return true;
}

static bool is_matched(const struct monitor *monitor, const struct cgroup_node *node)
{
	for (size_t i = 0; node->parent && i < monitor->match.n; i++)
		if (path_fits_glob(node->path, monitor->match.items[i]))
			return true;
	return false;
}

/* A runtime's verdict stands, since its files go before its cgroup does. */
static bool still_fits(const struct monitor *monitor, const struct container *container,
		       const struct ancestry *above)
{
	return (container->runtime || is_matched(monitor, container->node)) &&
	       container->nested == above->nested &&
	       streq(container->parent ?: "", above->container ? above->container->id : "");
}

/* The container that it gives is the table's. */
static int make_container(struct monitor *monitor, const struct cgroup_node *node,
			  const struct recognition *recognition, const struct ancestry *above,
			  struct container **ret)
{
	CLEANUP(container_unrefp) struct container *container = NULL;
	CLEANUP(freep) char *id = escape(recognition ? recognition->id : "");
	struct container_identity identity = {
		.path = node->path,
		.recognition = recognition,
		.parent = above->container,
		.tenant = above->tenant ? above->tenant->node->path : NULL,
		.nested = above->nested,
		.id_taken = id && table_find_id(&monitor->table, id),
	};

	if (above->tenant && above->tenant->containers_below >= TENANT_MAX_CONTAINERS)
		return REFUSED_TENANT_FULL;
	if (table_live(&monitor->table) >= MAX_CONTAINERS && !make_room_in_table(monitor, node))
		return REFUSED_TABLE_FULL;
	if (!id || container_new(&identity, &container) < 0 ||
	    table_add(&monitor->table, container) < 0)
		return -ENOMEM;

	if (naming_add(monitor->naming, container, &identity) < 0) {
		naming_remove(monitor->naming, container);
		table_remove(&monitor->table, container);
		return -ENOMEM;
	}
	*ret = container;
	return 0;
}

/* Lists the place's container, if it is one. It has no history until settle() is through. */
static int add_container(struct monitor *monitor, struct place *place, const struct ancestry *above)
{
	struct cgroup_node *node = place->node;
	struct container *container;
	struct recognition recognition;
	bool recognised;
	int r;

	recognised = layout_recognise(node->path, above->nested ? NULL : monitor->host_root,
				      &recognition);
	place->is_container = recognised || is_matched(monitor, node);
	if (!place->is_container || !cgroup_within(node->path, monitor->root))
		return 0;

	r = make_container(monitor, node, recognised ? &recognition : NULL, above, &container);
	if (r < 0)
		return r;

	container->node = node;
	place->container = container;
	count_in_ancestors(node, true);
	if (above->tenant)
		DL_PREPEND2(monitor->lodgers, place, lodger_prev, lodger_next);
	log_write(LOG_DEBUG, "containers", container->cgroup, "found: %s", container->id);
	return 0;
}

/* Whether somebody other than the host makes the cgroups below it. */
static bool is_tenant(const struct monitor *monitor, const struct place *place,
		      const struct ancestry *above)
{
	const struct cgroup_node *node = place->node;

	if (above->tenant || !cgroup_within(node->path, monitor->root))
		return false;
	if (place->is_container)
		return !layout_is_containerd(node->path);
	return layout_is_users(node->path) && !layout_is_users(node->parent->path);
}

static unsigned roles_of(const struct monitor *monitor, const struct place *place,
			 const struct ancestry *above)
{
	bool is_listed = place->container || !place->is_container;

	if (!cgroup_within(place->node->path, monitor->root))
		return 0;
	return (place->container ? TRACK_COUNT : 0) | (above->totals ? 0 : TRACK_PARENT) |
	       (place->node->max_descendants && is_listed ? TRACK_TENANT : 0);
}

static int add_tally(struct monitor *monitor, struct place *place, const struct ancestry *above)
{
	int h = mounts_counting(&monitor->mounts);
	struct engine_track_request request = { .parent = above->totals, .roles = place->roles };
	CLEANUP(closep) int fd = -1;
	int r;

	if (h < 0)
		return -ENXIO;
	fd = cgroup_open(&monitor->mounts, &place->node->cgroup, h, O_RDONLY);
	if (fd < 0)
		return fd;

	request.cgroup_id = place->node->cgroup.ids[h];
	request.cgroup_fd = fd;
	r = engine_track(monitor->engine, &request, &place->totals);
	return r == -ENOENT && !file_exists(fd, "cgroup.procs") ? -ENODEV : r;
}

/* Passes on to a container what is now known of its place. */
static int update_container(struct monitor *monitor, struct place *place, int track_error)
{
	struct container *container = place->container;
	int counting = mounts_counting(&monitor->mounts);
	bool is_new = container->history.n == 0, restart = container->totals != place->totals;

	memcpy(container->ref.ids, place->ids, sizeof(place->ids));
	if (counting >= 0 && place->ids[counting])
		container->cgroup_id = place->ids[counting];
	for (int h = 0; h < monitor->mounts.n && !container->cgroup_id; h++)
		container->cgroup_id = place->ids[h];

	tree_watch_tasks(monitor->tree, place->node);
	container->totals = place->totals;
	container->count_error = track_error;
	return is_new || restart ? measure_begin(monitor, container, is_new) : 0;
}

static bool free_descriptors(struct monitor *monitor, const struct cgroup_node *claimant)
{
	struct place *lodger = find_lodger(monitor, claimant, true);
	struct engine_totals *totals;

	if (!lodger)
		return false;
	totals = TAKE_PTR(lodger->totals);
	if (update_container(monitor, lodger, -EMFILE) < 0)
		drop_container(monitor, lodger, false);
	engine_untrack(monitor->engine, totals);
	set_refusal(monitor, lodger, -EMFILE);
	return true;
}

/* Gives a place the container and the tally that it should have. Returns whether either changed. */
static bool settle(struct monitor *monitor, struct place *place)
{
	struct ancestry above = ancestry_of(place->node);
	bool changed = false, was_container = place->is_container;
	int refusal = 0, track_error = 0;
	int counting = mounts_counting(&monitor->mounts);
	unsigned roles;

	if (place->spent)
		return false;
	if (place->container && !still_fits(monitor, place->container, &above)) {
		drop_container(monitor, place, false);
		changed = true;
	}
	if (!place->container) {
		refusal = add_container(monitor, place, &above);
		changed |= place->container || place->is_container != was_container;
	}

	place->node->max_descendants = is_tenant(monitor, place, &above) ? TENANT_MAX_CGROUPS : 0;
	roles = roles_of(monitor, place, &above);
	if ((roles & TRACK_COUNT) != (place->roles & TRACK_COUNT))
		drop_tally(monitor, place);
	place->roles = roles;

	if (counting >= 0 && above.totals)
		engine_reparent(monitor->engine, place->ids[counting], above.totals);
	if (!place->totals && roles) {
		track_error = add_tally(monitor, place, &above);
		if (track_error == -EMFILE && free_descriptors(monitor, place->node))
			track_error = add_tally(monitor, place, &above);
		changed |= track_error == 0;
	}
	if (place->container && update_container(monitor, place, track_error) < 0) {
		drop_container(monitor, place, false);
		refusal = -ENOMEM;
	}

	if (changed && place->lodger_prev)
		raise_most_lodgers(monitor, place);

	/* The tree tells when a directory comes or goes; other failures have to be tried again. */
	if (track_error == -ENXIO || track_error == -ENODEV)
		track_error = 0;
	if (!place->is_container && !above.nested && place->seen_ns &&
	    monotonic_ns() - place->seen_ns < YOUNG_NS)
		refusal = REFUSED_FOR_NOW;
	set_refusal(monitor, place, refusal ?: track_error);
	return changed;
}

static void review_children(struct monitor *monitor, struct cgroup_node *node)
{
	struct cgroup_node *child;

	DL_FOREACH (node->children, child)
		review(monitor, child);
}

static void review(struct monitor *monitor, struct cgroup_node *node)
{
	if (node->data)
		settle(monitor, node->data);
	review_children(monitor, node);
}

static void vacate(struct monitor *monitor, struct place *place, bool exited)
{
	drop_container(monitor, place, exited);
	drop_tally(monitor, place);
	set_refusal(monitor, place, 0);
}

/*
 * Whether the cgroup that a place stood for is over. The directory that counts decides where there
 * is one, since managers add and remove those of other v1 controllers while a container runs.
 */
static bool is_over(const struct monitor *monitor, const struct place *place)
{
	const uint64_t *now = place->node->cgroup.ids;
	int counting = mounts_counting(&monitor->mounts);

	if (counting >= 0 && place->ids[counting])
		return place->ids[counting] != now[counting];
	for (int h = 0; h < MAX_HIERARCHIES; h++)
		if (place->ids[h] && now[h] && place->ids[h] != now[h])
			return true;
	return false;
}

static bool has_lost_a_directory(const struct place *place)
{
	for (int h = 0; h < MAX_HIERARCHIES; h++)
		if (place->ids[h] && !place->node->cgroup.ids[h])
			return true;
	return false;
}

static int on_changed(void *context, struct cgroup_node *node)
{
	struct monitor *monitor = context;
	int counting = mounts_counting(&monitor->mounts);
	struct place *place = node->data;
	bool over;

	if (!tree_node_exists(node)) {
		if (place)
			vacate(monitor, place, true);
		free(TAKE_PTR(node->data));
		return 0;
	}
	if (!place) {
		place = node->data = malloc(sizeof(*place));
		if (!place)
			return -ENOMEM;
		*place = (struct place){ .node = node,
					 .seen_ns = monitor->tidies ? monotonic_ns() : 0 };
	}

	if (place->container && has_lost_a_directory(place))
		measure_remains(monitor, place->container);
	over = is_over(monitor, place);
	if (over) {
		vacate(monitor, place, true);
		place->spent |= counting >= 0 && place->ids[counting];
		memset(place->ids, 0, sizeof(place->ids));
	}

	for (int h = 0; h < MAX_HIERARCHIES; h++)
		place->ids[h] = node->cgroup.ids[h] ?: place->ids[h];
	place->spent = place->spent && !place->ids[counting];
	if (settle(monitor, place) || over)
		review_children(monitor, node);
	return 0;
}

static void on_tasks_changed(void *context, struct cgroup_node *node)
{
	const struct place *place = node->data;

	if (place && place->container)
		measure_if_empty(context, place->container);
}

struct tree_callbacks discover_callbacks(struct monitor *monitor)
{
	return (struct tree_callbacks){ on_changed, on_tasks_changed, monitor };
}

void discover_review(struct monitor *monitor)
{
	review(monitor, tree_top(monitor->tree));
}

static void retry_list(struct monitor *monitor, struct place **refused)
{
	const struct place *last = *refused ? (*refused)->prev : NULL;
	uint64_t deadline_ns = monotonic_ns() + SLICE_NS;

	/* One that is refused again goes to the end of the list. */
	for (bool done = false; !done && *refused && monotonic_ns() < deadline_ns;) {
		struct place *place = *refused;

		done = place == last;
		if (settle(monitor, place))
			review_children(monitor, place->node);
	}
}

void discover_retry(struct monitor *monitor)
{
	for (size_t i = 0; i < ARRAY_SIZE(monitor->refused); i++)
		retry_list(monitor, &monitor->refused[i]);
}

static void vacate_subtree(struct monitor *monitor, struct cgroup_node *node)
{
	struct cgroup_node *child;

	DL_FOREACH (node->children, child)
		vacate_subtree(monitor, child);
	if (node->data)
		vacate(monitor, node->data, false);
	free(TAKE_PTR(node->data));
}

void discover_done(struct monitor *monitor)
{
	if (monitor->tree)
		vacate_subtree(monitor, tree_top(monitor->tree));
}
