/* SPDX-License-Identifier: MIT */
/* Compares the output with the inputs by inode, and tells what it holds from how it starts. */
#include "client/cgperf/overwrite.h"

#include <sys/stat.h>

#include "lib/profiler/output/load.h"

/* A recording whose first lines were cut off or written over has a whole one within this. */
#define SNIFFED_BYTES (1 << 20)

/* Marks are sought in the text without its blanks and NULs, so that JSON may be indented or UTF-16.
 */
static const struct {
	const char *mark;
	bool is_at_start;
	enum overwrite_kind kind;
} marks[] = {
	{ "<svg", true, OVERWRITE_PICTURE },
	{ "<?xml", true, OVERWRITE_PICTURE },
	{ "{\"", true, OVERWRITE_RECORDING },
	{ "\"cgperf_recording\":", false, OVERWRITE_RECORDING },
	{ "\"time_ns\":", false, OVERWRITE_RECORDING },
	{ "\"timeNs\":", false, OVERWRITE_RECORDING },
	{ "PERFILE2", true, OVERWRITE_RECORDING },
	/* The stored history is zstd, and an archived recording may be that, xz or bzip2. */
	{ "\x28\xb5\x2f\xfd", true, OVERWRITE_RECORDING },
	{ "\xfd\x37zXZ", true, OVERWRITE_RECORDING },
	{ "BZh9", true, OVERWRITE_RECORDING },
};

static bool is_profile(const char *path)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	struct profile_metadata metadata;
	struct problem why;

	return profile_load(path, &tree, CALLTREE_AFTER, &why, &metadata) == 0;
}

/* Returns a kind, which is OVERWRITE_OTHER for a profile, or a negative errno. */
static int sniff(const char *path)
{
	CLEANUP(freep) char *text = NULL;
	struct lines_text start;
	struct lines *lines;
	size_t n = 0;
	int r = lines_open(path, SIZE_MAX / 4, true, &lines);

	if (r < 0)
		return r;
	/* What comes before any damage is enough. */
	r = lines_peek(lines, SNIFFED_BYTES, &start);
	text = xmalloc(start.length + 1);
	for (size_t i = 0; i < start.length; i++)
		if (!strchr(" \t\r\n", start.text[i]))
			text[n++] = start.text[i];
	text[n] = '\0';
	lines_close(lines);

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (marks[i].is_at_start ? skip_prefix(text, marks[i].mark) :
					   strstr(text, marks[i].mark))
			return marks[i].kind;
	return r < 0 ? r : OVERWRITE_OTHER;
}

static bool find_file(const char *path, int fd, struct stat *ret)
{
	return (streq(path, "-") ? fstat(fd, ret) : stat(path, ret)) == 0 && S_ISREG(ret->st_mode);
}

int overwrite_check(const char *path, unsigned kinds, const char *const *inputs, size_t n_inputs,
		    struct problem *why)
{
	static const char *const names[] = {
		[OVERWRITE_RECORDING] = "is a recording",
		[OVERWRITE_PROFILE] = "is a profile",
		[OVERWRITE_PICTURE] = "is a picture",
		[OVERWRITE_OTHER] = "exists and is no SVG",
	};
	struct stat out, in;
	int kind;

	if (!find_file(path, STDOUT_FILENO, &out))
		return 0;
	for (size_t i = 0; i < n_inputs; i++)
		if (inputs[i] && find_file(inputs[i], STDIN_FILENO, &in) &&
		    in.st_dev == out.st_dev && in.st_ino == out.st_ino)
			return problem_set(
				why, -EINVAL,
				"%.500s is both the input and the output; write to another file",
				streq(path, "-") ? inputs[i] : path);
	if (kinds == OVERWRITE_ANY || streq(path, "-") || out.st_size == 0)
		return 0;

	kind = sniff(path);
	if (kind < 0)
		return problem_set(
			why, -EEXIST,
			"cannot tell whether %.500s is a recording: %s; choose another name, or remove it",
			path, kind == -EILSEQ ? "its gzip data is damaged" : strerror(-kind));
	if (kind == OVERWRITE_OTHER && !(kinds & OVERWRITE_PROFILE) && is_profile(path))
		kind = OVERWRITE_PROFILE;
	if (kinds & kind)
		return 0;
	return problem_set(why, -EEXIST,
			   "%.500s %s, so it is not replaced; choose another name, or remove it",
			   path, names[kind]);
}
