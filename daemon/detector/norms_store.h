/* SPDX-License-Identifier: MIT */
/* Loads a detector's norms from the state folder, and saves them there. */
#pragma once

#include "daemon/monitor/health.h"
#include "lib/detector/detector.h"
#include "lib/util/io_job.h"

/* Set the first four fields, with the store as the slot's owner. Cancel the slot to end it. */
struct norms_store {
	struct io_job_slot slot;
	struct detector *detector;
	struct health *health;
	const char *folder;

	bool is_loaded;			    /* until then, saving could lose what is stored */
	uint64_t saved_ns;		    /* monotonic; 0 for never */
	uint64_t next_ns, next_evaluations; /* either makes the next job due */
};

/*
 * Starts to save or, until loading has worked, to load, if that is due after so many evaluations.
 * Warns if the job under way is overdue. Call it at the start, and after each evaluation.
 */
void norms_store_poll(struct norms_store *store, uint64_t evaluations);

/* Saves for the last time, and waits for that until the monotonic deadline. */
void norms_store_flush(struct norms_store *store, uint64_t deadline_ns);
