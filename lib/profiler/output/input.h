/* SPDX-License-Identifier: MIT */
#pragma once

#include <zlib.h>

#include "lib/profiler/output/load.h"

/* What the readers of the formats share. Those that return int give a negative errno and why. */
struct profile_input {
	struct calltree *tree;
	enum calltree_side side;
	struct problem *why;
	struct profile_metadata metadata;

	gzFile file;
	char *data; /* from start to end, what was read and not yet taken */
	size_t start, end, capacity;
	char *line; /* without the space at its end; NULL after the last */
	size_t n_lines;
};

MUST_CHECK int profile_input_next_line(struct profile_input *input);
MUST_CHECK int profile_input_read_all(struct profile_input *input);

/* These give the error. */
int profile_input_bad_line(struct profile_input *input, const char *reason);
int profile_input_too_large(struct profile_input *input);

/* Takes NULL for a node that there was no memory for. */
MUST_CHECK int profile_input_count(struct profile_input *input, struct calltree_node *leaf,
				   uint64_t weight);
MUST_CHECK int profile_input_set_event(struct profile_input *input, const char *event);

/* The text formats start at the current line. */
bool stacks_is_header(const char *line);
MUST_CHECK int stacks_load(struct profile_input *input);
MUST_CHECK int folded_load(struct profile_input *input);
MUST_CHECK int pprof_load(struct profile_input *input);
