/* SPDX-License-Identifier: MIT */
/* Turns the nodes of the cgroup tree into containers, tenants and tracked cgroups. */
#include "daemon/discovery/discovery.h"

#include <fcntl.h>

#include "daemon/discovery/cgroup_entry.h"
#include "lib/util/escape.h"
#include "lib/util/file.h"
#include "lib/util/log.h"
#include "lib/util/selector.h"

/* This is no fault: the cgroup is new, and files may yet show it to be a container. */
#define REFUSED_FOR_NOW (-EINPROGRESS)

struct discovery {
	struct discovery_options options;
	struct strv match;
	int counting_hierarchy; /* or -1 */
	struct cgroup_tree *tree;
	struct container_table table;
	struct naming *naming;
	struct runtime_folders folders; /* as of the last gc */
	unsigned n_gcs;			/* 0 during the first scan */

	uint64_t births_left_out;					  /* by the tree */
	uint64_t counted_births, found_without_birth, unexplained_births; /* as of the last gc */

	/* What tenants hold of the table, and of the descriptors for counters. */
	struct tenant_quota table_quota, counter_quota;

	/* The refused entries of the host, and apart, so as not to hold those up, of tenants. */
	struct cgroup_entry *retry_lists[2];
};

static void notify(const struct discovery *discovery, struct container *container,
		   enum container_event event)
{
	discovery->options.listener.on_event(discovery->options.listener.context, container, event);
}

static void set_refusal(struct discovery *discovery, struct cgroup_entry *entry, int refusal)
{
	if (entry->refusal)
		DL_DELETE(*entry->retry_list, entry);
	if (refusal) {
		entry->retry_list =
			&discovery->retry_lists[tree_enclosing_tenant(entry->node) != NULL];
		DL_APPEND(*entry->retry_list, entry);
	}
	entry->refusal = refusal;
}

static void untrack(struct discovery *discovery, struct cgroup_entry *entry)
{
	tenant_quota_remove(&discovery->counter_quota, &entry->counter_quota);
	engine_untrack(discovery->options.engine, TAKE_PTR(entry->totals));
	if (entry->container)
		entry->container->totals = NULL;
}

/* The event is CONTAINER_EXITED or CONTAINER_DROPPED. */
static void drop_container(struct discovery *discovery, struct cgroup_entry *entry,
			   enum container_event event)
{
	struct container *container = entry->container;

	if (!container)
		return;
	log_write(LOG_DEBUG, "containers", container->cgroup, "%s %s",
		  event == CONTAINER_EXITED ? "exited:" : "no longer a container:", container->id);

	if (entry->totals)
		engine_flush(discovery->options.engine, entry->totals);
	notify(discovery, container, event);
	if (event == CONTAINER_EXITED)
		container->exited_ns = monotonic_ns();
	untrack(discovery, entry);
	container->node = NULL;
	entry->container = NULL;
	tenant_quota_remove(&discovery->table_quota, &entry->table_quota);
	naming_stop(container);
	container_table_remove(&discovery->table, container);
}

/* Makes room in the table for a container of that tenant. Returns 0 or a refusal. */
static int make_room_in_table(struct discovery *discovery, const char *tenant)
{
	struct tenant_quota_entry *victim;
	struct cgroup_entry *evicted;

	if (tenant_quota_held(&discovery->table_quota, tenant) >= DISCOVERY_TENANT_MAX_CONTAINERS)
		return DISCOVERY_TENANT_FULL;
	if (discovery->table.live.n < DISCOVERY_MAX_CONTAINERS)
		return 0;

	victim = tenant_quota_victim(&discovery->table_quota, tenant);
	if (!victim)
		return DISCOVERY_TABLE_FULL;
	evicted = CONTAINER_OF(victim, struct cgroup_entry, table_quota);
	drop_container(discovery, evicted, CONTAINER_DROPPED);
	set_refusal(discovery, evicted, DISCOVERY_TABLE_FULL);
	return 0;
}

