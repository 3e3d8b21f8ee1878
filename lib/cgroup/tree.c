/* SPDX-License-Identifier: MIT */
/*
 * An inotify event is only a hint: by the time it is read, the name may have been removed and used
 * again. So events queue a look at the directory, and its inode number decides what happened.
 */
#include "lib/cgroup/tree.h"

#include <sys/stat.h>

#include "lib/cgroup/watches.h"
#include "lib/util/clock.h"
#include "lib/util/folder.h"

struct cgroup_tree {
	const struct mounts *mounts;
	struct tree_callbacks callbacks;
	char *root;
	struct watches watches;
	struct cgroup_node *top;
	struct cgroup_node *nodes;    /* by path */
	struct cgroup_node *queue;    /* in order of ticket */
	struct cgroup_node *deferred; /* taken off the queue, since their tenants are flooding */
	struct cgroup_node *limited;  /* those that are truncated, flooding or hushed */
	uint64_t last_ticket;
	uint64_t overflows;
	int error; /* met since the last rescan began */
};

static unsigned all_hierarchies(const struct cgroup_tree *tree)
{
	return BIT(tree->mounts->n) - 1;
}

bool tree_node_exists(const struct cgroup_node *node)
{
	for (int h = 0; h < MAX_HIERARCHIES; h++)
		if (node->cgroup.ids[h])
			return true;
	return false;
}

static struct cgroup_node *tenant_at(struct cgroup_node *node)
{
	while (node && !node->max_descendants)
		node = node->parent;
	return node;
}

struct cgroup_node *tree_tenant_above(const struct cgroup_node *node)
{
	return tenant_at(node->parent);
}

static void set_limited(struct cgroup_tree *tree, struct cgroup_node *node, bool truncated,
			enum flood flood)
{
	bool was = node->is_limited, is = truncated || flood || node->hushed;

	if (was && !is)
		DL_DELETE2(tree->limited, node, limited_prev, limited_next);
	if (is && !was)
		DL_APPEND2(tree->limited, node, limited_prev, limited_next);
	node->is_limited = is;
	node->truncated = truncated;
	node->flood = flood;
}

/* Counts a change against a tenant, which may be NULL. Returns whether it is one too many. */
static bool exceeds_rate(struct cgroup_node *tenant, int index)
{
	uint64_t now_ns;

	if (!tenant)
		return false;
	now_ns = monotonic_ns();
	if (now_ns - tenant->changes_since_ns >= NS_PER_S) {
		tenant->changes_since_ns = now_ns;
		memset(tenant->changes, 0, sizeof(tenant->changes));
	}
	return ++tenant->changes[index] > TENANT_MAX_CHANGES_PER_S;
}

/* Counts it likewise, and returns whether the tenant is now muted. */
static bool charge(struct cgroup_tree *tree, struct cgroup_node *tenant, int index)
{
	if (exceeds_rate(tenant, index))
		set_limited(tree, tenant, tenant->truncated, FLOOD_MUTED);
	return tenant && tenant->flood == FLOOD_MUTED;
}

/* The two on files go together, since they come together. */
static void unwatch(struct cgroup_tree *tree, struct cgroup_node *node, int index)
{
	if (index >= TASKS_WATCH) {
		watches_remove(&tree->watches, node->watches[KILLS_WATCH]);
		index = TASKS_WATCH;
	}
	watches_remove(&tree->watches, node->watches[index]);
}

/* When the kernel has no more watches to give, those below tenants make way for all others. */
static int watch(struct cgroup_tree *tree, struct cgroup_node *node, int index, const char *path)
{
	bool expendable = tree_tenant_above(node);
	int r = watches_add(&tree->watches, node, index, path, expendable);

	if (r != -ENOSPC)
		return r;
	tree->error = r;
	if (expendable || !tree->watches.expendable)
		return r;
	unwatch(tree, tree->watches.expendable->node, tree->watches.expendable->index);
	return watches_add(&tree->watches, node, index, path, expendable);
}

