/* SPDX-License-Identifier: MIT */
/*
 * Chooses a profile's file format, and writes the file so that it is replaced whole or not at all.
 */
#pragma once

#include "lib/profiler/output/profile.h"

#define PROFILE_FORMAT_NAMES "stacks, folded, pprof or svg"
#define PROFILE_FORMAT_SUFFIXES ".stacks, .folded, .pprof, .pb.gz or .svg"

struct profile_format {
	const char *name;
	const char *suffixes[2]; /* each may be followed by .gz */
	bool binary;		 /* always compressed, and not for a terminal */
	void (*write)(const struct profile *profile, FILE *stream);
};

/* Each returns NULL if there is none. A path that ends in just .gz is for stacks. */
const struct profile_format *profile_format_named(const char *name);
const struct profile_format *profile_format_of_path(const char *path);

/*
 * The destination of a profile. A regular file is replaced only by a complete new one, so a run
 * that fails or is killed leaves it as it was. Functions return 0 or a negative errno.
 */
struct profile_output;

/* Checks that the path can be written. "-" is standard output, and .gz means compression. */
MUST_CHECK int profile_output_open(const char *path, struct profile_output **ret);

bool profile_output_is_stdout(const struct profile_output *output);
/* Returns whether the destination is a regular file, and not a pipe or a device. */
bool profile_output_is_file(const struct profile_output *output);

/* Writes the profile and puts the file in its place. */
MUST_CHECK int profile_output_write(struct profile_output *output,
				    const struct profile_format *format,
				    const struct profile *profile);

/* These do the same in two steps, for other content. The stream belongs to the output. */
MUST_CHECK int profile_output_begin(struct profile_output *output, bool compress, FILE **ret);
MUST_CHECK int profile_output_commit(struct profile_output *output);

/* Discards what was not committed. */
void profile_output_free(struct profile_output *output);
DEFINE_CLEANUP(struct profile_output *, profile_output_free)
