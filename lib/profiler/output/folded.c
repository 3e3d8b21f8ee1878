/* SPDX-License-Identifier: MIT */
/* Folded stacks: a line for each, from the thread to the leaf, as in "w;main;read_[k] 12". */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/util/parse.h"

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

/* Adds a name below a node. The first name of a line is the thread's. */
static struct calltree_node *step_down(struct calltree *tree, struct calltree_node *node,
				       const char *text)
{
	size_t length = strlen(text), mark = strlen(FOLDED_KERNEL_MARK);
	bool is_thread = node == &tree->root;
	bool kernel =
		!is_thread && length > mark && streq(text + length - mark, FOLDED_KERNEL_MARK);
	CLEANUP(freep) char *name = name_unescape(text, length - (kernel ? mark : 0));

	return is_thread ?
		       calltree_add_thread(tree, name) :
		       calltree_add_child(tree, node, calltree_add_function(tree, name, kernel));
}

int folded_load_sample(struct profile_input *input)
{
	struct calltree_node *node = &input->tree->root;
	char *rest = input->line, *space = strrchr(rest, ' ');
	const char *count = space ? space + 1 : "";
	uint64_t weight;

	if (!space || parse_digits(&count, &weight) < 0 || *count)
		return profile_input_bad_line(input, "expected a stack, a space and a count");
	*space = '\0';
	while (node && rest)
		node = step_down(input->tree, node, strsep(&rest, ";"));
	return profile_input_count(input, node, weight);
}