/* A watch on the directory would hear of these files only while their inodes are cached. */
static int watch_file(struct cgroup_tree *tree, struct cgroup_node *node, int index)
{
	const struct mounts *mounts = tree->mounts;
	char path[PATH_MAX + sizeof("/cgroup.events")];
	int r = hierarchy_path(&mounts->hierarchies[mounts->of[CONTROLLER_V2]], node->path, path);

	if (r < 0)
		return r;
	stpcpy(strchr(path, '\0'), index == KILLS_WATCH ? "/memory.events" : "/cgroup.events");
	return watch(tree, node, index, path);
}

static int node_new(struct cgroup_tree *tree, struct cgroup_node *parent, const char *path,
		    struct cgroup_node **ret)
{
	size_t length = strlen(path);
	CLEANUP(freep) struct cgroup_node *node = calloc(1, sizeof(*node) + length + 1);

	if (!node)
		return -ENOMEM;
	node->cgroup.path = memcpy(node->path, path, length + 1);
	HASH_ADD_KEYPTR(by_path, tree->nodes, node->path, length, node);
	if (!HASH_ADDED(node->by_path))
		return -ENOMEM;

	if (parent) {
		node->parent = parent;
		node->depth = parent->depth + 1;
		DL_APPEND(parent->children, node);
	}
	for (; parent; parent = parent->parent)
		parent->descendants++;

	*ret = TAKE_PTR(node);
	return 0;
}

/* Frees a node that stands for nothing any more, and the ancestors that only it kept. */
static void prune(struct cgroup_tree *tree, struct cgroup_node *node)
{
	while (node->parent && !node->children && !node->stale && !tree_node_exists(node)) {
		struct cgroup_node *parent = node->parent;

		for (struct cgroup_node *above = parent; above; above = above->parent)
			above->descendants--;
		node->hushed = false;
		set_limited(tree, node, false, FLOOD_NONE);
		DL_DELETE(parent->children, node);
		HASH_DELETE(by_path, tree->nodes, node);
		free(node);
		node = parent;
	}
}

/* Finds or makes a child's node. Returns 0, -ENOENT for one to ignore, -EDQUOT or -ENOMEM. */
static int child_of(struct cgroup_tree *tree, struct cgroup_node *parent, const char *name,
		    struct cgroup_node **ret)
{
	struct cgroup_node *tenant = tenant_at(parent);
	char path[PATH_MAX];
	int length, r;

	length = snprintf(path, sizeof(path), "%s/%s", parent->parent ? parent->path : "", name);
	if (length >= (int)sizeof(path) || parent->depth >= TREE_MAX_DEPTH)
		return -ENOENT;
	if (!cgroup_within(path, tree->root) && !cgroup_within(tree->root, path))
		return -ENOENT;

	HASH_FIND(by_path, tree->nodes, path, (size_t)length, *ret);
	if (*ret)
		return 0;
	if (tenant && length > TENANT_MAX_PATH_BYTES)
		return -ENOENT;
	if (tenant && tenant->descendants >= tenant->max_descendants) {
		set_limited(tree, tenant, true, tenant->flood);
		return -EDQUOT;
	}

	r = node_new(tree, parent, path, ret);
	if (r < 0)
		tree->error = r;
	return r;
}

static void enqueue(struct cgroup_tree *tree, struct cgroup_node *node, unsigned hierarchies,
		    bool relist)
{
	if (!node->stale) {
		node->ticket = ++tree->last_ticket;
		DL_APPEND2(tree->queue, node, queue_prev, queue_next);
	}
	node->stale |= hierarchies;
	node->relist |= relist;
}

static void dequeue(struct cgroup_tree *tree, struct cgroup_node *node)
{
	struct cgroup_node **queue = TAKE(node->deferred, false) ? &tree->deferred : &tree->queue;

	DL_DELETE2(*queue, node, queue_prev, queue_next);
}

