/* SPDX-License-Identifier: MIT */
/* Buffers the bytes of a profile file, and limits the memory that reading it may take. */
#include "lib/profiler/output/input.h"

#include <fcntl.h>

#include "lib/util/escape.h"

/*
 * A small gzip file can inflate to any size, so these limits turn it into an error. The first is
 * for a line or an inflated pprof file. The second is for the tree, and holds 20 million nodes.
 */
#define MAX_PIECE_MIB 256
#define MAX_TREE_BYTES (UINT64_C(4) << 30)

#define CHUNK_BYTES 65536
#define UTF8_BOM "\xef\xbb\xbf"

int profile_input_too_large(struct profile_input *input)
{
	return problem_set(input->why, -ENOMEM, "it is too large to hold in memory");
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

/* Returns how many bytes it added, which is 0 at the end of the file, or a negative errno. */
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

int profile_input_open(struct profile_input *input, const char *path)
{
	struct arena *arena = &input->tree->arena;
	int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
				    open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int r;

	if (fd < 0)
		return problem_set(input->why, last_error(), "%s", strerror(errno));
	input->file = ALLOC_CHECK(gzdopen(fd, "r"));
	arena->limit_bytes = arena->limit_bytes ?: min_u64(MAX_TREE_BYTES, SIZE_MAX);
	input->scratch.limit_bytes = arena->limit_bytes;

	r = read_more(input);
	return r < 0 ? r : 0;
}

void profile_input_done(struct profile_input *input)
{
	if (input->file)
		gzclose(input->file);
	free(input->data);
	arena_done(&input->scratch);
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
		if (r < 0 || (r == 0 && seen == 0))
			return r;
		if (r > 0)
			continue;
		if (memchr(input->data + input->start, '\r', seen - 1))
			return profile_input_bad_line(input,
						      "lines end with CR alone; use LF or CRLF");
		/* Editors and scripts often leave out the last newline. There is room to add it. */
		input->data[input->end++] = '\n';
		input->metadata.unterminated = true;
	}

	input->line = input->data + input->start;
	input->start = end + 1 - input->data;
	if (memchr(input->line, '\0', end - input->line))
		return profile_input_bad_line(input, "this is not text");
	while (end > input->line && strchr(" \t\r", end[-1]))
		end--;
	*end = '\0';

	/* Any line may start with a byte-order mark, since files can be joined with cat. */
	if (skip_prefix(input->line, UTF8_BOM))
		input->line += strlen(UTF8_BOM);
	return 0;
}

int profile_input_count(struct profile_input *input, struct calltree_node *leaf, uint64_t weight)
{
	if (!leaf)
		return profile_input_too_large(input);
	if (!calltree_count(input->tree, leaf, input->side, weight))
		return problem_set(input->why, -ERANGE, "the counts are too large to add up");
	return 0;
}

void profile_input_set_event(struct profile_input *input, const char *event)
{
	CLEANUP(freep) char *start = xstrndup(event, 2 * sizeof(input->metadata.event));
	CLEANUP(freep) char *printable = escape_leniently(start);
	size_t length = strnlen(printable, sizeof(input->metadata.event) - 1);

	/* A long name is cut between two UTF-8 characters. */
	while ((printable[length] & 0xc0) == 0x80)
		length--;
	*(char *)mempcpy(input->metadata.event, printable, length) = '\0';
}
