/* SPDX-License-Identifier: MIT */
#include "lib/profiler/output/calltree.h"

#include "lib/util/escape.h"

struct calltree_function *calltree_add_function(struct calltree *tree, const char *name,
						bool kernel)
{
	CLEANUP(freep) char *printable = escape_leniently(*name ? name : PROFILE_UNKNOWN_FUNCTION);
	struct calltree_function *function;
	struct intern_entry *entry;
	char *copy;
	size_t length;
	bool is_new;

	if (!printable)
		return NULL;

	/* The key ends with the flag, in place of the NUL. */
	length = strlen(printable);
	printable[length] = kernel;
	entry = intern(&tree->functions, &tree->arena, printable, length + 1,
		       sizeof(*function) + length + 1, &is_new);
	if (!entry)
		return NULL;

	function = entry->value;
	if (is_new) {
		copy = memcpy(function + 1, printable, length);
		*function = (struct calltree_function){ copy, kernel, tree->n_functions++ };
	}
	return function;
}

struct calltree_function *calltree_add_frame(struct calltree *tree,
					     const struct profile_frame *frame)
{
	const char *name = frame->function ?: frame->symbol;
	char bracketed[256];

	if (!name && frame->binary && !frame->kernel) {
		name = basename(frame->binary);
		if (*name && *name != '[') {
			snprintf(bracketed, sizeof(bracketed), "[%.250s]", name);
			name = bracketed;
		}
	}
	return calltree_add_function(tree, name ?: "", frame->kernel);
}

struct calltree_node *calltree_add_child(struct calltree *tree, struct calltree_node *parent,
					 struct calltree_function *function)
{
	const void *key[] = { parent, function };
	struct intern_entry *entry;
	struct calltree_node *node;
	bool is_new;

	if (!parent || !function)
		return NULL;
	entry = intern(&tree->nodes, &tree->arena, key, sizeof(key), sizeof(*node), &is_new);
	if (!entry)
		return NULL;

	node = entry->value;
	if (is_new) {
		*node = (struct calltree_node){ function, parent, .depth = parent->depth + 1 };
		LL_PREPEND(parent->children, node);
	}
	return node;
}

struct calltree_node *calltree_add_thread(struct calltree *tree, const char *name)
{
	CLEANUP(freep) char *key = NULL;
	struct intern_entry *entry;

	name = tree->merges_threads ? "[all threads]" : name;
	key = escape_leniently(name);
	if (!key)
		return NULL;
	for (char *space = key; (space = strchr(space, ' '));)
		*space = '_';

	entry = intern(&tree->threads, &tree->arena, key, strlen(key), sizeof(void *), NULL);
	if (!entry)
		return NULL;

	struct calltree_node **node = entry->value;

	if (!*node)
		*node = calltree_add_child(tree, &tree->root,
					   calltree_add_function(tree, name, false));
	return *node;
}

int calltree_count(struct calltree *tree, struct calltree_node *node, enum calltree_side side,
		   uint64_t weight)
{
	uint64_t *sum = &tree->root.weights.total[side];

	if (weight > UINT64_MAX - *sum)
		return -ERANGE;
	*sum += weight;
	node->weights.self[side] += weight;
	return 0;
}

static int compare_nodes(const struct calltree_node *a, const struct calltree_node *b)
{
	return strcmp(a->function->name, b->function->name) ?:
		       a->function->kernel - b->function->kernel;
}

static void sort_children(struct calltree_node *node)
{
	LL_SORT(node->children, compare_nodes);
}

/* Sums up a node whose children are done. */
static void leave(struct calltree_node *node)
{
	struct calltree_function *function = node->function;

	/* A thread often has the name of a function, whose total it must not add to. */
	function->n_open -= node->depth > 1;
	for (enum calltree_side side = 0; side < CALLTREE_N_SIDES; side++) {
		uint64_t total = node->weights.total[side] += node->weights.self[side];

		if (node->depth > 1)
			node->parent->weights.total[side] += total;
		function->weights.self[side] += node->weights.self[side];
		if (node->depth == 1)
			function->weights.total[side] += node->weights.self[side];
		else if (function->n_open == 0)
			function->weights.total[side] += total;
	}
}

/* Without recursion, since a file may hold a stack of any depth. */
void calltree_finish(struct calltree *tree)
{
	struct calltree_node *node = &tree->root;

	for (;;) {
		sort_children(node);
		if (node->children) {
			node = node->children;
		} else {
			for (; node->parent && !node->next; node = node->parent)
				leave(node);
			if (!node->parent)
				return;
			leave(node);
			node = node->next;
		}
		node->function->n_open += node->depth > 1;
	}
}

/* What has been looked up already, by the index of a frame or of a stack. */
struct shortcuts {
	struct calltree_function **functions;
	struct last_use {
		const char *thread;
		struct calltree_node *leaf;
	} * stacks;
};

static void shortcuts_done(struct shortcuts *known)
{
	free(known->functions);
	free(known->stacks);
}

static struct calltree_node *leaf_of(struct calltree *tree, const struct profile_sample *sample,
				     struct shortcuts *known)
{
	struct last_use *last = &known->stacks[sample->stack->index];
	struct calltree_node *node;

	if (last->leaf && last->thread == sample->thread)
		return last->leaf;

	node = calltree_add_thread(tree, sample->thread ?: PROFILE_UNNAMED_THREAD);
	for (size_t i = sample->stack->n_frames; i-- > 0;) {
		const struct profile_frame *frame = sample->stack->frames[i];

		if (!known->functions[frame->index])
			known->functions[frame->index] = calltree_add_frame(tree, frame);
		node = calltree_add_child(tree, node, known->functions[frame->index]);
	}
	*last = (struct last_use){ sample->thread, node };
	return node;
}

int calltree_of_profile(struct calltree *tree, const struct profile *profile)
{
	CLEANUP(shortcuts_done) struct shortcuts known = {};
	bool is_time = profile_event_is_time(profile->event);

	known.functions = calloc(profile->n_frames + 1, sizeof(*known.functions));
	known.stacks = calloc(profile->n_stacks + 1, sizeof(*known.stacks));
	if (!known.functions || !known.stacks)
		return -ENOMEM;

	for (size_t i = 0; i < profile->n_samples; i++) {
		const struct profile_sample *sample = &profile->samples[i];
		struct calltree_node *leaf = leaf_of(tree, sample, &known);
		int r = leaf ? calltree_count(tree, leaf, CALLTREE_AFTER,
					      is_time ? 1 : sample->period) :
			       -ENOMEM;

		if (r < 0)
			return r;
	}
	calltree_finish(tree);
	return 0;
}

const struct calltree_node *calltree_next(const struct calltree_node *node)
{
	if (node->children)
		return node->children;
	while (node && !node->next)
		node = node->parent;
	return node ? node->next : NULL;
}

double calltree_share(const struct calltree *tree, const uint64_t weight[CALLTREE_N_SIDES],
		      enum calltree_side side)
{
	return weight[side] ? (double)weight[side] / (double)tree->root.weights.total[side] : 0;
}

void calltree_done(struct calltree *tree)
{
	intern_done(&tree->functions);
	intern_done(&tree->nodes);
	intern_done(&tree->threads);
	arena_done(&tree->arena);
}
