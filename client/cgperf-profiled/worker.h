/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/types.h>

#include "lib/util/util.h"

/*
 * Each profile is taken by a process of its own, which can be killed at any point and takes with it
 * all that it made of a container's files. It is this program, run anew with WORKER_OPTION.
 */
#define WORKER_OPTION "--worker"

/* Its exit status, apart from what a crash or a sanitizer would give. */
enum worker_status {
	WORKER_DONE,
	WORKER_BAD_ORDER = 10,
	WORKER_NO_MATCH,
	WORKER_MANY_MATCHES,
	WORKER_NO_DAEMON,
	WORKER_NO_SAMPLES,
	WORKER_FAILED,
};

/* Starts out as WORKER_NONE. The files are in memory, and complete once it has exited. */
struct worker {
	pid_t pid;
	int profile_fd;
	int report_fd; /* lines of printable text; after a failure, why */
};

#define WORKER_NONE ((struct worker){ 0, -1, -1 })

/* Takes a query that order_parse() accepts. Returns 0 or a negative errno. */
MUST_CHECK int worker_start(const char *socket, const char *query, struct worker *ret);

/* Kills it unless pid is 0. The caller reaps it. */
void worker_done(struct worker *worker);

/* What the new process runs, with the two arguments that follow WORKER_OPTION. */
enum worker_status worker_run(const char *socket, const char *query);
