/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/hash.h"
#include "daemon/runtime/conventions.h"

/* The files in which runtimes keep names. Reading them may block. */

struct source_roots {
	const char *host;
	const char *mesos; /* the agent's work folder, below host; NULL for none */
};

/* The search for one container's names, over any number of passes. */
struct lookup {
	struct recognition container;
	unsigned sources;    /* a bit for each that may yet have news; 0 once it is over */
	struct names *found; /* by the last pass, or NULL; the caller takes and frees it */
	struct lookup *next; /* in a pass */

	/* The rest is private. */
	uint64_t seen[8]; /* stamps of the files last read, which are not parsed twice */
	size_t n_seen;
	struct lookup *next_in_search, *same_id;
	UT_hash_handle hh;
};

/* Returns false if no file would name such a container. */
bool lookup_init(struct lookup *lookup, const struct recognition *container);

/* One pass for a list of lookups. Folders and shared files are read once for all of them. */
void sources_search(const struct source_roots *roots, struct lookup *lookups);
