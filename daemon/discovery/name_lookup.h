/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/discovery/conventions.h"
#include "lib/util/hash.h"

/* The files in which runtimes keep names. Reading them may block. */

struct source_roots {
	const char *host;
	const char *mesos; /* the agent's work folder, below host; NULL for none */
};

/* The search for one container's names, over any number of passes. */
struct lookup {
	struct recognition container;
	struct names *found; /* by the last pass, or NULL; the caller takes and frees it */
	struct lookup *next; /* in a pass */

	/* If set, is called as soon as there is something in found, and may take it. */
	void (*on_found)(struct lookup *lookup);

	unsigned sources; /* a bit for each that may yet have news; 0 once it is over */
	bool is_costly;	  /* each look lists the sandboxes of all containers, past ones too */
	bool is_followed; /* nothing but a rename is still to come */

	/* The rest is private. */
	bool is_named;	  /* in this source's turn */
	uint64_t seen[8]; /* stamps of the files last read, which are not parsed twice */
	size_t n_seen;
	struct lookup *prev_in_search, *next_in_search, *same_id;
	UT_hash_handle hh;
};

/* Returns false if no file would name such a container. */
bool lookup_init(struct lookup *lookup, const struct recognition *container);

/* One pass for a list of lookups, in its order. Folders and shared files are read once for all. */
void sources_search(const struct source_roots *roots, struct lookup *lookups);
