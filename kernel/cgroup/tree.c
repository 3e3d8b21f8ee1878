/* SPDX-License-Identifier: MIT */
/*
 * An inotify event is only a hint: by the time it is read, the name may have been removed and used
 * again. So events queue a look at the directory, and its inode number decides what happened.
 */
#include "kernel/cgroup/tree.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/folder.h"

#define DIRECTORY_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR)

/* Watches on files, which come after those on a node's directories. */
#define TASKS_WATCH MAX_HIERARCHIES
#define KILLS_WATCH (MAX_HIERARCHIES + 1)

struct watch {
	int wd;
	int index; /* in the node's watches */
	struct tree_node *node;
	UT_hash_handle hh;
};

struct tree {
	const struct mounts *mounts;
	struct tree_callbacks callbacks;
	char *root;
	int fd;
	struct tree_node *top;
	struct tree_node *nodes; /* by path */
	struct watch *watches;	 /* by descriptor */
	struct tree_node *queue; /* in order of ticket */
	uint64_t last_ticket;
	uint64_t overflows;
	size_t n_truncated;
	int error; /* met since the last rescan began */
};

static unsigned all_hierarchies(const struct tree *tree)
{
	return BIT(tree->mounts->n) - 1;
}

bool tree_node_exists(const struct tree_node *node)
{
	for (int h = 0; h < MAX_HIERARCHIES; h++)
		if (node->cgroup.ids[h])
			return true;
	return false;
}

static void forget_watch(struct tree *tree, struct watch *watch)
{
	watch->node->watches[watch->index] = NULL;
	assert(tree->watches);
	HASH_DEL(tree->watches, watch);
	free(watch);
}

/* The kernel keeps the watch of a removed cgroup, and with it the inode, until told otherwise. */
static void remove_watch(struct tree *tree, struct watch *watch)
{
	if (!watch)
		return;
	inotify_rm_watch(tree->fd, watch->wd);
	forget_watch(tree, watch);
}

/* Returns 1 if the watch is new, 0 if the node had it, or a negative errno. */
static int add_watch(struct tree *tree, struct tree_node *node, int index, const char *path)
{
	int wd = inotify_add_watch(tree->fd, path,
				   index >= TASKS_WATCH ? IN_MODIFY : DIRECTORY_EVENTS);
	struct watch *watch;

	if (wd < 0)
		return last_error();

	HASH_FIND_INT(tree->watches, &wd, watch);
	if (watch && watch == node->watches[index])
		return 0;
	if (watch) /* v1 can rename a cgroup, and the watch follows it */
		forget_watch(tree, watch);
	remove_watch(tree, node->watches[index]);

	watch = malloc(sizeof(*watch));
	if (watch) {
		*watch = (struct watch){ .wd = wd, .index = index, .node = node };
		HASH_ADD_INT(tree->watches, wd, watch);
	}
	if (!watch || !HASH_ADDED(watch->hh)) {
		free(watch);
		inotify_rm_watch(tree->fd, wd);
		return -ENOMEM;
	}
	node->watches[index] = watch;
	return 1;
}

static int node_new(struct tree *tree, struct tree_node *parent, const char *path,
		    struct tree_node **ret)
{
	size_t length = strlen(path);
	CLEANUP(freep) struct tree_node *node = calloc(1, sizeof(*node) + length + 1);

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

static void set_truncated(struct tree *tree, struct tree_node *node, bool truncated)
{
	tree->n_truncated += (int)truncated - (int)node->truncated;
	node->truncated = truncated;
}

/* Frees a node that stands for nothing any more, and the ancestors that only it kept. */
static void prune(struct tree *tree, struct tree_node *node)
{
	while (node->parent && !node->children && !node->stale && !tree_node_exists(node)) {
		struct tree_node *parent = node->parent;

		for (struct tree_node *above = parent; above; above = above->parent)
			above->descendants--;
		set_truncated(tree, node, false);
		DL_DELETE(parent->children, node);
		HASH_DELETE(by_path, tree->nodes, node);
		free(node);
		node = parent;
	}
}

static bool has_room_below(struct tree *tree, struct tree_node *node)
{
	for (; node; node = node->parent)
		if (node->max_descendants && node->descendants >= node->max_descendants) {
			set_truncated(tree, node, true);
			return false;
		}
	return true;
}

/* Finds or makes a child's node. Returns 0, -ENOENT for one to ignore, -EDQUOT or -ENOMEM. */
static int child_of(struct tree *tree, struct tree_node *parent, const char *name,
		    struct tree_node **ret)
{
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
	if (!has_room_below(tree, parent))
		return -EDQUOT;

