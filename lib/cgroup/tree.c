/* SPDX-License-Identifier: MIT */
/*
 * Keeps the tree of cgroups up to date. An inotify event is only a hint, since by the time it is
 * read the name may have been removed and used again. So an event queues a check of the directory,
 * which compares inode numbers to tell a new cgroup from an old one.
 *
 * A birth is known before its directory appears. So as long as no check is applied while births
 * wait, the cgroups of one name are seen in their order, and each of them once.
 */
#include "lib/cgroup/tree.h"

#include <sys/stat.h>

#include "lib/cgroup/watches.h"
#include "lib/util/clock.h"

/* A full tenant is listed again only below this, or one at its limit would be listed endlessly. */
#define RELIST_BELOW_PERCENT 75

enum tree_rate_state {
	RATE_NORMAL,
	RATE_EXCEEDED,	 /* its events are ignored */
	RATE_RECOVERING, /* it is being listed again, after other work */
};

struct tree_node {
	struct cgroup_node base; /* comes first, for private_of() */
	size_t descendants;
	unsigned depth;
	struct watches_slots watches;
	bool wants_tasks, wants_joins;
	bool memory_watch_paused; /* until tree_retry() */

	/* The work that is queued for it. */
	unsigned pending; /* a bit for each kind of watch to follow up; 0 if it is not queued */
	bool relist;	  /* list the whole subtree, even where it was watched */
	bool deferred;	  /* which of the two queues it is in */
	uint64_t sequence;
	struct tree_node *queue_prev, *queue_next;

	/* These match inotify's creations in the hierarchy that counts with what checks found. */
	unsigned creations;  /* since the last check */
	uint64_t early_poll; /* the poll that may bring the creation of one that is already found */

	/* The state of a tenant. */
	bool truncated; /* it has reached its cgroup limit */
	enum tree_rate_state rate;
	unsigned changes[WATCHES_KIND_COUNT];
	uint64_t changes_since_ns;

	struct tree_node *retry_prev, *retry_next;
	UT_hash_handle by_path, by_id;
	char path[];
};

/* What a check has found in one hierarchy. */
struct tree_sighting {
	uint64_t id;
	int watched; /* as watches_add() returns it */
	bool has_children;
};

struct cgroup_tree {
	const struct mounts *mounts;
	struct tree_callbacks callbacks;
	char *root;
	struct watches watches;
	int counting; /* the hierarchy that counts, or -1 */
	struct tree_node *top;
	struct tree_node *by_id;    /* in that hierarchy */
	struct tree_node *nodes;    /* by path */
	struct tree_node *queue;    /* in order of sequence */
	struct tree_node *deferred; /* a second queue, for nodes below rate-limited tenants */
	struct tree_node *retries;  /* truncated, rate limited, or with a paused watch */
	uint64_t last_sequence;
	uint64_t polls, overflows, found_without_birth;
	int error; /* the latest since the last rescan began */
};

static struct tree_node *private_of(const struct cgroup_node *node)
{
	return (struct tree_node *)node;
}

bool tree_node_exists(const struct cgroup_node *node)
{
	for (int h = 0; h < MOUNTS_MAX_HIERARCHIES; h++)
		if (node->cgroup.ids[h])
			return true;
	return false;
}

static struct tree_node *tenant_at_or_above(const struct cgroup_node *node)
{
	while (node && !node->tenant_cgroup_limit)
		node = node->parent;
	return private_of(node);
}

struct cgroup_node *tree_enclosing_tenant(const struct cgroup_node *node)
{
	return (struct cgroup_node *)tenant_at_or_above(node->parent);
}

static void add_to_retries(struct cgroup_tree *tree, struct tree_node *node)
{
	if (!node->retry_prev)
		DL_APPEND2(tree->retries, node, retry_prev, retry_next);
}

/* Counts a change against a tenant, which may be NULL. Returns whether that exceeds the rate. */
static bool count_change(struct tree_node *tenant, int kind)
{
	uint64_t now_ns;

	if (!tenant)
		return false;
	now_ns = monotonic_ns();
	if (now_ns - tenant->changes_since_ns >= NS_PER_S) {
		tenant->changes_since_ns = now_ns;
		memset(tenant->changes, 0, sizeof(tenant->changes));
	}
	return ++tenant->changes[kind] > TREE_TENANT_MAX_CHANGES_PER_S;
}

