/* SPDX-License-Identifier: MIT */
/* Reads folded stacks, such as folded.c and FlameGraph's stackcollapse scripts write. */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/util/parse.h"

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
