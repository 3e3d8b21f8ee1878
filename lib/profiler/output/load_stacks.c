/* SPDX-License-Identifier: MIT */
/* Reads what stacks.c writes, and what `perf script` prints by default. */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/loader.h"
#include "lib/profiler/output/spelling.h"
#include "lib/util/parse.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Parts of a line such as "worker 4242/4243 [001] 1374.103248: 1 cpu-clock:". */
struct header {
	const char *thread, *event;
	size_t thread_length, event_length;
	uint64_t period;
};

struct reader {
	struct loader *loader;
	char *event;
	struct interned *known; /* the function of each line that was seen */
	struct arena arena;
	struct call_function **frames; /* of the sample at hand, the leaf first */
	size_t n_frames, capacity;
};

static void reader_done(struct reader *reader)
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

static bool parse_header_at(const char *line, const char *colon, struct header *ret)
{
	const char *time = back_over(line, colon, DIGITS "."), *ids, *thread_end, *rest;
	const char *ids_end = back_over(line, time, " ");
	struct header header = { .thread = line + strspn(line, " "), .period = 1 };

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
static bool parse_header(const char *line, struct header *ret)
{
	for (const char *colon = line; (colon = strstr(colon, ": ")); colon++)
		if (parse_header_at(line, colon, ret))
			return true;
	return false;
}

bool stacks_is_header(const char *line)
{
	return parse_header(line, &(struct header){});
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
static int parse_frame(struct loader *loader, struct call_function **ret)
{
	const char *address = loader->line + strspn(loader->line, " \t");
	const char *name = address + strspn(address, HEX_DIGITS), *end = strchr(name, '\0');
	const char *opening = find_opening(name, end), *name_end, *offset;
	CLEANUP(freep) char *function = NULL;
	CLEANUP(freep) char *binary = NULL;

	if (name == address || *name++ != ' ' || !opening || opening <= name)
		return loader_refuse_line(loader, "expected an address, a function and (a binary)");
	name_end = back_over(name, opening, " ");
	offset = back_over(name, name_end, HEX_DIGITS);
	if (offset - name > 3 && skip_prefix(offset - 3, "+0x"))
		name_end = offset - 3;

	function = unspell(name, name_end - name);
	binary = unspell(opening + 1, end - opening - 2);
	if (!function || !binary)
		return loader_no_memory(loader);

	const struct profile_frame frame = {
		.function = streq(function, UNKNOWN_FUNCTION) ? NULL : function,
		.binary = binary,
		.kernel = streq(binary, KERNEL_BINARY),
	};

	*ret = calltree_frame(loader->tree, &frame);
	return *ret ? 0 : loader_no_memory(loader);
}

static int take_frame(struct reader *reader)
{
	struct loader *loader = reader->loader;
	struct interned *entry = intern(&reader->known, &reader->arena, loader->line,
					strlen(loader->line), sizeof(void *), NULL);
	struct call_function **function = entry ? entry->value : NULL;
	int r;

	if (!function)
		return loader_no_memory(loader);
	if (!*function && (r = parse_frame(loader, function)) < 0)
		return r;

	if (reader->n_frames == reader->capacity) {
		size_t capacity = max_u64(2 * reader->capacity, 256);
		void *grown = reallocarray(reader->frames, capacity, sizeof(*reader->frames));

		if (!grown)
			return loader_no_memory(loader);
		reader->frames = grown;
		reader->capacity = capacity;
	}
	reader->frames[reader->n_frames++] = *function;
	return 0;
}

/* Up to the blank line that ends the sample. */
static int take_frames(struct reader *reader)
{
	struct loader *loader = reader->loader;
	int r;

	reader->n_frames = 0;
	while ((r = loader_next_line(loader)) == 0 && loader->line && *loader->line) {
		if (*loader->line != '\t' && reader->n_frames == 0 &&
		    stacks_is_header(loader->line))
			return loader_refuse_line(
				loader, "the samples have no stacks; perf record needs -g");
		r = take_frame(reader);
		if (r < 0)
			return r;
	}
	if (r == 0 && !loader->line)
		return loader_refuse_line(loader, "the last sample is cut short");
	return r;
}

static int check_event(struct reader *reader, const struct header *header)
{
	CLEANUP(freep) char *event = unspell(header->event, header->event_length);

	if (!event)
		return loader_no_memory(reader->loader);
	if (reader->event && streq(event, reader->event))
		return 0;
	if (reader->event)
		return loader_refuse_line(reader->loader, "a second event; a profile has only one");
	reader->event = TAKE_PTR(event);
	return loader_set_event(reader->loader, reader->event);
}

static int take_sample(struct reader *reader)
{
	struct loader *loader = reader->loader;
	CLEANUP(freep) char *thread = NULL;
	struct call_node *node;
	struct header header;
	int r;

	if (!parse_header(loader->line, &header))
		return loader_refuse_line(loader, "expected a thread, its id, a time and an event");
	thread = unspell(header.thread, header.thread_length);
	r = check_event(reader, &header) ?: take_frames(reader);
	if (r < 0)
		return r;

	node = thread ? calltree_thread(loader->tree, thread) : NULL;
	while (reader->n_frames > 0)
		node = calltree_child(loader->tree, node, reader->frames[--reader->n_frames]);
	loader->origin.n_samples++;
	return loader_count(loader, node,
			    profile_event_is_time(loader->origin.event) ? 1 : header.period);
}

int stacks_load(struct loader *loader)
{
	CLEANUP(reader_done) struct reader reader = { loader };
	int r = 0;

	while (r == 0 && loader->line) {
		if (*loader->line && *loader->line != '#')
			r = take_sample(&reader);
		r = r ?: loader_next_line(loader);
	}
	return r;
}
