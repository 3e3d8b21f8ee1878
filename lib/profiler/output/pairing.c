/* SPDX-License-Identifier: MIT */
/*
 * Each pass groups the functions by a shorter form of their names, and joins a group only where the
 * two profiles would otherwise disagree. So names that both can tell apart stay apart.
 */
#include "lib/profiler/output/pairing.h"

#include "lib/profiler/output/function_name.h"

/* A function of one side. */
struct pairing_member {
	enum calltree_side side;
	char *name;  /* which is shown, and equal for those that are joined */
	char *key;   /* by which it is compared */
	char *group; /* that key, as the current pass shortens it */
	bool kernel, inlined, in_libc;
	bool counts_for_caller;
	struct calltree_function *merged;
};

struct pairing {
	struct pairing_member *all[CALLTREE_N_SIDES]; /* by the function's index */
	struct pairing_member **used;		      /* those that are on a stack */
	size_t n_used;
	struct {
		bool kernel, inlined, signatures;
	} shows[CALLTREE_N_SIDES]; /* what each profile has anywhere */
};

/* Members with one short form, in the order of their keys. */
struct pairing_group {
	struct pairing_member **items;
	size_t n;
};

static void pairing_done(struct pairing *pairing)
{
	for (size_t i = 0; i < pairing->n_used; i++) {
		free(pairing->used[i]->name);
		free(pairing->used[i]->key);
		free(pairing->used[i]->group);
	}
	free(pairing->used);
	free(pairing->all[CALLTREE_BEFORE]);
	free(pairing->all[CALLTREE_AFTER]);
}

static void add_members(struct pairing *pairing, const struct pairing_input *input,
			enum calltree_side side)
{
	pairing->all[side] = xcalloc(input->tree->n_functions + 1, sizeof(struct pairing_member));
	for (const struct calltree_node *node = input->root; (node = calltree_next(node));) {
		const struct calltree_function *function = node->function;
		struct pairing_member *member = &pairing->all[side][function->index];

		if (node->depth == 1 || member->name)
			continue;
		*member = (struct pairing_member){ side, xstrdup(function->name),
						   .kernel = function->kernel,
						   .in_libc = function->in_libc };
		member->inlined = function_name_drop_marks(member->name) || function->inlined;
		pairing->shows[side].kernel |= member->kernel;
		pairing->shows[side].inlined |= member->inlined;
		pairing->used[pairing->n_used++] = member;
	}
}

static void make_keys(struct pairing *pairing, pairing_demangler *demangle)
{
	CLEANUP(freep) char **names = xcalloc(pairing->n_used + 1, sizeof(*names));

	for (size_t i = 0; i < pairing->n_used; i++) {
		const char *name = pairing->used[i]->name;

		names[i] = function_name_rust_symbol(name) ?: xstrdup(name);
	}
	demangle(names, pairing->n_used);
	for (size_t i = 0; i < pairing->n_used; i++) {
		struct pairing_member *member = pairing->used[i];
		CLEANUP(freep) char *bare = NULL;

		function_name_drop_build(names[i]);
		free(TAKE(member->name, names[i]));
		member->key = xstrdup(member->name);
		function_name_drop_signature(bare = xstrdup(member->name));
		pairing->shows[member->side].signatures |= !streq(bare, member->name);
	}
}

static void rename_all(struct pairing_group group, const char *name)
{
	CLEANUP(freep) char *copy = xstrdup(name);

	for (size_t i = 0; i < group.n; i++) {
		free(TAKE(group.items[i]->name, xstrdup(copy)));
		free(TAKE(group.items[i]->key, xstrdup(group.items[i]->group)));
	}
}

/* A profile that marks no function as the kernel's takes that from the other. */
static void join_kernel(const struct pairing *pairing, struct pairing_group group)
{
	bool is_kernel = false;

	for (size_t i = 0; i < group.n; i++) {
		if (!group.items[i]->kernel && pairing->shows[group.items[i]->side].kernel)
			return;
		is_kernel |= group.items[i]->kernel;
	}
	for (size_t i = 0; i < group.n; i++)
		group.items[i]->kernel = is_kernel;
}

/* Joins a group of which one side has only the short form, and the other has longer ones. */
static void join_short_and_long(const struct pairing *pairing, struct pairing_group group)
{
	bool has_short[CALLTREE_N_SIDES] = {}, has_long[CALLTREE_N_SIDES] = {};
	const char *name = NULL;

	for (size_t i = 0; i < group.n; i++) {
		const struct pairing_member *member = group.items[i];

		if (streq(member->key, member->group)) {
			has_short[member->side] = true;
		} else {
			has_long[member->side] = true;
			name = !name || streq(name, member->name) ? member->name : member->group;
		}
	}
	/* If both have signatures, a name without one is a function in C, which has its match. */
	for (enum calltree_side side = 0; name && side < CALLTREE_N_SIDES; side++)
		if (has_short[side] && !has_long[side] && has_long[!side] &&
		    !(has_short[!side] && pairing->shows[side].signatures))
			rename_all(group, TAKE_PTR(name));
}

/* Joins a function and its parts, if only one side shows them apart. */
static void join_parts(const struct pairing *pairing, struct pairing_group group)
{
	bool has_whole[CALLTREE_N_SIDES] = {}, has_part[CALLTREE_N_SIDES] = {};

	for (size_t i = 0; i < group.n; i++) {
		const struct pairing_member *member = group.items[i];

		(streq(member->key, member->group) ? has_whole : has_part)[member->side] = true;
	}
	for (enum calltree_side side = 0; side < CALLTREE_N_SIDES; side++)
		if (has_whole[side] && has_part[side] && !has_part[!side])
			rename_all(group, group.items[0]->group);
}