/* Takes the counters of another tenant's container, if that is fair. Returns whether it did. */
static bool free_descriptors(struct discovery *discovery, const char *tenant)
{
	struct tenant_quota_entry *victim = tenant_quota_victim(&discovery->counter_quota, tenant);
	struct cgroup_entry *evicted;

	if (!victim)
		return false;
	evicted = CONTAINER_OF(victim, struct cgroup_entry, counter_quota);
	untrack(discovery, evicted);
	evicted->container->count_error = -EMFILE;
	notify(discovery, evicted->container, CONTAINER_COUNTING_RESTARTED);
	set_refusal(discovery, evicted, -EMFILE);
	return true;
}

static bool is_matched(const struct discovery *discovery, const struct cgroup_node *node)
{
	const struct strv *match = &discovery->match;

	for (size_t i = 0; node->parent && i < match->n; i++)
		if (selector_path_fits_glob(node->path, match->items[i]))
			return true;
	return false;
}

/* A runtime's container is not recognised anew, since its files go before its cgroup does. */
static bool still_fits(const struct discovery *discovery, const struct container *container,
		       const struct cgroup_ancestry *above)
{
	CLEANUP(freep) char *tenant = escape(above->tenant ?: "");

	return (container->runtime || is_matched(discovery, container->node)) &&
	       container->nested == above->nested && streq(container->tenant ?: "", tenant) &&
	       streq(container->parent ? container->parent->id : "",
		     above->container ? above->container->id : "");
}

static void add_container(struct discovery *discovery, struct cgroup_entry *entry,
			  const struct recognition *recognition,
			  const struct cgroup_ancestry *above)
{
	CLEANUP(freep) char *id = escape(recognition ? recognition->id : "");
	struct container_owner owner;
	bool has_owner =
		recognition && above->nested &&
		cgroup_entry_find_owner(discovery->options.mounts, entry->node, above, &owner);
	struct container_identity identity = {
		.path = entry->node->path,
		.recognition = recognition,
		.parent = above->container,
		.tenant = above->tenant,
		.nested = above->nested,
		.id_taken = container_table_find_id(&discovery->table, id),
		.owner = has_owner ? &owner : NULL,
	};
	CLEANUP(container_unrefp)
	struct container *container =
		container_new(&identity, &discovery->options.listener.data_type);

	container->node = entry->node;
	entry->container = container;
	container_table_add(&discovery->table, container);
	tenant_quota_add(&discovery->table_quota, &entry->table_quota, above->tenant);
	naming_start(discovery->naming, container, &identity);
	log_write(LOG_DEBUG, "containers", container->cgroup, "found: %s", container->id);
}

/* Decides whether the cgroup is a container, and adds it if so. Returns 0 or a refusal. */
static int recognise_container(struct discovery *discovery, struct cgroup_entry *entry,
			       const struct cgroup_ancestry *above)
{
	const struct mounts *mounts = discovery->options.mounts;
	const char *path = entry->node->path;
	struct recognition recognition;
	bool is_recognised =
		!entry->holds_pods &&
		(cgroup_entry_recognise(mounts, &discovery->folders, entry->node, above,
					&recognition) ||
		 (!above->nested &&
		  cgroup_entry_is_overhead(mounts, discovery->tree, entry->node, &recognition)));
	int r;

	entry->is_container = is_recognised || is_matched(discovery, entry->node);
	if (!entry->is_container || !cgroup_path_within(path, discovery->options.root))
		return 0;

	r = make_room_in_table(discovery, above->tenant);
	if (r == 0)
		add_container(discovery, entry, is_recognised ? &recognition : NULL, above);
	return r;
}

