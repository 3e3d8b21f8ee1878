/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/output/calltree.h"

/* How perf and the tools around it mark a kernel frame. */
#define PROFILE_KERNEL_BINARY "[kernel.kallsyms]"
#define FOLDED_KERNEL_MARK "_[k]"

#define PPROF_SAMPLES "samples"
#define PPROF_CLOCK "cpu"
#define PPROF_THREAD_LABEL "thread"

/* Each returns 0 or a negative errno. A failed write shows on the stream. */
MUST_CHECK int stacks_write(const struct profile *profile, FILE *stream);
MUST_CHECK int folded_write(const struct profile *profile, FILE *stream);
MUST_CHECK int pprof_write(const struct profile *profile, FILE *stream);
MUST_CHECK int svg_write(const struct profile *profile, FILE *stream);

/* Draws a tree that has both sides. The names say where each came from. */
MUST_CHECK int svg_write_changes(const struct calltree *tree,
				 const char *const names[CALLTREE_N_SIDES], FILE *stream);