	r = node_new(tree, parent, path, ret);
	if (r < 0)
		tree->error = r;
	return r;
}

static void enqueue(struct tree *tree, struct tree_node *node, unsigned hierarchies, bool relist)
{
	if (!node->stale) {
		node->ticket = ++tree->last_ticket;
		DL_APPEND2(tree->queue, node, queue_prev, queue_next);
	}
	node->stale |= hierarchies;
	node->relist |= relist;
}

/* What a listing turns up is part of the same piece of work, so it goes first. */
static void enqueue_child(struct tree *tree, struct tree_node *child, unsigned hierarchies)
{
	if (child->stale)
		DL_DELETE2(tree->queue, child, queue_prev, queue_next);
	DL_PREPEND2(tree->queue, child, queue_prev, queue_next);
	child->ticket = child->parent->ticket;
	child->stale |= hierarchies;
	child->relist |= child->parent->relist;
}

static void list_children(struct tree *tree, struct tree_node *node, int h)
{
	CLEANUP(closedirp) DIR *dir = NULL;
	struct tree_node *child;
	struct dirent *entry;
	char path[PATH_MAX];

	/* Those that we know may be gone. */
	DL_FOREACH (node->children, child)
		if (child->cgroup.ids[h])
			enqueue_child(tree, child, BIT(h));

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
			enqueue_child(tree, child, BIT(h));
	}
}

static void drop_directory(struct tree *tree, struct tree_node *node, int h);

static void drop_below(struct tree *tree, struct tree_node *node, int h)
{
	struct tree_node *child, *next;

	DL_FOREACH_SAFE (node->children, child, next) {
		if (!child->cgroup.ids[h])
			continue;
		drop_directory(tree, child, h);
		remove_watch(tree, child->watches[h]);
		tree->callbacks.changed(tree->callbacks.context, child);
		prune(tree, child);
	}
}

/* The node keeps its id until its children are gone, so that pruning them stops here. */
static void drop_directory(struct tree *tree, struct tree_node *node, int h)
{
	drop_below(tree, node, h);
	if (h == tree->mounts->of[CONTROLLER_V2]) {
		remove_watch(tree, node->watches[TASKS_WATCH]);
		remove_watch(tree, node->watches[KILLS_WATCH]);
	}
	node->cgroup.ids[h] = 0;
}

/* The mount shows only a subtree, further down: leads the way there. */
static void descend_to_top(struct tree *tree, struct tree_node *node, int h)
{
	const char *rest = tree->mounts->hierarchies[h].top + strlen(node->path);
	char name[NAME_MAX + 1];
	struct tree_node *child;

	rest += *rest == '/';
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(rest, "/"), rest);
	if (child_of(tree, node, name, &child) == 0)
		enqueue_child(tree, child, BIT(h));
}

/* Brings a node's id in one hierarchy up to date. Returns whether its children need a look. */
static bool look(struct tree *tree, struct tree_node *node, int h)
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
		watched = add_watch(tree, node, h, path);
		if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
			st.st_ino = 0;
	}

	if (node->cgroup.ids[h] && node->cgroup.ids[h] != st.st_ino)
		drop_directory(tree, node, h);
	node->cgroup.ids[h] = st.st_ino;
	if (!st.st_ino) {
		remove_watch(tree, node->watches[h]);
		return false;
	}

	if (watched < 0 && watched != -ENOENT)
		tree->error = watched;
	/* A directory has two links, and one more for each subdirectory. */
	return (watched != 0 || node->relist) && (st.st_nlink > 2 || node->children);
}