/* What a listing turns up is part of the same piece of work, so it goes first. */
static void enqueue_child(struct cgroup_tree *tree, struct cgroup_node *child, int h)
{
	const struct cgroup_node *parent = child->parent;

	if (child->stale)
		dequeue(tree, child);
	DL_PREPEND2(tree->queue, child, queue_prev, queue_next);
	child->ticket = parent->ticket;
	child->stale |= BIT(h);
	child->relist |= parent->relist;

	/* One rename can turn up a whole subtree. But a relisting is none of the tenant's doing. */
	if (parent->relist)
		child->stale |= parent->stale & BIT(TASKS_WATCH);
	else
		charge(tree, tree_tenant_above(child), h);
}

static void list_children(struct cgroup_tree *tree, struct cgroup_node *node, int h)
{
	CLEANUP(closedirp) DIR *dir = NULL;
	struct cgroup_node *child;
	struct dirent *entry;
	char path[PATH_MAX];

	/* Those that we know may be gone. */
	DL_FOREACH (node->children, child)
		if (child->cgroup.ids[h])
			enqueue_child(tree, child, h);

	if (hierarchy_path(&tree->mounts->hierarchies[h], node->path, path) < 0)
		return;
	dir = opendir(path);
	if (!dir && errno != ENOENT && errno != ENODEV)
		tree->error = last_error();

	while (dir && (entry = readdir(dir))) {
		if (entry->d_type != DT_DIR || streq(entry->d_name, ".") ||
		    streq(entry->d_name, ".."))
			continue;

		int r = child_of(tree, node, entry->d_name, &child);
		if (r == -EDQUOT)
			break;
		if (r == 0)
			enqueue_child(tree, child, h);
	}
}

static void drop_directory(struct cgroup_tree *tree, struct cgroup_node *node, int h);

static void drop_below(struct cgroup_tree *tree, struct cgroup_node *node, int h)
{
	struct cgroup_node *child, *next;

	DL_FOREACH_SAFE (node->children, child, next) {
		if (!child->cgroup.ids[h])
			continue;
		drop_directory(tree, child, h);
		unwatch(tree, child, h);
		tree->callbacks.changed(tree->callbacks.context, child);
		prune(tree, child);
	}
}

/* The node keeps its id until its children are gone, so that pruning them stops here. */
static void drop_directory(struct cgroup_tree *tree, struct cgroup_node *node, int h)
{
	drop_below(tree, node, h);
	if (h == tree->mounts->of[CONTROLLER_V2]) {
		unwatch(tree, node, TASKS_WATCH);
		node->wants_tasks = false;
	}
	node->cgroup.ids[h] = 0;
}

/* The mount shows only a subtree, further down: leads the way there. */
static void descend_to_top(struct cgroup_tree *tree, struct cgroup_node *node, int h)
{
	const char *rest = tree->mounts->hierarchies[h].top + strlen(node->path);
	char name[NAME_MAX + 1];
	struct cgroup_node *child;

	rest += *rest == '/';
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(rest, "/"), rest);
	if (child_of(tree, node, name, &child) == 0)
		enqueue_child(tree, child, h);
}

/* Brings a node's id in one hierarchy up to date. Returns whether its children need a look. */
static bool look(struct cgroup_tree *tree, struct cgroup_node *node, int h)
{
	const struct hierarchy *hierarchy = &tree->mounts->hierarchies[h];
	char path[PATH_MAX];
	struct stat st = {};
	int watched = 0;

	if (hierarchy_path(hierarchy, node->path, path) < 0) {
		if (cgroup_within(hierarchy->top, node->path))
			descend_to_top(tree, node, h);
		return false;
	}

	/* Watch first: what happens after the stat and the listing is then reported. */
	if (streq(node->path, hierarchy->top) || node->parent->cgroup.ids[h]) {
		watched = watch(tree, node, h, path);
		if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
			st.st_ino = 0;
	}

	if (node->cgroup.ids[h] && node->cgroup.ids[h] != st.st_ino)
		drop_directory(tree, node, h);
	node->cgroup.ids[h] = st.st_ino;
	if (!st.st_ino) {
		unwatch(tree, node, h);
		return false;
	}

	if (watched < 0 && watched != -ENOENT)
		tree->error = watched;
	/* A directory has two links, and one more for each subdirectory. */
	return (watched != 0 || node->relist) && (st.st_nlink > 2 || node->children);
}

