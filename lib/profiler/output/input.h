/* SPDX-License-Identifier: MIT */
/* Reads a profile file, which may be gzip, by lines or whole. The readers of all formats use it. */
#pragma once

#include "lib/profiler/output/calltree.h"
#include "lib/util/lines.h"
#include "lib/util/problem.h"

/* A small gzip file can inflate to any size, so this limits a line, or a whole pprof file. */
#define PROFILE_INPUT_MAX_MIB 256

/* This many may be in one file. */
#define PROFILE_MAX_EVENTS 64

struct profile_event {
	char name[128];	    /* printable; empty if the format does not say */
	uint64_t n_samples; /* 0 if the format does not say */
	uint64_t period;    /* the latest that a sample gave, or 0 if they count as one each */
	/* The parent of its threads. That of the first event is the tree's root. */
	struct calltree_node *root;
};

/* What a file tells besides its stacks. */
struct profile_metadata {
	struct profile_event events[PROFILE_MAX_EVENTS];
	size_t n_events;
	uint64_t scale;	      /* the weight of a count of 1, which is more if there are fractions */
	size_t n_title_lines; /* which were skipped */
	bool is_unfinished;   /* it lacks its last newline or blank line, and may be cut short */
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
};

/* Drops a byte-order mark and trailing white space. Returns NULL for a comment. */
char *profile_input_trim(char *line);

/* Skips the title and comments. */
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

/* Finds or adds an event. Returns NULL if there are too many. */
struct profile_event *profile_input_find_event(struct profile_input *input, const char *name);
/* Returns NULL if the tree has no room. */
struct calltree_node *profile_input_add_thread(struct profile_input *input,
					       struct profile_event *event, const char *name);
