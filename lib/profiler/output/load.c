/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "lib/profiler/output/input.h"
#include "lib/util/escape.h"

#define CHUNK_BYTES 65536
#define SNIFFED_BYTES 64
/* Of a line, or of a pprof file once it is inflated. */
#define MAX_PIECE_MIB 256

static void profile_input_done(struct profile_input *input)
{
	if (input->file)
		gzclose(input->file);
	free(input->data);
}

int profile_input_too_large(struct profile_input *input)
{
	return problem_set(input->why, -ENOMEM, "out of memory");
}

int profile_input_bad_line(struct profile_input *input, const char *reason)
{
	return problem_set(input->why, -EBADMSG, "line %zu: %s", input->n_lines, reason);
}

static int make_room(struct profile_input *input)
{
	size_t capacity = 2 * (input->end - input->start + CHUNK_BYTES);
	char *grown;

	if (input->start > 0) {
		input->end -= input->start;
		memmove(input->data, input->data + TAKE(input->start, 0), input->end);
	}
	if (input->end > (size_t)MAX_PIECE_MIB << 20)
		return problem_set(input->why, -EFBIG,
				   "a line, or a pprof file, may have at most %d MiB",
				   MAX_PIECE_MIB);
	if (input->capacity >= input->end + CHUNK_BYTES)
		return 0;

	grown = realloc(input->data, capacity);
	if (!grown)
		return profile_input_too_large(input);
	input->data = grown;
	input->capacity = capacity;
	return 0;
}

/* Returns how many bytes it has added, which is 0 at the end. */
static int read_more(struct profile_input *input)
{
	int n = make_room(input), error;

	if (n < 0)
		return n;
	n = gzread(input->file, input->data + input->end, CHUNK_BYTES);
	gzerror(input->file, &error);
	if (error == Z_ERRNO)
		return problem_set(input->why, last_error(), "%s", strerror(errno));
	if (error != Z_OK)
		return problem_set(input->why, -EBADMSG, "the gzip data is %s",
				   error == Z_BUF_ERROR ? "cut short" : "damaged");
	input->end += n;
	return n;
}

int profile_input_read_all(struct profile_input *input)
{
	int r;

	while ((r = read_more(input)) > 0)
		continue;
	return r;
}

int profile_input_next_line(struct profile_input *input)
{
	size_t seen = 0;
	char *end;

	input->line = NULL;
	input->n_lines++;
	while (!(end = memchr(input->data + input->start + seen, '\n',
			      input->end - input->start - seen))) {
		int r;

		seen = input->end - input->start;
		r = read_more(input);
		if (r == 0 && seen > 0)
			return profile_input_bad_line(
				input, "it has no newline, so the file is cut short");
		if (r <= 0)
			return r;
	}

	input->line = input->data + input->start;
	input->start = end + 1 - input->data;
	if (memchr(input->line, '\0', end - input->line))
		return profile_input_bad_line(input, "this is not text");
	while (end > input->line && strchr(" \t\r", end[-1]))
		end--;
	*end = '\0';
	return 0;
}

int profile_input_count(struct profile_input *input, struct calltree_node *leaf, uint64_t weight)
{
	if (!leaf)
		return profile_input_too_large(input);
	if (calltree_count(input->tree, leaf, input->side, weight) < 0)
		return problem_set(input->why, -ERANGE, "the counts are too large to add up");
	return 0;
}

int profile_input_set_event(struct profile_input *input, const char *event)
{
	CLEANUP(freep) char *printable = escape_leniently(event);
	size_t length;

	if (!printable)
		return profile_input_too_large(input);

	/* A long one is cut between characters. */
	length = strnlen(printable, sizeof(input->metadata.event) - 1);
	while ((printable[length] & 0xc0) == 0x80)
		length--;
	*(char *)mempcpy(input->metadata.event, printable, length) = '\0';
	return 0;
}

static bool starts_with(const struct profile_input *input, const char *prefix)
{
	return input->end >= strlen(prefix) && memcmp(input->data, prefix, strlen(prefix)) == 0;
}

static bool is_binary(const struct profile_input *input)
{
	for (size_t i = 0; i < min_u64(input->end, SNIFFED_BYTES); i++)
		if ((unsigned char)input->data[i] < '\t')
			return true;
	return false;
}

static int load_text(struct profile_input *input)
{
	const char *count;
	int r;

	do
		r = profile_input_next_line(input);
	while (r == 0 && input->line && (!*input->line || *input->line == '#'));
	if (r < 0 || !input->line)
		return r;

	count = strrchr(input->line, ' ');
	if (count && !count[1 + strspn(count + 1, "0123456789")])
		return folded_load(input);
	if (stacks_is_header(input->line))
		return stacks_load(input);
	return problem_set(input->why, -EBADMSG,
			   "this is not a profile as stacks, folded or pprof");
}

/* Folded stacks start with a thread's name, which can be anything, so a start proves nothing. */
static int load_any_format(struct profile_input *input)
{
	const char *advice = NULL;
	int r = read_more(input);

	if (r < 0)
		return r;
	if (starts_with(input, "<?xml") || starts_with(input, "<svg"))
		advice = "this is a drawing; record the profile as stacks, folded or pprof";
	if (starts_with(input, "PERFILE2"))
		advice = "this is perf's own format; give what perf script makes of it";

	r = is_binary(input) ? pprof_load(input) : load_text(input);
	return r < 0 && advice ? problem_set(input->why, -EBADMSG, "%s", advice) : r;
}

int profile_load(const char *path, struct calltree *tree, enum calltree_side side,
		 struct problem *why, struct profile_metadata *ret)
{
	CLEANUP(profile_input_done) struct profile_input input = { tree, side, why };
	CLEANUP(closep)
	int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
				    open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int r;

	if (fd < 0)
		return problem_set(why, last_error(), "%s", strerror(errno));
	input.file = gzdopen(fd, "r");
	if (!input.file)
		return profile_input_too_large(&input);
	fd = -1;

	r = load_any_format(&input);
	if (r < 0)
		return r;
	if (tree->root.weights.total[side] == 0)
		return problem_set(why, -ENODATA, "it has no samples");

	*ret = input.metadata;
	return 0;
}