/* Counts a change likewise, and returns whether the tenant's events are now to be ignored. */
static bool apply_rate_limit(struct cgroup_tree *tree, struct tree_node *tenant, int kind)
{
	if (count_change(tenant, kind)) {
		tenant->rate = RATE_EXCEEDED;
		add_to_retries(tree, tenant);
	}
	return tenant && tenant->rate == RATE_EXCEEDED;
}

static int add_watch(struct cgroup_tree *tree, struct tree_node *node, int kind, const char *path)
{
	const struct tree_node *tenant = tenant_at_or_above(node->base.parent);
	const char *claimant = tenant ? tenant->path : NULL;
	int r = watches_add(&tree->watches, &node->watches, kind, path, claimant);

	if (r != -ENOSPC)
		return r;

	/* Even after an eviction some cgroup has no watch, so rescans are needed. */
	tree->error = r;
	if (!watches_evict(&tree->watches, claimant))
		return r;
	return watches_add(&tree->watches, &node->watches, kind, path, claimant);
}

/* A watch on the directory would report these files only while their inodes are cached. */
static int watch_file(struct cgroup_tree *tree, struct tree_node *node, int h, int kind)
{
	static const char *const files[] = {
		[WATCHES_TASKS] = "/cgroup.events",
		[WATCHES_MEMORY] = "/memory.events",
		[WATCHES_JOINS] = "/cgroup.procs",
		[WATCHES_OTHER_JOINS] = "/tasks",
	};
	bool is_v2 = h == tree->mounts->of[CONTROLLER_V2];
	char path[PATH_MAX + sizeof("/cgroup.events")];

	if (mounts_hierarchy_path(&tree->mounts->hierarchies[h], node->path, path))
		return -ENOENT;

	/* On v2, clone3() can start a task in a cgroup without a write to any file. */
	stpcpy(strchr(path, '\0'),
	       files[is_v2 && kind == WATCHES_OTHER_JOINS ? WATCHES_TASKS : kind]);
	return add_watch(tree, node, kind, path);
}

static struct tree_node *node_new(struct cgroup_tree *tree, struct tree_node *parent,
				  const char *path)
{
	size_t length = strlen(path);
	struct tree_node *node = xcalloc(1, sizeof(*node) + length + 1);

	node->base.path = node->base.cgroup.path = memcpy(node->path, path, length + 1);
	HASH_ADD_KEYPTR(by_path, tree->nodes, node->path, length, node);
	if (parent) {
		node->base.parent = &parent->base;
		node->depth = parent->depth + 1;
		DL_APPEND(parent->base.children, &node->base);
	}
	for (; parent; parent = private_of(parent->base.parent))
		parent->descendants++;
	return node;
}

/* Frees a node that stands for nothing any more, and the ancestors that only it kept alive. */
static void prune(struct cgroup_tree *tree, struct tree_node *node)
{
	while (node->base.parent && !node->base.children && !node->pending &&
	       !tree_node_exists(&node->base)) {
		struct cgroup_node *parent = node->base.parent;

		for (struct cgroup_node *above = parent; above; above = above->parent)
			private_of(above)->descendants--;
		if (node->retry_prev)
			DL_DELETE2(tree->retries, node, retry_prev, retry_next);
		DL_DELETE(parent->children, &node->base);
		HASH_DELETE(by_path, tree->nodes, node);
		free(TAKE(node, private_of(parent)));
	}
}

/* Finds or makes a child's node. Returns 0, -ENOENT for one to ignore, or -EDQUOT. */
static int get_child(struct cgroup_tree *tree, struct tree_node *parent, const char *name,
		     struct tree_node **ret)
{
	struct tree_node *tenant = tenant_at_or_above(&parent->base);
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s/%s", parent->depth ? parent->path : "", name);

	if (length >= (int)sizeof(path) || parent->depth >= TREE_MAX_DEPTH)
		return -ENOENT;
	if (!cgroup_path_within(path, tree->root) && !cgroup_path_within(tree->root, path))
		return -ENOENT;

	HASH_FIND(by_path, tree->nodes, path, (size_t)length, *ret);
	if (*ret)
		return 0;
	if (tenant && length > TREE_TENANT_MAX_PATH_BYTES)
		return -ENOENT;
	if (tenant && tenant->descendants >= tenant->base.tenant_cgroup_limit) {
		tenant->truncated = true;
		add_to_retries(tree, tenant);
		return -EDQUOT;
	}
	*ret = node_new(tree, parent, path);
	return 0;
}

