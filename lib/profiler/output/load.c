/* SPDX-License-Identifier: MIT */
/* Recognizes the format of a profile file, and hands the file to that format's reader. */
#include "lib/profiler/output/load.h"

#include <iconv.h>

#include "lib/profiler/output/survey.h"

/* This limits a tree to about 20 million nodes. */
#define MAX_TREE_BYTES (UINT64_C(4) << 30)

/* A pprof file has field lengths that look like control characters within this many bytes. */
#define SNIFFED_BYTES 64
/* The first sample of a text comes within this, even after all the comments of perf script -I. */
#define SURVEYED_BYTES (1 << 20)

/* Files that are given by mistake, by how they start. */
static const struct {
	const char *start, *advice;
} mistakes[] = {
	{ "<?xml", "this is a drawing; record the profile as stacks, folded or pprof" },
	{ "<svg", "this is a drawing; record the profile as stacks, folded or pprof" },
	{ "PERFILE2", "this is perf's own format; give what perf script makes of it" },
};

static const char *find_advice(const struct lines_text *start)
{
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		size_t length = strlen(mistakes[i].start);

		if (start->length >= length && memcmp(start->text, mistakes[i].start, length) == 0)
			return mistakes[i].advice;
	}
	return NULL;
}

static bool is_binary(const struct lines_text *start)
{
	for (size_t i = 0; i < min_u64(start->length, SNIFFED_BYTES); i++)
		if ((unsigned char)start->text[i] < '\t')
			return true;
	return false;
}

static bool is_utf16(const struct lines_text *start)
{
	return start->length >= 2 &&
	       (memcmp(start->text, "\xff\xfe", 2) == 0 ||
		memcmp(start->text, "\xfe\xff", 2) == 0) &&
	       memchr(start->text, '\0', min_u64(start->length, SNIFFED_BYTES));
}

/* PowerShell and Notepad save text so. */
static int convert_utf16(struct profile_input *input)
{
	CLEANUP(freep) char *text = NULL;
	struct lines_text all;
	int r = profile_input_peek(input, SIZE_MAX, &all);
	size_t room = 2 * all.length, n;
	iconv_t converter;
	char *out;

	if (r < 0)
		return r;
	converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return problem_set(input->why, -ENOSYS, "it is UTF-16; save it as UTF-8");
	out = text = xmalloc(room + 1);
	n = iconv(converter, &all.text, &all.length, &out, &room);
	iconv_close(converter);
	if (n == SIZE_MAX)
		return problem_set(input->why, -EBADMSG, "it is UTF-16, and damaged");
	n = out - text;
	lines_replace_rest(input->lines, TAKE_PTR(text), n);
	return 0;
}

static int load_text(struct profile_input *input)
{
	CLEANUP(freep) char *copy = NULL;
	struct lines_text start;
	struct survey survey;
	int r = lines_peek_text(input->lines, SURVEYED_BYTES, &start);

	/* The reader meets any error again, and can then tell the line. */
	copy = xstrndup(start.text, start.length);
	survey = survey_text(copy);
	input->metadata.n_title_lines = survey.n_title_lines;
	if (survey.format == SURVEY_STACKS)
		return stacks_load(input, &survey.layout);
	if (survey.format != SURVEY_NO_PROFILE || r < 0 || start.is_cut ||
	    !memchr(start.text, '\n', start.length))
		return folded_load(input);
	return problem_set(input->why, -EBADMSG,
			   "this is not a profile as stacks, folded or pprof");
}

static void input_done(struct profile_input *input)
{
	lines_close(input->lines);
	arena_done(&input->scratch);
}

int profile_load(const char *path, struct calltree *tree, enum calltree_side side,
		 struct problem *why, struct profile_metadata *ret)
{
	CLEANUP(input_done) struct profile_input input = { tree, side, why, .metadata.scale = 1 };
	int r = lines_open(streq(path, "-") ? NULL : path, PROFILE_INPUT_MAX_MIB * BIT(20), true,
			   &input.lines);
	struct lines_text start;
	const char *advice;

	if (r < 0)
		return problem_set(why, r, "%s", strerror(-r));
	tree->arena.limit_bytes = tree->arena.limit_bytes ?: min_u64(MAX_TREE_BYTES, SIZE_MAX / 2);
	input.scratch.limit_bytes = tree->arena.limit_bytes;
	r = profile_input_peek(&input, SNIFFED_BYTES, &start);
	if (r < 0)
		return r;

	/* A thread in folded stacks can have any name, so advice is only given after a failure. */
	advice = find_advice(&start);
	if (is_utf16(&start))
		r = convert_utf16(&input) ?: load_text(&input);
	else
		r = is_binary(&start) ? pprof_load(&input) : load_text(&input);
	if (r < 0)
		return advice ? problem_set(why, -EBADMSG, "%s", advice) : r;
	if (tree->root.weights.total[side] == 0)
		return problem_set(why, -ENODATA, "it has no samples");

	*ret = input.metadata;
	return 0;
}