static void serve(struct cgroup_tree *tree, struct cgroup_node *node)
{
	struct cgroup_ref before = node->cgroup;
	unsigned to_list = 0;

	if (node->wants_tasks && (node->stale & BIT(KILLS_WATCH)))
		watch_file(tree, node, KILLS_WATCH);
	if (node->wants_tasks &&
	    ((node->stale & BIT(TASKS_WATCH)) || (node->relist && !node->watches[TASKS_WATCH]))) {
		tree_watch_tasks(tree, node);
		tree->callbacks.tasks_changed(tree->callbacks.context, node);
	}
	for (int h = 0; h < tree->mounts->n; h++)
		if ((node->stale & BIT(h)) && look(tree, node, h))
			to_list |= BIT(h);

	/* Before the listing, since it may set a limit. */
	if (memcmp(before.ids, node->cgroup.ids, sizeof(before.ids)) != 0 ||
	    (node->relist && !node->data))
		tree->error = tree->callbacks.changed(tree->callbacks.context, node) ?: tree->error;

	for (int h = 0; h < tree->mounts->n; h++)
		if (to_list & BIT(h))
			list_children(tree, node, h);

	node->stale = 0;
	node->relist = false;
	prune(tree, node);
}

static struct cgroup_node *next_due(const struct cgroup_tree *tree, uint64_t ticket)
{
	if (tree->queue && tree->queue->ticket <= ticket)
		return tree->queue;
	return ticket == TREE_EVERYTHING ? tree->deferred : NULL;
}

bool tree_work(struct cgroup_tree *tree, uint64_t ticket, uint64_t deadline_ns)
{
	for (struct cgroup_node *node; (node = next_due(tree, ticket));) {
		const struct cgroup_node *tenant = tree_tenant_above(node);
		bool defer = tenant && tenant->flood && !node->deferred;

		if (monotonic_ns() >= deadline_ns)
			return false;
		dequeue(tree, node);
		node->deferred = defer;
		if (defer)
			DL_APPEND2(tree->deferred, node, queue_prev, queue_next);
		else
			serve(tree, node);
	}
	return true;
}

static void rescan(struct cgroup_tree *tree)
{
	tree->error = 0;
	enqueue(tree, tree->top, all_hierarchies(tree), true);
}

/*
 * Page cache that fills a container's limit changes its memory.events 100 times a second, which is
 * no flood. So too much of that costs only these watches; a kill is still read as the tasks go.
 */
static void on_memory_event(struct cgroup_tree *tree, struct cgroup_node *node)
{
	enqueue(tree, node, BIT(TASKS_WATCH), false);
	if (!exceeds_rate(tree_tenant_above(node), KILLS_WATCH))
		return;
	watches_remove(&tree->watches, node->watches[KILLS_WATCH]);
	node->hushed = true;
	set_limited(tree, node, node->truncated, node->flood);
}

static void on_event(void *context, struct watch *from, const char *name)
{
	struct cgroup_tree *tree = context;
	struct cgroup_node *child;

	if (!from) {
		tree->overflows++;
		rescan(tree);
		/* What was lost may have been news of tasks. */
		tree->top->stale |= BIT(TASKS_WATCH);
	} else if (from->index == KILLS_WATCH) {
		on_memory_event(tree, from->node);
	} else if (charge(tree, name ? tenant_at(from->node) : tree_tenant_above(from->node),
			  from->index)) {
		unwatch(tree, from->node, from->index);
	} else if (from->index == TASKS_WATCH) {
		enqueue(tree, from->node, BIT(TASKS_WATCH), false);
	} else if (name && child_of(tree, from->node, name, &child) == 0) {
		enqueue(tree, child, BIT(from->index), false);
	}
}

