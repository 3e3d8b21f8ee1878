/* SPDX-License-Identifier: MIT */
/* Searches the runtimes' files for the names of containers. This may block on a disk. */
#pragma once

#include "daemon/discovery/name_rules.h"
#include "lib/util/hash.h"

/* More than the files that can name one container. */
#define NAME_LOOKUP_MAX_STAMPS 8

struct name_lookup_roots {
	const char *host;
	const char *mesos; /* the agent's work directory, below host; NULL for none */
};

enum name_lookup_stage {
	NAME_LOOKUP_UNNAMED,
	NAME_LOOKUP_AWAITS_DETAILS, /* It has its name, but another file would say more. */
	NAME_LOOKUP_AWAITS_RENAME,  /* Only a change to the file that named it can still matter. */
};

/* Why a container has no name. Where several hold, the last says the most. */
enum name_lookup_failure {
	NAME_LOOKUP_NO_FAILURE,
	NAME_LOOKUP_NO_FOLDER, /* of its runtime */
	NAME_LOOKUP_NO_FILE,   /* for it, in the folders that exist */
	NAME_LOOKUP_BAD_FILE,
	NAME_LOOKUP_DENIED,
};

/* The search for one container's names, over any number of passes. */
struct name_lookup {
	struct recognition container;
	struct container_owner owner; /* if it is nested */
	unsigned sources;    /* a bit for each that is still worth reading; 0 once it is over */
	struct names *found; /* by the last pass, or NULL; the caller takes and frees it */
	struct name_lookup *next; /* in a pass */

	/* If this is set, it is called as soon as something is in found, and may take it. */
	void (*on_found)(struct name_lookup *lookup);

	char *file; /* that named it, if it awaits a rename */
	enum name_lookup_stage stage;
	enum name_lookup_failure failure; /* while it is unnamed */
	bool is_nested;
	bool is_costly; /* a pass lists all of Mesos's sandboxes, or reads a user's files */

	/* The rest is private. */
	bool is_searched; /* in this pass */
	unsigned n_stamps;
	uint64_t stamps[NAME_LOOKUP_MAX_STAMPS]; /* of the files last parsed */
	struct name_lookup *same_id;
	UT_hash_handle hh;
};

/* Sets up a lookup. Only a nested container has an owner. Returns false if no file would name it.
 */
bool name_lookup_init(struct name_lookup *lookup, const struct recognition *container,
		      const struct container_owner *owner);
void name_lookup_done(struct name_lookup *lookup);

/* For a lookup that awaits a rename: whether its file differs from what a pass has read. */
bool name_lookup_file_has_changed(const struct name_lookup *lookup);

/* Makes one pass for a list of lookups, in its order. Shared files are read once for all. */
void name_lookup_search(const struct name_lookup_roots *roots, struct name_lookup *lookups);
