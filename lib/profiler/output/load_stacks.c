/* SPDX-License-Identifier: MIT */
/* Reads what stacks.c writes, and what `perf script` prints by default. */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/spelling.h"
#include "lib/util/parse.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Parts of a line such as "worker 4242/4243 [001] 1374.103248: 1 cpu-clock:". */
struct stacks_header {
	const char *thread, *event;
	size_t thread_length, event_length;
	uint64_t period;
};

struct stacks_reader {
	struct profile_input *input;
	char *event;
	struct intern_entry *known; /* the function of each line that was seen */
	struct arena arena;
	struct calltree_function **frames; /* of the sample at hand, the leaf first */
	size_t n_frames, capacity;
};

static void reader_done(struct stacks_reader *reader)
{
	free(reader->event);
	free(reader->frames);
	intern_done(&reader->known);
	arena_done(&reader->arena);
}

/* Moves back over any of these characters. */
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

/* perf leaves spaces and colons in the name of a thread. */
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

/* The parenthesis that the line's last one closes, or NULL. */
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

/* Takes a line such as "\t359f ns::leaf+0x2f (/app/server)". */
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

	function = unspell(name, name_end - name);
	binary = unspell(opening + 1, end - opening - 2);
	if (!function || !binary)
		return profile_input_too_large(input);

	const struct profile_frame frame = {
		.function = streq(function, PROFILE_UNKNOWN_FUNCTION) ? NULL : function,
		.binary = binary,
		.kernel = streq(binary, PROFILE_KERNEL_BINARY),
	};

	*ret = calltree_add_frame(input->tree, &frame);
	return *ret ? 0 : profile_input_too_large(input);
}

static int take_frame(struct stacks_reader *reader)
{
	struct profile_input *input = reader->input;
	struct intern_entry *entry = intern(&reader->known, &reader->arena, input->line,
					    strlen(input->line), sizeof(void *), NULL);
	struct calltree_function **function = entry ? entry->value : NULL;
	int r;

	if (!function)
		return profile_input_too_large(input);
	if (!*function && (r = parse_frame(input, function)) < 0)
		return r;

	if (reader->n_frames == reader->capacity) {
		size_t capacity = max_u64(2 * reader->capacity, 256);
		void *grown = reallocarray(reader->frames, capacity, sizeof(*reader->frames));

		if (!grown)
			return profile_input_too_large(input);
		reader->frames = grown;
		reader->capacity = capacity;
	}
	reader->frames[reader->n_frames++] = *function;
	return 0;
}

/* Up to the blank line that ends the sample. */
static int take_frames(struct stacks_reader *reader)
{
	struct profile_input *input = reader->input;
	int r;

	reader->n_frames = 0;
	while ((r = profile_input_next_line(input)) == 0 && input->line && *input->line) {
		if (*input->line != '\t' && reader->n_frames == 0 && stacks_is_header(input->line))
			return profile_input_bad_line(
				input, "the samples have no stacks; perf record needs -g");
		r = take_frame(reader);
		if (r < 0)
			return r;
	}
	if (r == 0 && !input->line)
		return profile_input_bad_line(input, "the last sample is cut short");
	return r;
}

static int check_event(struct stacks_reader *reader, const struct stacks_header *header)
{
	CLEANUP(freep) char *event = unspell(header->event, header->event_length);

	if (!event)
		return profile_input_too_large(reader->input);
	if (reader->event && streq(event, reader->event))
		return 0;
	if (reader->event)
		return profile_input_bad_line(reader->input,
					      "a second event; a profile has only one");
	reader->event = TAKE_PTR(event);
	return profile_input_set_event(reader->input, reader->event);
}

static int take_sample(struct stacks_reader *reader)
{
	struct profile_input *input = reader->input;
	CLEANUP(freep) char *thread = NULL;
	struct calltree_node *node;
	struct stacks_header header;
	int r;

	if (!parse_header(input->line, &header))
		return profile_input_bad_line(input,
					      "expected a thread, its id, a time and an event");
	thread = unspell(header.thread, header.thread_length);
	r = check_event(reader, &header) ?: take_frames(reader);
	if (r < 0)
		return r;

	node = thread ? calltree_add_thread(input->tree, thread) : NULL;
	while (reader->n_frames > 0)
		node = calltree_add_child(input->tree, node, reader->frames[--reader->n_frames]);
	input->metadata.n_samples++;
	return profile_input_count(
		input, node, profile_event_is_time(input->metadata.event) ? 1 : header.period);
}

int stacks_load(struct profile_input *input)
{
	CLEANUP(reader_done) struct stacks_reader reader = { input };
	int r = 0;

	while (r == 0 && input->line) {
		if (*input->line && *input->line != '#')
			r = take_sample(&reader);
		r = r ?: profile_input_next_line(input);
	}
	return r;
}
