/* SPDX-License-Identifier: MIT */
/* Walks each requested tree in turn, and builds the process table if a walk needs it. */
#include "lib/procfs/process_trees.h"

#include <sys/sysinfo.h>

#include "lib/procfs/process_walk.h"
#include "lib/util/clock.h"

struct process_trees {
	struct process_walk_context context;
	struct process_walk walk;
	size_t next; /* the index of the tree to read */

	struct process_table table;
	bool table_due;
	int error; /* of opening /proc, or of building the table; no tree can be read after it */
};

int process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids, unsigned fields,
		      struct process_trees **ret)
{
	struct process_trees *trees = *ret = xcalloc(1, sizeof(*trees));
	struct process_tree *sorted = xcalloc(n_pids ?: 1, sizeof(*sorted));
	struct process_walk_context *context = &trees->context;
	struct sysinfo host;

	context->fields = fields;
	context->has_swapped = sysinfo(&host) < 0 || host.freeswap != host.totalswap;
	context->tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	context->proc_fd = open(proc, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (context->proc_fd < 0)
		trees->error = errno == ENOENT ? -EOPNOTSUPP : last_error();

	/* Parents mostly have lower pids, so in this order one walk covers the inner trees too. */
	for (size_t i = 0; i < n_pids; i++)
		sorted[i].pid = pids[i];
	qsort(sorted, n_pids, sizeof(*sorted), process_walk_compare_pids);
	for (size_t i = 0; i < n_pids; i++)
		if (i == 0 || sorted[i].pid != sorted[i - 1].pid)
			sorted[context->n_trees++].pid = sorted[i].pid;
	context->trees = sorted;
	return 0;
}

void process_trees_free(struct process_trees *trees)
{
	if (!trees)
		return;
	process_walk_done(&trees->walk);
	process_table_done(&trees->table);
	closep(&trees->context.proc_fd);
	file_text_done(&trees->context.buffer);
	free(trees->context.trees);
	free(trees);
}

static void build_table(struct process_trees *trees)
{
	struct process_walk_context *context = &trees->context;
	int r = process_table_step(&trees->table, context->proc_fd, &context->buffer);

	trees->table_due = r == 0;
	if (r > 0)
		context->table = &trees->table;
	if (r < 0)
		trees->error = r;
}

static void fail_tree(const struct process_trees *trees, struct process_tree *tree, int error)
{
	CLEANUP(closep) int fd = procfs_open(trees->context.proc_fd, tree->pid);

	*tree = (struct process_tree){ tree->pid, .exists = fd != -ESRCH, .is_read = true };
	process_usage_fail(&tree->usage, PROCESS_ALL_FIELDS, error);
}

/* Takes one step in a tree. Returns whether the next step can follow at once. */
static bool read_tree(struct process_trees *trees, struct process_tree *tree)
{
	struct process_walk *walk = &trees->walk;
	int r = trees->error ?: process_walk_step(walk, &trees->context, tree->pid);

	if (r == PROCESS_WALK_MORE || r == PROCESS_WALK_WAIT)
		return r == PROCESS_WALK_MORE;

	process_walk_done(walk);
	trees->table_due = r == PROCESS_WALK_NEEDS_TABLE;
	if (r < 0)
		fail_tree(trees, tree, r);
	return true;
}

/* A root may have exited while the trees inside it were read. */
static void skip_lost_parents(struct process_walk_context *context)
{
	for (size_t i = 0; i < context->n_trees; i++) {
		struct process_tree *tree = &context->trees[i];

		while (tree->parent && !tree->parent->exists)
			tree->parent = tree->parent->parent;
	}
}

bool process_trees_work(struct process_trees *trees, uint64_t deadline_ns)
{
	while (trees->next < trees->context.n_trees) {
		struct process_tree *tree = &trees->context.trees[trees->next];

		if (tree->is_read)
			trees->next++;
		else if (monotonic_ns() >= deadline_ns)
			return false;
		else if (trees->table_due)
			build_table(trees);
		else if (!read_tree(trees, tree))
			return false;
	}
	skip_lost_parents(&trees->context);
	return true;
}

const struct process_tree *process_trees_get(const struct process_trees *trees, size_t index)
{
	return index < trees->context.n_trees ? &trees->context.trees[index] : NULL;
}
