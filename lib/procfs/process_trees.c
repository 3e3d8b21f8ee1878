/* SPDX-License-Identifier: MIT */
#include "lib/procfs/process_trees.h"

#include <sys/sysinfo.h>

#include "lib/procfs/walk.h"
#include "lib/util/clock.h"

struct process_trees {
	struct walk_context context;
	struct walk walk;
	size_t next; /* tree */

	struct process_table process_table;
	bool census_due;
	int error; /* of opening /proc, or of the census; no tree can be read after it */
};

DEFINE_CLEANUP(struct process_trees *, process_trees_free)

/*
 * Parents mostly have lower pids, so in this order an inner tree is read along with the outer one.
 * Where it comes first it is read again.
 */
static void sort_and_merge(struct walk_context *context, size_t n)
{
	struct wanted_tree *trees = context->trees;

	qsort(trees, n, sizeof(*trees), pid_compare);
	for (size_t i = 0; i < n; i++)
		if (i == 0 || trees[i].tree.pid != trees[i - 1].tree.pid)
			trees[context->n_trees++].tree.pid = trees[i].tree.pid;
}

int process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids, unsigned figures,
		      struct process_trees **ret)
{
	CLEANUP(process_trees_freep) struct process_trees *trees = calloc(1, sizeof(*trees));
	struct walk_context *context;
	struct sysinfo host;

	if (!trees)
		return -ENOMEM;
	context = &trees->context;
	context->figures = figures;
	context->has_swapped = sysinfo(&host) < 0 || host.freeswap != host.totalswap;
	context->tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	context->proc_fd = open(proc, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (context->proc_fd < 0)
		trees->error = errno == ENOENT ? -EOPNOTSUPP : last_error();

	context->trees = calloc(n_pids ?: 1, sizeof(*context->trees));
	if (!context->trees)
		return -ENOMEM;
	for (size_t i = 0; i < n_pids; i++)
		context->trees[i].tree.pid = pids[i];
	sort_and_merge(context, n_pids);

	*ret = TAKE_PTR(trees);
	return 0;
}

void process_trees_free(struct process_trees *trees)
{
	if (!trees)
		return;
	walk_done(&trees->walk);
	process_table_done(&trees->process_table);
	closep(&trees->context.proc_fd);
	file_text_done(&trees->context.buffer);
	free(trees->context.trees);
	free(trees);
}

static void take_census(struct process_trees *trees)
{
	struct walk_context *context = &trees->context;
	int r = process_table_step(&trees->process_table, context->proc_fd, &context->buffer);

	trees->census_due = r == 0;
	if (r > 0)
		context->process_table = &trees->process_table;
	if (r < 0)
		trees->error = r;
}

static void fail_tree(const struct process_trees *trees, struct wanted_tree *wanted, int error)
{
	CLEANUP(closep) int fd = procfs_open(trees->context.proc_fd, wanted->tree.pid);

	*wanted =
		(struct wanted_tree){ { wanted->tree.pid, .exists = fd != -ESRCH }, .read = true };
	process_usage_fail(&wanted->tree.usage, ALL_FIGURES, error);
}

/* Returns whether it is worth going on at once. */
static bool read_tree(struct process_trees *trees, struct wanted_tree *wanted)
{
	struct walk *walk = &trees->walk;
	int r = trees->error;

	if (r == 0 && !walk->at)
		r = walk_start(walk, &trees->context, wanted->tree.pid);
	if (r == 0)
		r = walk_step(walk);
	if (r == WALK_MORE || r == WALK_WAIT)
		return r == WALK_MORE;

	walk_done(walk);
	trees->census_due = r == WALK_NEEDS_CENSUS;
	if (r < 0)
		fail_tree(trees, wanted, r);
	return true;
}

/* A root may have exited while the trees inside it were read. */
static void skip_lost_parents(struct walk_context *context)
{
	for (size_t i = 0; i < context->n_trees; i++) {
		struct process_tree *tree = &context->trees[i].tree;

		while (tree->parent && !tree->parent->exists)
			tree->parent = tree->parent->parent;
	}
}

bool process_trees_work(struct process_trees *trees, uint64_t deadline_ns)
{
	while (trees->next < trees->context.n_trees) {
		struct wanted_tree *wanted = &trees->context.trees[trees->next];

		if (wanted->read)
			trees->next++;
		else if (monotonic_ns() >= deadline_ns)
			return false;
		else if (trees->census_due)
			take_census(trees);
		else if (!read_tree(trees, wanted))
			return false;
	}
	skip_lost_parents(&trees->context);
	return true;
}

const struct process_tree *process_trees_get(const struct process_trees *trees, size_t index)
{
	return index < trees->context.n_trees ? &trees->context.trees[index].tree : NULL;
}
