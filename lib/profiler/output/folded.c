/* SPDX-License-Identifier: MIT */
/* Folded stacks: a line for each, from the thread to the leaf, as in "w;main;read_[k] 12". */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/name_escape.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
/* From the first count with a fraction on, weights are in millionths. */
#define FRACTION_SCALE 1000000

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

	return is_thread ? calltree_add_thread(tree, name) :
			   calltree_add_child(
				   tree, node,
				   calltree_add_function(tree, name, kernel ? CALLTREE_KERNEL : 0));
}

static size_t length_before_blanks(const char *text, size_t length)
{
	while (length > 0 && strchr(BLANKS, text[length - 1]))
		length--;
	return length;
}

/* Returns the length before a last word such as 12, 0.5 or 1e+06, or 0 if there is none. */
static size_t length_before_number(const char *line, size_t length)
{
	size_t start = length;
	char *end;

	while (start > 0 && strchr(DIGITS ".eE+-", line[start - 1]))
		start--;
	if (start == 0 || start == length || !strchr(BLANKS, line[start - 1]) ||
	    !strchr(DIGITS ".", line[start]) || strtod(line + start, &end) < 0 ||
	    end != line + length)
		return 0;
	return length_before_blanks(line, start);
}

size_t folded_stack_length(const char *line)
{
	/* A comment may follow the count. */
	for (const char *hash = strrchr(line, ';') ?: line; (hash = strchr(hash, '#')); hash++) {
		size_t end = length_before_blanks(line, hash - line), length;

		if (line + end < hash && (length = length_before_number(line, end)) > 0)
			return length;
	}
	return length_before_number(line, strlen(line));
}

static int scale_for_fractions(struct profile_input *input)
{
	uint64_t *sum = &input->tree->root.weights.total[input->side];

	if (__builtin_mul_overflow(*sum, FRACTION_SCALE, sum))
		return -ERANGE;
	for (struct intern_entry *entry = input->tree->nodes; entry; entry = entry->hh.next)
		((struct calltree_node *)entry->value)->weights.self[input->side] *= FRACTION_SCALE;
	input->metadata.scale = FRACTION_SCALE;
	return 0;
}

static int parse_weight(struct profile_input *input, const char *text, uint64_t *ret)
{
	long double count = strtold(text, NULL);

	if (count < 0x1p64L && count != (uint64_t)count && input->metadata.scale == 1 &&
	    scale_for_fractions(input) < 0)
		return -ERANGE;
	count *= input->metadata.scale;
	if (count >= 0x1p64L)
		return -ERANGE;
	*ret = (uint64_t)count + (count - (uint64_t)count >= 0.5L);
	return 0;
}

static int load_stack(struct profile_input *input, char *stack, size_t length)
{
	struct calltree_node *node = &input->tree->root;
	uint64_t weight;

	if (parse_weight(input, stack + length, &weight) < 0)
		return problem_set(input->why, -ERANGE, "the counts are too large to add up");

	/* Somebody has added up the lines above. */
	if (strcasestr(stack, "total") && !strchr(stack, ';') &&
	    weight == node->weights.total[input->side])
		return 0;

	/* A spreadsheet quotes a cell that has a semicolon. */
	if (length > 2 && stack[0] == '"' && stack[length - 1] == '"') {
		stack++;
		length -= 2;
	}
	stack[length] = '\0';
	while (node && stack) {
		char *name = strsep(&stack, ";");

		name += strspn(name, BLANKS);
		name[length_before_blanks(name, strlen(name))] = '\0';
		/* A semicolon at the end adds no frame. */
		if (*name || stack)
			node = step_down(input->tree, node, name);
	}
	return profile_input_count(input, node, weight);
}

int folded_load(struct profile_input *input)
{
	size_t n_stacks = 0, n_with_two_counts = 0;
	int r;

	profile_input_find_event(input, "");
	while ((r = profile_input_next_line(input)) == 0 && input->line) {
		char *line = input->line + strspn(input->line, BLANKS);
		size_t length = folded_stack_length(line);

		if (!*line)
			continue;
		if (length == 0)
			return profile_input_bad_line(
				input, input->metadata.is_unfinished && n_stacks > 0 ?
					       "the file is cut short within a stack" :
					       "expected a stack, a space and a count");
		n_stacks++;
		n_with_two_counts += length_before_number(line, length) > 0;
		r = load_stack(input, line, length);
		if (r < 0)
			return r;
	}
	if (r == 0 && n_stacks > 0 && n_with_two_counts == n_stacks)
		return problem_set(input->why, -EBADMSG,
				   "each stack has two counts, so this is a comparison already");
	return r;
}
