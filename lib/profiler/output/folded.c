/* SPDX-License-Identifier: MIT */
/* A line for each stack, from the thread to the leaf: "worker;main;read_[k] 12". */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/spelling.h"

static void write_line(const struct calltree_node *leaf, const char *const *path, FILE *stream)
{
	for (size_t i = 0; i < leaf->depth; i++) {
		if (i > 0)
			fputc_unlocked(';', stream);
		fputs_unlocked(path[i], stream);
	}
	fprintf(stream, " %" PRIu64 "\n", leaf->weights.self[CALLTREE_AFTER]);
}

static const char *name_of(struct arena *arena, const struct calltree_function *function)
{
	const char *name = spell(arena, function->name, SPELL_FOLDED);
	char *marked;

	if (!name || !function->kernel)
		return name;
	marked = arena_alloc(arena, 1, strlen(name) + sizeof(FOLDED_KERNEL_MARK));
	if (marked)
		stpcpy(stpcpy(marked, name), FOLDED_KERNEL_MARK);
	return marked;
}

int folded_write(const struct profile *profile, FILE *stream)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	const char **names, **path;
	int r = calltree_of_profile(&tree, profile);

	if (r < 0)
		return r;
	names = arena_alloc(&tree.arena, tree.n_functions, sizeof(*names));
	path = arena_alloc(&tree.arena, HASH_COUNT(tree.nodes), sizeof(*path));
	if (!names || !path)
		return -ENOMEM;

	for (struct intern_entry *entry = tree.functions; entry; entry = entry->hh.next)
		if (!(names[entry->index] = name_of(&tree.arena, entry->value)))
			return -ENOMEM;

	for (const struct calltree_node *node = &tree.root; (node = calltree_next(node));) {
		path[node->depth - 1] = names[node->function->index];
		if (node->weights.self[CALLTREE_AFTER] > 0)
			write_line(node, path, stream);
	}
	return 0;
}