static unsigned track_flags_of(const struct discovery *discovery, const struct cgroup_entry *entry,
			       const struct cgroup_ancestry *above)
{
	bool is_refused = entry->is_container && !entry->container;

	if (!cgroup_path_within(entry->node->path, discovery->options.root))
		return 0;
	return (entry->container ? ENGINE_TRACK_COUNT : 0) |
	       (above->totals ? 0 : ENGINE_TRACK_PARENT) |
	       (cgroup_entry_is_tenant(entry, above, discovery->options.root) && !is_refused ?
			ENGINE_TRACK_TENANT :
			0);
}

static int track(struct discovery *discovery, struct cgroup_entry *entry,
		 const struct cgroup_ancestry *above)
{
	const struct cgroup_ref *cgroup = &entry->node->cgroup;
	uint64_t ancestor_ids[TREE_MAX_DEPTH + 1] = {}, *id = ancestor_ids;
	struct engine_track_request request = { .parent = above->totals,
						.ancestor_ids = ancestor_ids,
						.flags = entry->track_flags,
						.data = entry->container };
	int hierarchy = discovery->counting_hierarchy;
	CLEANUP(closep) int fd = -1;
	int r;

	if (hierarchy < 0)
		return -ENXIO;
	fd = cgroup_open(discovery->options.mounts, cgroup, hierarchy, O_RDONLY);
	if (fd < 0 && (fd != -ENODEV || !engine_info(discovery->options.engine)->reports_births))
		return fd;

	for (const struct cgroup_node *node = entry->node->parent; node; node = node->parent)
		*id++ = node->cgroup.ids[hierarchy];
	request.cgroup_id = cgroup->ids[hierarchy];
	request.cgroup_fd = fd;
	r = engine_track(discovery->options.engine, &request, &entry->totals);
	if (r == 0 && entry->container)
		tenant_quota_add(&discovery->counter_quota, &entry->counter_quota, above->tenant);
	return r == -ENOENT && !file_exists(fd, "cgroup.procs") ? -ENODEV : r;
}

/*
 * Has the engine track the cgroup if it should. Returns 1 if that is new, 0, or a negative errno.
 */
static int update_tracking(struct discovery *discovery, struct cgroup_entry *entry,
			   const struct cgroup_ancestry *above)
{
	unsigned flags = track_flags_of(discovery, entry, above);
	int r;

	if ((flags & ENGINE_TRACK_COUNT) != (entry->track_flags & ENGINE_TRACK_COUNT))
		untrack(discovery, entry);
	entry->track_flags = flags;

	if (discovery->counting_hierarchy >= 0 && above->totals)
		engine_reparent(discovery->options.engine,
				entry->ids[discovery->counting_hierarchy], above->totals);
	if (entry->totals || !flags)
		return 0;

	r = track(discovery, entry, above);
	if (r == -EMFILE && free_descriptors(discovery, above->tenant))
		r = track(discovery, entry, above);
	return r < 0 ? r : 1;
}

/* Passes on to a container what is now known of its cgroup. */
static void update_container(struct discovery *discovery, struct cgroup_entry *entry, bool is_new,
			     int track_error)
{
	struct container *container = entry->container;
	int counting = discovery->counting_hierarchy;
	bool has_other_totals = TAKE(container->totals, entry->totals) != entry->totals;

	memcpy(container->ref.ids, entry->ids, sizeof(entry->ids));
	if (counting >= 0 && entry->ids[counting])
		container->cgroup_id = entry->ids[counting];
	for (int h = 0; h < MOUNTS_MAX_HIERARCHIES && !container->cgroup_id; h++)
		container->cgroup_id = entry->ids[h];
	container->count_error = track_error;
	container->revision++;

	tree_watch_tasks(discovery->tree, entry->node);
	if (is_new || has_other_totals)
		notify(discovery, container,
		       is_new ? CONTAINER_FOUND : CONTAINER_COUNTING_RESTARTED);
}

