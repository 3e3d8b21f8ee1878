/* SPDX-License-Identifier: MIT */
/*
 * Adds up a process tree so that each process counts exactly once. /proc offers no snapshot, and
 * reaping moves a process's CPU time into an ancestor's. So a parent is read before its
 * descendants, and none that is found afterwards can be in its figure already. One that is found
 * gone may be in neither figure, so the parent is read again. If its reaped time has changed, the
 * new reading is used, and the descendants are checked once more. No new ones are added then, so
 * that a steady stream of short-lived processes cannot keep the walk from ending.
 */
#include "lib/procfs/process_walk.h"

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

int process_walk_compare_pids(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static void usage_add(struct process_usage *sum, const struct process_usage *part)
{
	for (int i = 0; i < PROCESS_FIELD_COUNT; i++) {
		sum->values[i] += part->values[i];
		sum->errors[i] = sum->errors[i] ?: part->errors[i];
	}
}

/* An orphan may be listed under its old parent and its new one, and counts under the first. */
static int add_node(struct process_walk *walk, struct process_walk_node *parent, uint32_t pid)
{
	const struct process_walk_context *context = walk->context;
	struct process_walk_node *node;

	HASH_FIND(hh, walk->nodes, &pid, sizeof(pid), node);
	if (node)
		return 0;

	node = arena_try_alloc(&walk->arena, 1, sizeof(*node));
	if (!node)
		return -ENOMEM;
	*node = (struct process_walk_node){
		.pid = pid,
		.wanted = bsearch(&pid, context->trees, context->n_trees, sizeof(*context->trees),
				  process_walk_compare_pids),
		.parent = parent,
		.entry = context->table ? process_table_find(context->table, pid) : NULL,
		.needs_listing = !context->table,
	};
	node->next_entry = node->entry ? node->entry->children : NULL;
	HASH_ADD(hh, walk->nodes, pid, sizeof(node->pid), node);

	if (parent) {
		node->inside = parent->wanted ?: parent->inside;
		parent->next_child = parent->next_child ?: node;
		DL_APPEND(parent->children, node);
	}
	return 0;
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

static int read_memory(struct process_walk_context *context, int fd, struct procfs_memory *ret)
{
	if (!context->has_swapped && procfs_read_resident(fd, &context->buffer, ret) == 0)
		return 0;
	return procfs_read_memory(fd, &context->buffer, ret);
}

/*
 * Reads a process's files. Its stat comes last, to confirm that the rest was about the right one.
 * Returns 0, -ESRCH, -EINPROGRESS while it is being reaped, or why it cannot be read.
 */
static int read_files(struct process_walk_context *context, struct process_walk_node *node,
		      int *ret_list_error)
{
	CLEANUP(closep) int fd = procfs_open(context->proc_fd, node->pid);
	struct procfs_stat stat;
	int r;

	if (fd < 0)
		return fd;
	if (node->needs_listing)
		*ret_list_error = procfs_read_children(fd, node->pid, &context->children);
	if (node->state == UNSEEN && (context->fields & MEMORY_FIELDS))
		node->memory_error = read_memory(context, fd, &node->memory);

	r = procfs_read_stat(fd, &context->buffer, &stat);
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
static int add_listed_children(struct process_walk *walk, struct process_walk_node *node)
{
	const struct procfs_children *children = &walk->context->children;

	for (size_t i = 0; i < children->n; i++) {
		int r = add_node(walk, node, children->pids[i]);
		if (r < 0)
			return r;
	}

	node->listed_late = node->listings++ > 0;
	node->needs_listing = node->next_child || (children->threaded && !node->listed_late);
	return node->needs_listing && node->listings == MAX_LISTINGS ? PROCESS_WALK_NEEDS_TABLE :
								       PROCESS_WALK_MORE;
}

static bool may_wait(struct process_walk *walk)
{
	uint64_t now_ns = monotonic_ns();

	walk->wait_until_ns = walk->wait_until_ns ?: now_ns + MAX_WAIT_NS;
	return now_ns < walk->wait_until_ns;
}

/* Brings a node up to date. Returns the same as process_walk_step(). */
static int refresh_node(struct process_walk *walk, struct process_walk_node *node)
{
	int list_error = 0, r;

	if (node->state == GONE || node->state == UNREADABLE)
		return PROCESS_WALK_MORE;

	r = read_files(walk->context, node, &list_error);
	if (r == -EINPROGRESS && may_wait(walk))
		return PROCESS_WALK_WAIT;
	walk->wait_until_ns = 0;

	if (r == 0) {
		node->state = PRESENT;
		if (list_error)
			return PROCESS_WALK_NEEDS_TABLE;
		return node->needs_listing ? add_listed_children(walk, node) : PROCESS_WALK_MORE;
	}

	node->needs_listing = false;
	if (r != -ESRCH && r != -EINPROGRESS) {
		node->state = UNREADABLE;
		node->error = r;
	} else {
		mark_gone(walk, node, r == -EINPROGRESS);
	}
	return PROCESS_WALK_MORE;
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
	process_usage_fail(&node->total, MEMORY_FIELDS, node->memory_error);
}

static int finish_node(struct process_walk *walk, struct process_walk_node *node)
{
	uint64_t tick_ns = walk->context->tick_ns;

	if (node->state == PRESENT)
		add_own_usage(node, tick_ns);
	process_usage_fail(&node->total,
			   node->state == UNREADABLE ? PROCESS_ALL_FIELDS : CPU_FIELDS,
			   node->error);
	if (node->wanted)
		*node->wanted = (struct process_tree){
			.pid = node->pid,
			.exists = node->state != GONE,
			.start_ns = node->stat.start_ticks * tick_ns,
			.parent = node->inside,
			.usage = node->total,
			.is_read = true,
		};

	node->entered = false;
	walk->at = node->parent;
	if (!node->parent)
		return PROCESS_WALK_DONE;
	usage_add(&node->parent->total, &node->total);
	return PROCESS_WALK_MORE;
}

static bool may_have_reaped(const struct process_walk *walk, const struct process_walk_node *node)
{
	return (walk->context->fields & CPU_FIELDS) &&
	       (node->listed_late || walk->n_gone != node->n_gone_before);
}

/* Reaping a process that showed any time at all changes these by a tick or more. */
static bool has_reaped(const struct process_walk_node *node)
{
	return node->state == PRESENT && (node->stat.reaped.user != node->reaped_before.user ||
					  node->stat.reaped.system != node->reaped_before.system);
}

static int end_pass(struct process_walk *walk, struct process_walk_node *node)
{
	if (node->needs_listing || may_have_reaped(walk, node)) {
		int r = refresh_node(walk, node);
		if (r != PROCESS_WALK_MORE || node->next_child)
			return r;
	}

	if (may_have_reaped(walk, node) && has_reaped(node)) {
		if (node->rechecks < MAX_RECHECKS) {
			node->rechecks++;
			begin_pass(walk, node);
			return PROCESS_WALK_MORE;
		}
		process_usage_fail(&node->total, CPU_FIELDS, -EBUSY);
	}
	return finish_node(walk, node);
}

int process_walk_step(struct process_walk *walk, struct process_walk_context *context, uint32_t pid)
{
	struct process_walk_node *node = walk->at;
	int r;

	if (!node) {
		*walk = (struct process_walk){ .context = context, .arena.limit_bytes = MAX_BYTES };
		r = add_node(walk, NULL, pid);
		walk->at = walk->nodes;
		return r ?: PROCESS_WALK_MORE;
	}
	if (!node->entered) {
		r = refresh_node(walk, node);
		if (r == PROCESS_WALK_MORE)
			begin_pass(walk, node);
		return r;
	}
	if (node->next_child) {
		walk->at = TAKE(node->next_child, node->next_child->next);
		return PROCESS_WALK_MORE;
	}
	if (node->next_entry) {
		uint32_t child = TAKE(node->next_entry, node->next_entry->next)->pid;

		return add_node(walk, node, child) ?: PROCESS_WALK_MORE;
	}
	return end_pass(walk, node);
}

void process_walk_done(struct process_walk *walk)
{
	HASH_CLEAR(hh, walk->nodes);
	arena_done(&walk->arena);
	*walk = (struct process_walk){};
}
