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

int profile_input_next_line(struct profile_input *input)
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
	if (line.unfinished)
		return profile_input_bad_line(input,
					      "the last line has no newline, so the file may be "
					      "cut short; if it is whole, add one");

	while (line.length > 0 && strchr(" \t\r", line.text[line.length - 1]))
		line.text[--line.length] = '\0';

	/* Any line may start with a byte-order mark, since files can be joined with cat. */
	input->line = line.text + (skip_prefix(line.text, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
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
