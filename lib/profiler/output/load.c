/* SPDX-License-Identifier: MIT */
/* Recognizes the format of a profile file, and hands the file to that format's reader. */
#include "lib/profiler/output/load.h"

#include "lib/profiler/output/formats.h"

/* This limits a tree to about 20 million nodes. */
#define MAX_TREE_BYTES (UINT64_C(4) << 30)

/* A pprof file has field lengths that look like control characters within this many bytes. */
#define SNIFFED_BYTES 64

/* Files that are given by mistake, by how they start. */
static const struct {
	const char *start, *advice;
} mistakes[] = {
	{ "<?xml", "this is a drawing; record the profile as stacks, folded or pprof" },
	{ "<svg", "this is a drawing; record the profile as stacks, folded or pprof" },
	{ "PERFILE2", "this is perf's own format; give what perf script makes of it" },
	{ "\xff\xfe", "it is UTF-16; save it as UTF-8" },
	{ "\xfe\xff", "it is UTF-16; save it as UTF-8" },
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

/* Moves to the next line that is neither blank nor a comment. */
static int next_sample(struct profile_input *input)
{
	int r;

	do
		r = profile_input_next_line(input);
	while (r == 0 && input->line && (!*input->line || *input->line == '#'));
	return r;
}

static int load_text(struct profile_input *input)
{
	int r = next_sample(input);
	const char *count;
	bool folded;

	if (r < 0 || !input->line)
		return r;
	count = strrchr(input->line, ' ');
	folded = count && !count[1 + strspn(count + 1, "0123456789")];
	if (!folded && !stacks_is_header(input->line))
		return problem_set(input->why, -EBADMSG,
				   "this is not a profile as stacks, folded or pprof");

	while (r == 0 && input->line)
		r = (folded ? folded_load_sample(input) : stacks_load_sample(input)) ?:
			    next_sample(input);
	return r;
}

static void input_done(struct profile_input *input)
{
	lines_close(input->lines);
	free(input->frames);
	arena_done(&input->scratch);
}

int profile_load(const char *path, struct calltree *tree, enum calltree_side side,
		 struct problem *why, struct profile_metadata *ret)
{
	CLEANUP(input_done) struct profile_input input = { tree, side, why };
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
	r = is_binary(&start) ? pprof_load(&input) : load_text(&input);
	if (r < 0)
		return advice ? problem_set(why, -EBADMSG, "%s", advice) : r;
	if (tree->root.weights.total[side] == 0)
		return problem_set(why, -ENODATA, "it has no samples");

	*ret = input.metadata;
	return 0;
}
