/* SPDX-License-Identifier: MIT */
/* Keeps a detector supplied with the last good fleet norms from a file. */
#pragma once

#include "daemon/monitor/health.h"
#include "lib/detector/detector.h"
#include "lib/util/io_job.h"

/* Set the first four fields, with this as the slot's owner, and zero the rest. */
struct fleet_file {
	struct io_job_slot slot;
	struct detector *detector;
	struct health *health;
	const char *path; /* or NULL */

	uint64_t stamp;	     /* of the file as it was last parsed, with or without success */
	struct fleet *fleet; /* or NULL */
	uint64_t read_ns;    /* monotonic */
};

/* Has the next poll read this file, changed or not. Borrows the path. NULL frees everything. */
void fleet_file_set_path(struct fleet_file *file, const char *path);

/* Starts to read the file if it has changed. The detector must have had a snapshot. */
void fleet_file_poll(struct fleet_file *file);