uint64_t tree_poll(struct cgroup_tree *tree)
{
	watches_read(&tree->watches, on_event, tree);
	return tree->last_ticket;
}

void tree_retry(struct cgroup_tree *tree)
{
	struct cgroup_node *node, *next;

	if (tree->error)
		rescan(tree);

	DL_FOREACH_SAFE2 (tree->limited, node, next, limited_next) {
		bool muted = node->flood == FLOOD_MUTED;
		/* Wait for some, or one that hovers at its limit would be listed without end. */
		bool has_room =
			!node->max_descendants || node->descendants < node->max_descendants / 4 * 3;

		if (TAKE(node->hushed, false))
			enqueue(tree, node, BIT(TASKS_WATCH) | BIT(KILLS_WATCH), false);
		if (muted || (node->truncated && has_room))
			enqueue(tree, node, all_hierarchies(tree), true);
		set_limited(tree, node, node->truncated && !has_room,
			    muted ? FLOOD_CATCHING_UP : FLOOD_NONE);
	}
}

bool tree_watches_tasks(const struct cgroup_node *node)
{
	return node->watches[TASKS_WATCH];
}

bool tree_watch_tasks(struct cgroup_tree *tree, struct cgroup_node *node)
{
	int h = tree->mounts->of[CONTROLLER_V2];

	if (tree_watches_tasks(node))
		return true;
	if (h < 0 || !node->cgroup.ids[h])
		return false;

	node->wants_tasks = true;
	if (tree->mounts->of[CONTROLLER_MEMORY] < 0)
		watch_file(tree, node, KILLS_WATCH);
	return watch_file(tree, node, TASKS_WATCH) >= 0;
}

struct tree_stats tree_stats(const struct cgroup_tree *tree)
{
	struct tree_stats stats = {
		.watches = HASH_COUNT(tree->watches.by_wd),
		.overflows = tree->overflows,
		.error = tree->error,
	};
	const struct cgroup_node *node;

	DL_FOREACH2 (tree->limited, node, limited_next) {
		if (node->truncated && !stats.truncated)
			stats.truncated = node->path;
		if (node->flood && !stats.flooding)
			stats.flooding = node->path;
	}
	return stats;
}

int tree_fd(const struct cgroup_tree *tree)
{
	return tree->watches.fd;
}

struct cgroup_node *tree_top(const struct cgroup_tree *tree)
{
	return tree->top;
}

DEFINE_CLEANUP(struct cgroup_tree *, tree_free)

int tree_new(const struct mounts *mounts, const char *root, const struct tree_callbacks *callbacks,
	     struct cgroup_tree **ret)
{
	CLEANUP(tree_freep) struct cgroup_tree *tree = malloc(sizeof(*tree));
	int r;

	if (!tree)
		return -ENOMEM;
	*tree = (struct cgroup_tree){ .mounts = mounts, .callbacks = *callbacks };

	r = watches_init(&tree->watches);
	if (r < 0)
		return r;
	tree->root = strdup(root);
	if (!tree->root)
		return -ENOMEM;
	r = node_new(tree, NULL, "/", &tree->top);
	if (r < 0)
		return r;

	rescan(tree);
	*ret = TAKE_PTR(tree);
	return 0;
}

static void free_subtree(struct cgroup_node *node)
{
	struct cgroup_node *child, *next;

	DL_FOREACH_SAFE (node->children, child, next)
		free_subtree(child);
	free(node);
}

void tree_free(struct cgroup_tree *tree)
{
	if (!tree)
		return;

	watches_done(&tree->watches);
	HASH_CLEAR(by_path, tree->nodes);
	if (tree->top)
		free_subtree(tree->top);
	free(tree->root);
	free(tree);
}
