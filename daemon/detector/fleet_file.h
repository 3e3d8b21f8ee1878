/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/stat.h>

#include "daemon/detector/io_job.h"
#include "lib/detector/detector.h"

/*
 * Keeps a detector supplied with the last good fleet norms from a file. Set the first two, and
 * zero the rest. The detector must be freed first.
 */
struct fleet_file {
	struct errand_owner owner;
	const char *measure; /* the detector's, as "COST/WORK" */

	const char *path;		/* or NULL */
	struct errand *errand;		/* or NULL */
	struct stat judged;		/* the file as it was last parsed, for good or ill */
	struct fleet *fleet;		/* or NULL */
	uint64_t read_ns;		/* monotonic */
	bool is_matched;		/* against the host's CPU model */
	struct problem trouble, misfit; /* warnings, or empty */
};

/* Has the next check read this file, changed or not. Borrows the path, or takes NULL. */
void fleet_file_choose(struct fleet_file *file, const char *path);

/* Begins to read the file, if it has changed. Does nothing while the last check is under way. */
void fleet_file_check(struct fleet_file *file);

/* Takes in what a check has brought. Call it between snapshots: when woken, and now and then. */
void fleet_file_tend(struct fleet_file *file, struct detector *detector);

/* Warns if the norms in use have none for this host. Call it with each snapshot's model. */
void fleet_file_match(struct fleet_file *file, const char *cpu_model);

void fleet_file_done(struct fleet_file *file);
