/* SPDX-License-Identifier: MIT */
/*
 * Adds up a process tree so that each process counts exactly once. /proc offers no snapshot, and
 * reaping moves a process's CPU time into an ancestor's. So a parent is read before its
 * descendants, and none that is found afterwards can be in its figure already. One that is found
 * gone may be in neither figure, so the parent is read again. If its reaped time has changed, the
 * new reading is used, and the descendants are checked once more. No new ones are added then, so
 * that a steady stream of short-lived processes cannot keep the walk from ending.
 */
#include "lib/procfs/process_trees.h"

#include <sys/sysinfo.h>

#include "lib/procfs/process_table.h"
#include "lib/util/clock.h"

/* A process whose children still change after so many listings is left to the process table. */
#define MAX_LISTINGS 8

/* One that still reaps after so many passes over its descendants gets -EBUSY for its CPU time. */
#define MAX_RECHECKS 16

/* Reaping takes microseconds, unless the reaper loses its CPU in the middle. */
#define MAX_WAIT_NS (250 * NS_PER_MS)

/* This bounds what a fork bomb can cost, and has room for some 200,000 processes. */
#define MAX_BYTES (64 << 20)

#define CPU_FIELDS (BIT(PROCESS_CPU_NS) | BIT(PROCESS_USER_NS) | BIT(PROCESS_SYSTEM_NS))
#define MEMORY_FIELDS                                                                      \
	(BIT(PROCESS_RESIDENT_BYTES) | BIT(PROCESS_ANON_BYTES) | BIT(PROCESS_FILE_BYTES) | \
	 BIT(PROCESS_SWAP_BYTES))

struct process_walk_node {
	uint32_t pid;
	enum {
		UNSEEN,
		PRESENT,
		GONE,
		UNREADABLE,
	} state;
	int error, memory_error;
	struct procfs_stat stat; /* the latest */
	struct procfs_memory memory;

	struct process_tree *wanted;	   /* the requested tree whose root it is, or NULL */
	const struct process_tree *inside; /* the nearest requested tree above it, or NULL */
	struct process_walk_node *parent, *children, *prev, *next;
	const struct process_table_entry *entry, *next_entry; /* its own, and its next child's */
	bool needs_listing;
	uint8_t listings, rechecks;

	/* The pass over its descendants that is under way. */
	bool entered;
	bool listed_late; /* after it was read, so that a descendant may have gone unnoticed */
	struct procfs_times reaped_before;
	uint64_t n_gone_before;
	struct process_walk_node *next_child;
	struct process_usage total;

	UT_hash_handle hh;
};

struct process_trees {
	int proc_fd;
	unsigned fields;
	bool has_swapped; /* whether any process of the host may have */
	uint64_t tick_ns;
	struct file_text buffer;
	struct procfs_children children;

	/* Within one call: the last process that had children, which is read again after them. */
	struct procfs_process parent;

	/*
	 * The table is built once the kernel's lists of children fail, and the walk starts again.
	 */
	enum {
		TABLE_UNUSED,
		TABLE_DUE,
		TABLE_READY,
	} table_state;
	struct process_table table;
	int error; /* of opening /proc, or of building the table; no tree can be read after it */

	/* The walk through one tree, which also reads the requested trees inside it. */
	struct process_walk {
		struct process_walk_node *at; /* NULL unless the walk is under way */
		struct process_walk_node *nodes;
		struct arena arena;
		uint64_t n_gone;	/* processes that turned out to be gone */
		uint64_t wait_until_ns; /* while one is being reaped; else 0 */
		int error;		/* -ENOMEM if the tree is too large */
	} walk;

	size_t n, next; /* how many trees were requested, and the index of the one to read */
	struct process_tree items[]; /* sorted by pid */
};

