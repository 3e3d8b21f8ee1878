/* SPDX-License-Identifier: MIT */
/* Where top's snapshots come from: the daemon, or a recording. */
#pragma once

#include "client/cgperf/common/cli.h"
#include "client/cgperf/top/model.h"
#include "lib/detector/incident_log.h"

#define SOURCE_NEVER UINT64_MAX

struct source {
	/*
	 * Brings the model up to date, and waits for nothing. Returns 0, or an error that is fatal:
	 * for -ECONNREFUSED, trouble has the daemon's words.
	 */
	int (*work)(struct source *source, struct model *model, uint64_t now_ns);
	/* Asks work() to go so many snapshots on or back. NULL unless this is a recording. */
	void (*seek)(struct source *source, long by);
	void (*free)(struct source *source);

	/* work() is next due when fd, unless -1, is readable, or at this monotonic time. */
	int fd;
	uint64_t due_ns;

	bool paused;		 /* the user's to change */
	char name[256];		 /* of the host or the file */
	char state[64];		 /* such as "paused 12/300" */
	struct problem trouble;	 /* empty if there is none */
	uint64_t n_unseen_exits; /* lately, in snapshots that never reached the model */

	const struct incident_log *incidents; /* as of the model's snapshot */
	struct problem no_incidents;	      /* why they are not known; or empty */
};

static inline void source_freep(struct source **source)
{
	if (*source)
		(*source)->free(*source);
}

/* Each says why it fails, and returns an exit status. An interval of 0 is the source's own. */

/* Borrows the query. */
int source_open_live(const struct cli *cli, const struct cgperf_query *query, uint64_t interval_ns,
		     struct source **ret);
int source_open_replay(const char *path, uint64_t interval_ns, struct source **ret);
