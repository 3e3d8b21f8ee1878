/* SPDX-License-Identifier: MIT */
/* Owns the cgroup tree, the container table and the naming, and connects them. */
#include "daemon/discovery/discovery.h"

/* Listing what went unwatched costs more than the other retries, so it is done less often. */
#define GCS_PER_RESCAN 5

struct discovery {
	char *root, *host_root;
	struct strv match;
	struct engine *engine;
	struct container_table table;
	struct naming *naming;
	struct cgroup_entries *entries;
	struct cgroup_tree *tree;
	unsigned n_gcs;
	void (*on_queued)(void *context);
	void *context;
};

static void copy_globs(struct discovery *discovery, const struct strv *match)
{
	strv_done(&discovery->match);
	for (size_t i = 0; i < match->n; i++)
		strv_add(&discovery->match, match->items[i]);
}

static int on_changed(void *context, struct cgroup_node *node)
{
	const struct discovery *discovery = context;

	cgroup_entries_update(discovery->entries, node);
	return 0;
}

static void on_tasks_changed(void *context, struct cgroup_node *node)
{
	const struct discovery *discovery = context;

	cgroup_entries_note_tasks(discovery->entries, node);
}

DEFINE_CLEANUP(struct discovery *, discovery_free)

int discovery_new(struct event_base *base, const struct discovery_options *options,
		  struct problem *why, struct discovery **ret)
{
	CLEANUP(discovery_freep) struct discovery *discovery = xcalloc(1, sizeof(*discovery));
	struct tree_callbacks callbacks = { on_changed, on_tasks_changed, discovery };
	struct source_roots roots = { options->host_root, options->mesos_work_dir };
	int r;

	discovery->root = xstrdup(options->root);
	discovery->host_root = xstrdup(options->host_root);
	discovery->engine = options->engine;
	discovery->on_queued = options->on_queued;
	discovery->context = options->context;
	copy_globs(discovery, options->match);

	r = tree_new(options->mounts, discovery->root, &callbacks, &discovery->tree);
	if (r < 0)
		return problem_set(why, r, "cannot watch the cgroups: %s%s", strerror(-r),
				   r == -EMFILE ? "; raise fs.inotify.max_user_instances" : "");
	r = naming_new(base, &discovery->table, &roots, &discovery->naming);
	if (r < 0)
		return problem_set(why, r, "cannot look for names: %s", strerror(-r));

	discovery->entries = cgroup_entries_new(&(struct cgroup_entries_options){
		.root = discovery->root,
		.host_root = discovery->host_root,
		.match = &discovery->match,
		.mounts = options->mounts,
		.tree = discovery->tree,
		.engine = options->engine,
		.table = &discovery->table,
		.naming = discovery->naming,
		.listener = options->listener,
	});
	*ret = TAKE_PTR(discovery);
	return 0;
}

void discovery_free(struct discovery *discovery)
{
	if (!discovery)
		return;
	cgroup_entries_free(discovery->entries);
	naming_free(discovery->naming);
	container_table_done(&discovery->table);
	tree_free(discovery->tree);
	strv_done(&discovery->match);
	free(discovery->host_root);
	free(discovery->root);
	free(discovery);
}

int discovery_fd(const struct discovery *discovery)
{
	return tree_fd(discovery->tree);
}

uint64_t discovery_poll(struct discovery *discovery)
{
	discovery->on_queued(discovery->context);
	return tree_poll(discovery->tree);
}

bool discovery_work(struct discovery *discovery, uint64_t ticket, uint64_t deadline_ns)
{
	bool is_done = tree_work(discovery->tree, ticket, deadline_ns);

	engine_commit(discovery->engine);
	return is_done;
}

void discovery_gc(struct discovery *discovery, uint64_t duration_ns)
{
	cgroup_entries_retry(discovery->entries, duration_ns);
	engine_commit(discovery->engine);
	engine_gc(discovery->engine);
	if (++discovery->n_gcs % GCS_PER_RESCAN == 0)
		tree_retry(discovery->tree);
}

void discovery_set_match(struct discovery *discovery, const struct strv *match)
{
	if (strv_equal(match, &discovery->match))
		return;
	copy_globs(discovery, match);
	cgroup_entries_review(discovery->entries);
	engine_commit(discovery->engine);
}

struct container_table *discovery_table(struct discovery *discovery)
{
	return &discovery->table;
}

const char *discovery_root(const struct discovery *discovery)
{
	return discovery->root;
}

const struct strv *discovery_match(const struct discovery *discovery)
{
	return &discovery->match;
}

struct tree_stats discovery_tree_stats(const struct discovery *discovery)
{
	return tree_stats(discovery->tree);
}

struct cgroup_refusals discovery_refusals(const struct discovery *discovery)
{
	return cgroup_entries_refusals(discovery->entries);
}
