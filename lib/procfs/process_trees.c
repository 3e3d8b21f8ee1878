/* SPDX-License-Identifier: MIT */
#include "lib/procfs/process_trees.h"

#include <sys/sysinfo.h>

#include "lib/procfs/walk.h"
#include "lib/util/clock.h"

struct forest {
	struct walk_context context;
	struct walk walk;
	size_t next; /* tree */

	struct census census;
	bool census_due;
	int error; /* of opening /proc, or of the census; no tree can be read after it */
};

DEFINE_CLEANUP(struct forest *, forest_free)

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

int forest_new(const char *proc, const uint32_t *pids, size_t n_pids, unsigned figures,
	       struct forest **ret)
{
	CLEANUP(forest_freep) struct forest *forest = calloc(1, sizeof(*forest));
	struct walk_context *context;
	struct sysinfo host;

	if (!forest)
		return -ENOMEM;
	context = &forest->context;
	context->figures = figures;
	context->has_swapped = sysinfo(&host) < 0 || host.freeswap != host.totalswap;
	context->tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	context->proc_fd = open(proc, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (context->proc_fd < 0)
		forest->error = errno == ENOENT ? -EOPNOTSUPP : last_error();

	context->trees = calloc(n_pids ?: 1, sizeof(*context->trees));
	if (!context->trees)
		return -ENOMEM;
	for (size_t i = 0; i < n_pids; i++)
		context->trees[i].tree.pid = pids[i];
	sort_and_merge(context, n_pids);

	*ret = TAKE_PTR(forest);
	return 0;
}

void forest_free(struct forest *forest)
{
	if (!forest)
		return;
	walk_done(&forest->walk);
	census_done(&forest->census);
	closep(&forest->context.proc_fd);
	file_text_done(&forest->context.buffer);
	free(forest->context.trees);
	free(forest);
}

static void take_census(struct forest *forest)
{
	struct walk_context *context = &forest->context;
	int r = census_step(&forest->census, context->proc_fd, &context->buffer);

	forest->census_due = r == 0;
	if (r > 0)
		context->census = &forest->census;
	if (r < 0)
		forest->error = r;
}

static void fail_tree(const struct forest *forest, struct wanted_tree *wanted, int error)
{
	CLEANUP(closep) int fd = procfs_open(forest->context.proc_fd, wanted->tree.pid);

	*wanted =
		(struct wanted_tree){ { wanted->tree.pid, .exists = fd != -ESRCH }, .read = true };
	process_usage_fail(&wanted->tree.usage, ALL_FIGURES, error);
}

/* Returns whether it is worth going on at once. */
static bool read_tree(struct forest *forest, struct wanted_tree *wanted)
{
	struct walk *walk = &forest->walk;
	int r = forest->error;

	if (r == 0 && !walk->at)
		r = walk_start(walk, &forest->context, wanted->tree.pid);
	if (r == 0)
		r = walk_step(walk);
	if (r == WALK_MORE || r == WALK_WAIT)
		return r == WALK_MORE;

	walk_done(walk);
	forest->census_due = r == WALK_NEEDS_CENSUS;
	if (r < 0)
		fail_tree(forest, wanted, r);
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

bool forest_work(struct forest *forest, uint64_t deadline_ns)
{
	while (forest->next < forest->context.n_trees) {
		struct wanted_tree *wanted = &forest->context.trees[forest->next];

		if (wanted->read)
			forest->next++;
		else if (monotonic_ns() >= deadline_ns)
			return false;
		else if (forest->census_due)
			take_census(forest);
		else if (!read_tree(forest, wanted))
			return false;
	}
	skip_lost_parents(&forest->context);
	return true;
}

const struct process_tree *forest_tree(const struct forest *forest, size_t index)
{
	return index < forest->context.n_trees ? &forest->context.trees[index].tree : NULL;
}
