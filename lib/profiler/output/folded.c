/* SPDX-License-Identifier: MIT */
/*
 * Writes folded stacks: a line for each, from the thread to the leaf, as in "w;main;read_[k] 12".
 */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/name_escape.h"

void folded_write(const struct profile *profile, FILE *stream)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	const struct calltree_function **path;
	const char **names;

	calltree_of_profile(&tree, profile);
	names = arena_alloc(&tree.arena, tree.n_functions, sizeof(*names));
	path = arena_alloc(&tree.arena, HASH_COUNT(tree.nodes), sizeof(*path));

	for (struct intern_entry *entry = tree.functions; entry; entry = entry->hh.next) {
		const struct calltree_function *function = entry->value;

		names[function->index] =
			name_escape(&tree.arena, function->name, NAME_ESCAPE_FOLDED);
	}
	for (const struct calltree_node *node = &tree.root; (node = calltree_next(node));) {
		uint64_t weight = node->weights.self[CALLTREE_AFTER];

		path[node->depth - 1] = node->function;
		if (weight == 0)
			continue;
		for (size_t i = 0; i < node->depth; i++) {
			fputs_unlocked(names[path[i]->index], stream);
			if (path[i]->kernel)
				fputs_unlocked(FOLDED_KERNEL_MARK, stream);
			fputc_unlocked(i + 1 < node->depth ? ';' : ' ', stream);
		}
		fprintf(stream, "%" PRIu64 "\n", weight);
	}
}