static void enqueue(struct cgroup_tree *tree, struct tree_node *node, unsigned kinds)
{
	if (!node->pending) {
		node->sequence = ++tree->last_sequence;
		DL_APPEND2(tree->queue, node, queue_prev, queue_next);
	}
	node->pending |= kinds;
}

static void enqueue_subtree(struct cgroup_tree *tree, struct tree_node *node)
{
	enqueue(tree, node, BIT(tree->mounts->n) - 1);
	node->relist = true;
}

static void dequeue(struct cgroup_tree *tree, struct tree_node *node)
{
	struct tree_node **queue = TAKE(node->deferred, false) ? &tree->deferred : &tree->queue;

	DL_DELETE2(*queue, node, queue_prev, queue_next);
}

/* A child that a listing finds is part of its parent's work, so it goes to the front. */
static void enqueue_child(struct cgroup_tree *tree, struct tree_node *child, int h)
{
	const struct tree_node *parent = private_of(child->base.parent);

	if (child->pending)
		dequeue(tree, child);
	DL_PREPEND2(tree->queue, child, queue_prev, queue_next);
	child->sequence = parent->sequence;
	child->pending |= BIT(h);
	child->relist |= parent->relist;

	/* One rename can bring a whole subtree, so each child counts, unless we chose to relist. */
	if (parent->relist)
		child->pending |= parent->pending & BIT(WATCHES_TASKS);
	else
		apply_rate_limit(tree, tenant_at_or_above(&parent->base), h);
}

static void list_children(struct cgroup_tree *tree, struct tree_node *node, int h)
{
	CLEANUP(closedirp) DIR *dir = NULL;
	struct cgroup_node *known;
	struct tree_node *child;
	char path[PATH_MAX];

	/* The children that we know may be gone. */
	DL_FOREACH (node->base.children, known)
		if (known->cgroup.ids[h])
			enqueue_child(tree, private_of(known), h);

	if (mounts_hierarchy_path(&tree->mounts->hierarchies[h], node->path, path) < 0)
		return;
	dir = opendir(path);
	if (!dir && errno != ENOENT && errno != ENODEV)
		tree->error = last_error();

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || streq(entry->d_name, ".") ||
		    streq(entry->d_name, ".."))
			continue;

		int r = get_child(tree, node, entry->d_name, &child);
		if (r == -EDQUOT)
			break;
		if (r == 0)
			enqueue_child(tree, child, h);
	}
}

static void set_id(struct cgroup_tree *tree, struct tree_node *node, int h, uint64_t id)
{
	uint64_t *key = &node->base.cgroup.ids[h];

	if (h == tree->counting && *key) {
		assert(tree->by_id);
		HASH_DELETE(by_id, tree->by_id, node);
	}
	*key = id;
	if (h == tree->counting && id)
		HASH_ADD_KEYPTR(by_id, tree->by_id, key, sizeof(*key), node);
}

/* Records that a node's directory in hierarchy h is gone, with everything below it. */
static void drop_directory(struct cgroup_tree *tree, struct tree_node *node, int h)
{
	struct cgroup_node *child, *next;

	DL_FOREACH_SAFE (node->base.children, child, next) {
		if (!child->cgroup.ids[h])
			continue;
		drop_directory(tree, private_of(child), h);
		watches_remove(&tree->watches, &private_of(child)->watches, h);
		tree->callbacks.changed(tree->callbacks.context, child);
		prune(tree, private_of(child));
	}
	if (h == tree->mounts->of[CONTROLLER_V2]) {
		watches_remove(&tree->watches, &node->watches, WATCHES_TASKS);
		node->wants_tasks = false;
	}
	watches_remove(&tree->watches, &node->watches, WATCHES_JOINS);
	watches_remove(&tree->watches, &node->watches, WATCHES_OTHER_JOINS);
	node->wants_joins = false;

	/* This comes last, so that pruning the children stops at this node. */
	set_id(tree, node, h, 0);
}

static void replace_directory(struct cgroup_tree *tree, struct tree_node *node, int h, uint64_t id)
{
	if (node->base.cgroup.ids[h])
		drop_directory(tree, node, h);
	set_id(tree, node, h, id);
}

/*
 * The check cannot come too early: a lookup of the name waits for the mkdir to end. It covers all
 * hierarchies, so that what is left of a cgroup that is being removed is not taken for a new one.
 */
