/* SPDX-License-Identifier: MIT */
/* The interface to where top's snapshots come from: the daemon, its history, or a recording. */
#pragma once

#include "client/cgperf/common/cli.h"
#include "client/cgperf/top/model.h"
#include "lib/util/problem.h"

#define SOURCE_NEVER UINT64_MAX

/* What the screen shows about a source. */
struct source_status {
	char name[256]; /* of the host or the file */
	char state[64]; /* such as "paused 12/300" */
	bool is_recording, paused;
	struct problem warning;	 /* or empty */
	uint64_t n_unseen_exits; /* lately, in snapshots that never reached the model */

	const struct incident_log *incidents; /* as of the model's snapshot */
	struct problem no_incidents;	      /* why they are not known, or empty */
};

struct source {
	/* Updates the model without waiting. Returns false, with a warning, to end top. */
	bool (*update)(struct source *source, struct model *model, uint64_t now_ns);
	/* Makes update() go so many snapshots forward or back. The live source lacks it. */
	void (*seek)(struct source *source, long by);
	void (*free)(struct source *source);

	/* update() is next due when fd, unless it is -1, is readable, or at this monotonic time. */
	int fd;
	uint64_t due_ns;
	struct source_status status; /* The user may change `paused`. */
};

static inline void source_freep(struct source **source)
{
	if (*source)
		(*source)->free(*source);
}

/*
 * Each reports a failure, and returns an exit status. An interval of 0 means the source's own. The
 * first two take their selectors from the operands.
 */
int source_open_live(const struct cli *cli, uint64_t interval_ns, struct source **ret);
int source_open_past(const struct cli *cli, uint64_t at_ns, uint64_t interval_ns,
		     struct source **ret);
int source_open_replay(const struct cli *cli, const char *path, uint64_t interval_ns,
		       struct source **ret);
