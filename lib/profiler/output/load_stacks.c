/* SPDX-License-Identifier: MIT */
/* Reads the stacks format, which stacks.c writes and `perf script` prints by default. */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/util/parse.h"

/* This is far deeper than any profiler unwinds, and bounds the array of one sample's frames. */
#define MAX_FRAMES (1 << 20)

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Parts of a line such as "worker 4242/4243 [001] 1374.103248: 1 cpu-clock:". */
struct stacks_header {
	const char *thread, *event;
	size_t thread_length, event_length;
	uint64_t period;
};

/* Moves `end` back over any of these characters, but not past `start`. */
static const char *back_over(const char *start, const char *end, const char *characters)
{
	while (end > start && strchr(characters, end[-1]))
		end--;
	return end;
}

static bool parse_header_at(const char *line, const char *colon, struct stacks_header *ret)
{
	const char *time = back_over(line, colon, DIGITS "."), *ids, *thread_end, *rest;
	const char *ids_end = back_over(line, time, " ");
	struct stacks_header header = { .thread = line + strspn(line, " "), .period = 1 };

	if (ids_end == time || !memchr(time, '.', colon - time))
		return false;
	if (ids_end > line && ids_end[-1] == ']')
		ids_end = back_over(line, back_over(line, ids_end, "[]" DIGITS), " ");
	ids = back_over(line, ids_end, DIGITS "/-");
	thread_end = back_over(line, ids, " ");
	if (ids == ids_end || thread_end == ids || thread_end <= header.thread)
		return false;
	header.thread_length = thread_end - header.thread;

	rest = colon + 1 + strspn(colon + 1, " ");
	if (rest[strspn(rest, DIGITS)] == ' ' && parse_digits(&rest, &header.period) < 0)
		return false;
	header.event = rest + strspn(rest, " ");
	header.event_length = strcspn(header.event, " ");
	if (header.event_length < 2 || header.event[--header.event_length] != ':')
		return false;

	*ret = header;
	return true;
}

/* A thread's name may hold spaces and colons, so try each colon as the end of the time. */
static bool parse_header(const char *line, struct stacks_header *ret)
{
	for (const char *colon = line; (colon = strstr(colon, ": ")); colon++)
		if (parse_header_at(line, colon, ret))
			return true;
	return false;
}

bool stacks_is_header(const char *line)
{
	return parse_header(line, &(struct stacks_header){});
}

/* Returns the parenthesis that the text's last character closes, or NULL. */
static const char *find_opening(const char *start, const char *end)
{
	int depth = 0;

	if (end == start || end[-1] != ')')
		return NULL;
	while (end-- > start)
		if ((depth += (*end == ')') - (*end == '(')) == 0)
			return end;
	return NULL;
}

/* Parses a line such as "\t359f ns::leaf+0x2f (/app/server)". */
static int parse_frame(struct profile_input *input, struct calltree_function **ret)
{
	const char *address = input->line + strspn(input->line, " \t");
	const char *name = address + strspn(address, HEX_DIGITS), *end = strchr(name, '\0');
	const char *opening = find_opening(name, end), *name_end, *offset;
	CLEANUP(freep) char *function = NULL;
	CLEANUP(freep) char *binary = NULL;

	if (name == address || *name++ != ' ' || !opening || opening <= name)
		return profile_input_bad_line(input,
					      "expected an address, a function and (a binary)");
	name_end = back_over(name, opening, " ");
	offset = back_over(name, name_end, HEX_DIGITS);
	if (offset - name > 3 && skip_prefix(offset - 3, "+0x"))
		name_end = offset - 3;

	function = name_unescape(name, name_end - name);
	binary = name_unescape(opening + 1, end - opening - 2);

	const struct profile_frame frame = {
		.function = streq(function, PROFILE_UNKNOWN_FUNCTION) ? NULL : function,
		.binary = binary,
		.kernel = streq(binary, PROFILE_KERNEL_BINARY),
	};

	*ret = calltree_add_frame(input->tree, &frame);
	return *ret ? 0 : profile_input_too_large(input);
}

/* Finds the function of the current line. Most lines have been seen before. */
static int find_function(struct profile_input *input, struct calltree_function **ret)
{
	struct intern_entry *entry = intern_try(&input->frame_lines, &input->scratch, input->line,
						strlen(input->line), 0, NULL);
	int r;

	if (!entry)
		return profile_input_too_large(input);
	*ret = entry->value;
	r = *ret ? 0 : parse_frame(input, ret);
	entry->value = *ret;
	return r;
}

/* Reads frames up to the blank line that ends the sample. Returns how many, or a negative errno. */
static int read_frames(struct profile_input *input)
{
	int n = 0, r;

	input->frames = input->frames ?: xmalloc(MAX_FRAMES * sizeof(*input->frames));
	while ((r = profile_input_next_line(input)) == 0 && input->line && *input->line) {
		if (*input->line != '\t' && n == 0 && stacks_is_header(input->line))
			return profile_input_bad_line(
				input, "the samples have no stacks; perf record needs -g");
		r = n < MAX_FRAMES ? find_function(input, &input->frames[n++]) :
				     profile_input_too_large(input);
		if (r < 0)
			return r;
	}
	if (r == 0 && !input->line)
		return profile_input_bad_line(input,
					      "no blank line ends the last sample, so the file "
					      "may be cut short; if it is whole, add one");
	return r ?: n;
}

static int check_event(struct profile_input *input, const struct stacks_header *header)
{
	CLEANUP(freep) char *event = name_unescape(header->event, header->event_length);
	const struct profile_metadata before = input->metadata;

	if (streq(event, before.event))
		return 0;
	profile_input_set_event(input, event);
	if (before.n_samples > 0 && !streq(before.event, input->metadata.event))
		return profile_input_bad_line(input, "a second event; a profile has only one");
	return 0;
}

int stacks_load_sample(struct profile_input *input)
{
	CLEANUP(freep) char *thread = NULL;
	struct calltree_node *node;
	struct stacks_header header;
	int n;

	if (!parse_header(input->line, &header))
		return profile_input_bad_line(input,
					      "expected a thread, its id, a time and an event");
	thread = name_unescape(header.thread, header.thread_length);
	n = check_event(input, &header) ?: read_frames(input);
	if (n < 0)
		return n;

	node = calltree_add_thread(input->tree, thread);
	while (n > 0)
		node = calltree_add_child(input->tree, node, input->frames[--n]);
	input->metadata.n_samples++;
	if (profile_event_is_time(input->metadata.event))
		header.period = 1;
	return profile_input_count(input, node, header.period);
}