/* Gives an entry the container and the totals that it should have. Returns whether any changed. */
static bool reconcile(struct discovery *discovery, struct cgroup_entry *entry)
{
	struct cgroup_ancestry above = cgroup_entry_ancestry(entry->node);
	bool changed = false, is_new = false, was_container = entry->is_container;
	int refusal = 0, tracked;

	if (entry->is_half_removed)
		return false;
	if (entry->container)
		cgroup_entry_adopt_pod(entry, &above);
	if (entry->container && !still_fits(discovery, entry->container, &above)) {
		drop_container(discovery, entry, CONTAINER_DROPPED);
		changed = true;
	}
	if (!entry->container) {
		refusal = recognise_container(discovery, entry, &above);
		is_new = entry->container;
	}
	entry->node->tenant_cgroup_limit =
		cgroup_entry_is_tenant(entry, &above, discovery->options.root) ?
			DISCOVERY_TENANT_MAX_CGROUPS :
			0;

	tracked = update_tracking(discovery, entry, &above);
	if (entry->container)
		update_container(discovery, entry, is_new, tracked < 0 ? tracked : 0);

	/* The tree reports a directory that comes or goes. Other failures have to be retried. */
	if (!refusal && tracked < 0 && tracked != -ENXIO && tracked != -ENODEV)
		refusal = tracked;
	if (!entry->is_container && !above.nested && entry->seen_ns &&
	    monotonic_ns() - entry->seen_ns < DISCOVERY_YOUNG_CGROUP_NS)
		refusal = REFUSED_FOR_NOW;
	set_refusal(discovery, entry, refusal);
	return changed || is_new || tracked > 0 || entry->is_container != was_container;
}

static void reconcile_descendants(struct discovery *discovery, const struct cgroup_node *node)
{
	const struct cgroup_node *child;

	DL_FOREACH (node->children, child) {
		if (child->data)
			reconcile(discovery, child->data);
		reconcile_descendants(discovery, child);
	}
}

static void release(struct discovery *discovery, struct cgroup_entry *entry,
		    enum container_event event)
{
	if (entry->refusal == DISCOVERY_TABLE_FULL || entry->refusal == DISCOVERY_TENANT_FULL)
		container_table_count_lost_exits(&discovery->table, 1);
	drop_container(discovery, entry, event);
	untrack(discovery, entry);
	set_refusal(discovery, entry, 0);
}

/* A new cgroup can show that its parent is containerd's service, and holds pods. */
static void reconsider_parent(struct discovery *discovery, const struct cgroup_node *node)
{
	struct cgroup_entry *parent = node->parent ? node->parent->data : NULL;

	if (!parent || !parent->container || !parent->container->runtime ||
	    parent->container->nested || !recognition_is_made_by_containerd(node->path))
		return;
	parent->holds_pods = true;
	drop_container(discovery, parent, CONTAINER_DROPPED);
	if (reconcile(discovery, parent))
		reconcile_descendants(discovery, node->parent);
}

static void on_changed(void *context, struct cgroup_node *node)
{
	struct discovery *discovery = context;
	int counting = discovery->counting_hierarchy;
	struct cgroup_entry *entry = node->data;
	bool ended;

	if (!tree_node_exists(node)) {
		if (entry)
			release(discovery, entry, CONTAINER_EXITED);
		free(TAKE_PTR(node->data));
		return;
	}
	if (!entry) {
		reconsider_parent(discovery, node);
		entry = node->data = xcalloc(1, sizeof(*entry));
		entry->node = node;
		entry->seen_ns = discovery->n_gcs ? monotonic_ns() : 0;
	}

	if (entry->container && cgroup_entry_has_lost_a_directory(entry))
		notify(discovery, entry->container, CONTAINER_REMOVAL_BEGUN);
	ended = cgroup_entry_has_ended(entry, counting);
	if (ended) {
		release(discovery, entry, CONTAINER_EXITED);
		entry->is_half_removed |= counting >= 0 && entry->ids[counting];
		memset(entry->ids, 0, sizeof(entry->ids));
	}

	for (int h = 0; h < MOUNTS_MAX_HIERARCHIES; h++)
		entry->ids[h] = node->cgroup.ids[h] ?: entry->ids[h];
	entry->is_half_removed = entry->is_half_removed && !entry->ids[counting];
	if (reconcile(discovery, entry) || ended)
		reconcile_descendants(discovery, node);
}

