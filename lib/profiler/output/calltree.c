/* SPDX-License-Identifier: MIT */
/* Builds a call tree, and sums the weights of its nodes and functions. */
#include "lib/profiler/output/calltree.h"

#include "lib/util/escape.h"

/* No compiler makes a name this long, and the limit bounds the copies made while escaping one. */
#define MAX_NAME_BYTES (1 << 20)

static char *printable_copy(const char *name)
{
	if (strlen(name) > MAX_NAME_BYTES)
		return NULL;
	return escape_leniently(*name ? name : PROFILE_UNKNOWN_FUNCTION);
}

struct calltree_function *calltree_add_function(struct calltree *tree, const char *name,
						unsigned flags)
{
	CLEANUP(freep) char *printable = printable_copy(name);
	struct calltree_function *function;
	struct intern_entry *entry;
	char *copy;
	size_t length;
	bool is_new;

	if (!printable)
		return NULL;

	/* The key ends with the flags, in place of the NUL. */
	length = strlen(printable);
	printable[length] = (char)flags;
	entry = intern_try(&tree->functions, &tree->arena, printable, length + 1,
			   sizeof(*function) + length + 1, &is_new);
	if (!entry)
		return NULL;

	function = entry->value;
	if (is_new) {
		copy = memcpy(function + 1, printable, length);
		*function = (struct calltree_function){ copy, flags & CALLTREE_KERNEL,
							flags & CALLTREE_INLINED,
							.index = tree->n_functions++ };
	}
	return function;
}

static bool is_libc(const char *binary)
{
	static const char *const names[] = { "libc", "libm", "libpthread" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *rest = skip_prefix(basename(binary), names[i]);

		if (rest && (skip_prefix(rest, ".so") || skip_prefix(rest, "-2.")))
			return true;
	}
	return false;
}

struct calltree_function *calltree_add_frame(struct calltree *tree,
					     const struct profile_frame *frame)
{
	const char *name = frame->function ?: frame->symbol;
	struct calltree_function *function;
	char bracketed[256];

	if (!name && frame->binary && !frame->kernel) {
		name = basename(frame->binary);
		if (*name && *name != '[') {
			snprintf(bracketed, sizeof(bracketed), "[%.250s]", name);
			name = bracketed;
		}
	}
	function = calltree_add_function(tree, name ?: "", frame->kernel ? CALLTREE_KERNEL : 0);
	if (function && frame->binary)
		function->in_libc |= is_libc(frame->binary);
	return function;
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
	entry = intern_try(&tree->nodes, &tree->arena, key, sizeof(key), sizeof(*node), &is_new);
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
	key = printable_copy(name);
	if (!key)
		return NULL;
	for (char *space = key; (space = strchr(space, ' '));)
		*space = '_';

	entry = intern_try(&tree->threads, &tree->arena, key, strlen(key), 0, NULL);
	if (!entry)
		return NULL;
	if (!entry->value)
		entry->value =
			calltree_add_child(tree, &tree->root, calltree_add_function(tree, name, 0));
	return entry->value;
}

bool calltree_count(struct calltree *tree, struct calltree_node *node, enum calltree_side side,
		    uint64_t weight)
{
	uint64_t *sum = &tree->root.weights.total[side];

	if (weight > UINT64_MAX - *sum)
		return false;
	*sum += weight;
	node->weights.self[side] += weight;
	return true;
}

static int compare_nodes(const struct calltree_node *a, const struct calltree_node *b)
{
	return strcmp(a->function->name, b->function->name) ?:
		       a->function->kernel - b->function->kernel;
}

/* Adds a node's weights to its parent and its function, once its children are done. */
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

/* This does not recurse, since a file may hold a stack of any depth. */
void calltree_finish(struct calltree *tree)
{
	struct calltree_node *node = &tree->root;

	for (;;) {
		LL_SORT(node->children, compare_nodes);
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

/* Where a stack ended when it was last added, which is nearly always for the same thread. */
struct calltree_cached_leaf {
	const char *thread;
	struct calltree_node *node;
};

/* `functions` caches the function of each frame, by the frame's index. */
static struct calltree_node *add_stack(struct calltree *tree, const struct profile_sample *sample,
				       struct calltree_function **functions)
{
	struct calltree_node *node =
		calltree_add_thread(tree, sample->thread ?: PROFILE_UNNAMED_THREAD);

	for (size_t i = sample->stack->n_frames; i-- > 0;) {
		const struct profile_frame *frame = sample->stack->frames[i];

		if (!functions[frame->index])
			functions[frame->index] = calltree_add_frame(tree, frame);
		node = calltree_add_child(tree, node, functions[frame->index]);
	}
	return ALLOC_CHECK(node);
}

void calltree_of_profile(struct calltree *tree, const struct profile *profile)
{
	CLEANUP(freep) struct calltree_function **functions = NULL;
	CLEANUP(freep) struct calltree_cached_leaf *leaves = NULL;
	bool is_time = profile_event_is_time(profile->event);

	functions = xcalloc(profile->n_frames + 1, sizeof(*functions));
	leaves = xcalloc(profile->n_stacks + 1, sizeof(*leaves));
	for (size_t i = 0; i < profile->n_samples; i++) {
		const struct profile_sample *sample = &profile->samples[i];
		struct calltree_cached_leaf *leaf = &leaves[sample->stack->index];

		if (!leaf->node || leaf->thread != sample->thread) {
			leaf->thread = sample->thread;
			leaf->node = add_stack(tree, sample, functions);
		}
		calltree_count(tree, leaf->node, CALLTREE_AFTER, is_time ? 1 : sample->period);
	}
	calltree_finish(tree);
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
	arena_done(&tree->arena);
}