static void serve(struct tree *tree, struct tree_node *node)
{
	struct cgroup_ref before = node->cgroup;
	unsigned to_list = 0;

	DL_DELETE2(tree->queue, node, queue_prev, queue_next);
	if (node->stale & BIT(TASKS_WATCH))
		tree->callbacks.tasks_changed(tree->callbacks.context, node);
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

bool tree_work(struct tree *tree, uint64_t ticket, uint64_t deadline_ns)
{
	while (tree->queue && tree->queue->ticket <= ticket) {
		if (monotonic_ns() >= deadline_ns)
			return false;
		serve(tree, tree->queue);
	}
	return true;
}

static void rescan(struct tree *tree)
{
	tree->error = 0;
	enqueue(tree, tree->top, all_hierarchies(tree), true);
}

static void note_event(struct tree *tree, const struct inotify_event *event)
{
	struct tree_node *child;
	struct watch *watch;

	if (event->mask & IN_Q_OVERFLOW) {
		tree->overflows++;
		rescan(tree);
		return;
	}

	HASH_FIND_INT(tree->watches, &event->wd, watch);
	if (!watch)
		return;
	if (event->mask & IN_IGNORED)
		forget_watch(tree, watch);
	else if (watch->index >= TASKS_WATCH)
		enqueue(tree, watch->node, BIT(TASKS_WATCH), false);
	else if (event->len > 0 && child_of(tree, watch->node, event->name, &child) == 0)
		enqueue(tree, child, BIT(watch->index), false);
}

uint64_t tree_poll(struct tree *tree)
{
	_Alignas(struct inotify_event) char buffer[16384];
	int pending = 0;

	/* Only what is there now, or a steady stream of events would never let go. */
	ioctl(tree->fd, FIONREAD, &pending);
	while (pending > 0) {
		ssize_t size = read(tree->fd, buffer, sizeof(buffer));

		if (size <= 0)
			break;
		pending -= (int)size;
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const void *)at;

			note_event(tree, event);
			at += sizeof(*event) + event->len;
		}
	}
	return tree->last_ticket;
}

void tree_retry(struct tree *tree)
{
	struct tree_node *node, *next;

	if (tree->error)
		rescan(tree);
	if (!tree->n_truncated)
		return;

	/* Wait for some room, or a subtree that hovers at its limit would be listed without end. */
	HASH_ITER (by_path, tree->nodes, node, next)
		if (node->truncated &&
		    (!node->max_descendants || node->descendants < node->max_descendants / 4 * 3)) {
			set_truncated(tree, node, false);
			enqueue(tree, node, all_hierarchies(tree), true);
		}
}

bool tree_watch_tasks(struct tree *tree, struct tree_node *node)
{
	int h = tree->mounts->of[CONTROLLER_V2];
	char path[PATH_MAX + sizeof("/cgroup.events")], *end;

	if (node->watches[TASKS_WATCH])
		return true;
	if (h < 0 || !node->cgroup.ids[h] ||
	    hierarchy_path(&tree->mounts->hierarchies[h], node->path, path) < 0)
		return false;

	/* A watch on the directory would hear of these files only while their inodes are cached. */
	end = strchr(path, '\0');
	if (tree->mounts->of[CONTROLLER_MEMORY] < 0) {
		stpcpy(end, "/memory.events");
		add_watch(tree, node, KILLS_WATCH, path);
	}
	stpcpy(end, "/cgroup.events");
	return add_watch(tree, node, TASKS_WATCH, path) >= 0;
}

struct tree_stats tree_stats(const struct tree *tree)
{
	struct tree_stats stats = {
		.watches = HASH_COUNT(tree->watches),
		.overflows = tree->overflows,
		.error = tree->error,
	};

	for (struct tree_node *node = tree->n_truncated ? tree->nodes : NULL;
	     node && !stats.truncated; node = node->by_path.next)
		if (node->truncated)
			stats.truncated = node->path;
	return stats;
}

int tree_fd(const struct tree *tree)
{
	return tree->fd;
}

struct tree_node *tree_top(const struct tree *tree)
{
	return tree->top;
}

DEFINE_CLEANUP(struct tree *, tree_free)

int tree_new(const struct mounts *mounts, const char *root, const struct tree_callbacks *callbacks,
	     struct tree **ret)
{
	CLEANUP(tree_freep) struct tree *tree = malloc(sizeof(*tree));
	int r;

	if (!tree)
		return -ENOMEM;
	*tree = (struct tree){ .mounts = mounts, .callbacks = *callbacks };

	tree->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (tree->fd < 0)
		return last_error();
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

static void free_subtree(struct tree_node *node)
{
	struct tree_node *child, *next;

	DL_FOREACH_SAFE (node->children, child, next)
		free_subtree(child);
	for (size_t i = 0; i < ARRAY_SIZE(node->watches); i++)
		free(node->watches[i]);
	free(node);
}

void tree_free(struct tree *tree)
{
	if (!tree)
		return;

	HASH_CLEAR(hh, tree->watches);
	HASH_CLEAR(by_path, tree->nodes);
	if (tree->top)
		free_subtree(tree->top);
	closep(&tree->fd);
	free(tree->root);
	free(tree);
}
