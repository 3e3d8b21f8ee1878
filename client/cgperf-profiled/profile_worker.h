/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/types.h>

#include "lib/util/util.h"

/*
 * Each profile is taken by a process of its own, which can be killed at any point and takes with it
 * all that it made of a container's files. It is this program, run anew with PROFILE_WORKER_OPTION.
 */
#define PROFILE_WORKER_OPTION "--worker"

/* Its exit status, apart from what a crash or a sanitizer would give. */
enum profile_worker_status {
	PROFILE_WORKER_DONE,
	PROFILE_WORKER_BAD_REQUEST = 10,
	PROFILE_WORKER_NO_MATCH,
	PROFILE_WORKER_MANY_MATCHES,
	PROFILE_WORKER_NO_DAEMON,
	PROFILE_WORKER_NO_SAMPLES,
	PROFILE_WORKER_FAILED,
};

/* Starts out as PROFILE_WORKER_NONE. The files are in memory, and complete once it has exited. */
struct profile_worker {
	pid_t pid;
	int profile_fd;
	int report_fd; /* lines of printable text; after a failure, why */
};

#define PROFILE_WORKER_NONE ((struct profile_worker){ 0, -1, -1 })

/* Takes a query that order_parse() accepts. Returns 0 or a negative errno. */
MUST_CHECK int profile_worker_start(const char *socket, const char *query,
				    struct profile_worker *ret);

/* Kills it unless pid is 0. The caller reaps it. */
void profile_worker_done(struct profile_worker *worker);

/* What the new process runs, with the two arguments that follow PROFILE_WORKER_OPTION. */
enum profile_worker_status profile_worker_run(const char *socket, const char *query);
