/* SPDX-License-Identifier: MIT */
/* Trims the lines of a profile file, counts its stacks, and words its errors. */
#include "lib/profiler/output/input.h"

#include "lib/util/escape.h"

#define UTF8_BOM "\xef\xbb\xbf"

int profile_input_too_large(struct profile_input *input)
{
	return problem_set(input->why, -ENOMEM, "it is too large to hold in memory");
}

int profile_input_bad_line(struct profile_input *input, const char *reason)
{
	return problem_set(input->why, -EBADMSG, "line %zu: %s", input->n_lines, reason);
}

static int read_failed(struct profile_input *input, int error)
{
	if (error == -EMSGSIZE)
		return problem_set(input->why, -EFBIG,
				   "a line, or a pprof file, may have at most %d MiB",
				   PROFILE_INPUT_MAX_MIB);
	if (error == -EILSEQ || error == -ENODATA)
		return problem_set(input->why, -EBADMSG, "the gzip data is %s",
				   error == -ENODATA ? "cut short" : "damaged");
	return problem_set(input->why, error, "%s", strerror(-error));
}

int profile_input_peek(struct profile_input *input, size_t min_bytes, struct lines_text *ret)
{
	int r = lines_peek(input->lines, min_bytes, ret);

	return r < 0 || ret->is_cut ? read_failed(input, r ?: -ENODATA) : 0;
}

char *profile_input_trim(char *line)
{
	for (size_t n = strlen(line); n > 0 && strchr(" \t\r", line[n - 1]);)
		line[--n] = '\0';

	/* Any line may start with a byte-order mark, since files can be joined with cat. */
	line += skip_prefix(line, UTF8_BOM) ? strlen(UTF8_BOM) : 0;
	return line[strspn(line, " \t")] == '#' ? NULL : line;
}

/* Returns 1, or 0 at the end. */
static int read_line(struct profile_input *input)
{
	struct lines_text line;
	int r = lines_next(input->lines, &line);

	input->line = NULL;
	input->n_lines++;
	if (r < 0 || line.is_cut)
		return read_failed(input, r < 0 ? r : -ENODATA);
	if (r == 0)
		return 0;
	if (line.unfinished && memchr(line.text, '\r', line.length - 1))
		return profile_input_bad_line(input, "lines end with CR alone; use LF or CRLF");
	if (strlen(line.text) < line.length)
		return profile_input_bad_line(input, "this is not text");
	input->line = profile_input_trim(line.text);
	input->metadata.is_unfinished = line.unfinished && input->line && *input->line;
	return 1;
}

int profile_input_next_line(struct profile_input *input)
{
	int r;

	do
		r = read_line(input);
	while (r > 0 && (!input->line || input->n_lines <= input->metadata.n_title_lines));
	return r < 0 ? r : 0;
}

int profile_input_count(struct profile_input *input, struct calltree_node *leaf, uint64_t weight)
{
	if (!leaf)
		return profile_input_too_large(input);
	if (!calltree_count(input->tree, leaf, input->side, weight))
		return problem_set(input->why, -ERANGE, "the counts are too large to add up");
	return 0;
}

/* A CPU with two kinds of core has cpu_core/cycles/P and cpu_atom/cycles/P for cycles:P. */
static char *without_core_pmu(const char *event)
{
	const char *name = skip_prefix(event, "cpu_core/")	   ?:
				   skip_prefix(event, "cpu_atom/") ?:
								     skip_prefix(event, "cpu/");
	const char *slash = name ? strchr(name, '/') : NULL;

	if (!slash)
		return xstrdup(event);
	return xasprintf("%.*s%s%s", (int)(slash - name), name, slash[1] ? ":" : "", slash + 1);
}

struct profile_event *profile_input_find_event(struct profile_input *input, const char *name)
{
	struct profile_metadata *metadata = &input->metadata;
	struct profile_event *event = metadata->events;
	CLEANUP(freep) char *start = xstrndup(name, 2 * sizeof(event->name));
	CLEANUP(freep) char *plain = without_core_pmu(start);
	CLEANUP(freep) char *printable = escape_leniently(plain);
	size_t length = strnlen(printable, sizeof(event->name) - 1);

	/* A long name is cut between two UTF-8 characters. */
	while ((printable[length] & 0xc0) == 0x80)
		length--;
	printable[length] = '\0';

	for (; event < metadata->events + metadata->n_events; event++)
		if (streq(event->name, printable))
			return event;
	if (metadata->n_events == PROFILE_MAX_EVENTS)
		return NULL;
	memcpy(event->name, printable, length + 1);
	if (metadata->n_events++ == 0)
		event->root = &input->tree->root;
	return event;
}

struct calltree_node *profile_input_add_thread(struct profile_input *input,
					       struct profile_event *event, const char *name)
{
	struct calltree *tree = input->tree;

	if (event->root == &tree->root)
		return calltree_add_thread(tree, name);
	if (!event->root && (event->root = arena_try_alloc(&tree->arena, 1, sizeof(*event->root))))
		*event->root = (struct calltree_node){};
	return calltree_add_child(tree, event->root, calltree_add_function(tree, name, 0));
}
