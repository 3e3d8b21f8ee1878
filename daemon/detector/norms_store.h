/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/detector/io_job.h"
#include "lib/detector/detector.h"

/*
 * Keeps a detector's norms in the state folder. Set the first two, and zero the rest. The detector
 * that is passed in must be between snapshots.
 */
struct store {
	struct errand_owner owner;
	const char *folder;

	struct errand *errand;		/* or NULL */
	bool is_loaded;			/* until then, saving could lose what is stored */
	uint64_t saved_ns;		/* monotonic; 0 for never */
	struct problem trouble, damage; /* warnings, or empty */
	uint64_t damaged_ns;
};

/* Begins to save or, until that has worked, to load. Does nothing while the last is under way. */
void store_visit(struct store *store, const struct detector *detector);

/* Takes in what a visit has brought. Call it when woken, and now and then. */
void store_tend(struct store *store, struct detector *detector);

/* Saves for the last time, and waits for that until the monotonic deadline. */
void store_flush(struct store *store, struct detector *detector, uint64_t deadline_ns);

void store_done(struct store *store);