bool tree_add_birth(struct cgroup_tree *tree, uint64_t parent_id, const char *name, uint64_t id)
{
	struct tree_node *parent, *node;
	const struct tree_node *tenant;

	HASH_FIND(by_id, tree->by_id, &parent_id, sizeof(parent_id), parent);
	tenant = parent ? tenant_at_or_above(&parent->base) : NULL;
	if (!parent || (tenant && tenant->rate != RATE_NORMAL) ||
	    get_child(tree, parent, name, &node) < 0)
		return false;

	/* The kernel's ids only grow. */
	if (node->base.cgroup.ids[tree->counting] >= id)
		return node->base.cgroup.ids[tree->counting] == id;
	enqueue(tree, node, BIT(tree->mounts->n) - 1);
	replace_directory(tree, node, tree->counting, id);
	tree->callbacks.changed(tree->callbacks.context, &node->base);
	return true;
}

/* Queues the next node on the path to a mount that shows only a subtree further down. */
static void descend_to_mount(struct cgroup_tree *tree, struct tree_node *node, int h)
{
	const char *rest = tree->mounts->hierarchies[h].top + strlen(node->path);
	char name[NAME_MAX + 1];
	struct tree_node *child;

	rest += *rest == '/';
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(rest, "/"), rest);
	if (get_child(tree, node, name, &child) == 0)
		enqueue_child(tree, child, h);
}

