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

/* Returns whether a line is the first of a sample in the stacks format. */
bool stacks_is_header(const char *line);

/*
 * The text formats are read a sample at a time, from the current line. Each returns 0, or a
 * negative errno with the reason in the input's `why`.
 */
MUST_CHECK int stacks_load_sample(struct profile_input *input);
MUST_CHECK int folded_load_sample(struct profile_input *input);
MUST_CHECK int pprof_load(struct profile_input *input);
