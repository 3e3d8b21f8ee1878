/* SPDX-License-Identifier: MIT */
/* Reads a profile file, which may be gzip, by lines or whole. The readers of all formats use it. */
#pragma once

#include "lib/profiler/output/calltree.h"
#include "lib/util/lines.h"
#include "lib/util/problem.h"

/* A small gzip file can inflate to any size, so this limits a line, or a whole pprof file. */
#define PROFILE_INPUT_MAX_MIB 256

/* What a file tells besides its stacks. */
struct profile_metadata {
	char event[128];    /* printable; empty if the format does not say */
	uint64_t n_samples; /* 0 if the format does not say */
};

/*
 * A file chooses how much is allocated while it is read, so a reader must survive an arena that is
 * full. Functions that return int give 0, or a negative errno with the reason in `why`.
 */
struct profile_input {
	struct calltree *tree;
	enum calltree_side side;
	struct problem *why;
	struct profile_metadata metadata;

	struct lines *lines;
	char *line; /* without trailing white space; NULL after the last */
	size_t n_lines;

	struct arena scratch; /* for the reader's own use, with the same limit as the tree */
	struct intern_entry *frame_lines;  /* the function of each frame line that was seen */
	struct calltree_function **frames; /* of the current sample, with the leaf first */
};

MUST_CHECK int profile_input_next_line(struct profile_input *input);
/* Shows at least that many bytes, or else all that are left. */
MUST_CHECK int profile_input_peek(struct profile_input *input, size_t min_bytes,
				  struct lines_text *ret);

/* These set `why` and return the error. */
int profile_input_bad_line(struct profile_input *input, const char *reason);
int profile_input_too_large(struct profile_input *input);

/* Counts a stack. A NULL leaf means that the tree had no room for it, and is an error. */
MUST_CHECK int profile_input_count(struct profile_input *input, struct calltree_node *leaf,
				   uint64_t weight);
void profile_input_set_event(struct profile_input *input, const char *event);
