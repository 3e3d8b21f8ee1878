/* SPDX-License-Identifier: MIT */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/loader.h"
#include "lib/profiler/output/spelling.h"
#include "lib/util/parse.h"

/* The first name of a line is the thread's. */
static struct call_node *step_down(struct calltree *tree, struct call_node *node, const char *text)
{
	size_t length = strlen(text), mark = strlen(FOLDED_KERNEL_MARK);
	bool is_thread = node == &tree->root;
	bool kernel =
		!is_thread && length > mark && streq(text + length - mark, FOLDED_KERNEL_MARK);
	CLEANUP(freep) char *name = unspell(text, length - (kernel ? mark : 0));

	if (!name)
		return NULL;
	return is_thread ? calltree_thread(tree, name) :
			   calltree_child(tree, node, calltree_function(tree, name, kernel));
}

static int take_line(struct loader *loader)
{
	struct call_node *node = &loader->tree->root;
	char *rest = loader->line, *space = strrchr(rest, ' ');
	const char *count = space ? space + 1 : "";
	uint64_t weight;

	if (!space || parse_digits(&count, &weight) < 0 || *count)
		return loader_refuse_line(loader, "expected a stack, a space and a count");
	*space = '\0';
	while (node && rest)
		node = step_down(loader->tree, node, strsep(&rest, ";"));
	return loader_count(loader, node, weight);
}

int folded_load(struct loader *loader)
{
	int r = 0;

	while (r == 0 && loader->line) {
		if (*loader->line && *loader->line != '#')
			r = take_line(loader);
		r = r ?: loader_next_line(loader);
	}
	return r;
}