/* Compares two pids, or structs that begin with one. */
static int compare_pids(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

/* Sets the error of those of the given fields that have none yet. */
static void fail_fields(struct process_usage *usage, unsigned fields, int error)
{
	for (int i = 0; i < PROCESS_FIELD_COUNT; i++)
		if ((fields & BIT(i)) && !usage->errors[i])
			usage->errors[i] = (int16_t)error;
}

static void add_usage(struct process_usage *sum, const struct process_usage *part)
{
	for (int i = 0; i < PROCESS_FIELD_COUNT; i++) {
		sum->values[i] += part->values[i];
		sum->errors[i] = sum->errors[i] ?: part->errors[i];
	}
}

/* An orphan may be listed under its old parent and its new one, and counts under the first. */
static void add_node(struct process_trees *trees, struct process_walk_node *parent, uint32_t pid)
{
	struct process_walk *walk = &trees->walk;
	struct process_walk_node *node;

	HASH_FIND(hh, walk->nodes, &pid, sizeof(pid), node);
	if (node)
		return;

	node = arena_try_alloc(&walk->arena, 1, sizeof(*node));
	if (!node) {
		walk->error = -ENOMEM;
		return;
	}
	*node = (struct process_walk_node){
		.pid = pid,
		.wanted =
			bsearch(&pid, trees->items, trees->n, sizeof(*trees->items), compare_pids),
		.parent = parent,
		.entry = process_table_find(&trees->table, pid),
		.needs_listing = trees->table_state == TABLE_UNUSED,
	};
	node->next_entry = node->entry ? node->entry->children : NULL;
	HASH_ADD(hh, walk->nodes, pid, sizeof(node->pid), node);

	if (parent) {
		node->inside = parent->wanted ?: parent->inside;
		parent->next_child = parent->next_child ?: node;
		DL_APPEND(parent->children, node);
	}
}

/* Returns whether the pid still means the process that was listed, or read before. */
static bool is_same_process(const struct process_walk_node *node, const struct procfs_stat *stat)
{
	if (node->state == PRESENT)
		return stat->start_ticks == node->stat.start_ticks;
	if (stat->is_thread)
		return false;
	if (node->entry)
		return stat->start_ticks == node->entry->start_ticks;
	return !node->parent || stat->parent == node->parent->pid;
}

static int read_memory(struct process_trees *trees, int fd, struct procfs_memory *ret)
{
	if (!trees->has_swapped && procfs_read_resident(fd, &trees->buffer, ret) == 0)
		return 0;
	return procfs_read_memory(fd, &trees->buffer, ret);
}

/*
 * Reads a process's files. Its stat comes last, to confirm that the rest was about the right one.
 * Returns 0, -ESRCH, -EINPROGRESS while it is being reaped, or why it cannot be read.
 */
static int read_files(struct process_trees *trees, struct process_walk_node *node,
		      struct procfs_process *process, int *ret_list_error)
{
	struct procfs_stat stat;
	int r;

	if (process->fd < 0)
		return process->fd;
	if (node->needs_listing)
		*ret_list_error =
			procfs_read_children(process, node->listings == 0, &trees->children);
	if (node->state == UNSEEN && (trees->fields & MEMORY_FIELDS))
		node->memory_error = read_memory(trees, process->fd, &node->memory);

	r = procfs_read_stat(process, &trees->buffer, &stat);
	if (r < 0)
		return r;
	if (stat.being_reaped)
		return -EINPROGRESS;
	if (!is_same_process(node, &stat))
		return -ESRCH;

	node->stat = stat;
	return 0;
}

static void mark_gone(struct process_walk *walk, struct process_walk_node *node,
		      bool still_being_reaped)
{
	/* One that has only left its parent is added again where it is listed next. */
	if (still_being_reaped)
		node->error = -EBUSY;
	else
		HASH_DEL(walk->nodes, node);

	if (node->state == UNSEEN && node->parent)
		node->wanted = NULL;
	node->state = GONE;
	walk->n_gone++;
}

/* Children are listed until no new one appears, since a process may adopt orphans meanwhile. */
static void add_listed_children(struct process_trees *trees, struct process_walk_node *node)
{
	for (size_t i = 0; i < trees->children.n; i++)
		add_node(trees, node, trees->children.pids[i]);

	node->listed_late = node->listings++ > 0;
	node->needs_listing =
		node->next_child ||
		(!node->listed_late && (trees->children.n > 0 || trees->children.threaded));
	if (node->needs_listing && node->listings == MAX_LISTINGS)
		trees->table_state = TABLE_DUE;
}

static bool may_wait(struct process_walk *walk)
{
	uint64_t now_ns = monotonic_ns();

	walk->wait_until_ns = walk->wait_until_ns ?: now_ns + MAX_WAIT_NS;
	return now_ns < walk->wait_until_ns;
}

static struct procfs_process open_node(struct process_trees *trees,
				       const struct process_walk_node *node)
{
	if (node->state == PRESENT && node->pid == trees->parent.pid)
		return TAKE(trees->parent, procfs_process(0, -1));
	return procfs_process(node->pid, procfs_open(trees->proc_fd, node->pid));
}

/* Brings a node up to date. Returns false if the walk has to wait, or to start again. */
static bool refresh_node(struct process_trees *trees, struct process_walk_node *node)
{
	int list_error = 0, r;

	if (node->state == GONE || node->state == UNREADABLE)
		return true;

	CLEANUP(procfs_process_done) struct procfs_process process = open_node(trees, node);
	r = read_files(trees, node, &process, &list_error);
	if (r == -EINPROGRESS && may_wait(&trees->walk))
		return false;
	trees->walk.wait_until_ns = 0;

	if (r == 0) {
		node->state = PRESENT;
		if (list_error)
			trees->table_state = TABLE_DUE;
		else if (node->needs_listing)
			add_listed_children(trees, node);
		if (node->needs_listing)
			SWAP(process, trees->parent);
		return trees->table_state != TABLE_DUE && !trees->walk.error;
	}

	node->needs_listing = false;
	if (r != -ESRCH && r != -EINPROGRESS) {
		node->state = UNREADABLE;
		node->error = r;
	} else {
		mark_gone(&trees->walk, node, r == -EINPROGRESS);
	}
	return true;
}

static void begin_pass(struct process_walk *walk, struct process_walk_node *node)
{
	node->entered = true;
	node->listed_late = false;
	node->reaped_before = node->stat.reaped;
	node->n_gone_before = walk->n_gone;
	node->next_child = node->children;
	node->total = (struct process_usage){};
}

static void add_own_usage(struct process_walk_node *node, uint64_t tick_ns)
{
	uint64_t user_ns = (node->stat.own.user + node->stat.reaped.user) * tick_ns;
	uint64_t system_ns = (node->stat.own.system + node->stat.reaped.system) * tick_ns;
	uint64_t *sum = node->total.values;

	sum[PROCESS_CPU_NS] += user_ns + system_ns;
	sum[PROCESS_USER_NS] += user_ns;
	sum[PROCESS_SYSTEM_NS] += system_ns;
	sum[PROCESS_RESIDENT_BYTES] += node->memory.anon_bytes + node->memory.file_bytes;
	sum[PROCESS_ANON_BYTES] += node->memory.anon_bytes;
	sum[PROCESS_FILE_BYTES] += node->memory.file_bytes;
	sum[PROCESS_SWAP_BYTES] += node->memory.swap_bytes;
	sum[PROCESS_THREADS] += node->stat.threads;
	fail_fields(&node->total, MEMORY_FIELDS, node->memory_error);
}

static void finish_node(struct process_trees *trees, struct process_walk_node *node)
{
	if (node->state == PRESENT)
		add_own_usage(node, trees->tick_ns);
	fail_fields(&node->total, node->state == UNREADABLE ? PROCESS_ALL_FIELDS : CPU_FIELDS,
		    node->error);
	if (node->wanted)
		*node->wanted = (struct process_tree){
			.pid = node->pid,
			.exists = node->state != GONE,
			.start_ns = node->stat.start_ticks * trees->tick_ns,
			.parent = node->inside,
			.usage = node->total,
			.is_read = true,
		};

	node->entered = false;
	trees->walk.at = node->parent;
	if (node->parent)
		add_usage(&node->parent->total, &node->total);
}

static bool may_have_reaped(const struct process_trees *trees, const struct process_walk_node *node)
{
	return (trees->fields & CPU_FIELDS) &&
	       (node->listed_late || trees->walk.n_gone != node->n_gone_before);
}

/* Reaping a process that showed any time at all changes these by a tick or more. */
static bool has_reaped(const struct process_walk_node *node)
{
	return node->state == PRESENT && (node->stat.reaped.user != node->reaped_before.user ||
					  node->stat.reaped.system != node->reaped_before.system);
}

static void end_pass(struct process_trees *trees, struct process_walk_node *node)
{
	if (node->needs_listing || may_have_reaped(trees, node)) {
		if (!refresh_node(trees, node) || node->next_child)
			return;
	}

	if (may_have_reaped(trees, node) && has_reaped(node)) {
		if (node->rechecks < MAX_RECHECKS) {
			node->rechecks++;
			begin_pass(&trees->walk, node);
			return;
		}
		fail_fields(&node->total, CPU_FIELDS, -EBUSY);
	}
	finish_node(trees, node);
}

/* Reads one process at most of the tree below pid. */
static void step_walk(struct process_trees *trees, uint32_t pid)
{
	struct process_walk *walk = &trees->walk;
	struct process_walk_node *node = walk->at;

	if (!node) {
		walk->arena.limit_bytes = MAX_BYTES;
		add_node(trees, NULL, pid);
		walk->at = walk->nodes;
	} else if (!node->entered) {
		if (refresh_node(trees, node))
			begin_pass(walk, node);
	} else if (node->next_child) {
		walk->at = TAKE(node->next_child, node->next_child->next);
	} else if (node->next_entry) {
		add_node(trees, node, TAKE(node->next_entry, node->next_entry->next)->pid);
	} else {
		end_pass(trees, node);
	}
}

static void end_walk(struct process_walk *walk)
{
	HASH_CLEAR(hh, walk->nodes);
	arena_done(&walk->arena);
	*walk = (struct process_walk){};
}

/* Takes one step in a tree. Returns whether the next step can follow at once. */
static bool step_tree(struct process_trees *trees, struct process_tree *tree)
{
	int error;

	if (!trees->error)
		step_walk(trees, tree->pid);

	error = trees->error ?: trees->walk.error;
	if (error) {
		CLEANUP(closep) int fd = procfs_open(trees->proc_fd, tree->pid);

		*tree = (struct process_tree){ tree->pid, .exists = fd != -ESRCH, .is_read = true };
		fail_fields(&tree->usage, PROCESS_ALL_FIELDS, error);
	}
	if (error || !trees->walk.at || trees->table_state == TABLE_DUE)
		end_walk(&trees->walk);
	return !trees->walk.wait_until_ns;
}

static void step_table(struct process_trees *trees)
{
	int r = process_table_step(&trees->table, trees->proc_fd, &trees->buffer);

	if (r != 0)
		trees->table_state = TABLE_READY;
	if (r < 0)
		trees->error = r;
}

static bool read_trees(struct process_trees *trees, uint64_t deadline_ns)
{
	while (trees->next < trees->n) {
		struct process_tree *tree = &trees->items[trees->next];

		if (tree->is_read)
			trees->next++;
		else if (monotonic_ns() >= deadline_ns)
			return false;
		else if (trees->table_state == TABLE_DUE)
			step_table(trees);
		else if (!step_tree(trees, tree))
			return false;
	}

	/* A root may have exited while the trees inside it were read. */
	for (struct process_tree *tree = trees->items; tree < trees->items + trees->n; tree++)
		while (tree->parent && !tree->parent->exists)
			tree->parent = tree->parent->parent;
	return true;
}

bool process_trees_work(struct process_trees *trees, uint64_t deadline_ns)
{
	bool is_done = read_trees(trees, deadline_ns);

	procfs_process_done(&trees->parent);
	return is_done;
}

const struct process_tree *process_trees_get(const struct process_trees *trees, size_t index)
{
	return index < trees->n ? &trees->items[index] : NULL;
}

struct process_trees *process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids,
					unsigned fields)
{
	struct process_trees *trees = xcalloc(1, sizeof(*trees) + n_pids * sizeof(*trees->items));
	struct sysinfo host;

	trees->fields = fields;
	trees->parent = procfs_process(0, -1);
	trees->has_swapped = sysinfo(&host) < 0 || host.freeswap != host.totalswap;
	trees->tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	trees->proc_fd = open(proc, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (trees->proc_fd < 0)
		trees->error = errno == ENOENT ? -EOPNOTSUPP : last_error();

	/* Parents mostly have lower pids, so in this order one walk covers the inner trees too. */
	for (size_t i = 0; i < n_pids; i++)
		trees->items[i].pid = pids[i];
	qsort(trees->items, n_pids, sizeof(*trees->items), compare_pids);
	for (size_t i = 0; i < n_pids; i++)
		if (i == 0 || trees->items[i].pid != trees->items[i - 1].pid)
			trees->items[trees->n++].pid = trees->items[i].pid;
	return trees;
}

void process_trees_free(struct process_trees *trees)
{
	if (!trees)
		return;
	end_walk(&trees->walk);
	process_table_done(&trees->table);
	closep(&trees->proc_fd);
	file_text_done(&trees->buffer);
	free(trees);
}