static void on_tasks_changed(void *discovery, struct cgroup_node *node)
{
	const struct cgroup_entry *entry = node->data;

	if (entry && entry->container)
		notify(discovery, entry->container, CONTAINER_TASKS_CHANGED);
}

/* An engine that reports no births has not counted such containers, so only their number is known.
 */
static void on_missed(void *context, const struct cgroup_node *node, unsigned n)
{
	struct discovery *discovery = context;
	struct cgroup_ancestry above = cgroup_entry_ancestry(node);
	struct recognition recognition;

	if (!engine_info(discovery->options.engine)->reports_births &&
	    cgroup_path_within(node->path, discovery->options.root) &&
	    (cgroup_entry_recognise(discovery->options.mounts, &discovery->folders, node, &above,
				    &recognition) ||
	     is_matched(discovery, node)))
		container_table_count_lost_exits(&discovery->table, n);
}

/* Births wait for the end of the first scan, which finds their parents. */
static bool has_births(void *context)
{
	const struct discovery *discovery = context;

	return discovery->n_gcs > 0 && engine_oldest_birth(discovery->options.engine);
}

static void add_oldest_birth(struct discovery *discovery)
{
	const struct engine_birth *birth = engine_oldest_birth(discovery->options.engine);

	discovery->births_left_out +=
		!tree_add_birth(discovery->tree, birth->parent_id, birth->name, birth->cgroup_id);
	engine_drop_oldest_birth(discovery->options.engine);
}

/*
 * A birth that the engine or the tree had no room for may have been a container's. It counts as a
 * lost exit unless the tree finds a cgroup for it by the next call.
 */
static void count_lost_births(struct discovery *discovery)
{
	uint64_t lost =
		engine_info(discovery->options.engine)->missed_births + discovery->births_left_out;
	uint64_t found = tree_stats(discovery->tree).found_without_birth;
	uint64_t newly_found = found - TAKE(discovery->found_without_birth, found);
	uint64_t earlier = discovery->unexplained_births;

	if (discovery->n_gcs == 0)
		discovery->counted_births = lost;
	container_table_count_lost_exits(&discovery->table, saturating_sub(earlier, newly_found));
	discovery->unexplained_births = saturating_sub(lost - TAKE(discovery->counted_births, lost),
						       saturating_sub(newly_found, earlier));
}

int discovery_fd(const struct discovery *discovery)
{
	return tree_fd(discovery->tree);
}

uint64_t discovery_poll(struct discovery *discovery)
{
	uint64_t ticket = tree_poll(discovery->tree);

	if (!tree_work(discovery->tree, TREE_ALL_WORK, 0))
		discovery->options.on_queued(discovery->options.context);
	return ticket;
}

bool discovery_work(struct discovery *discovery, uint64_t ticket, uint64_t deadline_ns)
{
	bool is_done = false;

	do {
		if (has_births(discovery))
			add_oldest_birth(discovery);
		else
			is_done = tree_work(discovery->tree, ticket, deadline_ns);
	} while (!is_done && monotonic_ns() < deadline_ns);
	engine_commit(discovery->options.engine);
	return is_done;
}

static void retry(struct discovery *discovery, struct cgroup_entry **list, uint64_t deadline_ns)
{
	const struct cgroup_entry *last = *list ? (*list)->prev : NULL;

	/* An entry that is refused again goes to the end of the list. */
	for (bool done = false; !done && *list && monotonic_ns() < deadline_ns;) {
		struct cgroup_entry *entry = *list;

		done = entry == last;
		if (reconcile(discovery, entry))
			reconcile_descendants(discovery, entry->node);
	}
}