/* Names that one profile has side by side with the other's are different functions. */
static void join_aliases(const struct pairing *pairing, struct pairing_group group)
{
	const struct pairing_member *first = group.items[0];
	const char *shortest = first->name;
	bool is_alias = false, is_on_both_sides = false;

	for (size_t i = 0; i < group.n; i++) {
		const struct pairing_member *member = group.items[i],
					    *last = group.items[i - (i > 0)];

		if (member->side != last->side && streq(member->key, last->key))
			return;
		is_on_both_sides |= member->side != first->side;
		is_alias |= member->in_libc || function_name_is_alias(member->key);
		if (strlen(member->name) < strlen(shortest))
			shortest = member->name;
	}
	if (is_alias && is_on_both_sides)
		rename_all(group, shortest);
}

/* An inlined function keeps its own frames only if the other profile would show them too. */
static void place_inlined(const struct pairing *pairing, struct pairing_group group)
{
	bool has[CALLTREE_N_SIDES] = {}, has_real[CALLTREE_N_SIDES] = {};

	for (size_t i = 0; i < group.n; i++) {
		has[group.items[i]->side] = true;
		has_real[group.items[i]->side] |= !group.items[i]->inlined;
	}
	for (size_t i = 0; i < group.n; i++) {
		struct pairing_member *member = group.items[i];
		enum calltree_side side = member->side;

		member->counts_for_caller =
			member->inlined &&
			(!has[!side] || (has_real[side] && !pairing->shows[!side].inlined));
	}
}

static const struct pairing_pass {
	void (*shorten)(char *name); /* or NULL */
	void (*join)(const struct pairing *pairing, struct pairing_group group);
} passes[] = {
	{ function_name_drop_alias, join_kernel },
	{ function_name_drop_signature, join_short_and_long },
	{ function_name_collapse, join_short_and_long },
	{ function_name_drop_part, join_parts },
	{ function_name_drop_alias, join_aliases },
	{ NULL, place_inlined },
};

static int compare_members(const void *first, const void *second)
{
	const struct pairing_member *a = *(void *const *)first, *b = *(void *const *)second;

	return strcmp(a->group, b->group) ?: a->kernel - b->kernel ?: strcmp(a->key, b->key);
}

static void run_pass(struct pairing *pairing, const struct pairing_pass *pass)
{
	struct pairing_member **used = pairing->used;

	for (size_t i = 0; i < pairing->n_used; i++) {
		free(TAKE(used[i]->group, xstrdup(used[i]->key)));
		if (pass->shorten)
			pass->shorten(used[i]->group);
	}
	qsort(used, pairing->n_used, sizeof(*used), compare_members);
	for (size_t start = 0, end = 0; start < pairing->n_used; start = end) {
		while (end < pairing->n_used && streq(used[end]->group, used[start]->group) &&
		       (used[end]->kernel == used[start]->kernel || pass->join == join_kernel))
			end++;
		pass->join(pairing, (struct pairing_group){ used + start, end - start });
	}
}

/* In a file without threads, a function stands in the place of one. */
static struct calltree_node *add_thread(struct calltree *tree, const char *name)
{
	CLEANUP(freep) char *plain = xstrdup(name);

	function_name_drop_marks(plain);
	return calltree_add_thread(tree, plain);
}

static int copy_side(const struct pairing *pairing, const struct pairing_input *input,
		     enum calltree_side side, struct calltree *tree)
{
	CLEANUP(freep)
	struct calltree_node **path = xcalloc(HASH_COUNT(input->tree->nodes) + 1, sizeof(*path));

	for (const struct calltree_node *node = input->root; (node = calltree_next(node));) {
		const struct pairing_member *member = &pairing->all[side][node->function->index];
		struct calltree_node *copy = path[node->depth - 1];

		if (node->depth == 1)
			copy = add_thread(tree, node->function->name);
		else if (node->depth == 2 || !member->counts_for_caller)
			copy = calltree_add_child(tree, copy, member->merged);
		if (!copy || !calltree_count(tree, copy, side, node->weights.self[side]))
			return -ENOMEM;
		path[node->depth] = copy;
	}
	return 0;
}

int pairing_merge(const struct pairing_input inputs[CALLTREE_N_SIDES], pairing_demangler *demangle,
		  struct calltree *ret)
{
	CLEANUP(pairing_done) struct pairing pairing = {};
	int r = 0;

	pairing.used = xcalloc(inputs[CALLTREE_BEFORE].tree->n_functions +
				       inputs[CALLTREE_AFTER].tree->n_functions + 1,
			       sizeof(*pairing.used));
	for (enum calltree_side side = 0; side < CALLTREE_N_SIDES; side++)
		add_members(&pairing, &inputs[side], side);
	make_keys(&pairing, demangle);
	for (size_t i = 0; i < ARRAY_SIZE(passes); i++)
		run_pass(&pairing, &passes[i]);

	for (size_t i = 0; i < pairing.n_used; i++) {
		struct pairing_member *member = pairing.used[i];

		member->merged = calltree_add_function(ret, member->name,
						       member->kernel ? CALLTREE_KERNEL : 0);
	}
	for (enum calltree_side side = 0; r == 0 && side < CALLTREE_N_SIDES; side++)
		r = copy_side(&pairing, &inputs[side], side, ret);
	if (r == 0)
		calltree_finish(ret);
	return r;
}
