/* SPDX-License-Identifier: MIT */
/* Declares the writer and the reader of each file format, and the constants that they share. */
#pragma once

#include "lib/profiler/output/calltree.h"

/* This follows a kernel function in folded stacks, as FlameGraph expects. */
#define FOLDED_KERNEL_MARK "_[k]"

#define PPROF_SAMPLES "samples"
#define PPROF_CLOCK "cpu"
#define PPROF_THREAD_LABEL "thread"

/* A failed write shows in the stream's error state. */
void stacks_write(const struct profile *profile, FILE *stream);
void folded_write(const struct profile *profile, FILE *stream);
void pprof_write(const struct profile *profile, FILE *stream);
void svg_write(const struct profile *profile, FILE *stream);

/* Draws a differential flame graph. The names say where each side came from. */
void svg_write_changes(const struct calltree *tree, const char *const names[CALLTREE_N_SIDES],
		       FILE *stream);

struct profile_input;

/* Which fields `perf script` was told to leave out. */
struct stacks_layout {
	bool lacks_headers;    /* so a blank line separates the samples */
	bool has_bare_headers; /* which may have neither a time nor an event */
	bool lacks_periods;
};

/* Returns the length of what precedes the count, or 0 if a line is no folded stack. */
size_t folded_stack_length(const char *line);

/* Each returns 0, or a negative errno with the reason in the input's `why`. */
MUST_CHECK int stacks_load(struct profile_input *input, const struct stacks_layout *layout);
MUST_CHECK int folded_load(struct profile_input *input);
MUST_CHECK int pprof_load(struct profile_input *input);
