/* SPDX-License-Identifier: MIT */
/*
 * Takes each profile in a separate process, which can be killed at any point. Whatever it read of a
 * container's files goes with it.
 */
#pragma once

#include "lib/util/util.h"

/* The worker is this same program, executed again with this option. */
#define PROFILE_WORKER_OPTION "--worker"

/* The files are in memory, and are complete once the worker has exited with status 0. */
struct profile_worker {
	pid_t pid;
	int profile_fd;
	int report_fd; /* an HTTP status code, then lines of printable text */
};

/* Starts a worker for a URL's query. Returns 0 or a negative errno; both fill in the struct. */
MUST_CHECK int profile_worker_start(const char *socket, const char *query,
				    struct profile_worker *ret);

/* Closes the files, and kills the worker unless pid is 0. The caller reaps it. */
void profile_worker_done(struct profile_worker *worker);

/* Is the new process's main(), with the two arguments that follow PROFILE_WORKER_OPTION. */
int profile_worker_run(const char *socket, const char *query);