void discovery_gc(struct discovery *discovery, uint64_t duration_ns)
{
	runtime_folders_done(&discovery->folders);
	for (size_t i = 0; i < ARRAY_SIZE(discovery->retry_lists); i++)
		retry(discovery, &discovery->retry_lists[i], monotonic_ns() + duration_ns);
	engine_commit(discovery->options.engine);
	engine_gc(discovery->options.engine);
	count_lost_births(discovery);
	if (++discovery->n_gcs % DISCOVERY_GCS_PER_RESCAN == 0)
		tree_retry(discovery->tree);
}

void discovery_set_match(struct discovery *discovery, const struct strv *match)
{
	if (strv_equal(match, &discovery->match))
		return;
	strv_done(&discovery->match);
	for (size_t i = 0; i < match->n; i++)
		strv_add(&discovery->match, match->items[i]);
	reconcile_descendants(discovery, tree_top(discovery->tree));
	engine_commit(discovery->options.engine);
}

struct container_table *discovery_table(struct discovery *discovery)
{
	return &discovery->table;
}

struct discovery_state discovery_state(const struct discovery *discovery)
{
	struct discovery_state state = { discovery->options.root, &discovery->match,
					 tree_stats(discovery->tree),
					 .host_root = discovery->options.name_roots.host };
	bool is_listed[UINT8_MAX + 1] = { [-REFUSED_FOR_NOW] = true };
	const struct cgroup_entry *entry;

	for (size_t i = 0; i < ARRAY_SIZE(discovery->retry_lists); i++)
		DL_FOREACH (discovery->retry_lists[i], entry)
			if (!TAKE(is_listed[(uint8_t)-entry->refusal], true) &&
			    state.n_refusals < ARRAY_SIZE(state.refusals))
				state.refusals[state.n_refusals++] = entry->refusal;
	return state;
}

DEFINE_CLEANUP(struct discovery *, discovery_free)

int discovery_new(struct event_base *base, const struct discovery_options *options,
		  struct problem *why, struct discovery **ret)
{
	CLEANUP(discovery_freep) struct discovery *discovery = xmalloc(sizeof(*discovery));
	struct tree_callbacks callbacks = { on_changed, on_tasks_changed, discovery, has_births,
					    on_missed };
	int r;

	/* The newest is evicted, so that containers which have been counted for long stay so. */
	*discovery = (struct discovery){
		.options = *options,
		.counting_hierarchy = mounts_perf_hierarchy(options->mounts),
		.folders.host_root = options->name_roots.host,
		.table_quota.evicts_newest = true,
		.counter_quota.evicts_newest = true,
	};

	r = tree_new(options->mounts, options->root, &callbacks, &discovery->tree);
	if (r < 0)
		return problem_set(why, r, "cannot watch the cgroups: %s%s", strerror(-r),
				   r == -EMFILE ? "; raise fs.inotify.max_user_instances" : "");
	r = naming_new(base, &discovery->table, &options->name_roots, &discovery->naming);
	if (r < 0)
		return problem_set(why, r, "cannot look for names: %s", strerror(-r));

	discovery_set_match(discovery, options->match);
	*ret = TAKE_PTR(discovery);
	return 0;
}

static void free_entries(struct discovery *discovery, struct cgroup_node *node)
{
	struct cgroup_node *child;

	DL_FOREACH (node->children, child)
		free_entries(discovery, child);
	if (node->data)
		release(discovery, node->data, CONTAINER_DROPPED);
	free(TAKE_PTR(node->data));
}

void discovery_free(struct discovery *discovery)
{
	if (!discovery)
		return;
	if (discovery->tree)
		free_entries(discovery, tree_top(discovery->tree));
	naming_free(discovery->naming);
	runtime_folders_done(&discovery->folders);
	container_table_done(&discovery->table);
	tree_free(discovery->tree);
	strv_done(&discovery->match);
	free(discovery);
}
