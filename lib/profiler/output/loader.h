/* SPDX-License-Identifier: MIT */
#pragma once

#include <zlib.h>

#include "lib/profiler/output/load.h"

/* What the readers of the formats share. Those that return int give a negative errno and why. */
struct loader {
	struct calltree *tree;
	enum side side;
	struct problem *why;
	struct profile_origin origin;

	gzFile file;
	char *data; /* from start to end, what was read and not yet taken */
	size_t start, end, capacity;
	char *line; /* without the space at its end; NULL after the last */
	size_t n_lines;
};

MUST_CHECK int loader_next_line(struct loader *loader);
MUST_CHECK int loader_read_all(struct loader *loader);

/* These give the error. */
int loader_refuse_line(struct loader *loader, const char *reason);
int loader_no_memory(struct loader *loader);

/* Takes NULL for a node that there was no memory for. */
MUST_CHECK int loader_count(struct loader *loader, struct call_node *leaf, uint64_t weight);
MUST_CHECK int loader_set_event(struct loader *loader, const char *event);

/* The text formats start at the current line. */
bool stacks_is_header(const char *line);
MUST_CHECK int stacks_load(struct loader *loader);
MUST_CHECK int folded_load(struct loader *loader);
MUST_CHECK int pprof_load(struct loader *loader);