/* Watches a node's directory in one hierarchy, and finds which cgroup that is now. */
static struct tree_sighting look_at_directory(struct cgroup_tree *tree, struct tree_node *node,
					      int h)
{
	const struct mounts_hierarchy *hierarchy = &tree->mounts->hierarchies[h];
	struct tree_sighting found = {};
	char path[PATH_MAX];
	struct stat st;

	if (mounts_hierarchy_path(hierarchy, node->path, path) < 0) {
		if (cgroup_path_within(hierarchy->top, node->path))
			descend_to_mount(tree, node, h);
		return found;
	}
	if (!streq(node->path, hierarchy->top) && !node->base.parent->cgroup.ids[h])
		return found;

	/* The watch comes first, so that whatever the stat and the listing miss is reported. */
	found.watched = add_watch(tree, node, h, path);
	if (found.watched == -ENOENT || stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return found;
	if (found.watched < 0)
		tree->error = found.watched;

	/* A directory has two links, and one more for each subdirectory. */
	found.has_children = st.st_nlink > 2;
	found.id = st.st_ino;
	return found;
}

/* Looks at the directories that are due. Returns false if that has to be repeated after births. */
static bool look_at_node(struct cgroup_tree *tree, struct tree_node *node,
			 struct tree_sighting ret[MOUNTS_MAX_HIERARCHIES])
{
	bool differs = false;

	for (int h = 0; h < tree->mounts->n; h++)
		if (node->pending & BIT(h)) {
			ret[h] = look_at_directory(tree, node, h);
			differs |= ret[h].id != node->base.cgroup.ids[h];
		}
	if (!differs || !tree->callbacks.has_births ||
	    !tree->callbacks.has_births(tree->callbacks.context))
		return true;

	/* Only a watch that is new leads to a listing, so it has to be new the next time too. */
	for (int h = 0; h < tree->mounts->n; h++)
		if (ret[h].watched > 0)
			watches_remove(&tree->watches, &node->watches, h);
	return false;
}

/* Updates a node's id in one hierarchy. Returns whether to list its children. */
static bool apply_sighting(struct cgroup_tree *tree, struct tree_node *node, int h,
			   const struct tree_sighting *found)
{
	if (found->id != node->base.cgroup.ids[h])
		replace_directory(tree, node, h, found->id);
	if (!found->id) {
		watches_remove(&tree->watches, &node->watches, h);
		return false;
	}
	return (found->watched != 0 || node->relist) &&
	       (found->has_children || node->base.children);
}

/* Accounts for the cgroups that were made at a node's path between two checks. */
static void count_creations(struct cgroup_tree *tree, struct tree_node *node,
			    const struct cgroup_ref *before)
{
	uint64_t old_id = before->ids[tree->counting], id = node->base.cgroup.ids[tree->counting];
	unsigned made = TAKE(node->creations, 0);
	bool is_seen = id && id != old_id;

	tree->found_without_birth += is_seen;
	if (is_seen && made == 0)
		node->early_poll = tree->polls + 1;

	/* One of them may have been seen by its directories in other hierarchies. */
	for (int h = 0; h < tree->mounts->n && !old_id; h++)
		is_seen |= before->ids[h] || node->base.cgroup.ids[h];
	if (made > is_seen && tree->callbacks.missed)
		tree->callbacks.missed(tree->callbacks.context, &node->base, made - is_seen);
}

static void update_node(struct cgroup_tree *tree, struct tree_node *node,
			const struct tree_sighting *found)
{
	struct cgroup_ref before = node->base.cgroup;
	unsigned to_list = 0;

	if (node->wants_tasks && (node->pending & BIT(WATCHES_MEMORY)))
		watch_file(tree, node, tree->mounts->of[CONTROLLER_V2], WATCHES_MEMORY);
	if (node->wants_tasks && ((node->pending & BIT(WATCHES_TASKS)) ||
				  (node->relist && !tree_watches_tasks(&node->base)))) {
		tree_watch_tasks(tree, &node->base);
		tree->callbacks.tasks_changed(tree->callbacks.context, &node->base);
	}
	for (int h = 0; h < tree->mounts->n; h++)
		if ((node->pending & BIT(h)) && apply_sighting(tree, node, h, &found[h]))
			to_list |= BIT(h);

	/* The user hears of the node before it is listed, and can make it a tenant in time. */
	if (memcmp(before.ids, node->base.cgroup.ids, sizeof(before.ids)) != 0 ||
	    (node->wants_joins && (node->relist || (node->pending & BIT(WATCHES_JOINS)))))
		tree->callbacks.changed(tree->callbacks.context, &node->base);
	if (tree->counting >= 0)
		count_creations(tree, node, &before);
	for (int h = 0; h < tree->mounts->n; h++)
		if (to_list & BIT(h))
			list_children(tree, node, h);

	node->pending = 0;
	node->relist = false;
	prune(tree, node);
}

static struct tree_node *next_due(const struct cgroup_tree *tree, uint64_t sequence)
{
	if (tree->queue && tree->queue->sequence <= sequence)
		return tree->queue;
	return sequence == TREE_ALL_WORK ? tree->deferred : NULL;
}

bool tree_work(struct cgroup_tree *tree, uint64_t sequence, uint64_t deadline_ns)
{
	for (struct tree_node *node; (node = next_due(tree, sequence));) {
		const struct tree_node *tenant = tenant_at_or_above(node->base.parent);
		bool defer = tenant && tenant->rate != RATE_NORMAL && !node->deferred;
		struct tree_sighting found[MOUNTS_MAX_HIERARCHIES] = {};

		if (monotonic_ns() >= deadline_ns || (!defer && !look_at_node(tree, node, found)))
			return false;
		dequeue(tree, node);
		node->deferred = defer;
		if (defer)
			DL_APPEND2(tree->deferred, node, queue_prev, queue_next);
		else
			update_node(tree, node, found);
	}
	return true;
}

static void rescan(struct cgroup_tree *tree)
{
	tree->error = 0;
	enqueue_subtree(tree, tree->top);
}

/*
 * Page cache that fills a container's limit changes its memory.events 100 times a second, which is
 * normal. So too many of these pause only this watch. An OOM kill is still read as the tasks exit.
 */
static void on_memory_event(struct cgroup_tree *tree, struct tree_node *node)
{
	enqueue(tree, node, BIT(WATCHES_TASKS));
	if (!count_change(tenant_at_or_above(node->base.parent), WATCHES_MEMORY))
		return;
	watches_remove(&tree->watches, &node->watches, WATCHES_MEMORY);
	node->memory_watch_paused = true;
	add_to_retries(tree, node);
}

static void on_event(void *context, struct watches_slots *slots, int kind, const char *name,
		     bool is_creation)
{
	struct tree_node *node = slots ? CONTAINER_OF(slots, struct tree_node, watches) : NULL;
	struct cgroup_tree *tree = context;
	struct tree_node *child;

	if (!node) {
		tree->overflows++;
		rescan(tree);
		/* The lost events may have been about tasks. */
		tree->top->pending |= BIT(WATCHES_TASKS);
	} else if (kind == WATCHES_MEMORY) {
		on_memory_event(tree, node);
	} else if (kind >= WATCHES_JOINS) {
		enqueue(tree, node, BIT(WATCHES_JOINS));
	} else if (apply_rate_limit(tree,
				    tenant_at_or_above(name ? &node->base : node->base.parent),
				    kind)) {
		watches_remove(&tree->watches, slots, kind);
	} else if (kind == WATCHES_TASKS) {
		enqueue(tree, node, BIT(kind));
	} else if (name && get_child(tree, node, name, &child) == 0) {
		enqueue(tree, child, BIT(kind));
		if (is_creation && kind == tree->counting)
			child->creations += TAKE(child->early_poll, 0) != tree->polls;
	}
}

uint64_t tree_poll(struct cgroup_tree *tree)
{
	tree->polls++;
	watches_read(&tree->watches, on_event, tree);
	return tree->last_sequence;
}

void tree_retry(struct cgroup_tree *tree)
{
	struct tree_node *retries = TAKE_PTR(tree->retries), *node, *next;

	if (tree->error)
		rescan(tree);

	DL_FOREACH_SAFE2 (retries, node, next, retry_next) {
		size_t limit = node->base.tenant_cgroup_limit;
		bool has_room = !limit || node->descendants * 100 < limit * RELIST_BELOW_PERCENT;

		if (TAKE(node->memory_watch_paused, false))
			enqueue(tree, node, BIT(WATCHES_TASKS) | BIT(WATCHES_MEMORY));
		if (node->rate == RATE_EXCEEDED || (node->truncated && has_room))
			enqueue_subtree(tree, node);
		node->truncated &= !has_room;
		node->rate = node->rate == RATE_EXCEEDED ? RATE_RECOVERING : RATE_NORMAL;

		node->retry_prev = NULL;
		if (node->truncated || node->rate != RATE_NORMAL)
			add_to_retries(tree, node);
	}
}

bool tree_watches_tasks(const struct cgroup_node *node)
{
	return private_of(node)->watches.of[WATCHES_TASKS];
}

bool tree_watch_tasks(struct cgroup_tree *tree, struct cgroup_node *node)
{
	int h = tree->mounts->of[CONTROLLER_V2];

	if (tree_watches_tasks(node))
		return true;
	if (h < 0 || !node->cgroup.ids[h])
		return false;

	private_of(node)->wants_tasks = true;
	if (tree->mounts->of[CONTROLLER_MEMORY] < 0)
		watch_file(tree, private_of(node), h, WATCHES_MEMORY);
	return watch_file(tree, private_of(node), h, WATCHES_TASKS) >= 0;
}

void tree_watch_joins(struct cgroup_tree *tree, struct cgroup_node *node, int h)
{
	private_of(node)->wants_joins = true;
	watch_file(tree, private_of(node), h, WATCHES_JOINS);
	watch_file(tree, private_of(node), h, WATCHES_OTHER_JOINS);
}

struct tree_stats tree_stats(const struct cgroup_tree *tree)
{
	struct tree_stats stats = { watches_count(&tree->watches), tree->overflows, tree->error,
				    .found_without_birth = tree->found_without_birth };
	const struct tree_node *node;

	DL_FOREACH2 (tree->retries, node, retry_next) {
		if (node->truncated && !stats.truncated)
			stats.truncated = node->path;
		if (node->rate != RATE_NORMAL && !stats.rate_limited_tenant)
			stats.rate_limited_tenant = node->path;
	}
	return stats;
}

int tree_fd(const struct cgroup_tree *tree)
{
	return tree->watches.fd;
}

struct cgroup_node *tree_top(const struct cgroup_tree *tree)
{
	return &tree->top->base;
}

int tree_new(const struct mounts *mounts, const char *root, const struct tree_callbacks *callbacks,
	     struct cgroup_tree **ret)
{
	struct cgroup_tree *tree;
	struct watches watches;
	int r = watches_init(&watches);

	if (r < 0)
		return r;
	tree = *ret = xmalloc(sizeof(*tree));
	*tree = (struct cgroup_tree){ mounts, *callbacks, xstrdup(root), watches,
				      mounts_perf_hierarchy(mounts) };
	tree->top = node_new(tree, NULL, "/");
	rescan(tree);
	return 0;
}

void tree_free(struct cgroup_tree *tree)
{
	struct tree_node *node;

	if (!tree)
		return;
	watches_done(&tree->watches);
	node = tree->nodes;
	HASH_CLEAR(by_id, tree->by_id);
	HASH_CLEAR(by_path, tree->nodes);
	while (node)
		free(TAKE(node, node->by_path.next));
	free(tree->root);
	free(tree);
}
