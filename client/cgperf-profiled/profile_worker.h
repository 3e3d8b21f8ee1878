/* SPDX-License-Identifier: MIT */
/*
 * Takes each profile in a separate process, which can be killed at any point. Whatever it read of a
 * container's files goes with it.
 */
#pragma once

#include <sys/types.h>

#include "lib/util/util.h"

/* The worker is this same program, executed again with this option. */
#define PROFILE_WORKER_OPTION "--worker"

/* The worker's exit status. Failures start at 10, apart from those of a sanitizer. */
enum profile_worker_status {
	PROFILE_WORKER_DONE,
	PROFILE_WORKER_BAD_REQUEST = 10,
	PROFILE_WORKER_NO_MATCH,
	PROFILE_WORKER_MANY_MATCHES,
	PROFILE_WORKER_NO_DAEMON,
	PROFILE_WORKER_NO_SAMPLES,
	PROFILE_WORKER_FAILED,
};

/* The struct starts as PROFILE_WORKER_NONE. The files are in memory, and complete at the exit. */
struct profile_worker {
	pid_t pid;
	int profile_fd;
	int report_fd; /* lines of printable text; after a failure, why */
};

#define PROFILE_WORKER_NONE ((struct profile_worker){ 0, -1, -1 })

/* Starts a worker for a URL's query, which must be valid. Returns 0 or a negative errno. */
MUST_CHECK int profile_worker_start(const char *socket, const char *query,
				    struct profile_worker *ret);

/* Closes the files, and kills the worker unless pid is 0. The caller reaps it. */
void profile_worker_done(struct profile_worker *worker);

/* Runs in the new process, with the two arguments that follow PROFILE_WORKER_OPTION. */
enum profile_worker_status profile_worker_run(const char *socket, const char *query);
